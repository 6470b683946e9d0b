"""The cSCCNet side of `train`, `predict`, `validate` and `ablate`."""
