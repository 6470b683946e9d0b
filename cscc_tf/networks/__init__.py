"""Tile encoders: backbones, training, the inference engine and the feature cache."""
