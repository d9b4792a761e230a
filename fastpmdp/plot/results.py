"""Figures of results, and of one run's episodes. Each function draws on `ax`, or on new axes, and returns them."""

import warnings
import weakref
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes

from ..analysis.intervals import mean_interval
from ..analysis.regimes import delta_of, optimal_reward, refuse_changes
from ..analysis.study import Labels, Results, labelled, listed
from ..arrays import Array
from ..exact.theory import regret_bound
from ..inputs import checks
from ..inputs.checks import InputError
from ..models import ModelLike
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
    line,
    mark_changes,
    mark_steps,
    recoloured,
    shade,
    styles,
    visible,
)

SPREADS = ("interval", "quartiles", "runs", "none")
Spread = str | tuple[float, float]
_QUARTILES = (0.25, 0.75)
_RUNS_SHOWN = 100
_models_on: weakref.WeakKeyDictionary[Axes, set[str]] = weakref.WeakKeyDictionary()

_HEADROOM = 1.5  # promises are shown up to this many times the spread of the true gains above the optimum


def _checked_spread(spread: object) -> Spread:
    if isinstance(spread, str):
        return _QUARTILES if checks.choice("spread", spread, SPREADS) == "quartiles" else spread
    levels = list(spread) if isinstance(spread, Iterable) else [spread]
    if len(levels) == 2:
        low, high = (checks.real("a quantile in spread", level, 0, 1) for level in levels)
        if low < high:
            return low, high
    raise InputError(f"spread must be a word or two rising quantiles, such as (0.05, 0.95), not {checks.shown(spread)}")


def _curve(ax: Axes, result: Result, measure: str, spread: Spread, label: str, style: Style) -> None:
    runs = getattr(result, measure)
    if isinstance(spread, tuple):
        low, median, high = np.quantile(runs, [spread[0], 0.5, spread[1]], axis=0)
        line(ax, result.times, median, label, style)
        # Where the lower quantile has no logarithm, the band ends at the median.
        shade(
            ax, result.times, np.where(np.isnan(visible(ax, low)), visible(ax, median), low), visible(ax, high), style
        )
        return
    mean, half = mean_interval(result.units(measure))
    if spread == "interval":
        band(ax, result.times, mean, half, label + CARRIED if result.carried else label, style)
    else:
        line(ax, result.times, mean, label, style)
    if spread == "runs":
        shown = visible(ax, runs[:_RUNS_SHOWN].T)
        ax.plot(result.times, shown, color=style["color"], linewidth=0.4, alpha=0.3, zorder=1.5)


def _axis_label(words: str, spread: Spread) -> str:
    return f"median {words}" if isinstance(spread, tuple) else words


def named_lines(ax: Axes, results: list[Result], labels: Labels, colors: Colours) -> list[tuple[Result, str, Style]]:
    """Each result with its label and look. Unless the user has labelled them, a mix of models is warned of."""
    hashes = {result.model_hash for result in results}
    if ax.lines:
        hashes |= _models_on.get(ax, set())
    _models_on[ax] = hashes
    if labels is None and len(hashes) > 1:
        mixed = f"this plot mixes results from {len(hashes)} different models; if that is meant, name them with labels="
        warnings.warn(mixed, stacklevel=3)
    names = labelled(results, labels)
    specs = [result.learner for result in results]
    keys = [f"{spec}:{i}" if spec in specs[:i] else spec for i, spec in enumerate(specs)]  # a repeat looks different
    looks = list(styles(keys, taken=[drawn.get_color() for drawn in ax.lines]).values())
    return list(zip(results, names, recoloured(looks, names, specs, colors), strict=True))


def regret(
    results: Results,
    ax: Axes | None = None,
    log: bool | str = False,
    bound: ModelLike | None = None,
    gap: bool = False,
    labels: Labels = None,
    *,
    colors: Colours = None,
    spread: str | Sequence[float] = "interval",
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
    labels : list or dict, optional
        A name for each result, or some by spec. By default its learner, with whatever else tells it from the others.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    spread : {"interval", "quartiles", "runs", "none"} or two numbers, default "interval"
        The mean with its 95% interval; the median with its quartiles; the mean with the first 100 runs; the mean.
        Two numbers, such as (0.05, 0.95), give the median with a band between those quantiles of the runs.
    legend : str or False, default "below"
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.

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
    shown = _checked_spread(spread)
    if isinstance(bound, bool):
        raise InputError("bound must be the model, as in bound=mdp: Theorem 1 needs its diameter")
    if bound is not None:
        for result in results:
            refuse_changes(result.settings, "Theorem 1's bound")
    measure = "gap_regret" if gap else "regret"
    ax = frame(ax or new_axes(), "step $t$", _axis_label(measure.replace("_", " "), shown), log)
    for result, label, style in named_lines(ax, results, labels, colors):
        _curve(ax, result, measure, shown, label, style)
    if bound is not None:
        times = max(results, key=lambda result: result.horizon).times
        values = regret_bound(bound, times, delta_of(results[0].settings["options"]))
        ax.plot(times, values, label="Theorem 1" if np.isfinite(values[0]) else "Theorem 1 (infinite)", **GUIDE)
    mark_changes(ax, [result.changes for result in results])
    canvas.legend(ax, legend)
    return ax


def reward(
    results: Results,
    ax: Axes | None = None,
    log: bool | str = False,
    optimum: bool = True,
    labels: Labels = None,
    *,
    colors: Colours = None,
    spread: str | Sequence[float] = "interval",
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
        Add t·gain, or the sum of the gains in force, if that is the same for all results.
    labels : list or dict, optional
        A name for each result, or some by spec. By default its learner, with whatever else tells it from the others.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    spread : {"interval", "quartiles", "runs", "none"} or two numbers, default "interval"
        The mean with its 95% interval; the median with its quartiles; the mean with the first 100 runs; the mean.
        Two numbers, such as (0.05, 0.95), give the median with a band between those quantiles of the runs.
    legend : str or False, default "below"
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.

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
    shown = _checked_spread(spread)
    ax = frame(ax or new_axes(), "step $t$", _axis_label("cumulative reward", shown), log)
    for result, label, style in named_lines(ax, results, labels, colors):
        _curve(ax, result, "reward", shown, label, style)
    if optimum and len({(result.gains, result.changes) for result in results}) == 1:
        longest = max(results, key=lambda result: result.horizon)
        ax.plot(longest.times, optimal_reward(longest.settings, longest.times), label="optimum", **GUIDE)
    mark_changes(ax, [result.changes for result in results])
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
        "below" the axes, "shared" with the figure's other axes, a place such as "upper left", or False for none.

    Returns
    -------
    Axes
        Promises far above all else run off the top. Changes of period are marked, and so are up to ten changes
        of the model and ten restarts.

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
    gains = run.result.gains
    edges = [1, *np.add(run.result.changes, 1), run.result.horizon + 1]
    ax.plot(edges, [*gains, gains[-1]], drawstyle="steps-post", label="optimum", **GUIDE)
    mark_changes(ax, [run.result.changes])
    mark_steps(ax, run.restarts, "the learner restarts", {"color": "0.2", "linestyle": "--"})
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
    best = max(run.result.gains)
    lowest = np.fmin.reduce([*run.result.gains, *run.policy_gains, *run.optimistic_gains])
    spread = best - lowest
    top = best + _HEADROOM * spread
    if spread > 0 and np.fmax.reduce(run.optimistic_gains) > top:
        ax.set_ylim(lowest - 0.1 * spread, max(top, run.optimistic_gains[-1] + 0.2 * spread))
