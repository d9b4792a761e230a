"""Figures of results, and of one run's episodes. Each function draws on `ax`, or on new axes, and returns them."""

import warnings
import weakref
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ..analysis.intervals import mean_interval
from ..analysis.regimes import delta_of
from ..analysis.study import Results, distinct, given, listed
from ..arrays import Array
from ..exact.theory import regret_bound
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..mdp.model import PeriodicMDP
from ..simulation.result import Result
from ..simulation.tracing import Trace
from . import canvas
from .canvas import frame, new_axes
from .lines import (
    BLUE,
    CARRIED,
    GREEN,
    GUIDE,
    VERMILION,
    Colours,
    Style,
    band,
    between,
    line,
    recoloured,
    styles,
    visible,
)

SPREADS = ("interval", "quartiles", "runs", "none")
_RUNS_SHOWN = 100
_models_on: weakref.WeakKeyDictionary[Axes, set[str]] = weakref.WeakKeyDictionary()

_HEADROOM = 1.5  # promises are shown up to this many times the spread of the true gains above the optimum


def _curve(ax: Axes, result: Result, measure: str, spread: str, label: str, style: Style) -> None:
    runs = getattr(result, measure)
    if spread == "quartiles":
        low, median, high = np.percentile(runs, [25, 50, 75], axis=0)
        between(ax, result.times, median, (low, high), label, style)
        return
    mean, half = mean_interval(result.units(measure))
    if spread == "interval":
        band(ax, result.times, mean, half, label + CARRIED if result.carried else label, style)
    else:
        line(ax, result.times, mean, label, style)
    if spread == "runs":
        shown = visible(ax, runs[:_RUNS_SHOWN].T)
        ax.plot(result.times, shown, color=style["color"], linewidth=0.4, alpha=0.3, zorder=1.5)


def _axis_label(words: str, spread: str) -> str:
    return f"median {words}" if spread == "quartiles" else words


def named_lines(
    ax: Axes, results: list[Result], labels: Sequence[str] | None, colors: Colours
) -> list[tuple[Result, str, Style]]:
    """Each result with its label and look. Unless the user has labelled them, a mix of models is warned of."""
    hashes = {result.model_hash for result in results}
    if ax.lines:
        hashes |= _models_on.get(ax, set())
    _models_on[ax] = hashes
    if labels is None and len(hashes) > 1:
        mixed = f"this plot mixes results from {len(hashes)} different models; if that is meant, name them with labels="
        warnings.warn(mixed, stacklevel=3)
    names = distinct(results) if labels is None else given(labels, results)
    specs = [result.learner for result in results]
    keys = [f"{spec}:{i}" if spec in specs[:i] else spec for i, spec in enumerate(specs)]  # a repeat looks different
    looks = list(styles(keys, taken=[drawn.get_color() for drawn in ax.lines]).values())
    return list(zip(results, names, recoloured(looks, names, specs, colors), strict=True))


def regret(
    results: Results,
    ax: Axes | None = None,
    log: bool | str = False,
    bound: PeriodicMDP | PathLike | None = None,
    gap: bool = False,
    labels: Sequence[str] | None = None,
    *,
    colors: Colours = None,
    spread: str = "interval",
    legend: str | bool = "below",
) -> Axes:
    """Regret against time.

    Parameters
    ----------
    results : Result or list of Result
        From `simulate` or `load`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    log : bool or {"x", "y"}, default False
        True for two log axes, or the name of one.
    bound : PeriodicMDP, spec or path, optional
        The model, for which Theorem 1's bound is added at the first learner's δ.
    gap : bool, default False
        Show `gap_regret` instead.
    labels : list of str, optional
        A name for each result. By default its learner, with whatever else tells it from the others.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    spread : {"interval", "quartiles", "runs", "none"}, default "interval"
        The mean with its 95% interval; the median with its quartiles; the mean with the first 100 runs; the mean.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = fp.simulate("cosine", "pucrl2", 1000, runs=5)
    >>> fp.plot.regret(result, log=True, spread="quartiles", colors=["teal"]).get_ylabel()
    'median regret'
    """
    results = listed(results, "a plot")
    spread = checks.choice("spread", spread, SPREADS)
    if isinstance(bound, bool):
        raise InputError("bound must be the model, as in bound=mdp: Theorem 1 needs its diameter")
    measure = "gap_regret" if gap else "regret"
    ax = frame(ax or new_axes(), "step $t$", _axis_label(measure.replace("_", " "), spread), log)
    for result, label, style in named_lines(ax, results, labels, colors):
        _curve(ax, result, measure, spread, label, style)
    if bound is not None:
        times = max(results, key=lambda result: result.horizon).times
        values = regret_bound(bound, times, delta_of(results[0].settings["options"]))
        ax.plot(times, values, label="Theorem 1" if np.isfinite(values[0]) else "Theorem 1 (infinite)", **GUIDE)
    canvas.legend(ax, legend)
    return ax


def reward(
    results: Results,
    ax: Axes | None = None,
    log: bool | str = False,
    optimum: bool = True,
    labels: Sequence[str] | None = None,
    *,
    colors: Colours = None,
    spread: str = "interval",
    legend: str | bool = "below",
) -> Axes:
    """Cumulative reward against time.

    Parameters
    ----------
    results : Result or list of Result
        From `simulate` or `load`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    log : bool or {"x", "y"}, default False
        True for two log axes, or the name of one.
    optimum : bool, default True
        Add t·gain, if all results share one gain.
    labels : list of str, optional
        A name for each result. By default its learner, with whatever else tells it from the others.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    spread : {"interval", "quartiles", "runs", "none"}, default "interval"
        The mean with its 95% interval; the median with its quartiles; the mean with the first 100 runs; the mean.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = fp.plot.reward(fp.simulate("cosine", "pucrl2", 1000, runs=5))
    >>> [line.get_label() for line in ax.lines]
    ['pucrl2', 'optimum']
    """
    results = listed(results, "a plot")
    spread = checks.choice("spread", spread, SPREADS)
    ax = frame(ax or new_axes(), "step $t$", _axis_label("cumulative reward", spread), log)
    for result, label, style in named_lines(ax, results, labels, colors):
        _curve(ax, result, "reward", spread, label, style)
    if optimum and len({result.gain for result in results}) == 1:
        times = max(results, key=lambda result: result.horizon).times
        ax.plot(times, results[0].gain * times, label="optimum", **GUIDE)
    canvas.legend(ax, legend)
    return ax


def trace(run: Trace, ax: Axes | None = None, log: bool = True, legend: str | bool = "below") -> Axes:
    """What each episode promised and what its policy truly earns, against the optimal gain.

    Parameters
    ----------
    run : Trace
        From `fp.trace`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    log : bool, default True
        A logarithmic axis of steps, on which doubling episodes look alike.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.

    Returns
    -------
    Axes
        Promises far above all else run off the top. Changes of period are marked.

    Examples
    --------
    >>> fp.plot.trace(fp.trace("riverswim", "ucrl2", 1e6)).get_ylabel()
    'reward a step'
    """
    if not isinstance(run, Trace):
        raise InputError(f"this draws what fp.trace returns, not a {type(run).__name__}")
    ax = canvas.frame(ax or canvas.new_axes(), "step $t$", "reward a step", "x" if log else False)
    _per_episode(ax, run, run.optimistic_gains, "promised", VERMILION)
    _per_episode(ax, run, run.policy_gains, "true gain", BLUE)
    ax.axhline(run.result.gain, label="optimum", **GUIDE)
    _cut_high_promises(ax, run)
    changes = np.flatnonzero(np.diff(run.periods)) + 1
    for k in changes:
        label = f"period changes, to {run.periods[-1]} at last" if k == changes[0] else ""
        ax.axvline(run.starts[k], color=GREEN, linewidth=0.7, alpha=0.6, label=label)
    canvas.legend(ax, legend)
    return ax


def _per_episode(ax: Axes, run: Trace, values: Array, label: str, colour: str) -> None:
    """Draw values [episode] as stairs, if there are any."""
    if np.isfinite(values).any():
        edges = np.append(run.starts, run.result.horizon + 1)
        heights = np.append(values, values[-1])
        ax.plot(edges, heights, drawstyle="steps-post", color=colour, linewidth=1.2, label=label)


def _cut_high_promises(ax: Axes, run: Trace) -> None:
    best = run.result.gain
    lowest = np.fmin.reduce([best, *run.policy_gains, *run.optimistic_gains])
    spread = best - lowest
    top = best + _HEADROOM * spread
    if spread > 0 and np.fmax.reduce(run.optimistic_gains) > top:
        ax.set_ylim(lowest - 0.1 * spread, max(top, run.optimistic_gains[-1] + 0.2 * spread))
