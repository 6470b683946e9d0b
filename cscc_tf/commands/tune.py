"""`cscc tune`: search for the settings of the area model, the risk model or the grading model."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from cohorts.files import write_text
from cohorts.seen import Seen
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import content_hashes, load_cohort, training_patients
from cscc_tf.commands.search.fold import Prepared, prepare_search
from cscc_tf.commands.search.space import set_up
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import backbone_identity
from cscc_tf.reports.tuning import search_report
from cscc_tf.risk.data import tile_spec
from tuning.effects import effects_table
from tuning.search import Search, Watcher
from tuning.trials import value_text

BEST_HEADER = """\
# The best settings of a `cscc tune {target}` search, for --config. Trial {number} had {measure} {score:.4f}.
# `tuned_on` records whom the search saw, so that they are never used as test patients.
"""


def tune(
    target: str,
    cohort: Path | str,
    *,
    out: Path | str,
    trials: int = 30,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
    watch: Watcher | None = None,
) -> Result:
    """Search for settings of `target` (`roi`, `risk` or `grade`), and write them to best.yaml in `out`.

    Patients of `test_centres`, or the test patients of `fold` in `splits`, take no part. The same call
    resumes a search that was cut short, and one with more `trials` carries it on. `watch` is called with
    the plan and the trials whenever one starts or ends. `Result.tables` has `trials` and `effects`.
    """
    setup = set_up(target, settings or Settings(), trials)
    settings, reference = setup.settings, setup.reference_settings()
    table = load_cohort(cohort, settings)
    outcome = "grade" if target == "grade" else "metastasis"
    chosen = training_patients(
        table, settings, outcome=outcome, test_centres=test_centres, splits=splits, fold=fold
    )
    rows = table[table.patient_id.isin(chosen.learning)]
    checked = preflight(table, reference, task="grade" if target == "grade" else "risk")
    inputs = setup.inputs | content_hashes(rows, checked.fingerprints)
    inputs |= {"cohort": Path(cohort), "patients": digest(chosen.learning)}
    inputs["stain"] = tile_spec(reference).stain.target
    if rows.path.notna().any():
        inputs["backbone"] = backbone_identity(reference.backbone, pretrained=reference.pretrained)
    with (
        open_run(Path(out), f"tune {target}", settings, inputs, overwrite=overwrite) as run,
        open_executor(settings) as executor,
    ):
        with run.timed("encoding"):
            prepared = prepare_search(setup, rows, executor, run.work.absolute())
        run.exclusions.update(prepared.excluded)
        with run.timed("search"):
            # The journal is kept with the results, so that a finished search can be carried on.
            found = prepared.run(run.out / "search", executor, watch)
        run.record["trials"] = trials
        report = search_report(found, target, setup.measure, prepared.describe(), png=settings.statistics.png)
        report.write(run.out)
        run.table("trials", found.table())
        _write_best(run.out / "best.yaml", found, prepared)
        run.tables["effects"] = effects_table(found)
        values = ", ".join(f"{name}={value_text(value)}" for name, value in found.best.values.items())
        return run.finish(f"{report.answers[0]}\n  {values}\nUse them with --config {run.out / 'best.yaml'}")


def _write_best(path: Path, found: Search, prepared: Prepared) -> None:
    """The caller's settings with the best trial's, so that the file stands alone. Raises if all failed."""
    best = prepared.setup.settings.updated(found.best_settings)
    seen = Seen.of(prepared.cohort, prepared.cohort.fingerprint, best.table.name) | Seen.from_json(
        best.tuned_on
    )
    values = best.model_dump(mode="json", exclude_unset=True, exclude={"cluster", "tune", "tuned_on"})
    if best.cache:
        values["cache"] = str(best.cache_folder)
    header = BEST_HEADER.format(
        target=prepared.setup.target,
        number=found.best.number,
        measure=prepared.setup.measure,
        score=found.best.objective,
    )
    record = yaml.safe_dump({"tuned_on": seen.to_json()}, default_flow_style=None, width=110)
    write_text(path, header + yaml.safe_dump(values, sort_keys=False, allow_unicode=True) + record)
