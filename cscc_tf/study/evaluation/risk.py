"""The tables of a risk study, and of an ablation of one."""

from collections.abc import Iterator

import pandas as pd

from analysis.groups import holm
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cscc_tf.methods.base import REFERENCE, Tables
from cscc_tf.methods.ranking import ranking, ranking_gain, within_centres, within_folds
from cscc_tf.study.evaluation import calls
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.evaluation.confounding import evaluate_confounding
from cscc_tf.study.evaluation.design import FlowStep, balance_table, flow_table
from cscc_tf.study.evaluation.groupings import evaluate_groupings
from cscc_tf.study.evaluation.local_cutoff import cross_validate_cutoff
from cscc_tf.study.evaluation.staging import compare_predictions, with_clinical, with_sampling, with_stages
from cscc_tf.study.evaluation.tiles import evaluate_tiles, tumour_coverage
from cscc_tf.study.evaluation.whole_cohort import whole_cohort_tables
from cscc_tf.study.study import Frozen


def with_truth(tumours: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """The eligible tumours whose outcome is known, by id, with their patient, centre and outcome."""
    owners = cohort.rows.groupby("tumour_id")[["patient_id", "centre"]].first()
    return owners.join(cohort.outcomes, how="right").reset_index().merge(tumours, on="tumour_id")


def evaluate(evaluation: Evaluation, found: Tables) -> Iterator[Named]:
    """`found` holds the folds' tables, joined."""
    study, settings = evaluation.study, evaluation.settings
    predictions = with_clinical(tested := found.pop("predictions"), study.cohort)
    if "probability" in predictions and (predictions.probability.isna() & predictions.score.notna()).any():
        # Some fold could not calibrate, so there is no scale that all tumours share.
        predictions = predictions.drop(columns=["probability", "prevalence", "horizon"], errors="ignore")
    in_sample, used = found.pop("in_sample", None), found.pop("scored")
    yield "predictions", with_stages(predictions, settings)
    scored = with_sampling(predictions, study.cohort, settings).dropna(subset=["score"])
    yield from found.items()
    yield from _design_tables(evaluation, predictions, set(used.slide))
    evaluation.findings["comparison"] = comparison = compare_predictions(predictions, study.cohort, settings)
    yield from comparison.tables.items()
    yield from evaluate_confounding(evaluation, scored)
    yield from evaluate_groupings(scored, study.cohort, within_folds(scored))
    if not study.method.takes_bags:
        yield from evaluate_tiles(evaluation, scored)
    if in_sample is not None:
        yield from whole_cohort_tables(evaluation, tested, in_sample)
    if len(scored):
        yield from _call_tables(evaluation, scored)


def _call_tables(evaluation: Evaluation, scored: pd.DataFrame) -> Iterator[Named]:
    outcome, settings = evaluation.outcome, evaluation.settings
    ranked = calls.ranked_calls(scored, outcome)
    evaluation.findings["calls"] = evaluation.first_tests(ranked)
    if outcome.time:  # a tumour that left follow-up early makes a call neither right nor wrong
        return
    yield "set_aside", calls.set_aside_table(scored, outcome)
    listed = ["tumour_id", "patient_id", "centre", "fold", outcome.name, "call", "score", "cutoff", "n_roi"]
    wrong = ranked[~ranked.right].filter(listed)
    if "tiles" in evaluation.findings:
        wrong = wrong.join(tumour_coverage(evaluation.findings["tiles"]), on=["fold", "tumour_id"])
    yield "misclassified", wrong
    if isinstance(evaluation.study.method, Frozen):
        folds, seed, sensitivity = settings.validation.folds, settings.seed, settings.risk.sensitivity
        if local := cross_validate_cutoff(
            Cohort(scored, outcome), folds=folds, seed=seed, sensitivity=sensitivity
        ):
            evaluation.findings["local_folds"] = local.folds
            yield from calls.local_cutoff_tables(local, scored.cutoff.iloc[0], outcome)


def _design_tables(evaluation: Evaluation, predictions: pd.DataFrame, used: set[str]) -> Iterator[Named]:
    cohort, rows = evaluation.study.cohort, evaluation.study.cohort.rows
    stated = rows.groupby("tumour_id")[cohort.outcome.columns].first().dropna()
    known = rows[rows.tumour_id.isin(stated.index)]
    eligible = known[known.tumour_id.isin(cohort.outcomes.index)]
    tested = eligible[eligible.tumour_id.isin(predictions.tumour_id)]
    usable = tested[tested.slide.isin(used)]
    scored = usable[usable.tumour_id.isin(predictions.tumour_id[predictions.score.notna()])]
    steps = [
        FlowStep("In the cohort table", rows),
        FlowStep(
            "With a known outcome", known, "No outcome or no time" if cohort.outcome.time else "No outcome"
        ),
        FlowStep("Eligible", eligible, "Marked as not eligible"),
        FlowStep("Held out for testing", tested, "Not in any test set"),
        FlowStep("With a usable slide", usable, "Slide could not be used"),
        FlowStep("Tested and given a score", scored, "Not assessable"),
    ]
    yield "flow", flow_table(steps)
    cases = cohort.cases.rows.assign(code=cohort.cases.codes)
    sides = (cases[~cases.slide.isin(evaluation.excluded.slide)], cases[cases.slide.isin(used)])
    yield (
        "balance",
        balance_table(
            evaluation.study, evaluation.inputs, *(side.drop_duplicates("tumour_id") for side in sides)
        ),
    )


def compare_variants(evaluation: Evaluation, found: Tables) -> Iterator[Named]:
    """Each variant's AUC or C-index, its rates, and its paired difference from the reference."""
    outcome, rows = evaluation.outcome, []
    names = [
        "fold",
        "tumour_id",
        "patient_id",
        "centre",
        *outcome.columns,
        "comparison",
        "variant",
        "variant_label",
    ]
    tested = found["predictions"].filter([*names, "cutoff", "score", "call", "n_roi"])
    yield (
        "predictions",
        tested if "label" in outcome.columns else tested.rename(columns={"variant_label": "label"}),
    )
    tested = with_sampling(tested, evaluation.study.cohort, evaluation.settings)
    reference = tested[tested.variant == REFERENCE].set_index(["fold", "tumour_id"]).score
    for (comparison, variant, label), own in tested.groupby(
        ["comparison", "variant", "variant_label"], sort=False
    ):
        strata, scored = within_centres(own), own.dropna(subset=["score"])
        ranked, metric = ranking(outcome, own, own.score, **strata), outcome.metric
        row = {"comparison": comparison, "variant": variant, "label": label} | calls.rates(scored, outcome)
        row |= {"not_assessable": len(own) - len(scored), metric: ranked[metric]}
        row |= {f"{metric}_{end}": ranked[end] for end in ("low", "high")}
        if variant != REFERENCE:
            paired = reference.reindex(pd.MultiIndex.from_frame(own[["fold", "tumour_id"]]))
            gain = ranking_gain(outcome, own, own.score, paired.to_numpy(), **strata)
            row |= {"n_paired": gain["n"], "events_paired": gain["events"]}
            row |= {name: gain[name] for name in ("difference", "ci_low", "ci_high", "p")}
        rows.append(row)
    if len(rows) < 2:
        raise InputError(f"There is nothing to compare. {' '.join(evaluation.findings['skipped'].values())}")
    table = pd.DataFrame(rows).astype({"n_paired": "Int64", "events_paired": "Int64"})
    table = table.sort_values(
        "comparison", key=lambda names: names == "aggregate", kind="stable", ignore_index=True
    )
    yield "ablation", table.assign(p_holm=table.p.groupby(table.comparison == "aggregate").transform(holm))
    if len(found["aggregates"]):
        yield "aggregates", found["aggregates"]
