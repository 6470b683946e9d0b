"""PatchGCN."""
