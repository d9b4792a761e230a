"""Figures of results and policies. Each function draws on `ax`, or on new axes, and returns them."""

import os
import warnings
import weakref
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import models
from ..analysis.intervals import mean_interval
from ..analysis.labels import Results, distinct, given, listed, one_line
from ..analysis.regimes import delta_of
from ..arrays import Array
from ..exact.optimum import solve
from ..exact.theory import regret_bound
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..mdp import graph, policies
from ..mdp.model import PeriodicMDP
from ..simulation.result import Result
from . import canvas
from .canvas import escape, frame, new_axes, panels, save
from .looks import GUIDE, Colours, Style, recoloured, styles

__all__ = ["GUIDE", "band", "escape", "frame", "new_axes", "panels", "policy", "regret", "reward", "save", "styles"]

SPREADS = ("interval", "quartiles", "runs", "none")
_RUNS_SHOWN = 100
_DEEPEST = 10  # on a log axis, a band is not drawn below its line where it would fall by more than this factor
_models_on: weakref.WeakKeyDictionary[Axes, set[str]] = weakref.WeakKeyDictionary()


def sized(ax: Axes, style: Style) -> Style:
    """A look, with a line whose width suits the axes' text."""
    return {"linewidth": 0.16 * canvas.points(ax), **style}


def _visible(ax: Axes, y: Array) -> Array:
    return np.where(y > 0, y, np.nan) if ax.get_yscale() == "log" else y


def lower_end(ax: Axes, centre: Array, low: Array) -> Array:
    """Where to end an interval. On a log axis, one that reaches towards 0 would flood it, and ends at its centre."""
    return np.where(low * _DEEPEST > centre, low, centre) if ax.get_yscale() == "log" else low


def _between(ax: Axes, x: Array, centre: Array, ends: tuple[Array, Array], label: str, style: Style) -> None:
    shown = _visible(ax, centre)
    ax.plot(x, shown, label=escape(label), **sized(ax, {"marker": "o" if len(x) == 1 else None, **style}))
    if np.isfinite(ends).all():
        low, high = lower_end(ax, shown, ends[0]), np.where(np.isnan(shown), np.nan, ends[1])
        ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)


def band(ax: Axes, x: Array, mean: Array, half_width: Array, label: str, style: Style) -> None:
    """A mean and its interval. On a log axis the line has a gap wherever the mean is not positive."""
    _between(ax, x, mean, (mean - half_width, mean + half_width), label, style)


def _curve(ax: Axes, times: Array, runs: Array, spread: str, label: str, style: Style) -> None:
    if spread == "quartiles":
        low, median, high = np.percentile(runs, [25, 50, 75], axis=0)
        _between(ax, times, median, (low, high), label, style)
        return
    mean, half = mean_interval(runs)
    band(ax, times, mean, half if spread == "interval" else np.nan * half, label, style)
    if spread == "runs":
        ax.plot(times, _visible(ax, runs[:_RUNS_SHOWN].T), color=style["color"], linewidth=0.4, alpha=0.3, zorder=1.5)


def named_lines(
    ax: Axes, results: list[Result], labels: Sequence[str] | None, colors: Colours
) -> list[tuple[Result, str, Style]]:
    """Each result with its label and look. Unless the user has labelled them, a mix of models is warned of."""
    hashes = _models_on.setdefault(ax, set()) if ax.lines else set()
    _models_on[ax] = hashes = hashes | {result.model_hash for result in results}
    if labels is None and len(hashes) > 1:
        mixed = f"this plot mixes results from {len(hashes)} different models; if that is meant, name them with labels="
        warnings.warn(mixed, stacklevel=4)
    names = distinct(results) if labels is None else given(labels, results)
    specs = [result.learner for result in results]
    keys = [f"{spec}:{i}" if spec in specs[:i] else spec for i, spec in enumerate(specs)]
    looks = list(styles(keys, [line.get_color() for line in ax.lines]).values())
    return list(zip(results, names, recoloured(looks, names, specs, colors), strict=True))


def _curves(
    ax: Axes, results: list[Result], field: str, labels: Sequence[str] | None, colors: Colours, spread: str
) -> None:
    for result, label, style in named_lines(ax, results, labels, colors):
        _curve(ax, result.times, getattr(result, field), spread, label, style)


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
    results : a Result, or a list of them
    ax : Axes, optional
    log : True for two log axes, or "x" or "y" for one
    bound : the model, optional
        Adds Theorem 1's bound at the first learner's δ.
    gap : bool
        Show `gap_regret` instead.
    labels : a name for each result, optional
    colors : a colour for each result, or a dict of some by label, optional
    spread : "interval", "quartiles", "runs" or "none"
        The mean with its 95% interval; the median with its quartiles; the mean with the first 100 runs; the mean.
    legend : "below", one of Matplotlib's places such as "upper left", or False

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = fp.simulate("cosine", "pucrl2", 1000, runs=5)
    >>> fp.plot.regret(result, log=True, spread="quartiles", colors=["teal"]).get_ylabel()
    'median regret'
    """
    results, spread = listed(results, "a plot"), checks.choice("spread", spread, SPREADS)
    if isinstance(bound, bool):
        raise InputError("bound must be the model, as in bound=mdp: Theorem 1 needs its diameter")
    words = "median " * (spread == "quartiles") + ("gap regret" if gap else "regret")
    ax = frame(ax or new_axes(), "step $t$", words, log)
    _curves(ax, results, "gap_regret" if gap else "regret", labels, colors, spread)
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
    results, ax, log, labels, colors, spread, legend
        As for `regret`.
    optimum : bool
        Add t·gain, if all results share one gain.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = fp.plot.reward(fp.simulate("cosine", "pucrl2", 1000, runs=5))
    >>> [line.get_label() for line in ax.lines]
    ['pucrl2', 'optimum']
    """
    results, spread = listed(results, "a plot"), checks.choice("spread", spread, SPREADS)
    ax = frame(ax or new_axes(), "step $t$", "median " * (spread == "quartiles") + "cumulative reward", log)
    _curves(ax, results, "reward", labels, colors, spread)
    if optimum and len({result.gain for result in results}) == 1:
        times = max(results, key=lambda result: result.horizon).times
        ax.plot(times, results[0].gain * times, label="optimum", **GUIDE)
    canvas.legend(ax, legend)
    return ax


def _picture(mdp: PeriodicMDP, actions: policies.PolicyLike | None) -> Array:
    """Masked actions [N, S·k]. A random policy gets k > 1 stripes for each state, shared out by probability."""
    if actions is None:
        best = solve(mdp)
        return np.ma.masked_where(~best.reachable, best.policy)
    hidden = np.zeros((), bool)
    if isinstance(actions, np.ma.MaskedArray):
        hidden, actions = np.ma.getmaskarray(actions), actions.data
    table = policies.as_policy(mdp, actions)
    # Where the policy never gets to, a forbidden or missing action has been replaced: that is not the user's.
    own = np.asarray(np.nan if isinstance(actions, str | os.PathLike) else actions)
    same = np.isclose(own, table, atol=1e-3, rtol=0) if own.dtype.kind in "biuf" else np.zeros(table.shape, bool)
    moves = policies.moves(mdp, policies.as_weights(mdp, table))
    blank = ~graph.reachable(moves, (mdp.period, mdp.n_states, 1), mdp.start)
    if table.ndim == 2:
        return np.ma.masked_where(blank & ~same | hidden, table)
    stripes = int(np.clip(2 * 10**7 // table.size, 1, 50))
    shares = (np.arange(stripes) + 0.5) / stripes
    picture = (table.cumsum(axis=2)[..., None] < shares).sum(axis=2).reshape(mdp.period, -1)
    return np.ma.masked_where((blank & ~same.all(axis=2)).repeat(stripes, axis=1), picture)


def policy(mdp: PeriodicMDP | PathLike, actions: policies.PolicyLike | None = None, ax: Axes | None = None) -> Axes:
    """A policy over phase and state.

    Parameters
    ----------
    mdp : a model, a spec or a path
    actions : actions [S] or [N, S], probabilities [N, S, A], or a policy file, optional
        By default the optimal policy, blank where it cannot be reached. Probabilities are stacked within each cell.
        A forbidden action is refused where the policy would play it, and left blank elsewhere.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> fp.plot.policy("inventory").get_xlabel()
    'phase'
    """
    mdp = models.make(mdp)
    picture, ax = _picture(mdp, actions), ax or new_axes()
    colours = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.1, 0.95, mdp.n_actions)))
    extent = (-0.5, mdp.period - 0.5, -0.5, mdp.n_states - 0.5)
    options: Style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "extent": extent}
    image = ax.imshow(picture.T, colours, vmin=-0.5, vmax=mdp.n_actions - 0.5, **options)
    if picture.shape[1] > mdp.n_states and mdp.n_states <= 40:  # stripes hide where one state ends
        ax.hlines(np.arange(1, mdp.n_states) - 0.5, *extent[:2], "white", linewidth=1.5)
    bar, size = ax.figure.colorbar(image, ax=ax), canvas.points(ax)
    bar.ax.tick_params(labelsize=size - 1)
    names = {kind: [one_line(name, 20) for name in mdp.names(kind)] for kind in ("phase", "state", "action")}
    longest = {kind: max(map(len, found)) for kind, found in names.items()}
    across = (canvas.letters(ax, size - 1) - longest["state"] - longest["action"] - 8) / (longest["phase"] + 1)
    for axis, kind in ((ax.xaxis, "phase"), (ax.yaxis, "state"), (bar.ax.yaxis, "action")):
        most = int(np.clip(across, 1, 12)) if kind == "phase" else 12
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 3, 4, 6, 10], integer=True, min_n_ticks=1))
        axis.set_major_formatter(_naming(dict(enumerate(names[kind]))))
        axis.set_label_text(kind, fontsize=size)
    return ax


def _naming(names: Mapping[int, str]) -> FuncFormatter:
    return FuncFormatter(lambda value, _: escape(names.get(value, "")))
