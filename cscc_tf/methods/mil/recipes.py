"""The value that each recipe gives to a network's empty `grade` settings."""

from typing import Any

RECIPES: dict[str, dict[str, Any]] = {
    # A step's time grows with the square of the width, and with the square of the tiles that are ranked.
    "fast": {"width": 64, "learning_rate": 1e-3, "ranked_tiles": 32},
    # An empty width is each model's published one.
    "paper": {"learning_rate": 1e-4, "ranked_tiles": 128},
}
