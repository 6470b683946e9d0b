"""`cscc validate risk --model`: a frozen model, tested on patients that it has not seen."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import splits_table
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import load_cohort
from cscc_tf.commands.common.leaks import refuse_seen
from cscc_tf.commands.common.study import Design, frozen_fold
from cscc_tf.commands.risk.comparison import check_comparison
from cscc_tf.commands.risk.folds import check_testable, in_study, outcomes_of, study_inputs, with_clinical
from cscc_tf.commands.risk.predict import ignored_settings
from cscc_tf.commands.risk.validate import conclude_study
from cscc_tf.core.models import RECORD
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.risk_study.findings import Frozen, RiskFindings
from cscc_tf.risk.data import outline_labels
from cscc_tf.risk.inference import Scores, score_cohort
from cscc_tf.risk.local_cutoff import cross_validate_cutoff
from cscc_tf.risk.model import RiskModel
from cscc_tf.slides.reader import open_slide


def validate_frozen_risk(
    cohort: Path, *, model: Path, out: Path, settings: Settings, design: Design, overwrite: bool = False
) -> Result:
    network, table = RiskModel.load(model), load_cohort(cohort, settings)
    fold = frozen_fold(table, design)
    check_testable(table, [fold])
    check_comparison(table, settings)
    checked = preflight(table, settings, task="risk")
    refuse_seen(network.seen, table, checked.fingerprints, settings, f"The model {model}", fold.test)
    rows = in_study(table, [fold])
    inputs = study_inputs(cohort, table, checked.fingerprints, design) | {"model": model / RECORD}
    with open_run(out, "validate risk", settings, inputs, overwrite=overwrite) as run:
        run.table("splits", splits_table([fold]))
        with run.timed("scoring"), open_executor(settings) as executor:
            # The area model is judged on every tile, so the screen must skip none.
            scores = score_cohort(network, rows, settings.updated({"risk.screen": False}), executor, run.work)
        if not scores.slides:
            slide, reason = next(iter(scores.excluded.items()))
            raise InputError(
                f"None of the {len(rows)} slides can be used. `cscc check` lists them all.\n  {slide}: "
                f"{reason}"
            )
        run.exclusions.update(scores.excluded)
        labels, unplaced = _outline_labels(scores, rows, settings)
        calls = scores.tumours[scores.tumours.tumour_id.isin(outcomes_of(table, fold.test).index)]
        predictions = with_clinical([calls.assign(fold=fold.name, cutoff=network.cutoffs.risk)], table)
        local = cross_validate_cutoff(
            predictions,
            folds=settings.validation.folds,
            seed=settings.seed,
            sensitivity=settings.risk.sensitivity,
        )
        findings = RiskFindings(
            source=cohort,
            cohort=table,
            folds=[fold],
            design=f"applying the frozen model “{network.folder.name}”",
            settings=settings,
            spec=network.spec,
            predictions=predictions,
            tiles=scores.tiles.assign(fold=fold.name, label=labels),
            slides=scores.slides,
            cutoffs={fold.name: network.cutoffs},
            excluded=run.excluded,
            notes=[*checked.notes, *unplaced],
            origin=Frozen(network.folder.name, network.record, local, ignored_settings(network, settings)),
        )
        return conclude_study(run, findings)


def _outline_labels(scores: Scores, cohort: pd.DataFrame, settings: Settings) -> tuple[np.ndarray, list[str]]:
    """A label for each row of the tiles table. A misplaced outline costs its labels, not the call."""
    rows = cohort.set_index("slide", drop=False).to_dict("index")
    labels, unplaced = [], []
    for slide in scores.slides:
        try:
            with open_slide(slide.source) as opened:
                labels.append(outline_labels(rows[slide.name], opened, slide.grid, settings))
        except InputError as error:
            labels.append(np.full(len(slide.grid), np.nan))
            unplaced.append(f"{slide.name} is left out of the area model's results. {error}")
    return np.concatenate(labels), unplaced
