"""The diameter D_aug: the longest of the shortest expected times between two (phase, state)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .. import models
from ..arrays import Array, frozen
from ..inputs import memory
from ..inputs.checks import InputError
from ..jit.kernels import helper, kernel
from ..mdp import graph
from ..mdp.model import PeriodicMDP

MAX_WORK = 2e13  # as `work` counts it: about a day
MAX_IMPROVEMENTS = 10_000

_IMPROVEMENT = 1e-14  # the share by which an action must shorten a time, so that rounding changes no policy
_CALL_WORK = 100  # what each phase costs besides its entries
_PROGRESS_SECONDS = 3.0  # before progress is first shown, and between two reports of it


class _ShortestPaths(NamedTuple):
    first: Array  # [N·S·A + 1], with the next two the CSR transitions
    successor: Array
    probability: Array
    actions: int
    policy: Array  # [N, S]
    time: Array  # [N, S] expected steps to the target
    chain: Array  # [2, S, S + 1] one period's transitions, with the expected steps as the last column


@helper
def _expect(problem: _ShortestPaths, n: int, s: int, a: int, value: Array) -> float:
    pair = (n * value.size + s) * problem.actions + a
    total = 0.0
    for k in range(problem.first[pair], problem.first[pair + 1]):
        total += problem.probability[k] * value[problem.successor[k]]
    return total


@kernel
def _head_for(problem: _ShortestPaths, phase: int, target: int, marked: Array, fresh: Array) -> None:
    """Set a policy that surely reaches the target: spread marks [N, S] backwards from it, along the likeliest moves."""
    period, states = problem.policy.shape
    marked[phase, target] = 1
    missing = period * states - 1  # as all of them can reach the target, each period marks at least one more
    for back in range(1, period * (states + 1) + 1):
        if missing == 0:
            break
        n = (phase - back) % period
        for s in range(states):
            fresh[s] = 0.0
            if marked[n, s] == 0:
                for a in range(problem.actions):
                    chance = _expect(problem, n, s, a, marked[(n + 1) % period])
                    if chance > fresh[s]:
                        fresh[s] = chance
                        problem.policy[n, s] = a
        for s in range(states):
            if fresh[s] > 0:
                marked[n, s] = 1
                missing -= 1


@helper
def _one_period(problem: _ShortestPaths, phase: int) -> None:
    """Set chain[0] to the policy's transitions from this phase to its next turn, and the steps that they take."""
    period, states = problem.policy.shape
    for s in range(states):
        for j in range(states + 1):
            problem.chain[period % 2, s, j] = 1.0 if j == s else 0.0
    for ahead in range(period - 1, -1, -1):
        n = (phase + ahead) % period
        chain = problem.chain[ahead % 2]
        later = problem.chain[(ahead + 1) % 2]
        for s in range(states):
            row = chain[s]
            for j in range(states):
                row[j] = 0.0
            row[states] = 1.0
            pair = (n * states + s) * problem.actions + problem.policy[n, s]
            for k in range(problem.first[pair], problem.first[pair + 1]):
                chance = problem.probability[k]
                onward = later[problem.successor[k]]
                for j in range(states + 1):
                    row[j] += chance * onward[j]


@helper
def _eliminate(chain: Array, k: int) -> None:
    """Make row k say where state k goes when it leaves, and put that in place of k in the rows below."""
    states = chain.shape[0]
    row = chain[k]
    row[k] = 0.0
    out = 0.0  # the sum of the others, not 1 - row[k], keeps the digits of a small chance
    for j in range(states):
        out += row[j]
    for j in range(states + 1):
        row[j] /= out
    for s in range(k + 1, states):
        other = chain[s]
        chance = other[k]
        if chance > 0:
            other[k] = 0.0
            for j in range(states + 1):
                other[j] += chance * row[j]


@kernel
def _evaluate(problem: _ShortestPaths, phase: int, target: int) -> None:
    """Set time[phase] to the policy's hitting times, by subtraction-free elimination on one period's chain."""
    _one_period(problem, phase)
    chain = problem.chain[0]
    states = chain.shape[0]
    for k in range(states):
        if k != target:
            _eliminate(chain, k)
    time = problem.time[phase]
    time[target] = 0.0
    for k in range(states - 1, -1, -1):
        if k != target:
            time[k] = chain[k, states]
            for j in range(k + 1, states):
                time[k] += chain[k, j] * time[j]


@kernel
def _improve(problem: _ShortestPaths, phase: int) -> bool:
    """One backward sweep from time[phase], which fills in the other phases. Return whether the policy changed."""
    period, states = problem.policy.shape
    changed = False
    for back in range(1, period + 1):
        n = (phase - back) % period
        later = problem.time[(n + 1) % period]
        for s in range(states):
            best = _expect(problem, n, s, problem.policy[n, s], later)
            for a in range(problem.actions):
                time = _expect(problem, n, s, a, later)
                pair = (n * states + s) * problem.actions + a
                allowed = problem.first[pair] < problem.first[pair + 1]
                if allowed and time < best * (1 - _IMPROVEMENT):
                    best = time
                    problem.policy[n, s] = a
                    changed = True
            if n != phase:
                problem.time[n, s] = 1 + best
    return changed


def work(mdp: PeriodicMDP) -> float:
    """Roughly the multiplications in one policy evaluation for every target."""
    states = mdp.n_states
    return mdp.period * states**2 * (mdp.matrix.nnz / mdp.n_actions + _CALL_WORK * mdp.period + states**2 / 3)


def diameter(mdp: models.ModelLike) -> float:
    """D_aug (the paper's Eq. 4): the longest of the shortest expected times from one (phase, state) to another.

    The work grows as N·S⁴, or N²·S⁴ if the model is dense. If it lasts more than a few seconds, the progress and the
    time that is left are shown on standard error.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        The model. One that would take more than about a day is refused.

    Returns
    -------
    float
        inf if some (phase, state) cannot reach some other by allowed actions.

    Examples
    --------
    >>> round(fp.diameter("riverswim"), 2)
    14.72
    """
    mdp = models.unchanging(mdp, "diameter")
    period, states, actions = mdp.rewards.shape
    matrix = mdp.matrix
    if not graph.communicating(matrix, mdp.rewards.shape):
        return math.inf
    if work(mdp) > MAX_WORK:
        raise InputError(f"the diameter of {mdp} takes about {work(mdp):.0e} operations; the limit is {MAX_WORK:.0e}")
    memory.require(16 * states**2, "the diameter of this model")
    problem = _ShortestPaths(
        first=frozen(matrix.indptr, np.int64),
        successor=frozen(matrix.indices, np.int32),
        probability=frozen(matrix.data),
        actions=actions,
        policy=mdp.allowed.argmax(axis=2).astype(np.int64),
        time=np.zeros((period, states)),
        chain=np.empty((2, states, states + 1)),
    )
    longest = _farthest(problem, 0, 0)  # apart, so that the compiler's time is not taken for the work's
    for node in _with_progress(range(1, period * states)):
        longest = max(longest, _farthest(problem, *divmod(node, states)))
    return longest


def _with_progress(targets: range) -> Iterable[int]:
    from tqdm import tqdm

    pace = {"delay": _PROGRESS_SECONDS, "mininterval": _PROGRESS_SECONDS, "miniters": 1, "smoothing": 0}
    return tqdm(targets, desc="diameter", unit=" targets", leave=False, **pace)


def _farthest(problem: _ShortestPaths, phase: int, target: int) -> float:
    """The longest of the shortest expected times to one target, by policy iteration."""
    _head_for(problem, phase, target, np.zeros_like(problem.time), np.empty(problem.time.shape[1]))
    seen = set()
    for _ in range(MAX_IMPROVEMENTS):
        seen.add(problem.policy.tobytes())
        _evaluate(problem, phase, target)
        if not np.isfinite(problem.time[phase]).all():
            raise InputError(f"the time to reach phase {phase}, state {target} overflows a double")
        if not _improve(problem, phase) or problem.policy.tobytes() in seen:
            return float(problem.time.max())
    raise RuntimeError(f"the diameter reached its cap of {MAX_IMPROVEMENTS} policy improvements")
