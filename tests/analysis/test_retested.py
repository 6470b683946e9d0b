"""Tables in which several folds score the same tumours."""

import numpy as np
import pandas as pd
import pytest

from analysis.auc import auc
from analysis.concordance import concordance
from analysis.planning.roles import analyse


def tumours(count=120, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=count)
    table = pd.DataFrame({"tumour_id": [f"t{n}" for n in range(count)], "age": rng.normal(70, 8, count)})
    return table.assign(
        patient_id=table.tumour_id,
        metastasis=(signal + rng.normal(size=count) > 0.3).astype(int),
        score=signal,
        gep=signal + 2 * rng.normal(size=count),
        months=rng.exponential(30, count),
    )


def test_repeating_a_fold_narrows_no_interval_and_shrinks_no_p_value():
    table = tumours()
    copies = pd.concat([table.assign(fold=fold) for fold in "abcd"], ignore_index=True)
    once, repeated = (analyse(own, against=["gep"], time="months") for own in (table, copies))
    assert repeated.discrimination.low == pytest.approx(once.discrimination.low)
    for name, column in {
        "auc": "low",
        "delong": "p",
        "concordance": "ci_low",
        "survival": "survival_low",
        "sample_size": "events_needed",
    }.items():
        assert list(repeated.tables[name][column]) == pytest.approx(list(once.tables[name][column]), 0.02)
    for name in ("baseline", "correlation", "survival_tests"):
        assert repeated.tables[name].n.iloc[0] == len(table)
    for name in ("regression", "cox"):
        errors = [
            (own.log_high - own.log_low)[own.term == "gep"]
            for own in (once.tables[name], repeated.tables[name])
        ]
        assert errors[1].iloc[0] == pytest.approx(errors[0].iloc[0], 0.2)
    mean = repeated.tables["fold_means"].iloc[0]
    assert (mean.folds, mean["mean"]) == (4, pytest.approx(once.discrimination.estimate))


def test_many_small_folds_of_the_same_patients_are_not_taken_as_independent_or_as_one():
    table = tumours(60)
    rows = pd.concat([table.sample(9, random_state=fold).assign(fold=fold) for fold in range(60)])
    grouping = {"fold": rows.fold, "cluster": rows.patient_id}
    whole, folds = auc(table.metastasis, table.score), auc(rows.metastasis, rows.score, **grouping)
    assert 0.7 < folds.variance / whole.variance < 3
    timed = concordance(table.months, table.metastasis, table.score)
    assert 0.7 < (concordance(rows.months, rows.metastasis, rows.score, **grouping).se / timed.se) ** 2 < 3
