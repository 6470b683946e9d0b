"""Testing variants of a method on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.splits import Fold, splits_table
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.methods.base import Inputs, Method, Tables, Variant
from cscc_tf.study.evaluation.attention import attention_by_slide
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.folds import gather, run_folds
from cscc_tf.study.study import Study
from cscc_tf.study.validate import TASKS, tested_tables


@dataclass(frozen=True)
class Ablation:
    """A study for each variant that the cohort allows, and by label why it does not allow the others."""

    studies: Sequence[tuple[Variant, Study]]
    skipped: Mapping[str, str]

    @classmethod
    def checked(cls, cohort: Cohort, folds: Sequence[Fold], method: Method, only: Sequence[str]) -> Self:
        """A variant that `only` names is refused, not skipped."""
        first, *others = method.variants(only)
        study = Study.checked(cohort, folds, method.with_settings(first.settings))
        studies, skipped = [(first, study)], {}
        for variant in others:
            try:
                studies.append((variant, study.with_settings(variant.settings)))
            except InputError as error:
                if only:
                    raise InputError(f"--only {variant.comparison}: {error}") from None
                skipped[variant.label] = str(error)
        return cls(studies, skipped)

    @property
    def dependencies(self) -> dict[str, Any]:
        own = {v.name: digest(study.method.dependencies(study.involved)) for v, study in self.studies}
        return self.studies[0][1].dependencies | {"variants": own}

    def run(self, design: str, run: Run) -> Evaluation:
        first, results, prepared = self.studies[0][1], [], dict[str, Inputs]()
        skipped = dict(self.skipped)
        run.table("splits", splits_table(first.folds))
        with open_executor(first.settings) as executor:
            for variant, study in self.studies:
                with run.timed(variant.name):
                    tiling = study.trainable.tiling
                    prepared[tiling] = inputs = study.prepare(executor, run.work, prepared.get(tiling))
                    if variant.needs_positions and inputs.unplaced:
                        skipped[variant.label] = "Spatial links need the `coords` of every bag."
                        continue
                    task = partial(_test_variant, study=study, inputs=inputs, variant=variant)
                    work = run.work / digest(variant.name, inputs.key)
                    results += run_folds(task, study.folds, work, executor, variant.label)
                for slide, reason in inputs.excluded.items():
                    run.exclusions.setdefault(
                        slide, reason if study is first else f"In {variant.name}: {reason}"
                    )
        if not results:
            raise InputError(f"There is nothing to compare. {' '.join(skipped.values())}")
        folds = [*first.folds] * (len(results) // len(first.folds))
        found = {name: gather(results, folds, name) for name in ("predictions", "aggregates", "attention")}
        evaluation = Evaluation(first, prepared[first.trainable.tiling], design, run.excluded)
        evaluation.findings["skipped"] = skipped
        for name, table in TASKS[first.cohort.outcome.task].compare_variants(evaluation, found):
            run.table(name, evaluation.tables.setdefault(name, table))
        return evaluation


def _test_variant(fold: Fold, work: Path, *, study: Study, inputs: Inputs, variant: Variant) -> Tables:
    model, cohort = study.method.fit(inputs, fold, work), study.cohort.of(fold.test)
    tested = tested_tables(model, inputs, cohort)
    calls = tested["predictions"].assign(
        comparison=variant.comparison, variant=variant.name, variant_label=variant.label
    )
    if cohort.outcome.task == "grade":
        attention = attention_by_slide(tested["tiles"], cohort).assign(variant=variant.name)
        return {"predictions": calls, "attention": attention}
    if variant.derive is None:
        return {"predictions": calls}
    derived = variant.derive(model, tested)
    others = TASKS[cohort.outcome.task].with_truth(derived["predictions"], cohort)
    return derived | {"predictions": pd.concat([calls, others], ignore_index=True)}
