"""The reports of the grading commands."""
