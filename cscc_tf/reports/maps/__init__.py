"""Tile values drawn over a slide, or exported to QuPath."""
