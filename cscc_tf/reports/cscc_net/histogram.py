"""Histograms of risk scores, as SVG. Matplotlib would take longer than the rest of their page."""

import numpy as np
from numpy.typing import NDArray

from analysis.report import Picture
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.reports.maps.canvas import INK
from cscc_tf.reports.maps.heatmaps import VIRIDIS

_BINS = 20
_WIDTH, _HEIGHT = 420, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 405, 38, 160


def score_histogram(scores: NDArray[np.float64], score: float, cutoffs: Cutoffs) -> Picture:
    """Selected tiles' risk scores, with the borderline band, the cut-off and the tumour's score."""
    band = cutoffs.band
    behind = [_bar(*band, 1, "#e9ecef"), _text(_x(sum(band) / 2), _TOP + 12, "borderline")] if band else []
    own = _rule(score, f"tumour {score:.3f}", _TOP - 20, "none")
    svg = _histogram(scores, cutoffs.risk, "Tiles", "Risk score of a selected tile", behind, own)
    return Picture(svg, "svg", "Risk scores of the selected tiles.", width=_WIDTH)


def tumour_histogram(scores: NDArray[np.float64], cutoff: float) -> Picture:
    """The scores of the tumours that have one."""
    own = _rule(scores[0], f"tumour {scores[0]:.3f}", _TOP - 20, "none") if len(scores) == 1 else []
    svg = _histogram(scores, cutoff, "Tumours", "Score", [], own)
    return Picture(svg, "svg", "The tumours' scores. Right of the cut-off is high risk.", width=_WIDTH)


def _histogram(
    scores: NDArray[np.float64], cutoff: float, counted: str, label: str, behind: list[str], before: list[str]
) -> bytes:
    """`behind` and `before` are further shapes."""
    (counts, edges), parts = np.histogram(scores, _BINS, (0, 1)), list(behind)
    for count, low, high in zip(counts, edges[:-1], edges[1:], strict=True):
        colour = "#" + bytes(VIRIDIS[round(255 * (low + high) / 2)]).hex()
        parts.append(_bar(low + 0.002, high - 0.002, count / max(1, counts.max()), colour))
    parts += [*_rule(cutoff, f"cut-off {cutoff:.3f}", _TOP - 4, "4 3"), *before]
    parts += [
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="{INK}"/>',
        *(_text(_x(tick), _BOTTOM + 15, f"{tick:g}") for tick in np.linspace(0, 1, 6).round(1)),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 33, label),
        _text(_LEFT - 6, _TOP + 4, f"{counts.max():,}", "end"),
        _text(_LEFT - 6, (_TOP + _BOTTOM) / 2, counted, "end"),
        _text(_LEFT - 6, _BOTTOM, "0", "end"),
    ]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">{"".join(parts)}</svg>'
    )
    return svg.encode()


def _x(score: float) -> float:
    return _LEFT + score * (_RIGHT - _LEFT)


def _bar(low: float, high: float, share: float, colour: str) -> str:
    top = _BOTTOM - share * (_BOTTOM - _TOP)
    return f'<path d="M{_x(low):.1f} {_BOTTOM}V{top:.1f}H{_x(high):.1f}V{_BOTTOM}Z" fill="{colour}"/>'


def _rule(score: float, label: str, top: float, dashes: str) -> list[str]:
    line = f'<path d="M{_x(score):.1f} {top}V{_BOTTOM}" stroke="{INK}" stroke-dasharray="{dashes}"/>'
    return [line, _text(min(_x(score), _WIDTH - 42), top - 3, label)]


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'
