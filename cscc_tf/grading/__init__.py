"""Slide grading: the slide graph, RACR-MIL, its losses and baselines, training and evaluation."""
