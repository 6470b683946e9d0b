"""cSCCNet: metastatic risk from two tile classifiers in series."""
