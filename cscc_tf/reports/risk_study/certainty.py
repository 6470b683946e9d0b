"""How far to trust a call: accuracy as the least certain tumours are set aside, and a local cut-off."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis import text
from analysis.proportions import confusion
from analysis.report import Report
from analysis.style import BLUE, new_figure, styled
from cscc_tf.reports.risk_study.words import rate_columns, rate_text, span
from cscc_tf.risk.local_cutoff import LocalCutoff

TITLE = "How certain is each call?"
LOCAL_TITLE = "A cut-off fitted to this cohort"
SET_ASIDE = (0, 10, 20, 30, 40, 50)  # per cent


def certainty(tumours: pd.DataFrame) -> pd.Series:
    """How far the score's interval stays from the cut-off, as a share of the room on the call's side.

    It is 1 at most, and negative when the interval reaches over the cut-off.
    """
    high, cutoff = tumours.call == "high", tumours.cutoff
    gap = (tumours.score_low - cutoff).where(high, cutoff - tumours.score_high)
    return gap / (1 - cutoff).where(high, cutoff).clip(lower=1e-9)


def _rates(tumours: pd.DataFrame, call: str = "call") -> dict[str, float]:
    return confusion(tumours.metastasis, tumours[call] == "high", cluster=tumours.patient_id).row()


def set_aside_table(scored: pd.DataFrame) -> pd.DataFrame:
    """The calls that remain at each step. Tumours of equal certainty stay together, so row order is moot."""
    sureness = certainty(scored)
    rows = []
    for share in SET_ASIDE:
        kept = sureness >= np.sort(sureness)[len(scored) * share // 100]
        aside = {"set_aside": int((~kept).sum()), "events_set_aside": int(scored.metastasis[~kept].sum())}
        rows.append({"share_set_aside": float((~kept).mean()), **aside, **_rates(scored[kept])})
    return pd.DataFrame(rows).drop_duplicates("set_aside")


def add_certainty(report: Report, predictions: pd.DataFrame) -> None:
    scored = predictions.dropna(subset=["score"])
    if scored.empty:
        return
    section = report.section(TITLE)
    spans = scored.spans_cutoff.astype(bool)
    right = (scored.call == "high") == (scored.metastasis == 1)
    section.paragraph(
        "Each score has a 95% interval, from resampling the tumour's tiles (score_low and score_high in "
        "predictions.csv). It shows how much the tiles disagree. It does not cover the model's own error, so "
        f"a narrow interval is no proof of a right call. The interval spans the cut-off for {spans.sum()} of "
        f"{text.count(len(scored), 'tumour')}. {right[spans].sum()} of those {spans.sum()} calls were right, "
        f"against {right[~spans].sum()} of the other {(~spans).sum()}."
    )
    table = set_aside_table(scored)
    section.figure(
        _set_aside_figure(table),
        "set_aside",
        "Accuracy of the remaining calls, with its 95% interval, as the least certain are set aside: first "
        "those whose interval reaches furthest over the cut-off, then those whose interval comes nearest to "
        "it.",
    )
    shown = {
        "Set aside": [f"{row.set_aside} ({text.percent(row.share_set_aside)})" for row in table.itertuples()],
        "Of which metastasised": table.events_set_aside.tolist(),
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


def add_local_cutoff(report: Report, local: LocalCutoff | None, frozen: float, aim: str) -> None:
    """`frozen` is the model's own cut-off; `aim` says what the local one was fitted for."""
    section = report.section(LOCAL_TITLE)
    section.paragraph(
        "Scores can shift at a new laboratory while their order holds, which spoils the calls but not the "
        "AUC. This section alone shows what refitting the cut-off here would give. It is not part of the "
        "model's test: everything else in this report uses the model as it came."
    )
    if local is None:
        section.paragraph("No local cut-off was fitted: that takes two scored patients of each outcome.")
        return
    calls = local.calls
    rules = {"The model's own": ("call", frozen), "Local, cross-validated": ("local_call", local.overall)}
    rows = [{"rule": rule, "cutoff": cut, **_rates(calls, column)} for rule, (column, cut) in rules.items()]
    table = pd.DataFrame(rows)
    section.paragraph(
        f"The patients were split into {local.folds} folds, and each fold was called with a cut-off fitted "
        f"for {aim} on the others ({span(calls.local_cutoff)}). Accuracy was "
        f"{rate_text(rows[1], 'accuracy')}, against {rate_text(rows[0], 'accuracy')} with the model's own. "
        f"Fitted on all of these tumours, the cut-off is {text.number(local.overall, 3)}; that value needs "
        "new patients for a test of its own."
    )
    cuts = [text.number(frozen), span(calls.local_cutoff)]
    section.table(
        pd.DataFrame({"Cut-off": table.rule, "Value": cuts} | rate_columns(table)),
        "The same scores under the two cut-offs.",
        name="local_cutoff",
        data=table,
    )
    report.data("local_calls", calls)
