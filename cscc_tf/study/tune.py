"""A search among one set of training patients: all of `cscc tune`, and one fold of `validate --tune`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.files import write_text
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.core.settings import flatten
from cscc_tf.core.yaml_text import dump_yaml
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.study.search.setup import Setup, set_up
from cscc_tf.study.search.trials import Trials
from cscc_tf.study.study import Study
from tuning.effects import effects_table
from tuning.search import Search, Watcher

BEST_HEADER = """\
# The best settings of a `cscc tune {target}` search, for --config. Trial {number} had {measure} {score:.4f}.
# `tuned_on` records whom the search saw, so that they are never used as test patients.
"""


def search_dependencies(study: Study, setup: Setup) -> dict[str, Any]:
    """For `open_run`. The search's own journal watches over ready-made bags and the usable slides."""
    found = {name: value for name, value in study.dependencies.items() if name not in ("bags", "tiles")}
    patients, stain = digest(study.folds[0].learning), TileSpec.of(study.settings).stain.target
    return setup.inputs | found | {"patients": patients, "stain": stain}


def tune_study(study: Study, setup: Setup, run: Run, watch: Watcher | None) -> tuple[Search, str]:
    """Search among the learning patients of the study's one fold. Also returns who was scored, in words."""
    _check_space(study, setup)
    with open_executor(setup.settings) as executor:
        with run.timed("encoding"):
            trials = Trials.of(setup, inputs := study.prepare(executor, run.work), run.work.absolute())
        run.exclusions.update(inputs.excluded)
        run.record["luck"] = trials.luck()
        with run.timed("search"):
            # The journal is kept with the results, so that a finished search can be carried on.
            found = trials.search(run.out / "search", executor, watch)
    run.record["trials"] = setup.plan.trials
    run.table("trials", found.table())
    if any(trial.objective is not None for trial in found.trials):
        run.table("effects", effects_table(found))
        _write_best(run.out / "best.yaml", found, setup, study.seen(inputs).to_json())
    return found, trials.describe()


def _write_best(path: Path, found: Search, setup: Setup, seen: dict[str, Any]) -> None:
    """The caller's settings with the best trial's, so that the file stands alone."""
    best, trial = setup.settings.updated(found.best_settings), found.best
    values = best.model_dump(mode="json", exclude_unset=True, exclude={"cluster", "tune", "tuned_on"})
    if best.cache:
        values["cache"] = str(best.cache_folder)
    header = BEST_HEADER.format(
        target=setup.target, number=trial.number, measure=setup.measure, score=trial.objective
    )
    record = dump_yaml({"tuned_on": seen}, flow=None)
    write_text(path, header + dump_yaml(values) + record)


def _check_space(study: Study, setup: Setup) -> None:
    """An encoder or a stain reference that the space brings in may itself have met a test patient."""
    for variant in (*setup.varying("backbone"), *setup.varying("stain.reference")):
        study.with_settings(variant.updated({"pretrained": True}))


def check_searches(study: Study, trials: int) -> dict[str, Any]:
    """Refuse a `validate --tune` that could not work. Returns what its resume depends on."""
    setups = [set_up(target, study.trainable, trials) for target in study.trainable.search_targets]
    for setup in setups:
        _check_space(study, setup)
    return {f"search {setup.target}": setup.inputs for setup in setups}


def tune_in_fold(study: Study, inputs: Inputs, fold: Fold, count: int, work: Path) -> tuple[Study, Tables]:
    """The fold's study under its best settings; every one of its `trials`; and the settings `tuned`.

    The test patients' rows are dropped before anything is read. The search resumes in `work`.
    """
    method, learners, tables, executor = study.trainable, inputs.cohort.of(fold.learning), [], Executor()
    for target in method.search_targets:
        setup = set_up(target, method, count)
        own = replace(inputs, cohort=learners)
        if setup.reference.tiling != study.trainable.tiling:
            own = setup.reference.prepare(learners, (), executor, work)
        found = Trials.of(setup, own, work / f"trials-{target}").search(work / f"search-{target}", executor)
        method, table = method.with_settings(setup.settings.updated(found.best_settings)), found.table()
        # As text, since one setting's column may mix numbers and words.
        values = {name: table[name].map(str, na_action="ignore") for name in found.space.settings}
        tables.append(table.assign(**values, target=target, chosen=table.trial == found.best.number))
    before, after = (
        flatten(m.settings.model_dump(mode="json", exclude={"tuned_on"})) for m in (study, method)
    )
    changed = [(key, str(value)) for key, value in after.items() if value != before.get(key)]
    return study.with_settings(method.settings, [fold]), {
        "trials": pd.concat(tables, ignore_index=True).set_index("target").reset_index(),
        "tuned": pd.DataFrame(changed, columns=["setting", "value"]),
    }
