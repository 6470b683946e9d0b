"""From clinical columns to a comparison, for `compare` and `validate risk`."""
