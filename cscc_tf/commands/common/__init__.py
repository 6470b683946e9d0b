"""Inputs, folds and leak refusals, the same for both methods."""
