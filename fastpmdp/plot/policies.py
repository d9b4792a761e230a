"""The figure of a policy."""

import os

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import models
from ..analysis.tables import one_line
from ..arrays import Array
from ..exact.optimum import solve
from ..inputs.checks import PathLike
from ..mdp import graph, policies
from ..mdp.model import PeriodicMDP
from . import canvas
from .lines import Style

_STRIPES = 50  # to a state, for a random policy
_MOST_ENTRIES = 2 * 10**7  # a large model gets fewer stripes
_MOST_RULED = 40  # states that can be parted by lines
_MOST_TICKS = 12
_NAME_WIDTH = 20
_BAR_LETTERS = 8  # the width of the colour bar and the axes' labels


def _picture(mdp: PeriodicMDP, actions: policies.PolicyLike | None) -> Array:
    """Masked actions [N, S·k]. A random policy gets k > 1 stripes for each state, shared out by probability."""
    if actions is None:
        best = solve(mdp)
        return np.ma.masked_where(~best.reachable, best.policy)
    hidden = np.zeros((), bool)
    if isinstance(actions, np.ma.MaskedArray):
        hidden = np.ma.getmaskarray(actions)
        actions = actions.data
    table = policies.as_policy(mdp, actions)

    # Where the policy never gets to, a forbidden or missing action has been replaced: that is not the user's.
    moves = policies.moves(mdp, policies.as_weights(mdp, table))
    unvisited = ~graph.reachable(moves, (mdp.period, mdp.n_states, 1), mdp.start)
    replaced = ~_as_given(actions, table)
    if table.ndim == 2:
        return np.ma.masked_where(unvisited & replaced | hidden, table)
    stripes = int(np.clip(_MOST_ENTRIES // table.size, 1, _STRIPES))
    shares = (np.arange(stripes) + 0.5) / stripes
    picture = (table.cumsum(axis=2)[..., None] < shares).sum(axis=2).reshape(mdp.period, -1)
    return np.ma.masked_where((unvisited & replaced.any(axis=2)).repeat(stripes, axis=1), picture)


def _as_given(actions: policies.PolicyLike, table: Array) -> Array:
    """Which entries of the checked `table` are known to be the user's own `actions`."""
    given = np.asarray(np.nan if isinstance(actions, str | os.PathLike) else actions)
    if given.dtype.kind not in "biuf" or given.shape not in (table.shape, table.shape[1:]):
        return np.zeros(table.shape, bool)
    return np.isclose(given, table, atol=1e-3, rtol=0)


def policy(mdp: PeriodicMDP | PathLike, actions: policies.PolicyLike | None = None, ax: Axes | None = None) -> Axes:
    """A policy over phase and state.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        The model.
    actions : actions [S] or [N, S], probabilities [N, S, A], or a policy file, optional
        By default the optimal policy, blank where it cannot be reached. Probabilities are stacked within each cell.
        A forbidden action is refused where the policy would play it, and left blank elsewhere.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> fp.plot.policy("inventory").get_xlabel()
    'phase'
    """
    mdp = models.unchanging(mdp, "policy to draw")
    picture = _picture(mdp, actions)
    ax = ax or canvas.new_axes()
    colours = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.1, 0.95, mdp.n_actions)))
    extent = (-0.5, mdp.period - 0.5, -0.5, mdp.n_states - 0.5)
    options: Style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "extent": extent}
    image = ax.imshow(picture.T, colours, vmin=-0.5, vmax=mdp.n_actions - 0.5, **options)
    if picture.shape[1] > mdp.n_states and mdp.n_states <= _MOST_RULED:  # stripes hide where one state ends
        ax.hlines(np.arange(1, mdp.n_states) - 0.5, *extent[:2], "white", linewidth=1.5)

    size = canvas.points(ax)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.ax.tick_params(labelsize=size - 1)
    names = {kind: [one_line(name, _NAME_WIDTH) for name in mdp.names(kind)] for kind in ("phase", "state", "action")}
    longest = {kind: max(map(len, found)) for kind, found in names.items()}
    room = canvas.letters(ax, size - 1) - longest["state"] - longest["action"] - _BAR_LETTERS
    phases = int(np.clip(room / (longest["phase"] + 1), 1, _MOST_TICKS))
    _name_ticks(ax.xaxis, "phase", names["phase"], phases, size)
    _name_ticks(ax.yaxis, "state", names["state"], _MOST_TICKS, size)
    _name_ticks(bar.ax.yaxis, "action", names["action"], _MOST_TICKS, size)
    return ax


def _name_ticks(axis: Axis, kind: str, names: list[str], most: int, size: float) -> None:
    by_place = dict(enumerate(names))
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 3, 4, 6, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(lambda place, _: canvas.escape(by_place.get(place, ""))))
    axis.set_label_text(kind, fontsize=size)
