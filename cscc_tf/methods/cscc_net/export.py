"""Building a model folder: compile, calibrate and measure the networks, then seal the record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.files import atomic, write_json
from cohorts.seen import Seen
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD
from cscc_tf.core.progress import track
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.keras_head import save_keras_head
from cscc_tf.methods.cscc_net.model import ARRAYS, FAMILIARITY, CompiledNetworks, CsccNetFile
from cscc_tf.methods.cscc_net.precision import measure
from cscc_tf.methods.cscc_net.recipes import Classifier
from cscc_tf.methods.cscc_net.selection import AreaScores
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.familiarity import Appearance, Familiarity, typical_tiles
from cscc_tf.networks.hardware import Precision, reduced_precisions
from cscc_tf.networks.survey import SurveyedSlide
from cscc_tf.slides.synthetic import paint_tile
from cscc_tf.slides.tiles import TileSpec

SAMPLE_SLIDES, SAMPLE_TILES, LEAST_SAMPLE = 64, 192, 12
FLOAT32_SAMPLE = 32  # for a model of int8, whose float32 scores need a correction and no margin
CALIBRATE_EVERY = 6  # the other tiles measure the error


def assemble(
    folder: Path,
    networks: Mapping[str, tuple[Encoder, Head]],
    *,
    recipe: str,
    spec: TileSpec,
    cutoffs: Cutoffs,
    seen: Seen,
    precision: Precision = "float32",
) -> CompiledNetworks:
    """Copy the "area" and "risk" networks into `folder`. The model runs, but is not yet saved."""
    shared = len({encoder.folder for encoder, _ in networks.values()}) == 1
    places = {name: "encoder" if shared else f"{name}_encoder" for name in networks}
    probes = {"tiles": np.stack([paint_tile(kind, spec.size) for kind in ("normal", "poor")])}
    for place, encoder in {places[name]: encoder for name, (encoder, _) in networks.items()}.items():
        engine = encoder.copy_to(folder / place, precision).engine(spec.size, "float32")
        probes[place] = encode(engine, probes["tiles"].__getitem__, np.arange(2))
    values = {
        "recipe": recipe,
        "tiles": spec,
        "cutoffs": cutoffs,
        "encoders": places,
        "seen": seen.to_json(),
        "precision": precision,
    }
    return CompiledNetworks(
        folder, CsccNetFile.model_validate(values), {name: net[1] for name, net in networks.items()}, probes
    )


def calibrate(model: CompiledNetworks, slides: Sequence[SurveyedSlide], seed: int) -> CompiledNetworks:
    """Measure the other precisions on tiles of these slides. A model of floats is first quantised on some."""
    if model.record.own_precision == "int8":
        return with_record(
            model, precisions=measure(model, _sample_tiles(slides, FLOAT32_SAMPLE, model.spec, seed))
        )
    tiles = _sample_tiles(slides, SAMPLE_TILES, model.spec, seed)
    if len(tiles) < LEAST_SAMPLE:
        return model
    if "int8" in reduced_precisions():
        for encoder, _ in track(model.passes, "Compiling for int8", len(model.passes)):
            encoder.quantise(tiles[::CALIBRATE_EVERY])
    del tiles[::CALIBRATE_EVERY]
    return with_record(model, precisions=measure(model, tiles))


def learn_familiarity(
    model: CompiledNetworks, first: Classifier, scored: Mapping[LabelledSlide, AreaScores]
) -> CompiledNetworks:
    """Record what the training slides look like to the `first` network."""
    appearances, patients = [], []
    for slide, area in scored.items():
        typical = area.tiles[typical_tiles(area.scores, area.scores >= model.cutoffs.roi)]
        features = first.store.rows(slide.survey, typical)
        if len(readable := features[~np.isnan(features[:, 0])]):
            appearances.append(Appearance.of(readable, slide.survey.stain))
            patients.append(slide.patient_id)
    return replace(model, familiarity=Familiarity.fit(appearances, patients))


def with_record(model: CompiledNetworks, **changes: Any) -> CompiledNetworks:
    return replace(model, record=model.record.model_copy(update=changes))


def save(model: CompiledNetworks) -> CompiledNetworks:
    """Write the heads and the record. model.json comes last: until then the folder is no model."""
    folder = model.folder
    arrays: dict[str, Any] = {f"probe_{name}": values for name, values in model.probes.items()}
    for name, head in model.heads.items():
        arrays |= {f"{name}_weights": head.weights, f"{name}_bias": head.bias}
        save_keras_head(head, folder / f"{name}_head.keras")
    with atomic(folder / ARRAYS) as partial:
        np.savez_compressed(partial, **arrays)
    files = [folder / ARRAYS, *(folder / f"{name}_head.keras" for name in model.heads)]
    if model.familiarity is not None:
        model.familiarity.save(folder / FAMILIARITY)
        files.append(folder / FAMILIARITY)
    for encoder, _ in model.passes:
        files += encoder.files
    model = with_record(model, files={path.relative_to(folder).as_posix(): file_hash(path) for path in files})
    write_json(folder / RECORD, model.record.model_dump(mode="json"))
    return model


def _sample_tiles(slides: Sequence[SurveyedSlide], count: int, spec: TileSpec, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    chosen = [slides[index] for index in rng.permutation(len(slides))[: min(count, SAMPLE_SLIDES)]]
    tiles = []
    for slide in chosen:
        with slide.open(spec) as tiled:
            tiles += [tiled.read(index) for index in rng.permutation(len(slide.grid))[: count // len(chosen)]]
    return [tile for tile in tiles if tile is not None]
