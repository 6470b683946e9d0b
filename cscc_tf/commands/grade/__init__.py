"""The RACR-MIL side of `train`, `predict`, `validate` and `ablate`."""
