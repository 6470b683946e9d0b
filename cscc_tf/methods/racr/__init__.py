"""RACR-MIL."""
