"""Settings that a saved model overrules, so that none is ignored in silence."""

from collections.abc import Mapping
from typing import Any

from cscc_tf.core.settings import Settings, flatten
from cscc_tf.slides.tiles import TileSpec

LEFT_OPEN = (None, "auto")


def overruled_settings(settings: Settings, spec: TileSpec | None, made_with: Mapping[str, Any]) -> list[str]:
    """A sentence for each given setting that contradicts the model's tiles, or a key of `made_with`."""
    used = dict(made_with) | (_tile_settings(spec) if spec else {})
    return [
        f"{key}={asked} was not applied: the model was made with {used[key]}."
        for key, asked in flatten(settings.model_dump(exclude_unset=True)).items()
        if key in used and asked not in (*LEFT_OPEN, used[key])
    ]


def _tile_settings(spec: TileSpec) -> dict[str, Any]:
    tile = spec.model_dump(exclude={"stain": {"reference"}})
    return flatten({"tissue": tile.pop("tissue"), "stain": tile.pop("stain"), "tile": tile})
