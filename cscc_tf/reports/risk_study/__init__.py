"""The reports of `validate risk` and `ablate risk`, a section to a file."""
