"""Time and memory against S, N and T."""

from pathlib import Path
from typing import Any

import fastpmdp as fp

from .measure import best, in_fresh_process, peak_mib, simulation


def one_run(states: int, period: int, horizon: float, engine: str) -> tuple[float, float]:
    """Seconds and peak MiB, from building a garnet with A = 4 and branching 5 to one PUCRL2 result."""
    simulation("garnet:states=3,actions=2,period=2", "pucrl2", 10, engine=engine)

    def job() -> None:
        fp.simulate(fp.models.garnet(states, 4, period, branching=5), "pucrl2", horizon, runs=1, engine=engine)

    return best(job, budget=2)[0], peak_mib()


def curves(tiny: bool) -> dict[str, list[dict[str, Any]]]:
    """Each size varies in turn, about S = 10, N = 10 and T = 1e7."""
    sizes = {
        "states": [10, 30, 100, 300, 1000, 3000],
        "period": [1, 3, 10, 30, 100, 300, 1000],
        "horizon": [1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e12, 1e14],
    }
    found: dict[str, list[dict[str, Any]]] = {key: [] for key in sizes}
    for key, values in sizes.items():
        for value in values[: 1 if tiny else None]:
            point = {"states": 10, "period": 10, "horizon": 1e4 if tiny else 1e7} | {key: value}
            for engine in ("auto",) if tiny or point["horizon"] > 1e9 else ("step", "auto"):
                seconds, peak = in_fresh_process(one_run, *point.values(), engine)
                found[key].append(point | {"engine": engine, "seconds": seconds, "peak_mib": peak})
    return found


def draw(found: dict[str, list[dict[str, Any]]], stem: Path) -> None:
    figure, axes = fp.plot.panels(6)
    for column, (key, symbol) in enumerate((("states", "$S$"), ("period", "$N$"), ("horizon", "$T$"))):
        for ax, field, name in ((axes[column], "seconds", "seconds"), (axes[column + 3], "peak_mib", "peak MiB")):
            fp.plot.frame(ax, symbol, name, True if field == "seconds" else "x")
            for engine, style in (("step", "o-"), ("auto", "s--")):
                points = [point for point in found[key] if point["engine"] == engine]
                ax.plot([point[key] for point in points], [point[field] for point in points], style, label=engine)
            if field == "peak_mib":
                ax.set_ylim(0, 1.1 * max(point[field] for point in found[key]))
    axes[0].legend(frameon=False, title="engine")
    figure.suptitle("One PUCRL2 run on a garnet with $A = 4$ and branching 5, about $S = N = 10$ and $T = 10^7$")
    fp.plot.save(figure, stem)
