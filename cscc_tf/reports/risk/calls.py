"""The first screen of `cscc predict` with any risk model."""

import pandas as pd

from analysis.report import Report
from cscc_tf.reports.cscc_net.histogram import tumour_histogram
from cscc_tf.reports.risk.words import CALLS


def summarise_calls(report: Report, tumours: pd.DataFrame, cutoff: float) -> None:
    high, low, unscored = (int((tumours.call == call).sum()) for call in CALLS)
    if len(tumours) == 1:
        only = tumours.iloc[0]
        score = "" if unscored else f", with a score of {only.score:.3f} against the cut-off {cutoff:.3f}"
        report.answer(f"Tumour {only.tumour_id} is {CALLS[only.call].lower()}{score}.")
    else:
        rest = f" {unscored:,} could not be assessed." if unscored else ""
        report.answer(
            f"Of {len(tumours):,} tumours, the model calls {high:,} high risk and {low:,} low risk.{rest}"
        )
    if unscored:
        report.warning("Not assessable means that there is no score. It does not mean low risk.")
    if len(scores := tumours.score.dropna().to_numpy(float)):
        report.summary.image(tumour_histogram(scores, cutoff))
