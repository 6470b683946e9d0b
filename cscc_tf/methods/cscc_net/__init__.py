"""cSCCNet: risk from two tile classifiers in series."""
