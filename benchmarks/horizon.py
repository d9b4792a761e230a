"""The cost of a run against T: by stepping, by leaping, and for the peer."""

from pathlib import Path

import fastpmdp as fp

from . import peers
from .measure import simulation, timed, turns

MODELS = {"RiverSwim": "riverswim", "garnet 20/4/16": "garnet:states=20,actions=4,period=16"}
_LAST = {"statisticalRL": (6, 4), "step": (9, 9), "auto": (15, 15)}  # the largest power of ten, for each model
_LOOKS = {"statisticalRL": ("#D55E00", "^:"), "step": ("#0072B2", "o-"), "auto": ("#009E73", "s--")}
Curves = dict[str, dict[str, list[tuple[float, float]]]]


def curves(tiny: bool, with_peer: bool) -> Curves:
    """(T, seconds) by model and side. At each T the sides take turns."""
    found: Curves = {name: {} for name in MODELS}
    for i, (name, spec) in enumerate(MODELS.items()):
        mdp = fp.models.make(spec)
        for power in range(3, 5 if tiny else 16):
            names = [
                side for side, last in _LAST.items() if power <= last[i] and (with_peer or side in ("step", "auto"))
            ]
            sides = [
                peers.stepping(mdp, 10**power)
                if side == "statisticalRL"
                else timed(simulation(mdp, "pucrl2:clip=true", 10**power, 1, side))
                for side in names
            ]
            for side, seconds in zip(names, turns(*sides, repeats=3, budget=1), strict=True):
                found[name].setdefault(side, []).append((10.0**power, seconds))
    return found


def draw(found: Curves, stem: Path) -> None:
    figure, axes = fp.plot.panels(len(found), sharey=True)
    for ax, (name, sides) in zip(axes, found.items(), strict=True):
        fp.plot.frame(ax, "horizon $T$", "seconds for one run", True).set_title(name)
        for side, points in sides.items():
            label = {"step": "fastpmdp, stepping", "auto": "fastpmdp, leaping"}.get(side, side)
            ax.plot(*zip(*points, strict=True), _LOOKS[side][1], color=_LOOKS[side][0], markersize=4, label=label)
    axes[-1].legend(frameon=False, loc="lower right")
    fp.plot.save(figure, stem)
