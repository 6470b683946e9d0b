"""Heatmaps, exports and report pages."""
