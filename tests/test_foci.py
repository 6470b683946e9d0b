"""The focus cohort is what its description says."""

import h5py
import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support import foci


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 3), st.integers(0, 2**32))
def test_a_focus_of_2_to_10_percent_decides_the_grade(grade, seed):
    grades = foci.lay_out(grade, np.random.default_rng(seed))
    assert len(grades) >= 200 and grades.max() == grade
    assert grade < foci.MODERATE or 0.02 <= (grades == grade).mean() <= 0.1


def test_no_source_case_is_on_two_sides(tmp_path, monkeypatch):
    monkeypatch.setattr(foci, "POOLS", [(role, 4) for role, _ in foci.POOLS])
    monkeypatch.setattr(foci, "FEATURES", 4)
    rng = np.random.default_rng(0)
    tiles = pd.DataFrame({"group": rng.integers(60, size=8000), "grade": rng.integers(4, size=8000)})
    foci.write_foci(tmp_path, tiles, rng.random((8000, 6)), 0)
    roles = {}
    for row in pd.read_csv(tmp_path / "cohort.csv").merge(pd.read_csv(tmp_path / "splits.csv")).itertuples():
        with h5py.File(tmp_path / row.features) as file:
            for case in file["source_cases"][:]:
                roles.setdefault(case, set()).add(row.role)
    assert len(roles) == 60 and all(len(own) == 1 for own in roles.values())
