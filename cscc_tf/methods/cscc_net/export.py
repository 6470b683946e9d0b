"""Building a model folder: compile, calibrate and measure the networks, then seal the record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.files import atomic, write_json
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD
from cscc_tf.core.progress import track
from cscc_tf.core.settings import Settings
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.model import ARRAYS, FAMILIARITY, CompiledNetworks, CsccNetFile
from cscc_tf.methods.cscc_net.precision import measure
from cscc_tf.methods.cscc_net.recipes import Classifier
from cscc_tf.methods.cscc_net.screen import train_screen
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.familiarity import Appearance, Familiarity, typical_tiles
from cscc_tf.networks.hardware import reduced_precisions
from cscc_tf.networks.survey import SurveyedSlide
from cscc_tf.slides.synthetic import paint_tile
from cscc_tf.slides.tiles import TileSpec, open_tiles

SAMPLE_SLIDES, SAMPLE_TILES, LEAST_SAMPLE = 64, 192, 12
CALIBRATE_EVERY = 6  # the other tiles measure the error


def assemble(
    folder: Path,
    networks: Mapping[str, tuple[Encoder, Head]],
    *,
    recipe: str,
    spec: TileSpec,
    cutoffs: Cutoffs,
    seen: Seen,
) -> CompiledNetworks:
    """Copy the "area" and "risk" networks into `folder`. The model runs, in float32, but is not yet saved."""
    shared = len({encoder.folder for encoder, _ in networks.values()}) == 1
    places = {name: "encoder" if shared else f"{name}_encoder" for name in networks}
    probes = {"tiles": np.stack([paint_tile(kind, spec.size) for kind in ("normal", "poor")])}
    for place, encoder in {places[name]: encoder for name, (encoder, _) in networks.items()}.items():
        engine = encoder.copy_to(folder / place).engine(spec.size, "float32")
        probes[place] = encode(engine, probes["tiles"].__getitem__, np.arange(2))
    values = {"recipe": recipe, "tiles": spec, "cutoffs": cutoffs, "encoders": places, "seen": seen.to_json()}
    return CompiledNetworks(
        folder, CsccNetFile.model_validate(values), {name: net[1] for name, net in networks.items()}, probes
    )


def calibrate(model: CompiledNetworks, slides: Sequence[SurveyedSlide], seed: int) -> CompiledNetworks:
    """Quantise on some tiles of these slides, and measure each reduced precision's error on others."""
    tiles = _sample_tiles(slides, model.spec, seed)
    if len(tiles) < LEAST_SAMPLE:
        return model
    if "int8" in reduced_precisions():
        for encoder, _ in track(model.passes, "Compiling for int8", len(model.passes)):
            encoder.quantise(tiles[::CALIBRATE_EVERY])
    del tiles[::CALIBRATE_EVERY]
    return with_record(model, precisions=measure(model, tiles))


def with_shortcuts(
    model: CompiledNetworks,
    slides: Sequence[LabelledSlide],
    tiles: pd.DataFrame,
    settings: Settings,
    executor: Executor,
    work: Path,
) -> CompiledNetworks:
    """The model with reduced precisions and a screen, as far as the settings allow and their checks pass."""
    if settings.precision != "auto":
        return model
    model = calibrate(model, [slide.survey for slide in slides], settings.seed)
    if settings.risk.screen and (trained := train_screen(model, slides, tiles, settings, executor, work)):
        return with_record(replace(model, heads=model.heads | {"screen": trained[1]}), screen=trained[0])
    return model


def learn_familiarity(
    model: CompiledNetworks, first: Classifier, slides: Sequence[LabelledSlide], tiles: pd.DataFrame
) -> CompiledNetworks:
    """Record what the training slides look like to the `first` network, given their scored `tiles`."""
    scores = dict(list(tiles.groupby("slide").roi_score))
    appearances = []
    for slide in slides:
        stored = first.store.get(slide.survey)
        area = np.where(stored.usable, scores[slide.name], np.nan)
        typical = stored.features[typical_tiles(area, area >= model.cutoffs.roi)]
        appearances.append(Appearance.of(typical, slide.survey.stain))
    return replace(model, familiarity=Familiarity.fit(appearances, [slide.patient_id for slide in slides]))


def with_record(model: CompiledNetworks, **changes: Any) -> CompiledNetworks:
    return replace(model, record=model.record.model_copy(update=changes))


def save(model: CompiledNetworks) -> CompiledNetworks:
    """Write the heads and the record. model.json comes last: until then the folder is no model."""
    folder = model.folder
    arrays: dict[str, Any] = {f"probe_{name}": values for name, values in model.probes.items()}
    for name, head in model.heads.items():
        arrays |= {f"{name}_weights": head.weights, f"{name}_bias": head.bias}
        _save_keras_head(head, folder / f"{name}_head.keras")
    with atomic(folder / ARRAYS) as partial:
        np.savez_compressed(partial, **arrays)
    files = [folder / ARRAYS, *(folder / f"{name}_head.keras" for name in model.heads)]
    if model.familiarity is not None:
        model.familiarity.save(folder / FAMILIARITY)
        files.append(folder / FAMILIARITY)
    for encoder, _ in model.passes:
        files += sorted(encoder.folder.glob("[!.]*"))
    model = with_record(model, files={path.relative_to(folder).as_posix(): file_hash(path) for path in files})
    write_json(folder / RECORD, model.record.model_dump(mode="json"))
    return model


def _save_keras_head(head: Head, path: Path) -> None:
    import keras

    network = keras.Sequential(
        [keras.Input(head.weights.shape), keras.layers.Dense(1, "sigmoid", dtype="float32")]
    )
    network.set_weights([head.weights[:, None], np.array([head.bias])])
    with atomic(path) as partial:
        network.save(partial)


def _sample_tiles(slides: Sequence[SurveyedSlide], spec: TileSpec, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    chosen = [slides[index] for index in rng.permutation(len(slides))[:SAMPLE_SLIDES]]
    tiles = []
    for slide in chosen:
        with open_tiles(slide.source, spec, slide.grid) as tiled:
            tiles += [
                tiled.read(index) for index in rng.permutation(len(slide.grid))[: SAMPLE_TILES // len(chosen)]
            ]
    return [tile for tile in tiles if tile is not None]
