"""The reports of a risk study, whichever its model."""
