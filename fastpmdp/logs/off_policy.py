"""`judge`: what a policy would have earned on logged steps. See docs/reference/logs.md for the method and symbols."""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp import arrays, policies
from ..mdp.arrays import LABELLED, Names, numbers
from ..mdp.policies import Policy
from ..tables import labels, policy_csv
from . import calendar, reading
from .period import PeriodSearch, checked_period
from .reading import Log
from .steps import Moves, Steps, correlation_factor, group_means, numbered

ENOUGH_COVERAGE = 0.95  # below it, the gain is not the policy's own
NORMAL_95 = 1.96
WINDOWS = 12  # the wider of the two windows in which correlation is looked for is this share of the log
CLEAR = 4  # standard errors by which a dispersion must exceed 1 to widen the margin
DIRECT = 2000  # places up to which a chain is factorised at once
_ITERATIONS = 300  # of GMRES on a larger chain, before it is factorised after all
_RESIDUAL = 1e-9


@dataclass(frozen=True, repr=False)
class Judgement:
    """What a policy earns on a log that it was not fitted to.

    Attributes
    ----------
    gain : float
        The long-run reward a step, in the log's units. It is the policy's own only if `coverage` is at least 0.95.
    margin : float
        The half-width of the gain's 95% interval. It is infinite if no pair was logged twice.
    coverage : float
        The share of the policy's steps whose action the log has tried in that phase and state. In the others, the
        log's own rule stands in for it.
    logged : float
        The log's own mean reward, to compare with.
    steps : int
        The steps that the figures rest on.
    period : int
        The period by which they were told apart.
    """

    gain: float
    margin: float
    coverage: float
    logged: float
    steps: int
    period: int
    _notes: tuple[str, ...] = field(default=())

    @property
    def covered(self) -> bool:
        """Whether `gain` may be given as the policy's."""
        return self.coverage >= ENOUGH_COVERAGE

    def notes(self) -> list[str]:
        """What to know before trusting the gain: a low coverage, correlated rewards, and steps that were left out."""
        return list(self._notes)

    def __str__(self) -> str:
        who = "The policy" if self.covered else "A mixture of the policy and the log's own rule"
        return (
            f"{who} earns {self.gain:.4g} ± {self.margin:.2g} a step, where the log earned {self.logged:.4g} "
            f"(coverage {math.floor(100 * self.coverage + 1e-6)}%, {self.steps:,} steps)."
        )

    def __repr__(self) -> str:
        figures = (f"{name}={getattr(self, name):.4g}" for name in ("gain", "margin", "coverage", "logged"))
        return f"Judgement({', '.join(figures)})"


def judge(
    log: reading.Source,
    policy: policies.PolicyLike,
    period: int | str | None = None,
    every: calendar.Every = None,
    columns: reading.Columns | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
) -> Judgement:
    """What a policy would earn a step, by a log that it was not fitted to.

    Parameters
    ----------
    log : path, DataFrame or dict of columns
        As for `estimate_model`.
    policy : path or Policy
        A policy file, or a policy with labels, such as `solve(model).policy`. Its phases, states and actions are
        matched with the log's by label. A plain array will do where the log's states and actions are 0, 1, 2, ….
    period : int, optional
        The period by which steps are told apart, a multiple of the policy's. By default, the least common multiple
        of the policy's and the one that the log shows.
    every, columns, timezone, dayfirst : optional
        How to read the log, as for `estimate_model`.

    Returns
    -------
    Judgement
        With `gain`, `margin` (95%), `coverage`, `logged` (the log's own mean reward) and `notes()`.

    Examples
    --------
    >>> early = {"state": ["on"] * 40, "action": ["wait", "sell"] * 20, "reward": [1, 2] * 20}
    >>> late = {"state": ["on"] * 40, "action": ["sell", "shut"] * 20, "reward": [3, 0] * 20}
    >>> fp.judge(late, fp.solve(fp.estimate_model(early).model).policy)
    Judgement(gain=3, margin=0, coverage=1, logged=1.5)
    """
    given = checked_period(period)
    names, weights = _labelled(policy)
    phases = names["phase"] if len(weights) > 1 else ()
    if given and given % len(weights):
        raise InputError(f"period {given} is no multiple of the policy's period, {len(weights)}")

    with reading.naming_log(log):
        read = reading.read(log, every=every, columns=columns, timezone=timezone, dayfirst=dayfirst, phases=phases)
        if not _has_labels(policy):
            _require_numbers(read)
        if given:
            read.time.require_fit(given)
        steps = read.steps()
        steps, chance, unknown = _matched(read, steps, names, weights)
        cycle = given or math.lcm(len(weights), PeriodSearch(read, steps).period)
        found = judge_steps(steps, chance, cycle)
    notes = (*found.notes(), *(() if found.covered else unknown), *read.time.notes)
    return dataclasses.replace(found, _notes=notes)


def _has_labels(policy: policies.PolicyLike) -> bool:
    return isinstance(policy, str | os.PathLike) or (isinstance(policy, Policy) and policy.labels is not None)


def _labelled(policy: policies.PolicyLike) -> tuple[Names, Array]:
    """A policy's labels, and its probabilities [N, S, A], which are all 0 where it says nothing."""
    if isinstance(policy, str | os.PathLike):
        in_file, weights = policy_csv.read_with_labels(policy)
        return {"phase": ("0",), **in_file}, weights

    try:
        table = arrays.numeric("the policy", np.asarray(policy))
    except ValueError:
        table = np.empty(0)
    if not 1 <= table.ndim <= 3 or table.size == 0 or not np.isfinite(table).all():
        raise InputError(f"a policy is a file, or one such as solve(model).policy, not {checks.shown(policy)}")
    table = np.atleast_2d(table)
    if isinstance(policy, Policy) and policy.labels is not None:
        names: Names = policy.labels
    else:
        actions = table.shape[2] if table.ndim == 3 else checks.whole("the policy's last action", table.max(), 0) + 1
        arrays.require_room(table.shape[0] * table.shape[1] * actions, 0)
        names = {"phase": numbers(table.shape[0]), "state": numbers(table.shape[1]), "action": numbers(actions)}
    shape = tuple(len(names[axis]) for axis in LABELLED)
    return names, arrays.as_probabilities(policies.checked_table(table, shape, arrays.numbered), shape[2])


def _require_numbers(log: Log) -> None:
    for axis, names in (("state", log.states), ("action", log.actions)):
        if list(names) != numbers(len(names)):
            raise InputError(
                f"its {axis}s are {arrays.listed(names)}, and a plain array does not say which of them it means. "
                "Give a policy file, solve(model).policy or fp.Policy(table, labels)"
            )


def _matched(log: Log, steps: Steps, names: Names, weights: Array) -> tuple[Steps, Array, list[str]]:
    """The steps, the policy's probability [T] of each one's action, and notes on labels that only one side has."""
    phase = log.time.phases_among(names["phase"])
    states = np.array(labels.match(log.states, names["state"]))
    actions = np.array(labels.match(log.actions, names["action"]))
    if states.max() < 0:
        raise InputError(
            f"its states are {arrays.listed(log.states)}, but the policy is for {arrays.listed(names['state'])}"
        )
    state = states[steps.state]
    action = actions[steps.action]
    chance = np.where((state >= 0) & (action >= 0), weights[phase, state, action], 0)

    # Two spellings of one of the policy's actions are one action.
    merged = np.where(action >= 0, action, len(names["action"]) + steps.action)
    never_taken = np.setdiff1d(np.flatnonzero(weights.any(axis=(0, 1))), actions)
    notes = [
        *_lacking("The policy does not know these states", log.states, np.flatnonzero(states < 0)),
        *_lacking("The log never takes these actions", names["action"], never_taken),
    ]
    return dataclasses.replace(steps, action=merged), chance, notes


def _lacking(words: str, names: Sequence[str], which: Array) -> list[str]:
    return [f"{words}: {arrays.listed([names[k] for k in which])}."] if which.size else []


def judge_steps(steps: Steps, chance: Array, period: int) -> Judgement:
    """Judge a policy by `chance` [T], its probability of taking each step's logged action."""
    states = int(max(steps.state.max(), steps.next_state.max())) + 1
    moves = Moves(steps.clock % period, steps.state, steps.next_state, period, states)
    kept = moves.leading_to(moves.recurring())
    if not kept.any():
        raise InputError(
            f"with period {period}, the log never comes back to a state in the same phase, so it says nothing of the "
            "long run. It needs more steps"
        )
    total = int(kept.sum())
    place, next_place = numbered(np.concatenate((moves.source[kept], moves.target[kept]))).reshape(2, -1)
    pair = numbered(place * (int(steps.action.max()) + 1) + steps.action[kept])
    unit = np.abs(steps.reward).max() or 1.0  # squares of huge rewards would overflow
    reward = steps.reward[kept] / unit

    # π is the policy where the log has tried its action, and the log's own rule for the rest.
    visits = np.bincount(pair)[pair]
    stays = np.bincount(place)
    tried = np.bincount(place, chance[kept] / visits)
    weight = chance[kept] / visits + np.maximum(1 - tried[place], 0) / stays[place]  # π(a | x) / n(x, a)

    # The chain restarts as the log is spread, once in T steps, so that it has one long run.
    restart = 1 / total
    chain = sparse.csc_array((weight, (place, next_place)), shape=(stays.size, stays.size))
    solve = _solver(sparse.eye_array(stays.size, format="csc") - (1 - restart) * chain)
    occupancy = solve(stays / total, "T")
    occupancy /= occupancy.sum()
    mean_reward = np.bincount(place, weight * reward)
    gain = float(occupancy @ mean_reward)
    bias = solve(mean_reward - gain, "N")

    outcome = reward + (1 - restart) * bias[next_place]
    deviation = outcome - group_means(pair, outcome)[pair]
    influence = occupancy[place] * weight
    dispersion = _dispersion(influence * deviation)
    margin = NORMAL_95 * math.sqrt(dispersion * _variance(pair, influence, deviation))
    coverage = float(np.clip(occupancy @ tried, 0, 1))

    notes = _notes(coverage, dispersion, int((moves.known & ~kept).sum()))
    logged = float(unit * np.mean(steps.reward / unit))
    return Judgement(float(unit * gain), float(unit * margin), coverage, logged, total, period, notes)


def _solver(system: sparse.csc_array) -> Callable[[Array, str], Array]:
    """A function that solves the system ("N") or its transpose ("T").

    Factors of a large chain that mixes quickly fill up, and there GMRES needs few iterations. Its preconditioner is
    one backward sweep over the phases.
    """
    if system.shape[0] <= DIRECT:
        return linalg.splu(system).solve
    sweep = linalg.splu(sparse.triu(system, format="csc"), permc_spec="NATURAL", diag_pivot_thresh=0)

    def solve(right: Array, side: str) -> Array:
        matrix = system.T if side == "T" else system
        swept = linalg.LinearOperator(system.shape, lambda x: matrix @ sweep.solve(x, side), dtype=float)
        found, unfinished = linalg.gmres(swept, right, rtol=_RESIDUAL, restart=_ITERATIONS // 3, maxiter=3)
        if unfinished:
            return linalg.splu(system).solve(right, side)
        return sweep.solve(found, side)

    return solve


def _variance(pair: Array, influence: Array, deviation: Array) -> float:
    """Of the gain, if the steps are independent. Each pair's variance borrows one step's worth from all pairs."""
    visits = np.bincount(pair)
    if visits.max() == 1:
        return math.inf
    squares = np.bincount(pair, deviation**2)
    pooled = squares.sum() / (visits - 1).sum()
    return float(influence**2 @ ((squares + pooled) / visits)[pair])


def _dispersion(errors: Array) -> float:
    """The factor by which correlation between the steps' errors [T] raises the variance, or 1 if none is clear."""
    factor = 1.0
    if errors @ errors > 0:
        for width in (math.isqrt(errors.size), max(1, errors.size // WINDOWS)):
            found = correlation_factor(errors, width)
            standard_error = math.sqrt(4 * width / (3 * errors.size))
            if found > 1 + CLEAR * standard_error:
                factor = max(factor, found)
    return factor


def _notes(coverage: float, dispersion: float, lost: int) -> tuple[str, ...]:
    notes = []
    if coverage < ENOUGH_COVERAGE:
        notes.append(
            f"The coverage is only {math.floor(100 * coverage + 1e-6)}%: in its other steps the policy takes an action "
            "that the log never tried there, or names none. The gain is that of a mixture with the log's own rule, "
            "and not the policy's."
        )
    if dispersion > 1:
        notes.append(
            f"Nearby steps err alike, so the margin was made {math.sqrt(dispersion):.1f} times as wide. The state may "
            "leave out something that changes slowly."
        )
    if lost:
        notes.append(
            f"{lost:,} steps were left out, because the log shows no way on from where they lead. "
            "If such states are a real risk, the gain is too hopeful."
        )
    return tuple(notes)
