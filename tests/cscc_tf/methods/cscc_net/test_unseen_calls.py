from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours, tumour_score
from cscc_tf.methods.cscc_net.scored import ScoredSlide
from cscc_tf.methods.cscc_net.unseen import account_for_unseen
from cscc_tf.slides.tiles import TileGrid

SCORES = {"L": (1, 0.05), "H": (1, 0.95), ".": (0, np.nan), "x": (np.nan, np.nan)}
REASONS = {"b": "blur", "p": "pen", "d": "dark", "u": "unreadable"}


def called(*plan, cutoffs=None, scores=None, unread=(), blank=()):
    """A slide of Low and High tumour, other tissue (.), lost (x) and rejected tiles, and other slides."""
    cells = pd.DataFrame(
        [(x, y, c) for y, row in enumerate(plan) for x, c in enumerate(row)], columns=[*"xyc"]
    )
    tiles = cells[cells.c.isin(SCORES)].assign(slide="a.svs", tumour_id="T")
    tiles[["roi_score", "risk_score"]] = [SCORES[c] for c in tiles.c]
    if scores is not None:
        tiles["risk_score"] = scores
    obscured = {REASONS[c]: own[["x", "y"]].to_numpy() for c, own in cells.groupby("c") if c in REASONS}
    xy, cutoffs = tiles[["x", "y"]].to_numpy(), cutoffs or Cutoffs()
    slide = ScoredSlide("a.svs", "T", None, TileGrid(xy, 1, xy, obscured, obscured))
    rows = pd.DataFrame({"slide": ["a.svs", *unread, *blank], "tumour_id": "T"})
    cohort = SimpleNamespace(rows=rows, eligible=np.ones(len(rows), bool))
    inputs = SimpleNamespace(usable={"a.svs"}, without_tissue=blank)
    tumours = call_tumours(tiles, cutoffs, ["T"], intervals=False)
    return account_for_unseen(tumours, tiles, [slide], cutoffs, cohort, inputs).iloc[0]


@pytest.mark.parametrize(
    ("mark", "remedy"),
    [
        ("b", "in focus"),
        ("p", "clean the pen"),
        ("d", "coverslip"),
        ("u", "copy the file"),
        ("x", "copy the file"),
    ],
)
def test_half_a_tumour_unseen_is_never_low(mark, remedy):
    row = called(*[mark * 6] * 3, *["LLLLLL"] * 3)
    assert row.call == "not_assessable" and np.isnan(row.score)
    assert "a.svs" in row.note and "y 0 to 3" in row.note and remedy in row.note
    assert (row.n_rejected, row.n_lost) == ((0, 18) if mark == "x" else (18, 0))
    assert called(*[mark * 6] * 3, *["HHHHHH"] * 3).call == "high"


def test_a_little_unseen_tissue_leaves_the_call():
    assert called("LLbL", "LpLL", "LLLx").call == "low"
    # More specks than tumour tiles, but each lies among other tissue.
    assert called("LL.......b..b..b..b", "...................", ".......b..b..b..b..").call == "low"
    assert called("LL.......bbb", "........bbbb", "........bbbb").call == "not_assessable"


def test_a_slide_that_was_not_read_could_hold_anything_unless_it_holds_no_tissue():
    row = called("LLLL", unread=["b.svs"])
    assert row.call == "not_assessable" and "b.svs was not used" in row.note
    assert called("LLLL", blank=["ihc.svs"]).call == "low"
    assert called("HHHH", unread=["b.svs"]).call == "high"


@given(
    seen=st.lists(st.floats(0, 1), min_size=1, max_size=5),
    hidden=st.lists(st.floats(0, 1), min_size=1, max_size=2),
    aggregate=st.sampled_from(["median", "mean", "p90", "max", "share_high"]),
    band=st.sampled_from([None, (0.3, 0.7)]),
    risk=st.sampled_from([0.2, 0.5, 0.8]),
)
def test_a_low_call_holds_whatever_the_tiles_beside_the_tumour_score(seen, hidden, aggregate, band, risk):
    cutoffs = Cutoffs(band=band, risk=risk, aggregate=aggregate)
    if called("L" * len(seen), "b" * len(hidden), cutoffs=cutoffs, scores=seen).call == "low":
        assert tumour_score(np.array(seen + hidden), cutoffs) <= risk
