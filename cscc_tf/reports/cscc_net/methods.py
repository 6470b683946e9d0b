"""The methods of a risk study, in words, from the settings that it ran with."""

from collections.abc import Sequence

import pandas as pd

from analysis import text
from cohorts.splits import held_out_unit
from cscc_tf.core.settings import Settings
from cscc_tf.core.sharing import without_folders
from cscc_tf.methods.calls import cutoff_aim
from cscc_tf.methods.cscc_net.aggregate import RESAMPLES, Cutoffs
from cscc_tf.methods.cscc_net.cutoffs import has_inner_folds, inner_groups, is_fitted
from cscc_tf.methods.cscc_net.data import LabelledSlide, TileInputs
from cscc_tf.methods.cscc_net.examples import area_examples
from cscc_tf.methods.cscc_net.inference import SavedCsccNet
from cscc_tf.methods.cscc_net.lots import LEAST_SAMPLE, MOST_SAMPLE
from cscc_tf.methods.cscc_net.model import CsccNetFile
from cscc_tf.methods.cscc_net.recipes import PAPER_EPOCHS
from cscc_tf.methods.cscc_net.selection import region_sizes, training_regions
from cscc_tf.methods.cscc_net.training import scoring_cap
from cscc_tf.methods.cscc_net.variants import AGGREGATES
from cscc_tf.reports.naming import DINO, study_name
from cscc_tf.reports.risk.words import measure, span
from cscc_tf.slides.stain import DEFAULT_REFERENCES
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen

PAPER = "Peleva et al., npj Precision Oncology 2025"
AUGMENTATION = {
    "paper": "random rotation, flips, zoom, shifts and brightness",
    "mild": "mild random rotation, flips, shifts and darkening",
    "none": "no augmentation",
}


def describe_methods(evaluation: Evaluation) -> list[str]:
    """The paragraphs on tiles, models, calls and validation."""
    method, settings, inputs = evaluation.study.method, evaluation.settings, evaluation.inputs
    calls = _calls([Cutoffs.of_row(rule) for rule in evaluation.tables["cutoffs"].itertuples()])
    if isinstance(method, Frozen):
        assert isinstance(method.model, SavedCsccNet)
        record = method.model.networks.record
        return [
            _tiles(record.tiles),
            _frozen(method.name, study_name(evaluation), record, evaluation.tables["tiles"]),
            calls,
        ]
    assert isinstance(inputs, TileInputs)
    opening = f"The model was {study_name(evaluation)}."
    backbone = DINO if evaluation.study.pretrains else without_folders(settings.backbone)
    networks = text.sentences(
        opening,
        _networks(settings, backbone, inputs.precision),
        _examples(settings),
        _shortcuts(evaluation, inputs.slides),
    )
    return [_tiles(inputs.spec), networks, calls, _validation(evaluation)]


def _tiles(spec: TileSpec) -> str:
    stain = spec.stain
    rejected = [
        name for name, on in (("marker pen", spec.tissue.reject_pen), ("blur", spec.tissue.reject_blur)) if on
    ]
    published = stain.target == DEFAULT_REFERENCES[stain.method]
    reference = "the cSCCNet authors' reference tile" if published else "a reference image of our choice"
    colours = (
        "Colours were not normalised."
        if stain.method == "none"
        else f"Colours were normalised by {stain.method.capitalize()}'s method, estimated for each "
        f"{stain.scope}, to {reference}."
    )
    return (
        f"Slides were cut into non-overlapping tiles of {spec.size} × {spec.size} pixels at {spec.mpp:g} µm "
        f"per pixel. Tiles with at least {spec.tissue.min_share:.0%} tissue were kept"
        + (f", unless they showed {text.listing(rejected, 'or')}" if rejected else "")
        + f". {colours}"
    )


def _networks(settings: Settings, backbone: str, precision: str | None) -> str:
    two, weights = settings.risk.area_model, "pre-trained" if settings.pretrained else "random"
    opening = (
        f"Following cSCCNet ({PAPER}), an area model selected the region of interest and a risk model "
        "scored it."
        if two
        else f"In the one-model variant of cSCCNet ({PAPER}), a risk model scored all tissue."
    )
    if settings.recipe == "fast":
        return (
            f"{opening} Unlike in that paper, the network was not fine-tuned: each tile was encoded once by "
            f"a frozen network ({backbone}, {weights} weights, {precision} arithmetic), "
            f"and {'each' if two else 'the'} model was a ridge logistic regression on the standardised "
            f"features (penalty {_per_head(settings, 'l2')})."
            + (
                " A second penalty kept a tile's logit from moving when the tile was blurred or recompressed "
                f"(weight {_per_head(settings, 'steadiness')})."
                if settings.risk.steadiness or (two and settings.area.steadiness)
                else ""
            )
        )
    options = settings.finetune
    epochs = {name: settings.epochs or default for name, default in PAPER_EPOCHS.items()}
    length = (
        f"{epochs['area']} epochs for area and {epochs['risk']} for risk"
        if two
        else f"{epochs['risk']} epochs"
    )
    return (
        f"{opening} {'Each' if two else 'It'} was a network ({backbone}, from {weights} weights) "
        f"with dropout {options.dropout:g} and one sigmoid unit, trained in all layers on binary "
        f"cross-entropy with Adam (initial rate {options.learning_rate:g}, decay {options.decay:g}, batches "
        f"of {options.batch_size}) and {AUGMENTATION[options.augmentation]}"
        + (f", on tiles shrunk to {options.input_size} pixels" if options.input_size else "")
        + f". Training ran for up to {length}. "
        + (
            f"Tile accuracy was checked by {settings.risk.folds}-fold cross-validation of the training "
            "patients, each fold at its epoch of lowest validation loss. The final networks were then "
            "trained afresh on all training patients"
            if has_inner_folds(settings)
            else "The networks were trained on all training patients"
        )
        + ", and kept from the epoch with the best training accuracy."
    )


def _per_head(settings: Settings, name: str) -> str:
    area, risk = getattr(settings.area, name), getattr(settings.risk, name)
    return f"{area:g} for area, {risk:g} for risk" if settings.risk.area_model else f"{risk:g}"


def _examples(settings: Settings) -> str:
    cap = f"at most {settings.risk.tiles_per_tumour} random"
    if not settings.risk.area_model:
        return f"It learnt from {cap} tiles per tumour, each labelled with its tumour's outcome."
    per_slide = f" (at most {settings.area.tiles_per_slide} per slide)" if settings.recipe == "fast" else ""
    return (
        f"The area model learnt tiles inside the outlines against those outside{per_slide}. The risk model "
        f"learnt from {cap} outlined tiles per tumour (selected tiles, on a slide without outlines), each "
        "labelled with its tumour's outcome. Classes were not balanced."
    )


def _shortcuts(evaluation: Evaluation, slides: Sequence[LabelledSlide]) -> str:
    """How the tiles that were not needed were left out, if any were."""
    settings, outlined = evaluation.settings, evaluation.settings.risk.area_model
    skipped, cap = (evaluation.tables["tiles"].status == "screened").mean(), scoring_cap(settings)
    lessons = area_examples(slides, settings.area.tiles_per_slide, settings.seed)
    largest = max(region_sizes(training_regions(slides, outlined)).values(), default=0)
    return text.sentences(
        "On a large slide, the area model learnt from a random part of the tiles outside the outlines, "
        "weighted to stand for the rest."
        if outlined and settings.recipe == "fast" and any(own.weights.max() > 1 for own in lessons)
        else "",
        f"The area model was judged on a random sample of each slide, of {LEAST_SAMPLE} to {MOST_SAMPLE} "
        "tiles if it had that many."
        if skipped > 0
        else "",
        f"For setting cut-offs, a training tumour with more than {cap} {'outlined ' * outlined}tiles was "
        "scored on a random share of its tissue that held about that many."
        if cap and largest > cap and has_inner_folds(settings)
        else "",
        "A screen on shrunken tiles, trained and checked on each fold's training patients, skipped "
        f"{skipped:.0%} of the test tiles as outside the region of interest. It was not used for a tumour "
        "whose call was close."
        if skipped > 0
        else "",
    )


def _frozen(name: str, kind: str, record: CsccNetFile, tiles: pd.DataFrame) -> str:
    used = text.listing(sorted(set(tiles.precision)))
    arithmetic = (
        "Reduced precision was used, and tiles that could change a call were rescored in float32."
        if tiles.rescored.any()
        else f"Arithmetic was {used}, and the model had learnt from {record.precision} features."
    )
    return (
        f"The model “{name}” is {kind} (after {PAPER}). It scored the tiles with no "
        f"retraining and no change to its cut-offs. {arithmetic}"
    )


def _calls(rules: list[Cutoffs]) -> str:
    area = any(rule.roi for rule in rules)
    roi = span(pd.Series([rule.roi for rule in rules]))
    risk = span(pd.Series([rule.risk for rule in rules]), digits=3)
    aggregates = text.listing(dict.fromkeys(AGGREGATES[rule.aggregate] for rule in rules), "or")
    return text.sentences(
        f"Tiles were selected at an area score of at least {roi}{_by_fold(roi)}." if area else "",
        f"A tumour's score was the {aggregates} of its {'selected ' if area else ''}tiles' risk scores.",
        _borderline(rules),
        f"A tumour was called high risk above {risk}{_by_fold(risk)}, and was not assessable if it had no "
        "tile to score.",
        f"Each score's 95% interval came from {RESAMPLES:,} resamples of the tumour's tiles.",
    )


def _by_fold(values: str) -> str:
    return ", depending on the fold" if " to " in values else ""


def _borderline(rules: list[Cutoffs]) -> str:
    bands = ["{:g} to {:g}".format(*rule.band) for rule in rules if rule.band]
    if not bands:
        return "No tile score was set aside as borderline."
    where = "" if len(bands) == len(rules) else f" in {len(bands)} of the {len(rules)} folds"
    return (
        f"Borderline tile scores ({text.listing(dict.fromkeys(bands), 'or')}) were left out{where}, unless "
        "the tumour had no others."
    )


def _validation(evaluation: Evaluation) -> str:
    search = (
        f"Inside each fold, {text.count(evaluation.trials, 'trial')} per model searched for settings "
        "on the training patients alone. The settings above are those before the search; tuned.csv has each "
        "fold's changes."
    )
    return text.sentences(
        f"The method was tested by {evaluation.design}.",
        "All slides of a patient stayed on one side of every split, and the models of a fold saw only its "
        "training patients.",
        _cutoffs(evaluation),
        search if evaluation.trials else "",
    )


def _cutoffs(evaluation: Evaluation) -> str:
    settings, outcome, options = evaluation.settings, evaluation.outcome, evaluation.settings.risk
    parts = {
        "the area cut-off (by tile accuracy)": options.area_model and settings.area.cutoff is None,
        f"the borderline band (by tumour {measure(outcome)})": options.band == "auto",
        f"the risk cut-off (for {cutoff_aim(outcome, options.sensitivity)})": options.cutoff is None,
    }
    fitted = [name for name, is_open in parts.items() if is_open and is_fitted(settings)]
    if not fitted:
        return "All cut-offs were fixed beforehand."
    learners = (evaluation.inputs.cohort.of(fold.learning) for fold in evaluation.study.folds)
    units = sorted({held_out_unit(own, inner_groups(own, settings)) for own in learners} or {"patient"})
    grouped = " or, where there were too few centres, by ".join(units)
    return (
        f"Out-of-fold scores of those patients, from up to {options.folds} inner folds grouped by {grouped}, "
        f"chose {text.listing(fitted)}."
    )
