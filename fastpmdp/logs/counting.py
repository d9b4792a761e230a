"""A model counted from logged steps, which pays a small law of the logged rewards. See docs/reference/logs.md."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs.advice import option
from ..inputs.checks import InputError
from ..learners import sharing
from ..mdp import arrays
from ..mdp.arrays import Names
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import Outcomes, default_range
from .steps import Moves, Steps, group_means

_ROUNDING = 1e-12  # of the largest reward: a smaller residual is no noise

Shape = tuple[int, int, int]

SLICES = 4  # of a group with too many different rewards to keep; each becomes two
MOST_REWARDS = 2 * SLICES


class RewardLaw(NamedTuple):
    """Arrays of one length: in `group`, the `reward` stands for `steps` logged ones, which may be a fraction."""

    group: Array
    reward: Array
    steps: Array


class Counted(NamedTuple):
    """A model, the `visits` [N, S, A] that it rests on, and which steps [T] were `kept` for it."""

    model: PeriodicMDP
    visits: Array
    kept: Array


def usable(phase: Array, state: Array, next_state: Array, period: int, states: int) -> tuple[Array, Array]:
    """Two masks over steps: those that a model can keep, and those of them that lie in its main class.

    The main class is the set of (phase, state) that lead to one another by logged moves and hold the most steps.
    A step is kept if it leads into that class or towards it. Any other ends where the log shows no way on or back.
    """
    moves = Moves(phase, state, next_state, period, states)
    main = moves.main()
    return moves.leading_to(main), main


def count(steps: Steps, names: Names, share: bool, if_closed: Callable[[], str] = str) -> Counted:
    """The model with these labels: frequencies of next states and rewards, which neighbouring phases may `share`."""
    shape = (len(names["phase"]), len(names["state"]), len(names["action"]))
    period, states, _ = shape
    phase = steps.clock % period
    apart = 1 if share else period  # phases that share know a way on wherever one of them does
    kept, main = usable(phase % apart, steps.state, steps.next_state, apart, states)
    if not main.any():
        raise InputError(_why_no_model(steps, names["phase"] if apart > 1 else ["0"], states, if_closed))
    arrays.require_room(math.prod(shape), len(steps))

    used = steps[kept]
    pair = np.ravel_multi_index((phase[kept], used.state, used.action), shape)
    visits = np.bincount(pair, minlength=math.prod(shape))
    outcomes = _shared(used, shape) if share else _frequencies(used, pair, visits, shape)

    low = float(min(steps.reward.min(), outcomes.reward.min()))
    high = float(max(steps.reward.max(), outcomes.reward.max()))
    transitions = arrays.from_entries(outcomes.pair, outcomes.successor, outcomes.probability, shape)
    start = int(steps.state[main][phase[main].argmin()])
    labels = arrays.beyond_numbers(names)
    if _is_coin(steps, outcomes, share):
        coin = (float(steps.reward.min()), float(steps.reward.max()))
        means = np.bincount(outcomes.pair, outcomes.probability * outcomes.reward, visits.size).reshape(shape)
        allowed = outcomes.allowed()
        model = PeriodicMDP(transitions, np.clip(means, *coin), coin, "bernoulli", start, labels, allowed=allowed)
    else:
        model = PeriodicMDP(transitions, outcomes, default_range(low, high), "none", start, labels)
    return Counted(model, visits.reshape(shape), kept)


def is_counted_from(mdp: PeriodicMDP, phase: Array, state: Array, action: Array, next_state: Array) -> bool:
    """Whether the model allows just what one that is counted from these steps [T] would, with or without sharing."""
    for apart in (mdp.period, 1):
        kept = usable(phase % apart, state, next_state, apart, mdp.n_states)[0]
        seen = np.zeros((apart, mdp.n_states, mdp.n_actions), bool)
        seen[phase[kept] % apart, state[kept], action[kept]] = True
        if (seen == mdp.allowed).all():
            return True
    return False


def _frequencies(steps: Steps, pair: Array, visits: Array, shape: Shape) -> Outcomes:
    """Each pair's next states, and the rewards that came with each, as often as they were logged."""
    states = shape[1]
    move, moves = pd.factorize(pair * states + steps.next_state, sort=True)
    law = reward_law(move, steps.reward)
    row, successor = divmod(moves[law.group], states)
    return Outcomes(row, successor, law.steps / visits[row], law.reward, shape)


def _shared(steps: Steps, shape: Shape) -> Outcomes:
    """Outcomes in every phase, for each (state, action) that was logged in any."""
    period, states, actions = shape
    choice = steps.state * actions + steps.action
    moves = np.unique(choice * states + steps.next_state)
    arrays.require_room(math.prod(shape), 4 * period * moves.size * MOST_REWARDS)

    parts = []
    order = np.argsort(choice, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(choice[order]))):
        phase = steps.clock[rows] % period
        successors, chances = _shared_moves(phase, steps.next_state[rows], period)
        means, residuals = _shared_rewards(phase, steps.reward[rows], period)
        outcomes = np.broadcast_arrays(  # by phase, next state and residual
            (np.arange(period) * states * actions + choice[rows[0]])[:, None, None],
            successors[:, None],
            chances[:, :, None] * residuals.steps / rows.size,
            means[:, None, None] + residuals.reward,
        )
        parts.append([column.ravel() for column in outcomes])
    pair, successor, probability, reward = map(np.concatenate, zip(*parts, strict=True))
    return Outcomes(pair, successor, probability, reward, shape)


def _shared_moves(phase: Array, next_state: Array, period: int) -> tuple[Array, Array]:
    """The next states [K] of one (state, action), and their probabilities [N, K]."""
    successors, successor = np.unique(next_state, return_inverse=True)
    counts = np.bincount(phase * successors.size + successor, minlength=period * successors.size)
    return successors, sharing.shared_transitions(counts.reshape(period, -1))


def _shared_rewards(phase: Array, reward: Array, period: int) -> tuple[Array, RewardLaw]:
    """The mean rewards [N] of one (state, action), and the law of what is paid beside them in any phase."""
    visits = np.bincount(phase, minlength=period)
    own = np.zeros(period)
    own[: phase.max() + 1] = group_means(phase, reward)
    scatter = np.bincount(phase, (reward - own[phase]) ** 2, period)
    means = np.clip(sharing.shared_rewards(visits, own, scatter), reward.min(), reward.max())

    residual = reward - means[phase]
    residual -= residual.mean()
    if np.abs(residual).max() <= _ROUNDING * np.abs(reward).max() or (not scatter.any() and visits.max() > 1):
        residual[:] = 0  # rewards never differ within a phase, so what is left is smoothing and not noise
    return means, reward_law(np.zeros(reward.size, np.int64), residual)


def _is_coin(steps: Steps, outcomes: Outcomes, share: bool) -> bool:
    """Whether the log has only two rewards, and the next state does not always tell which is paid."""
    low = steps.reward.min()
    high = steps.reward.max()
    if not ((steps.reward == low) | (steps.reward == high)).all():
        return False
    moves = outcomes.pair * outcomes.shape[1] + outcomes.successor
    between = (outcomes.reward != low) & (outcomes.reward != high)
    return bool(np.unique(moves).size < moves.size or (share and between.any()))


def _why_no_model(steps: Steps, phases: Sequence[str], states: int, if_closed: Callable[[], str]) -> str:
    period = len(phases)
    known = steps.next_state >= 0
    if not known.any():
        return "no step has a known next state: there is no column next_state, and no row directly follows another"
    empty = np.flatnonzero(np.bincount(steps.clock[known] % period, minlength=period) == 0)
    if empty.size:
        return (
            f"with period {period}, {empty.size:,} phases have no step with a known next state, the first being "
            f"{arrays.label(phases[empty[0]])}. It needs more steps or a shorter period.{if_closed()}"
        )
    may_share = period > 1 and usable(0 * steps.clock, steps.state, steps.next_state, 1, states)[1].any()
    sharing_too = f", or give {option(share=True)}" if may_share else ""
    return (
        f"with period {period}, the log never comes back to a state in the same phase, so it says nothing of the long "
        f"run. It needs more steps, fewer states (bands of them) or a shorter period{sharing_too}"
    )


def reward_law(group: Array, reward: Array) -> RewardLaw:
    """At most `MOST_REWARDS` rewards for each group, from groups [T] that are numbered from 0, and rewards [T].

    A group with no more than that keeps them as they are. Any other keeps its mean, variance and skewness.
    """
    rewards, rank = np.unique(reward, return_inverse=True)
    group, rank = np.divmod(np.sort(group * rewards.size + rank), rewards.size)  # far quicker than `lexsort`
    reward = rewards[rank]
    first = np.flatnonzero(np.r_[True, (np.diff(group) != 0) | (np.diff(reward) != 0)])  # of each run of equals
    sizes = np.bincount(group)
    different = np.bincount(group[first])
    too_many = different > MOST_REWARDS

    kept = ~too_many[group[first]]
    exact = RewardLaw(group[first[kept]], reward[first[kept]], np.diff(first, append=reward.size)[kept])
    if not too_many.any():
        return exact
    lengths = np.diff(sizes[too_many, None] * np.arange(SLICES + 1) // SLICES).ravel()
    points, steps = _two_points(reward[too_many[group]], lengths)
    sliced = RewardLaw(np.repeat(np.flatnonzero(too_many), MOST_REWARDS), points.ravel(), steps.ravel())
    return RewardLaw(*map(np.concatenate, zip(exact, sliced, strict=True)))


def _two_points(reward: Array, lengths: Array) -> tuple[Array, Array]:
    """For L sorted slices of these `lengths`, two rewards [L, 2] and their steps [L, 2], with the same three moments.

    This is Gaussian quadrature. With skewness γ they lie γ/2 ± √(1 + γ²/4) standard deviations from the mean, and
    never outside the slice.
    """
    starts = np.cumsum(lengths) - lengths
    lowest = reward[starts]
    highest = reward[starts + lengths - 1]
    width = np.where(highest > lowest, highest - lowest, 1)
    unit = (reward - np.repeat(lowest, lengths)) / np.repeat(width, lengths)  # cubes of huge rewards would overflow

    mean = np.add.reduceat(unit, starts) / lengths
    deviation = unit - np.repeat(mean, lengths)
    square = deviation * deviation
    variance = np.add.reduceat(square, starts) / lengths
    skewness = np.add.reduceat(square * deviation, starts) / lengths / np.where(variance > 0, variance, 1) ** 1.5

    root = np.sqrt(1 + skewness**2 / 4)
    below = skewness / 2 - root
    above = skewness / 2 + root
    points = np.clip(lowest + width * (mean + np.sqrt(variance) * np.array([below, above])), lowest, highest)
    shares = np.array([above, -below]) / (2 * root)
    return points.T, (lengths * shares).T
