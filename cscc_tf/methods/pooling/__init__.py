"""Max and mean pooling."""
