"""The optimistic planners and `solve`."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastpmdp as fp
from tests import naive

from .measure import Row, best, in_draws, timed


def _plan(mdp: fp.PeriodicMDP, radius: float, **options: Any) -> fp.Plan:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # some plans are cut short on purpose
        return fp.extended_value_iteration(mdp.transitions, mdp.rewards, radius, **options)


def _sweeps(states: int, repeats: int) -> Iterator[Row]:
    """A sweep's time is the difference between a long plan and a short one, so that the input checks drop out.

    It is Algorithm 2's, which backs up every phase. The cyclic method would skip those that have settled.
    """
    whole: dict[str, Any] = {"epsilon": 1e-300, "method": "modified"}
    mdp = fp.models.garnet(states, 4, 4)
    matrix, vector = mdp.transitions.reshape(-1, states), np.ones(states)

    def products() -> None:
        for _ in range(10):
            matrix @ vector

    ratios = []
    for radius in (0.01, 0.5, 1.9):
        short, long = (functools.partial(_plan, mdp, radius, **whole, max_sweeps=k) for k in (1, 40))
        sweeps = long().sweeps - 1
        first, all_of_them, blas = best(short, long, products, repeats=repeats)
        ratios.append(((all_of_them - first) / sweeps / (blas / 10), (all_of_them - first) / sweeps))
    ratio, seconds = max(ratios)
    yield Row(f"Planner sweep, S = {states}, worst of 3 radii", ratio, "x BLAS", 2, detail=f"{seconds:.3g} s")
    yield Row("  checking and copying the input, and the first sweep", first / (blas / 10), "x BLAS")
    radii, h = np.full(mdp.rewards.shape, 0.5), mdp.rewards[..., 0]
    plain, blas = best(lambda: naive.optimistic_values(mdp.transitions, mdp.rewards, radii, h), products, repeats=3)
    yield Row("  plain NumPy", plain / (blas / 10), "x BLAS", detail=f"{plain:.3g} s")


def bare_recursion(transitions: np.ndarray, rewards: np.ndarray, tolerance: float = 1e-12) -> float:
    period, states, actions = rewards.shape
    start = np.zeros(states)
    for _ in range(10**5):
        u = start
        for n in reversed(range(period)):
            u = (rewards[n] + (transitions[n].reshape(-1, states) @ u).reshape(states, actions)).max(axis=1)
        if np.ptp(u - start) <= tolerance:
            return float((u - start).mean() / period)
        start = u - u[0]
    raise RuntimeError("the recursion reached its cap")


def rows(tiny: bool) -> Iterator[Row]:
    for states in (10,) if tiny else (100, 500):
        yield from _sweeps(states, 2 if tiny else 60)

    mdp = fp.models.garnet(10, 4, 8 if tiny else 64)
    plan = functools.partial(_plan, mdp, 0.2, epsilon=1e-3)
    tau = min((0.3, 0.5, 0.7, 0.9), key=lambda tau: plan(method="modified", tau=tau).sweeps)
    longer = fp.models.garnet(10, 4, 16 * mdp.period)
    # Each turn repeats the quick plan, since one would be timed with the caches that the slow one left.
    slow, fast = best(lambda: plan(method="modified", tau=tau), lambda: [plan() for _ in range(50)], repeats=20)
    fast /= 50
    detail = f"{plan().sweeps} sweeps against {plan(method='modified', tau=tau).sweeps} at the best tau, {tau}"
    yield Row("Cyclic planner against Algorithm 2, N = 64", slow / fast, "x faster", at_least=200, detail=detail)
    yield in_draws("  one call", timed(lambda: [plan() for _ in range(200)]), 5.5e4, runs=200)
    long, short = best(functools.partial(_plan, longer, 0.2, epsilon=1e-3), plan, repeats=50)
    growth = long / short
    yield Row("  its cost from N = 64 to 1,024", np.log(growth) / np.log(16), "exponent", 1.1)

    mdp = fp.models.garnet(10 if tiny else 100, 4, 24)
    ours, bare = best(lambda: fp.solve(mdp), lambda: bare_recursion(mdp.transitions, mdp.rewards), repeats=100)
    yield Row("solve, garnet 100/4/24", ours / bare, "x bare NumPy", 2, detail=f"{ours:.3g} s")
