"""The histogram of a tumour's tile scores, as SVG. Matplotlib would take longer than the rest of its page."""

import numpy as np
from numpy.typing import NDArray

from analysis.report import Picture
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.reports.maps.canvas import INK
from cscc_tf.reports.maps.heatmaps import VIRIDIS

_BINS = 20
_WIDTH, _HEIGHT = 520, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 505, 38, 160


def score_histogram(scores: NDArray[np.float64], score: float, cutoffs: Cutoffs) -> Picture:
    """Selected tiles' risk scores, with the borderline band, the cut-off and the tumour's score."""
    counts, edges = np.histogram(scores, _BINS, (0, 1))
    parts = []
    if cutoffs.band:
        parts += [
            _bar(*cutoffs.band, 1, "#e9ecef"),
            _text(_x(sum(cutoffs.band) / 2), _TOP + 12, "borderline"),
        ]
    for count, low, high in zip(counts, edges[:-1], edges[1:], strict=True):
        colour = "#" + bytes(VIRIDIS[round(255 * (low + high) / 2)]).hex()
        parts.append(_bar(low + 0.002, high - 0.002, count / max(1, counts.max()), colour))
    parts += _rule(cutoffs.risk, f"cut-off {cutoffs.risk:.3f}", _TOP - 4, "4 3")
    parts += _rule(score, f"tumour {score:.3f}", _TOP - 20, "none")
    parts += [
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="{INK}"/>',
        *(_text(_x(tick), _BOTTOM + 15, f"{tick:g}") for tick in np.linspace(0, 1, 6).round(1)),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 33, "Risk score of a selected tile"),
        _text(_LEFT - 6, _TOP + 4, f"{counts.max():,}", "end"),
        _text(_LEFT - 6, (_TOP + _BOTTOM) / 2, "Tiles", "end"),
        _text(_LEFT - 6, _BOTTOM, "0", "end"),
    ]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">{"".join(parts)}</svg>'
    )
    return Picture(svg.encode(), "svg", "Risk scores of the selected tiles.", width=_WIDTH)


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
