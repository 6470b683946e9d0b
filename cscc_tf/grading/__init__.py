"""RACR-MIL and its baselines: slide grade from slide labels."""
