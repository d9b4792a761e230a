"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import learners, models
from ..core import checks
from ..core.checks import InputError
from ..core.files import atomic
from ..core.jit import Array
from ..exact.optimum import solve
from ..exact.theory import regret_bound
from ..simulation.result import Result
from .intervals import mean_interval

__all__ = ["policy", "regret", "reward"]

# Mostly Okabe and Ito's and Tol's colours for colour-blind readers, in the order of the registry.
_COLOURS = (
    *("#0072B2", "#D55E00", "#332288", "#CC6677", "#117733", "#E69F00", "#AA4499", "#999933"),
    *("#44AA99", "#882255", "#56B4E9", "#CC79A7", "#000000", "#888888", "#6699CC", "#EE3377"),
    *("#661100", "#EE7733", "#004488", "#009E73"),
)
_DASHES = ("-", "--", (0, (8, 2)), (0, (2, 2)), (0, (6, 1.5, 1, 1.5, 1, 1.5)), "-.", (0, (1, 1)))
GUIDE: dict[str, Any] = {"color": "0.2", "linestyle": ":", "linewidth": 1.2}


def escape(text: Any) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    text = str(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def styles(labels: Iterable[str], taken: Iterable[Any] = ()) -> dict[str, dict[str, Any]]:
    """A colour and a line style for each learner.

    A built-in learner has the same ones in every figure. Its variants and users' learners get unused ones.
    """
    names, labels = list(learners.REGISTRY), list(dict.fromkeys(labels))
    used = {_COLOURS.index(colour) for colour in taken if colour in _COLOURS}
    places = {}
    for label in sorted(labels, key=lambda label: label not in names):
        name = label.partition(":")[0]
        wishes = itertools.chain([names.index(name)] if name in names else [], itertools.count(len(names) + 1))
        places[label] = next(place for place in wishes if place not in used)
        used.add(places[label])
    return {
        label: {"color": _COLOURS[places[label] % len(_COLOURS)], "linestyle": _DASHES[places[label] % len(_DASHES)]}
        for label in labels
    }


def band(ax: Axes, x: Array, mean: Array, half_width: Array, label: str, style: dict[str, Any]) -> None:
    """A mean and its interval. On a log axis the line has a gap wherever the mean is not positive."""
    shown = np.where(mean > 0, mean, np.nan) if ax.get_yscale() == "log" else mean
    ax.plot(x, shown, label=escape(label), linewidth=1.6, marker="o" if len(x) == 1 else None, **style)
    if np.isfinite(half_width).all():
        ax.fill_between(x, shown - half_width, shown + half_width, color=style["color"], alpha=0.2, linewidth=0)


def frame(ax: Axes, xlabel: str, ylabel: str, log: bool | str = False) -> Axes:
    """Label the axes and set their scales. `log` is False, True for both, "x" or "y"."""
    axes = ("xy" if log else "") if isinstance(log, bool) else checks.choice("log", log, ("x", "y", "xy"))
    ax.set(xlabel=xlabel, ylabel=ylabel, **{f"{axis}scale": "log" for axis in axes})
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    return ax


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure that needs no screen, with `count` axes."""
    columns = min(count, columns)
    rows = -(-count // columns)
    size = (6.0, 4.2) if count == 1 else (4.8 * columns, 3.8 * rows)
    figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def save(figure: Figure, stem: Path) -> None:
    """Write stem.png and stem.pdf."""
    with mpl.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        for suffix in ("png", "pdf"):
            with atomic(stem.with_name(f"{stem.name}.{suffix}")) as file:
                figure.savefig(file, format=suffix, dpi=150)
            figure.set_layout_engine("none")  # the first drawing has fixed the layout


def new_axes() -> Axes:
    from matplotlib import pyplot  # it picks a backend, which the command line never needs

    return pyplot.subplots(layout="constrained")[1]


def _listed(results: Any) -> list[Result]:
    results = list(results) if isinstance(results, Iterable) else [results]
    if not results or not all(isinstance(result, Result) for result in results):
        raise InputError("a plot needs a result of simulate, or a list of them")
    return results


def _curves(results: list[Result], field: str, ax: Axes, labels: Sequence[str] | None) -> None:
    if labels is None:
        labels = [result.learner for result in results]
        if len(set(labels)) < len(labels):
            labels = [f"{result.learner} (N = {result.settings['period']})" for result in results]
    if len(labels) != len(results):
        raise InputError(f"there are {len(results)} results but {len(labels)} labels")
    specs = [result.learner for result in results]
    keys = [f"{spec}:{i}" if spec in specs[:i] else spec for i, spec in enumerate(specs)]
    style = styles(keys, [line.get_color() for line in ax.lines])
    for result, label, key in zip(results, labels, keys, strict=True):
        band(ax, result.times, *mean_interval(getattr(result, field)), label, style[key])


def regret(
    results: Any,
    ax: Axes | None = None,
    log: bool | str = False,
    bound: Any = None,
    gap: bool = False,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Mean regret with its 95% interval over runs.

    log: True for two log axes, or "x" or "y" for one. gap: show `gap_regret` instead.
    bound: the model, to add Theorem 1's bound at the first learner's δ.
    """
    results = _listed(results)
    if isinstance(bound, bool):
        raise InputError("bound must be the model, as in bound=mdp: Theorem 1 needs its diameter")
    ax = frame(ax or new_axes(), "step $t$", "gap regret" if gap else "regret", log)
    _curves(results, "gap_regret" if gap else "regret", ax, labels)
    if bound is not None:
        times = max(results, key=lambda result: result.horizon).times
        values = regret_bound(bound, times, results[0].settings["options"].get("delta", 0.05))
        ax.plot(times, values, label="Theorem 1" if np.isfinite(values[0]) else "Theorem 1 (infinite)", **GUIDE)
    ax.legend(frameon=False)
    return ax


def reward(
    results: Any,
    ax: Axes | None = None,
    log: bool | str = False,
    optimum: bool = True,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Mean cumulative reward with its 95% interval over runs, and t·gain if all results share one gain."""
    results = _listed(results)
    ax = frame(ax or new_axes(), "step $t$", "cumulative reward", log)
    _curves(results, "reward", ax, labels)
    if optimum and len({result.gain for result in results}) == 1:
        times = max(results, key=lambda result: result.horizon).times
        ax.plot(times, results[0].gain * times, label="optimum", **GUIDE)
    ax.legend(frameon=False)
    return ax


def policy(mdp: Any, actions: Any = None, ax: Axes | None = None) -> Axes:
    """A policy `actions` [N, S] over phase and state. The default is the optimal one, blank where unreachable."""
    mdp = models.make(mdp)
    if actions is None:
        best = solve(mdp)
        actions = np.ma.masked_where(~best.reachable, best.policy)
    elif np.shape(actions) != mdp.rewards.shape[:2] or not np.isin(actions, range(mdp.n_actions)).all():
        raise InputError(f"a policy has the shape {mdp.rewards.shape[:2]} and actions from 0 to {mdp.n_actions - 1}")
    ax = ax or new_axes()
    colours = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.1, 0.95, mdp.n_actions)))
    options: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(np.ma.transpose(actions), colours, vmin=-0.5, vmax=mdp.n_actions - 0.5, **options)
    bar = ax.figure.colorbar(image, ax=ax)
    for axis, name in ((ax.xaxis, "phase"), (ax.yaxis, "state"), (bar.ax.yaxis, "action")):
        names = dict(enumerate(mdp.names(name)))
        axis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
        axis.set_major_formatter(FuncFormatter(lambda value, _, names=names: escape(names.get(value, ""))))
        axis.set_label_text(name)
    return ax
