"""The three kinds of panel that show a study's cells: curves, their regimes, and scaling laws.

Their labels are plain text: typeset mathematics needs two more fonts in each PDF, which is slow to write.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from ..analysis.regimes import LOGARITHMIC, local_exponent, peak_index, root
from ..analysis.summary import ScalingLaw, Summary
from ..arrays import Array
from ..simulation.notes import LINEAR
from . import canvas
from .canvas import escape, frame
from .lines import CARRIED, band, lower_end, sized
from .looks import GUIDE, Style

_MISLEADING = (
    *("carried", "wrong_period", "vacuous", "slow_mixing"),
    *("linear", "logarithmic", "rising", "early", "unreachable"),
)
_SETTLED = 100  # before this step a local exponent mostly shows which phases have come up
_EXPONENTS = (-0.05, 1.15)  # the range that is shown
_KEY_COLOUR = "0.3"


def _words(measure: str) -> str:
    return measure.replace("_", " ")


def _marker_size(ax: Axes) -> float:
    return 0.5 * canvas.points(ax)


def _bound(ax: Axes, x: Array, values: Array) -> None:
    if np.isfinite(values).any() and np.nanmax(values) > 0:
        ax.plot(x, values, label="Theorem 1", **GUIDE)


def draw_curves(ax: Axes, lines: Mapping[str, Summary], looks: Mapping[str, Style], measure: str, bound: bool) -> None:
    positive = any((each.curve[measure] > 0).any() for each in lines.values())
    frame(ax, "step t", _words(measure), "xy" if positive else "x")
    for label, each in lines.items():
        shown = label + CARRIED if each.carried[measure] else label
        if positive and each.curve[measure][-1] <= 0:
            shown += " (gaps: mean ≤ 0)"
        band(ax, each.times, each.curve[measure], each.half_width[measure], shown, looks[label])
    if bound:
        first = next(iter(lines.values()))
        _bound(ax, first.times, first.bound(first.times))


def draw_regimes(ax: Axes, lines: Iterable[tuple[str, Array, Array, Style]]) -> None:
    """Each line is a label, times, the mean gap regret and a look."""
    frame(ax, "step t", "local exponent of gap regret", "x").grid(False)
    peaks = False
    for label, times, mean, look in lines:
        slopes = local_exponent(times, mean)
        peak = peak_index(times, mean)
        first = min(_SETTLED, times[-1] / 100, times[peak or 0])
        slopes[times < first] = np.nan
        shown = label if (mean > 0).any() else f"{label} (no regret)"
        ax.plot(times, slopes, label=escape(shown), **sized(ax, look))
        ax.update_datalim([(max(first, times[0]), 0), (times[-1], 1)])
        if peak is not None and np.isfinite(slopes[peak]):
            ax.plot(times[peak], slopes[peak], "o", markersize=_marker_size(ax), color=look["color"], zorder=3)
            peaks = True
    if peaks:
        ax.plot([], [], "o", markersize=_marker_size(ax), color=_KEY_COLOUR, label="peak")
    _mark_regimes(ax)


def _mark_regimes(ax: Axes) -> None:
    bottom, top = _EXPONENTS
    ax.axhspan(LINEAR, top, color="0.94", linewidth=0, zorder=0)
    ax.axhspan(bottom, LOGARITHMIC, color="0.94", linewidth=0, zorder=0)
    ax.axhline(0.5, **GUIDE)
    ax.set_ylim(bottom, top)
    beside = {"transform": ax.get_yaxis_transform(), "rotation": 90, "va": "center"}
    for exponent, words in ((1, "linear"), (0.5, "√t"), (LOGARITHMIC / 2, "ln t")):
        ax.text(1.01, exponent, words, beside, fontsize=canvas.points(ax) - 1, color=_KEY_COLOUR)


def draw_laws(ax: Axes, lines: Mapping[str, ScalingLaw], looks: Mapping[str, Style], measure: str, bound: bool) -> None:
    first = next(iter(lines.values()))
    cells = [each for law in lines.values() for each in law.cells]
    sizes = sorted({each.cell.point[first.key] for each in cells})
    words = "peak of gap regret / √(t ln t)" if measure == "peak" else f"{_words(measure)} at the horizon"
    frame(ax, escape(first.key), words)
    if sizes[0] > 0:
        ax.set_xscale("log")
    if any(each.final[measure][0] > 0 for each in cells):
        ax.set_yscale("log")

    flagged: set[str] = set()
    for label, law in lines.items():
        flagged |= _draw_law(ax, law, measure, label, looks[label])
    if bound:
        _bound(ax, _sizes(first), np.array([_bound_on(each, measure) for each in first.cells]))
    if flagged:
        why = ", ".join(flag for flag in _MISLEADING if flag in flagged)
        hollow: Style = {"markersize": _marker_size(ax), "color": _KEY_COLOUR, "markerfacecolor": "white"}
        ax.plot([], [], "o", label=f"can mislead: {why}", **hollow)
    _tick(ax, sizes)
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and 5 < high / low < 300 and low > 1e-3 and high < 1e5:  # 20 reads better than 2×10¹
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _sizes(law: ScalingLaw) -> Array:
    return np.array([each.cell.point[law.key] for each in law.cells], float)


def _draw_law(ax: Axes, law: ScalingLaw, measure: str, label: str, look: Style) -> set[str]:
    """Draw the points, and the power law or else a line through them. Return the flags of the hollow points."""
    x = _sizes(law)
    mean, half = np.array([each.final[measure] for each in law.cells]).T
    if ax.get_yscale() == "log":
        mean = np.where(mean > 0, mean, np.nan)
    colour = look["color"]
    flags = [set(each.flags(measure)).intersection(_MISLEADING) for each in law.cells]
    faces = ["white" if raised else colour for raised in flags]
    ax.vlines(x, lower_end(ax, mean, mean - half), mean + half, colour, **sized(ax, {}))
    ax.scatter(x, mean, _marker_size(ax) ** 2, facecolors=faces, edgecolors=colour, linewidths=0.8, zorder=3)

    if fit := law.fits.get(measure):
        label = f"{label}: {fit}"
        if fit.points < len(law.cells):
            label += f", {fit.points} of {len(law.cells)} points"
        if fit.curved:
            label += ", curved"
        along = np.geomspace(fit.start, fit.stop, 20) if fit.factor > 0 else np.empty(0)
        fitted = np.exp(math.log(fit.factor) + fit.exponent * np.log(along)) if along.size else along
        ax.plot(along, fitted, label=escape(label), **sized(ax, look))
    else:
        ax.plot(x, mean, label=escape(label), **sized(ax, look))
    return {flag for raised, value in zip(flags, mean, strict=True) if not math.isnan(value) for flag in raised}


def _bound_on(summary: Summary, measure: str) -> float:
    """Theorem 1 at the horizon or, for the peak, its own coefficient where the peak was found."""
    if measure != "peak":
        return float(summary.bound(summary.cell.settings[0]["horizon"]))
    if summary.peak_time is None:
        return math.nan
    return float(summary.bound(summary.peak_time) / root(summary.peak_time))


def _tick(ax: Axes, values: list[float]) -> None:
    """Tick the grid's own values, leaving out those whose labels would touch."""
    places = np.log(values) if ax.get_xscale() == "log" else np.array(values, float)
    labels = [f"{value:g}" for value in values]
    letter = (places[-1] - places[0]) / (0.8 * canvas.letters(ax, canvas.points(ax)))
    kept = [0]
    for i in range(1, len(values)):
        last = kept[-1]
        letters_needed = (len(labels[last]) + len(labels[i])) / 2 + 1.5
        if places[i] - places[last] >= letter * letters_needed:
            kept.append(i)
    ax.set_xticks([values[i] for i in kept], [labels[i] for i in kept])
    ax.xaxis.set_minor_locator(NullLocator())
