"""The reports of a grading study, whichever its model."""
