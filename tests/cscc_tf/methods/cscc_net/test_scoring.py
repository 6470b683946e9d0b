"""Rescoring and the screen, on stand-in engines whose errors are known."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cscc_tf.methods.calls import call_of, sigmoid
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, tumour_score
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.model import LogitError
from cscc_tf.methods.cscc_net.precision import logit_error
from cscc_tf.methods.cscc_net.scoring import SlideScores, settle

MARGIN = 0.8


class Network:
    """A tile is its index, and its features are its area, risk and screen logits."""

    folder = Path("encoder")

    def __init__(self, exact, reduced):
        self.tables = {"float32": exact, "int8": reduced}

    def engine(self, size, precision, many=False):
        table = self.tables[precision]
        return SimpleNamespace(stream=lambda read, tiles: (table[read(tile)] for tile in tiles))


def scored(exact, reduced, cutoffs, *, two_networks=False, screen=False, slides=1):
    network, error = Network(exact, reduced), LogitError(margin=MARGIN)
    record = SimpleNamespace(
        precisions={"int8": SimpleNamespace(errors={"area": error, "risk": error})},
        own_precision="float32",
        encoders={"area": "", "risk": ""},
        screen=SimpleNamespace(size=1, threshold=0),
    )
    model = SimpleNamespace(
        record=record,
        cutoffs=cutoffs,
        spec=SimpleNamespace(size=2),
        heads={name: Head(row, 0.0) for name, row in zip(("area", "risk", "screen"), np.eye(3), strict=True)},
        passes=[(network, ["area"]), (network, ["risk"])] if two_networks else [(network, ["area", "risk"])],
    )
    parts = []
    for own in np.array_split(np.arange(len(exact)), min(slides, len(exact))):
        tiled = SimpleNamespace(
            grid=SimpleNamespace(xy=own), read=lambda tile, size=None, own=own: own[tile], check_losses=int
        )
        parts.append(SlideScores(model, tiled, "int8"))
        parts[-1].first_pass(record.screen if screen else None, int)
    settle(parts)
    scores = np.concatenate([sigmoid(part.logits["risk"][part.selected]) for part in parts])
    return call_of(tumour_score(scores, cutoffs), cutoffs.risk), parts


def exact_call(logits, cutoffs):
    selected = sigmoid(logits[sigmoid(logits[:, 0]) >= cutoffs.roi, 1])
    return call_of(tumour_score(selected, cutoffs), cutoffs.risk)


@settings(max_examples=600)
@given(
    seed=st.integers(0, 10**6),
    count=st.sampled_from([1, 2, 3, 4, 8, 40]),
    cutoffs=st.builds(
        Cutoffs,
        band=st.sampled_from([None, (0.3, 0.7)]),
        risk=st.sampled_from([0.2, 0.5, 0.8]),
        aggregate=st.sampled_from(["median", "median", "mean", "p75", "max", "share_high"]),
    ),
    two_networks=st.booleans(),
    slides=st.integers(1, 2),
)
def test_errors_within_the_margin_never_change_a_call(seed, count, cutoffs, two_networks, slides):
    rng = np.random.default_rng(seed)
    exact = rng.normal(rng.normal(size=3), 1.5, (count, 3))
    reduced = exact + 0.999 * MARGIN * rng.choice([-1, 1], rng.choice([1, count]))[:, None] * rng.choice(
        [-1, 1], 3
    )
    assert scored(exact, reduced, cutoffs, two_networks=two_networks, slides=slides)[0] == exact_call(
        exact, cutoffs
    )


def test_a_clear_tumour_is_only_spot_checked():
    exact = np.random.default_rng(0).normal([4, -4, 0], 1.5, (1000, 3))
    call, (slide,) = scored(exact, exact + 0.1, Cutoffs())
    assert call == "low" and slide.exact.sum() == 8


def test_an_error_beyond_the_margin_is_caught_by_the_spot_check():
    exact = np.tile([4.0, 2.0, 0.0], (200, 1))
    assert scored(exact, exact - [0, 5, 0], Cutoffs())[0] == "high"


def tissue(*kinds):
    return np.concatenate([np.tile(np.array(logits, float), (count, 1)) for count, logits in kinds])


def test_the_screen_skips_what_is_clearly_not_roi():
    exact = tissue((100, [5, 5, 3]), (400, [-5, 0, -3]))
    call, (slide,) = scored(exact, exact, Cutoffs(), screen=True)
    assert call == "high" and slide.screened.sum() == 400 - 8


@pytest.mark.parametrize(
    "kinds",
    [
        [(50, [5, -5, 3]), (200, [5, 5, -3]), (200, [-5, 0, -3])],  # it fails on this slide as a whole
        [(1, [5, -5, 3]), (2, [5, 5, -3]), (900, [-5, 0, -3])],  # two missed tiles decide a tiny tumour
        [(1, [5, 5, -3]), (900, [-5, 0, -3])],  # it missed the only ROI tile
    ],
)
def test_the_screen_is_undone_where_it_could_change_the_call(kinds):
    exact = tissue(*kinds)
    call, (slide,) = scored(exact, exact, Cutoffs(), screen=True)
    assert call == "high" and not slide.screened.any()


def test_the_screen_stops_after_its_trial_on_a_slide_that_is_mostly_roi():
    exact = tissue((900, [5, 5, 3]), (100, [-5, 0, -3]))
    _, (slide,) = scored(exact, exact, Cutoffs(), screen=True)
    assert slide.screened.sum() < 10


def test_a_steady_error_is_corrected_and_the_rest_is_tripled():
    exact = np.linspace(-5, 5, 100)
    error = logit_error((exact - 0.5) / 1.1 + np.resize([0.1, -0.1], 100), exact)
    assert (error.slope, error.shift, error.margin) == pytest.approx((1.1, 0.5, 0.33), abs=0.03)
