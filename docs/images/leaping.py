"""Draws leaping.png from the leap's plain twin. In the project's folder: python -m docs.images.leaping"""

from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.patches import Rectangle

from tests import leap_twin

NAMES, COLOURS = "abc", ("#0072B2", "#E69F00", "#009E73")
DEPTH, BUDGET, GUESS = 11, 9, np.array([7, 8, 10])


def draw_stacks(ax: plt.Axes, stacks: np.ndarray, used: np.ndarray, title: str, walker: int | None) -> None:
    for node, stack in enumerate(stacks):
        for k, target in enumerate(stack):
            is_used = k < used[node]
            ax.add_patch(Rectangle((node - 0.3, k + 0.06), 0.6, 0.88, fc=COLOURS[target], alpha=1 if is_used else 0.2))
            ax.text(node, k + 0.45, f"to {NAMES[target]}", ha="center", va="center", color="w" if is_used else "0.4")
        ax.plot([node - 0.42, node + 0.42], [used[node]] * 2, "k", lw=3)
    ax.axhline(BUDGET, color="#D55E00", ls="--", lw=1, zorder=0)
    labels = [f"node {name}" + "\n(the walk is here)" * int(node == walker) for node, name in enumerate(NAMES)]
    ax.set_xticks(range(len(NAMES)), labels)
    ax.set(xlim=(-0.6, 2.6), ylim=(0, DEPTH), title=title)
    ax.set_yticks([BUDGET], ["budget"], color="#D55E00")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def main() -> None:
    stacks = np.random.default_rng(11).integers(len(NAMES), size=(len(NAMES), DEPTH))
    chain = (stacks, np.arange(len(NAMES)), np.full(len(NAMES), BUDGET))
    repaired, root = leap_twin.repair(*chain, 0, GUESS)
    stopped, last = leap_twin.walk(*chain, root, repaired, horizon=stacks.size)

    figure, axes = plt.subplots(1, 3, figsize=(10, 4), sharey=True, layout="constrained")
    draw_stacks(axes[0], stacks, GUESS, "1. Guess the cursors", None)
    draw_stacks(axes[1], stacks, repaired, "2. Move them back until they are true", root)
    draw_stacks(axes[2], stacks, stopped, "3. Step until a budget is spent", last)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()
