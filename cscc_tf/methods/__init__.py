"""The models, a folder each, behind the interface of `base`."""
