"""The reports of a risk model and of its predictions."""
