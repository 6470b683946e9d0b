"""A ridge model on the mean of a slide's tile features."""
