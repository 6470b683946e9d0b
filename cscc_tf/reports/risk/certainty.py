"""How far to trust a call: accuracy as the least certain tumours are set aside, and a local cut-off."""

import pandas as pd
from matplotlib.figure import Figure

from analysis import text
from analysis.report import Report, Section
from analysis.style import BLUE, new_figure, styled
from cohorts.outcome import Outcome
from cscc_tf.methods.calls import cutoff_aim
from cscc_tf.reports.risk.words import happened, rate_columns, rate_text, span
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.calls import SET_ASIDE

TITLE = "How certain is each call?"
LOCAL_TITLE = "A cut-off fitted to this cohort"


def _add_intervals(section: Section, scored: pd.DataFrame) -> None:
    spans, right = scored.spans_cutoff.astype(bool), scored.right
    section.paragraph(
        "Each score has a 95% interval, from resampling the tumour's tiles (score_low and score_high in "
        "predictions.csv). It shows how much the tiles disagree. It does not cover the model's own error, so "
        f"a narrow interval is no proof of a right call. The interval spans the cut-off for {spans.sum()} of "
        f"{text.count(len(scored), 'tumour')}. {right[spans].sum()} of those {spans.sum()} calls were right, "
        f"against {right[~spans].sum()} of the other {(~spans).sum()}."
    )


def add_certainty(report: Report, evaluation: Evaluation) -> None:
    section, table = (
        report.section(TITLE, "Accuracy without the closest calls.", part="Checks"),
        evaluation.tables["set_aside"],
    )
    order = "those whose score is nearest the cut-off"
    if "spans_cutoff" in (scored := evaluation.findings["calls"]):
        _add_intervals(section, scored)
        order = (
            "first those whose interval reaches furthest over the cut-off, then those that come nearest to it"
        )
    caption = (
        "Accuracy of the remaining calls, with its 95% interval, as the least certain are set aside: "
        f"{order}."
    )
    section.figure(_set_aside_figure(table), "set_aside", caption)
    shown = {
        "Set aside": [f"{row.set_aside} ({text.percent(row.share_set_aside)})" for row in table.itertuples()],
        f"Of which {happened(evaluation.outcome)}": table.events_set_aside.tolist(),
        "Tumours left": table.n.tolist(),
    }
    section.table(
        pd.DataFrame(shown | rate_columns(table)),
        "The calls that remain. Tumours that are set aside still need a decision by other means.",
        name="set_aside",
        data=table,
    )


@styled
def _set_aside_figure(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(4.6, 2.6)
    x = 100 * table.share_set_aside
    axes.fill_between(x, 100 * table.accuracy_low, 100 * table.accuracy_high, color=BLUE, alpha=0.15, lw=0)
    axes.plot(x, 100 * table.accuracy, "o-", color=BLUE, clip_on=False)
    axes.set(xlabel="Least certain tumours set aside (%)", ylabel="Accuracy (%)", xlim=(0, SET_ASIDE[-1]))
    axes.set_ylim(min(50, 100 * table.accuracy_low.min()), 100)
    return figure


def add_local_cutoff(report: Report, evaluation: Evaluation) -> None:
    section = report.section(LOCAL_TITLE, "What refitting it here would give.", part="Checks")
    section.paragraph(
        "Scores can shift at a new laboratory while their order holds, which spoils the calls but not the "
        "AUC. This section alone shows what refitting the cut-off here would give. It is not part of the "
        "model's test: everything else in this report uses the model as it came."
    )
    if "local_cutoff" not in evaluation.tables:
        section.paragraph("No local cut-off was fitted: that takes two scored patients of each outcome.")
        return
    calls, table = evaluation.tables["local_calls"], evaluation.tables["local_cutoff"]
    rows, (frozen, overall) = table.to_dict("records"), table.cutoff
    folds, aim = (
        evaluation.findings["local_folds"],
        cutoff_aim(evaluation.outcome, evaluation.settings.risk.sensitivity),
    )
    section.paragraph(
        f"The patients were split into {folds} folds, and each fold was called with a cut-off fitted "
        f"for {aim} on the others ({span(calls.local_cutoff)}). Accuracy was "
        f"{rate_text(rows[1], 'accuracy')}, against {rate_text(rows[0], 'accuracy')} with the model's own. "
        f"Fitted on all of these tumours, the cut-off is {text.number(overall, 3)}; that value needs "
        "new patients for a test of its own."
    )
    cuts = [text.number(frozen), span(calls.local_cutoff)]
    section.table(
        pd.DataFrame({"Cut-off": table.rule, "Value": cuts} | rate_columns(table)),
        "The same scores under the two cut-offs.",
        name="local_cutoff",
        data=table,
    )


def add_wrong_calls(section: Section, evaluation: Evaluation) -> None:
    data, outcome = evaluation.tables["misclassified"], evaluation.outcome
    missed, alarms = (int((data[outcome.name] == value).sum()) for value in (1, 0))
    section.paragraph(
        f"{text.count(missed, evaluation.unit)} that {happened(outcome)} {'was' if missed == 1 else 'were'} "
        f"called low risk, and {alarms} that did not {'was' if alarms == 1 else 'were'} called high risk. "
        "On the slide, a pathologist can often see why: the model looked at the wrong area, or the worst "
        "part of the tumour is small."
    )
    shown = {"Tumour": data.tumour_id, "Fold": data.fold, "Outcome": data[outcome.name].map(outcome.labels)}
    shown |= {
        "Call": data.call,
        "Score": data.score.map("{:.3f}".format),
        "Cut-off": data.cutoff.map("{:.3f}".format),
    }
    if "coverage" in data:
        shown |= {
            "Selected tiles": data.n_roi,
            "Outline covered": data.coverage.map(text.percent, na_action="ignore"),
        }
    caption = "Wrong calls: missed events first, and the most confident errors first among them."
    section.table(pd.DataFrame(shown), caption, name="misclassified", data=data, max_rows=30)


def tumours_to_show(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """By heading, the test tumours whose heatmaps a report draws."""
    calls, name, options = (
        evaluation.findings["calls"],
        evaluation.outcome.name,
        evaluation.settings.validation,
    )
    if evaluation.outcome.time:
        ordered = calls.sort_values("probability" if "probability" in calls else "score", ascending=False)
        return {
            "The highest risks": ordered.head(options.examples),
            "The lowest risks": ordered.tail(options.examples),
        }
    wrong = calls[~calls.right]
    # Each kind of error takes its turn, so that a short list still shows both.
    turns = wrong.groupby(name).cumcount().sort_values(kind="stable").index
    return {
        "Wrong calls": wrong[wrong.index.isin(turns[: options.misclassified])],
        "The most certain right calls": calls[calls.right].groupby(name).head(options.examples),
    }


def tumour_title(tumour: pd.Series, outcome: Outcome) -> str:
    when = f" at {tumour[outcome.time]:g} months" if outcome.time else ""
    return f"{tumour.tumour_id}: {outcome.labels[tumour[outcome.name]]}{when}, called {tumour.call} risk"
