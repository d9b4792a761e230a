"""Figures of a study's cells: curves, their regimes, and scaling laws.

Each public function chooses the cells, and a `draw_` function, which a report uses too, fills the axes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from ..analysis.regimes import IN_WORDS, LOGARITHMIC, REGRETS, local_exponent, peak_index, refuse_changes, root
from ..analysis.study import (
    LEARNER,
    Labels,
    Learners,
    Names,
    Point,
    Results,
    StudyLike,
    chosen,
    listed,
    named_learners,
    spelled,
    split,
)
from ..analysis.summary import MEASURES, ScalingLaw, Summary, checked_key, laws_along, summaries_of
from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.diagnostics import LINEAR
from . import canvas
from .canvas import escape, frame, new_axes
from .lines import CARRIED, GUIDE, Colours, Style, band, lower_end, mark_changes, recoloured, shades, sized, styles
from .results import named_lines

_MOST_LINES = 64

_MISLEADING = (
    *("carried", "wrong_period", "vacuous", "slow_mixing"),
    *("linear", "logarithmic", "rising", "early", "unreachable"),
)
_SETTLED = 100  # before this step a local exponent mostly shows which phases have come up
_EXPONENTS = (-0.05, 1.15)  # the range that is shown
_KEY_COLOUR = "0.3"


def _named(study: StudyLike, lines: Sequence[tuple[str, Point]], labels: Labels, colors: Colours) -> dict[str, Style]:
    """The label and look of each line, given as a learner at a point. A look goes by the spec, whatever its label."""
    if len(lines) > _MOST_LINES:
        raise InputError(f"that would be {len(lines):,} lines: name some learners, or grid values such as period=4")
    plain, shown = _labels(lines, Names(study)), _labels(lines, Names(study, labels))
    looks = shades(plain) if _is_one_learner(lines) else styles(plain)
    specs = [learner for learner, _ in lines]
    return dict(zip(shown, recoloured(list(looks.values()), shown, specs, colors), strict=True))


def _is_one_learner(lines: Sequence[tuple[str, Point]]) -> bool:
    return len(lines) > 1 and len({repr((learner, split(point)[1])) for learner, point in lines}) == 1


def _labels(lines: Sequence[tuple[str, Point]], names: Names) -> list[str]:
    """A label has what the lines do not share."""
    points = [names.problem(point) for _, point in lines]
    keys = {key for own in points for key in own if any(other.get(key) != own[key] for other in points)}
    varied = [spelled({key: value for key, value in own.items() if key in keys}) for own in points]
    if _is_one_learner(lines):
        return varied
    learners = [names.learner(learner, split(point)[1]) for learner, point in lines]
    return [f"{name} ({where})" if where else name for name, where in zip(learners, varied, strict=True)]


def _refuse_changes(summaries: Iterable[Summary], what: str) -> None:
    for each in summaries:
        refuse_changes(each.cell.settings[0], what)


def curves(
    study: StudyLike,
    measure: str = "gap_regret",
    ax: Axes | None = None,
    *,
    learners: Learners = None,
    labels: Labels = None,
    bound: bool = False,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """A study's mean regret against time, with its 95% interval, on log axes.

    Parameters
    ----------
    study : StudyResults
        From `sweep` or `load_study`.
    measure : {"gap_regret", "regret"}, default "gap_regret"
        What to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    labels : dict, optional
        Names by spec, for learners and models. By default the specs.
    bound : bool, default False
        Add Theorem 1's bound for the first line.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> ax = fp.plot.curves(fp.sweep(plan, "curves", n_jobs=1, progress=False))
    >>> [line.get_label() for line in ax.lines]
    ['period=3', 'period=6']
    """
    measure = checks.choice("measure", measure, REGRETS)
    bound = checks.flag("bound", bound)
    found = [each for each in summaries_of(study, learners, point) if each.runs]
    if bound:
        _refuse_changes(found[:1], "Theorem 1's bound")
    looks = _named(study, [(each.cell.learner, each.cell.point) for each in found], labels, colors)
    ax = ax or new_axes()
    draw_curves(ax, dict(zip(looks, found, strict=True)), looks, measure, bound)
    canvas.legend(ax, legend)
    return ax


def regimes(
    results: Results | StudyLike,
    ax: Axes | None = None,
    *,
    learners: Learners = None,
    labels: Labels = None,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """The local exponent of mean gap regret in t, over the decade around each checkpoint, with a dot at the peak.

    It is near 1 while regret is linear, passes ½, and falls towards 0 as regret becomes logarithmic.

    Parameters
    ----------
    results : Result, list of Result, or StudyResults
        What to draw. `learners` and `point` are for a study.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    labels : dict or list, optional
        Names by spec, for learners and a study's models. A list names each result. By default the specs.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = fp.plot.regimes(fp.simulate("cosine", "uniform", 1e5))
    >>> round(float(ax.lines[0].get_ydata()[-1]), 1)
    1.0
    """
    if isinstance(results, StudyLike):
        found = [each for each in summaries_of(results, learners, point) if each.runs]
        _refuse_changes(found, "a regime")
        looks = _named(results, [(each.cell.learner, each.cell.point) for each in found], labels, colors)
        pairs = zip(looks, found, strict=True)
        lines = [(label, each.times, each.curve["gap_regret"], looks[label]) for label, each in pairs]
    elif point or learners is not None:
        raise InputError(f"{checks.shown(next(iter(point), 'learners'))} chooses from a study, but these are results")
    else:
        given = listed(results, "a plot")
        for result in given:
            refuse_changes(result.settings, "a regime")
        ax = ax or new_axes()
        named = named_lines(ax, given, labels, colors)
        lines = [(label, each.times, each.gap_regret.mean(axis=0), look) for each, label, look in named]
    ax = ax or new_axes()
    draw_regimes(ax, lines)
    canvas.legend(ax, legend)
    return ax


def scaling(
    study: StudyLike,
    key: str,
    measure: str = "peak",
    ax: Axes | None = None,
    *,
    learners: Learners = None,
    labels: Labels = None,
    fit: bool | None = None,
    bound: bool = False,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """A measure against a numeric grid key, with its power law. Hollow points are flagged.

    Parameters
    ----------
    study : StudyResults
        From `sweep` or `load_study`.
    key : str
        A grid key that takes several numbers, such as "period".
    measure : {"peak", "gap_regret", "regret"}, default "peak"
        The peak of mean gap regret / √(t ln t), or a regret at the horizon.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    labels : dict, optional
        Names by spec, for learners and models. By default the specs.
    fit : bool, optional
        Draw the power law, with its exponent in the legend unless that is shared. By default yes, unless the key is a
        learner's option.
    bound : bool, default False
        Add Theorem 1's bound for the first line.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> fp.plot.scaling(fp.sweep(plan, "scaling", n_jobs=1, progress=False), "period").get_xlabel()
    'period'
    """
    measure = checks.choice("measure", measure, MEASURES)
    bound = checks.flag("bound", bound)
    learners = named_learners(learners)
    chosen(study, learners, point)
    key = checked_key(study, key)
    fitted = not key.startswith(LEARNER) if fit is None else checks.flag("fit", fit)
    laws = laws_along(key, summaries_of(study, learners, point), [measure] if fitted else [])
    if not laws:
        raise InputError(f"none of the chosen learners has two values of {checks.shown(key)}")
    if bound or measure == "peak":
        _refuse_changes((each for law in laws for each in law.cells), "Theorem 1's bound" if bound else "a peak")
    looks = _named(study, [(law.learner, law.fixed) for law in laws], labels, colors)
    ax = ax or new_axes()
    draw_laws(ax, dict(zip(looks, laws, strict=True)), looks, measure, bound, exponents=legend != canvas.SHARED)
    canvas.legend(ax, legend, "exponent [95%]" if fitted else None)
    return ax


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
    mark_changes(ax, [each.changes for each in lines.values()])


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


def draw_laws(
    ax: Axes,
    lines: Mapping[str, ScalingLaw],
    looks: Mapping[str, Style],
    measure: str,
    bound: bool,
    exponents: bool = True,
) -> None:
    first = next(iter(lines.values()))
    cells = [each for law in lines.values() for each in law.cells]
    sizes = sorted({each.cell.point[first.key] for each in cells})
    words = IN_WORDS.get(measure, f"{_words(measure)} at the horizon")
    frame(ax, escape(first.key), words)
    if sizes[0] > 0:
        ax.set_xscale("log")
    if any(each.final[measure][0] > 0 for each in cells):
        ax.set_yscale("log")

    flagged: set[str] = set()
    for label, law in lines.items():
        shown = _with_exponent(label, law, measure) if exponents else label
        flagged |= _draw_law(ax, law, measure, shown, looks[label])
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


def _with_exponent(label: str, law: ScalingLaw, measure: str) -> str:
    if fit := law.fits.get(measure):
        label = f"{label}: {fit}"
        if fit.points < len(law.cells):
            label += f", {fit.points} of {len(law.cells)} points"
        if fit.curved:
            label += ", curved"
    return label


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
