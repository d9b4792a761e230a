"""A report's figures, each on axes of one's own: curves, their regimes, and scaling laws."""

import math
from collections.abc import Iterable, Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from ..analysis.labels import Results, listed
from ..analysis.regimes import LINEAR, LOGARITHMIC, local_exponent, peak_index, root
from ..analysis.scaling import Law, along, checked_key
from ..analysis.study import LEARNER, Point, Study, chosen, spelled, split, with_options
from ..analysis.summary import MEASURES, REGRETS, Summary, Theory
from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from . import canvas
from .canvas import escape, frame, new_axes
from .results import band, lower_end, named_lines, sized
from .looks import GUIDE, Colours, Style, recoloured, styles

Names = str | Iterable[str] | None
_MISLEADING = ("vacuous", "linear", "logarithmic", "rising", "unreachable")
_MOST_LINES = 64
_SETTLED = 100  # before this step a local exponent mostly shows which phases have come up


def _words(measure: str) -> str:
    return measure.replace("_", " ")


def _bound(ax: Axes, x: Array, values: Array) -> None:
    if np.isfinite(values).any() and np.nanmax(values) > 0:
        ax.plot(x, values, label="Theorem 1", **GUIDE)


def shades(labels: Sequence[str]) -> dict[str, Style]:
    """Looks for lines that differ in a size, from dark to light."""
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(labels)))
    return {label: {"color": tuple(colour)} for label, colour in zip(labels, colours, strict=True)}


def draw_curves(ax: Axes, lines: Mapping[str, Summary], looks: Mapping[str, Style], measure: str, bound: bool) -> None:
    frame(ax, "step $t$", _words(measure), any((each.curve[measure] > 0).any() for each in lines.values()) or "x")
    for label, each in lines.items():
        note = " (gaps: mean ≤ 0)" if each.curve[measure][-1] <= 0 and ax.get_yscale() == "log" else ""
        band(ax, each.times, each.curve[measure], each.half_width[measure], label + note, looks[label])
    if bound:
        first = next(iter(lines.values()))
        _bound(ax, first.times, first.bound(first.times))


def draw_regimes(ax: Axes, lines: Iterable[tuple[str, Array, Array, Style]]) -> None:
    """Each line is a label, times, the mean gap regret and a look."""
    frame(ax, "step $t$", "local exponent of gap regret", "x").grid(False)
    top, peaks = 1.15, False
    for label, times, mean, look in lines:
        slopes, index = local_exponent(times, mean), peak_index(times, mean)
        first = min(_SETTLED, times[-1] / 100, times[index or 0])
        slopes[times < first] = np.nan
        note = " (no regret)" if not (mean > 0).any() else ""
        ax.plot(times, slopes, label=escape(label + note), **sized(ax, look))
        ax.update_datalim([(max(first, times[0]), 0), (times[-1], 1)])
        if index is not None and np.isfinite(slopes[index]):
            ax.plot(times[index], slopes[index], "o", ms=0.5 * canvas.points(ax), color=look["color"], zorder=3)
            peaks = True
    if peaks:
        ax.plot([], [], "o", ms=0.5 * canvas.points(ax), color="0.3", label="peak")
    for low, high in ((LINEAR, top), (-0.05, LOGARITHMIC)):
        ax.axhspan(low, high, color="0.94", linewidth=0, zorder=0)
    ax.axhline(0.5, **GUIDE)
    ax.set_ylim(-0.05, top)
    for y, words in ((1, "linear"), (0.5, r"$\sqrt{t}$"), (LOGARITHMIC / 2, "logarithmic")):
        place = {"transform": ax.get_yaxis_transform(), "rotation": 90, "va": "center"}
        ax.text(1.01, y, words, place, fontsize=canvas.points(ax) - 1, color="0.3")


def draw_laws(ax: Axes, lines: Mapping[str, Law], looks: Mapping[str, Style], measure: str, bound: bool) -> None:
    first, size = next(iter(lines.values())), 0.5 * canvas.points(ax)
    cells = [each for law in lines.values() for each in law.cells]
    ticks = sorted({each.cell.point[first.key] for each in cells})
    positive = any(each.final[measure][0] > 0 for each in cells)
    words = r"peak of gap regret / $\sqrt{t\,\ln t}$" if measure == "peak" else f"{_words(measure)} at the horizon"
    frame(ax, escape(first.key), words, "x" * (ticks[0] > 0) + "y" * positive or False)
    hollow: set[str] = set()
    for label, law in lines.items():
        colour = looks[label]["color"]
        x = np.array([each.cell.point[law.key] for each in law.cells], float)
        mean, half = np.array([each.final[measure] for each in law.cells]).T
        mean = np.where((mean > 0) | (not positive), mean, np.nan)
        flags = [set(each.flags(measure)).intersection(_MISLEADING) for each in law.cells]
        hollow.update(*(raised for raised, value in zip(flags, mean, strict=True) if not math.isnan(value)))
        ax.vlines(x, lower_end(ax, mean, mean - half), mean + half, colour, **sized(ax, {}))
        faces = ["white" if raised else colour for raised in flags]
        ax.scatter(x, mean, size**2, facecolors=faces, edgecolors=colour, linewidths=0.8, zorder=3)
        if fit := law.fits.get(measure):
            x = np.geomspace(fit.start, fit.stop, 20) if math.isfinite(fit.exponent) else np.empty(0)
            mean = np.exp(np.log(fit.factor) + fit.exponent * np.log(x)) if fit.factor > 0 else np.nan * x
            partial = f", {fit.points} of {len(law.cells)} points" if fit.points < len(law.cells) else ""
            label_shown = f"{label}: {fit}{partial}{', curved' * fit.curved}"
        else:
            label_shown = label
        ax.plot(x, mean, label=escape(label_shown), **sized(ax, looks[label]))
    if bound:
        horizons = np.array([each.cell.settings[0]["horizon"] for each in first.cells])
        if measure == "peak":  # the bound's own coefficient, where the peak was found
            horizons = np.array([each.peak_time or np.nan for each in first.cells])
        values = np.array([each.bound(t) for each, t in zip(first.cells, horizons, strict=True)])
        x = np.array([each.cell.point[first.key] for each in first.cells])
        _bound(ax, x, values / root(horizons) if measure == "peak" else values)
    if hollow:
        why = ", ".join(flag for flag in _MISLEADING if flag in hollow)
        ax.plot([], [], "o", ms=size, color="0.3", mfc="white", label=f"flagged: {why}")
    _tick(ax, ticks)
    low, high = ax.get_ylim()
    if positive and 5 < high / low < 300 and low > 1e-3 and high < 1e5:  # 20 reads better than 2×10¹
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _tick(ax: Axes, values: list[float]) -> None:
    """Tick the grid's own values, leaving out those whose labels would touch."""
    places = np.log(values) if ax.get_xscale() == "log" else np.array(values, float)
    room = (places[-1] - places[0]) / (0.8 * canvas.letters(ax, canvas.points(ax)))
    kept: list[int] = []
    for i, value in enumerate(values):
        if not kept or places[i] - places[kept[-1]] >= room * (len(f"{value:g}{values[kept[-1]]:g}") / 2 + 1.5):
            kept.append(i)
    ax.set_xticks([values[i] for i in kept], [f"{values[i]:g}" for i in kept])
    ax.xaxis.set_minor_locator(NullLocator())


def _summaries(study: Study, learners: Names, point: Point) -> list[Summary]:
    cells, theory = chosen(study, learners, point), Theory(study)
    found = [Summary(study, cell, theory).read() for cell in cells]
    if not any(each.runs for each in found):
        raise InputError("no run of these cells is stored yet")
    return found


def _named(lines: Sequence[tuple[str, Point]], colors: Colours) -> dict[str, Style]:
    """The label and look of each line, given as a learner at a point. A label has what the lines do not share."""
    if len(lines) > _MOST_LINES:
        raise InputError(f"that would be {len(lines):,} lines: name some learners, or grid values such as period=4")
    names = [with_options(learner, split(point)[1]) for learner, point in lines]
    points = [split(point)[0] for _, point in lines]
    varied = [spelled({k: v for k, v in own.items() if any(other.get(k) != v for other in points)}) for own in points]
    if len(set(names)) == 1 and len(lines) > 1:
        labels, looks = varied, shades(varied)
    else:
        labels = [f"{name} ({where})" if where else name for name, where in zip(names, varied, strict=True)]
        looks = styles(labels)
    specs = [learner for learner, _ in lines]
    return dict(zip(labels, recoloured(list(looks.values()), labels, specs, colors), strict=True))


def curves(
    study: Study,
    measure: str = "gap_regret",
    ax: Axes | None = None,
    *,
    learners: Names = None,
    bound: bool = False,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """A study's mean regret against time, with its 95% interval, on log axes.

    Parameters
    ----------
    study : StudyResults
    measure : "gap_regret" or "regret"
    learners : a spec or a list of them, optional
    bound : bool
        Add Theorem 1's bound for the first line.
    ax, colors, legend
        As for `regret`.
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
    measure, bound = checks.choice("measure", measure, REGRETS), checks.flag("bound", bound)
    found = [each for each in _summaries(study, learners, point) if each.runs]
    looks = _named([(each.cell.learner, each.cell.point) for each in found], colors)
    draw_curves(ax := ax or new_axes(), dict(zip(looks, found, strict=True)), looks, measure, bound)
    canvas.legend(ax, legend)
    return ax


def regimes(
    results: Results | Study,
    ax: Axes | None = None,
    *,
    learners: Names = None,
    labels: Sequence[str] | None = None,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """The local exponent of mean gap regret in t, over the decade around each checkpoint, with a dot at the peak.

    It is near 1 while regret is linear, passes ½, and falls towards 0 as regret becomes logarithmic.

    Parameters
    ----------
    results : a Result, a list of them, or a study
    learners, **point
        For a study, as for `curves`.
    ax, labels, colors, legend
        As for `regret`. A study's lines name themselves.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = fp.plot.regimes(fp.simulate("cosine", "uniform", 1e5))
    >>> round(float(ax.lines[0].get_ydata()[-1]), 1)
    1.0
    """
    if isinstance(results, Study):
        if labels is not None:
            raise InputError("labels are for a list of results; a study's lines have their own")
        found = [each for each in _summaries(results, learners, point) if each.runs]
        looks = _named([(each.cell.learner, each.cell.point) for each in found], colors)
        pairs = zip(looks, found, strict=True)
        lines = [(label, each.times, each.curve["gap_regret"], looks[label]) for label, each in pairs]
    elif point or learners is not None:
        raise InputError(f"{checks.shown(next(iter(point), 'learners'))} chooses from a study, but these are results")
    else:
        given = listed(results, "a plot")
        named = named_lines(ax := ax or new_axes(), given, labels, colors)
        lines = [(label, each.times, each.gap_regret.mean(axis=0), look) for each, label, look in named]
    draw_regimes(ax := ax or new_axes(), lines)
    canvas.legend(ax, legend)
    return ax


def scaling(
    study: Study,
    key: str,
    measure: str = "peak",
    ax: Axes | None = None,
    *,
    learners: Names = None,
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
    key : str
    measure : "peak", "gap_regret" or "regret"
    fit : bool, optional
        Draw the power law, with its exponent in the legend. By default yes, unless the key is a learner's option.
    ax, learners, bound, colors, legend, **point
        As for `curves`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> fp.plot.scaling(fp.sweep(plan, "scaling", n_jobs=1, progress=False), "period").get_xlabel()
    'period'
    """
    measure, bound = checks.choice("measure", measure, MEASURES), checks.flag("bound", bound)
    chosen(study, learners, point)
    key = checked_key(study, key)
    fitted = not key.startswith(LEARNER) if fit is None else checks.flag("fit", fit)
    laws = along(key, _summaries(study, learners, point), fitted)
    if not laws:
        raise InputError(f"none of the chosen learners has two values of {checks.shown(key)}")
    looks = _named([(law.learner, law.fixed) for law in laws], colors)
    draw_laws(ax := ax or new_axes(), dict(zip(looks, laws, strict=True)), looks, measure, bound)
    canvas.legend(ax, legend, "exponent [95%]" if fitted else None)
    return ax
