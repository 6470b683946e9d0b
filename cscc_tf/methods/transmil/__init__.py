"""TransMIL."""
