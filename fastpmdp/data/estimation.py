"""From a log of steps to a period and a model."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, frozen
from ..inputs import checks
from ..inputs.checks import InputError
from ..io import labels
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import counting, periods, reading, spacing
from .reading import Log

FEW_VISITS = 5
LONGEST_DEFAULT = 10_080  # a week of minutes
_CLEAR = math.log(20)  # a lead in score that leaves no doubt
_REPEATS = 3  # of a period, for a log to support it


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A model counted from a log.

    Attributes
    ----------
    model : PeriodicMDP
        Frequencies of next states and mean rewards. Only pairs with visits are allowed.
    period : int
        The model's period N.
    visits : int[N, S, A]
        The steps that each pair rests on.
    evidence : dict
        For each candidate period a score, in nats against period 1. The highest wins.
    policy : float[N, S, A]
        How often the log took each action: the rule followed so far. Zeros where it has no step.
    every : str or None
        The length of a step, such as "1h", if the log has time stamps.
    """

    model: PeriodicMDP
    visits: Array
    evidence: dict[int, float]
    every: str | None
    _notes: tuple[str, ...] = field(default=())

    @property
    def period(self) -> int:
        return self.model.period

    @property
    def policy(self) -> Array:
        return self.visits / np.maximum(self.visits.sum(axis=2, keepdims=True), 1)

    def notes(self) -> list[str]:
        """What to know before trusting the model: a doubtful period, thin data, and rows that were left out."""
        return list(self._notes)

    def __repr__(self) -> str:
        return f"Estimate({self.model}, steps={self.visits.sum()}, notes={len(self._notes)})"


def estimate_model(
    log: reading.Source, period: int | str = "unknown", max_period: int | None = None, every: spacing.Every = None
) -> Estimate:
    """Find the period of logged steps, and count a model from them.

    p_n(s' | s, a) is the share of the steps from (n, s, a) that led to s', and r_n(s, a) their mean reward.

    Parameters
    ----------
    log : path of a CSV file, DataFrame, or dict of columns
        The columns are `state`, `action`, `reward`, and optionally `next_state` and `step`, `phase` or `time`.
        Step s is in phase (s − 1) mod N, and a whole-number time t in phase t mod N.
    period : int or "unknown"
        The period in steps, if it is known.
    max_period : int, optional
        The longest period to consider. By default, as long as the log can support.
    every : str, optional
        The length of a step, such as "1h", into which time stamps are cut, counted from a Monday at 00:00 on the
        local clock. By default their usual spacing.

    Returns
    -------
    Estimate
        With `model`, `period`, `visits`, `evidence`, `policy` and `notes()`.

    Examples
    --------
    >>> log = {"state": ["on"] * 60, "action": ["sell"] * 60, "reward": [1, 1, 4] * 20}
    >>> estimate = fp.estimate_model(log)
    >>> estimate.period, estimate.model.rewards.ravel().tolist()
    (3, [1.0, 1.0, 4.0])
    """
    if isinstance(period, str) and period != "unknown":
        raise InputError(f'period must be a whole number or "unknown", not {checks.shown(period)}')
    given = None if isinstance(period, str) else checks.whole("period", period, high=periods.MAX_PERIOD)
    if max_period is not None:
        max_period = checks.whole("max_period", max_period, high=periods.MAX_PERIOD)
        if given and given > max_period:
            raise InputError(f"period {given} is above max_period {max_period}")
    with reading.naming(log):
        steps = reading.read(log, every)
        chosen, evidence, doubts = _period(steps, given, max_period)
        model, visits, losses = _count(steps, chosen)
    notes = (*doubts, *_thin(model, visits), *losses, *steps.time.notes, *_lookalikes(steps))
    length = spacing.spelled(steps.time.every) if steps.time.every else None
    return Estimate(model, frozen(visits), evidence, length, notes)


def _period(log: Log, given: int | None, largest: int | None) -> tuple[int, dict[int, float], list[str]]:
    """The period, the evidence for each candidate, and any doubts."""
    clock, labelled = log.time.clock, len(log.time.phases)
    supported = max(1, min((int(np.ptp(clock)) + 1) // _REPEATS, clock.size // (_REPEATS * len(log.states))))
    if labelled and labelled % (given := given or labelled):
        raise InputError(f"its phase column has {labelled} phases, which does not fit period {given}")
    largest = labelled or largest or max(min(supported, LONGEST_DEFAULT), given or 1)
    found = periods.weigh(clock, log.state * len(log.actions) + log.action, log.next_state, log.reward, largest)
    evidence = {m: score for m, score in enumerate(found.scores.tolist(), 1) if labelled % m == 0}
    best, *others = sorted(evidence, key=lambda m: -evidence[m])

    doubts = []
    if given:
        if given % best and evidence[best] - evidence[given] > _CLEAR:
            doubts.append(f"Period {given} is in doubt: the log points to period {best}.")
        return given, evidence, doubts
    both = math.lcm(found.of_rewards, found.of_transitions)
    if both > largest:
        doubts.append(
            f"The period is in doubt: rewards repeat every {found.of_rewards} steps and transitions every "
            f"{found.of_transitions}, which needs period {both}, but only periods up to {largest} were tried."
        )
    elif others and evidence[best] - evidence[others[0]] < _CLEAR:
        doubts.append(f"The period is in doubt: {others[0]} fits almost as well as {best}.")
    if best == 1:
        short = clock.size < 100 * len(log.states) * len(log.actions)
        doubts.append(
            f"The period is in doubt: {clock.size:,} steps are too few to show a weak or a long one, so 1 was taken."
            if short
            else f"No period up to {largest:,} shows in the log, so the model is stationary."
        )
    return best, evidence, doubts


def _count(log: Log, period: int) -> tuple[PeriodicMDP, Array, list[str]]:
    """The model, its visits, and notes on the steps that it leaves out."""
    shape = (period, len(log.states), len(log.actions))
    phase = log.time.clock % period
    names = log.time.phases if len(log.time.phases) == period else spacing.phase_names(log.time.every, period)
    kept, main = counting.usable(phase, log.state, log.next_state, period, shape[1])
    if not main.any():
        raise InputError(_why_no_model(log, phase, period))
    arrays.require_room(math.prod(shape), phase.size)

    pair = ((phase * shape[1] + log.state) * shape[2] + log.action)[kept]
    visits = np.bincount(pair, minlength=math.prod(shape))
    moves, move = counting.compact(pair * shape[1] + log.next_state[kept], visits.size * shape[1])
    rows, successors = divmod(moves, shape[1])
    transitions = arrays.from_entries(rows, successors, np.bincount(move) / visits[rows], shape)

    reward, rewards = log.reward[kept], np.full(visits.size, -np.inf)
    rewards[pair] = reward  # the mean is taken about one of its values, so that a constant comes back exactly
    rewards += np.bincount(pair, reward - rewards[pair], visits.size) / np.maximum(visits, 1)
    low, high = float(log.reward.min()), float(log.reward.max())
    rewards = np.where(visits > 0, np.clip(rewards, low, high), -np.inf)

    axes = {"phase": names, "state": log.states, "action": log.actions}
    model = PeriodicMDP(
        transitions,
        rewards.reshape(shape),
        reward_range=(0, 1) if low >= 0 and high <= 1 else (low, high),
        start=int(log.state[np.argmax(main & (phase == 0))]),
        labels={axis: given for axis, given in axes.items() if given and list(given) != _numbers(len(given))},
    )
    notes = []
    if (lost := ~kept & (log.next_state >= 0)).any():
        step = int(lost.argmax())
        end = model.place([(phase[step] + 1) % period, log.next_state[step]])
        notes.append(
            f"{lost.sum():,} of {lost.size:,} steps were left out, because the log shows no way on or back from where "
            f"they lead. The first is {log.where(step)}, to {end}. "
            "If such states are a real risk, the model is too hopeful."
        )
    if (unknown := int((log.next_state[:-1] < 0).sum())) > 0:
        notes.append(
            f"{unknown + (log.next_state[-1] < 0):,} steps were left out, because their next state is unknown."
        )
    return model, visits.reshape(shape), notes


def _numbers(count: int) -> list[str]:
    return list(map(str, range(count)))


def _why_no_model(log: Log, phase: Array, period: int) -> str:
    known = log.next_state >= 0
    if not known.any():
        return "no step has a known next state: there is no column next_state, and no row directly follows another"
    empty = np.flatnonzero(np.bincount(phase[known], minlength=period) == 0)
    if empty.size:
        names = log.time.phases or spacing.phase_names(log.time.every, period) or _numbers(period)
        return (
            f"with period {period}, {empty.size:,} phases have no step with a known next state, the first being "
            f"{arrays.label(names[empty[0]])}. Give a shorter period or, if nothing happens then, leave out the time "
            "and number the steps that do happen"
        )
    return (
        f"with period {period}, the log never comes back to a state in the same phase, so it says nothing of the long "
        "run. It needs more steps, fewer states (round them into bands) or a shorter period"
    )


def _thin(model: PeriodicMDP, visits: Array) -> list[str]:
    notes = []
    if (few := (visits > 0) & (visits < FEW_VISITS)).any():
        fewest = np.unravel_index(np.where(few, visits, FEW_VISITS).argmin(), visits.shape)
        notes.append(
            f"{few.sum():,} of {(visits > 0).sum():,} pairs rest on fewer than {FEW_VISITS} visits, such as "
            f"{model.place(fewest)} on {visits[fewest]}. The best policy will favour those that were lucky, "
            "so its gain is too hopeful; `visits` has the counts."
        )
    if (unseen := visits == 0).any():
        first = model.place(np.unravel_index(unseen.argmax(), visits.shape))
        notes.append(f"{unseen.sum():,} of {visits.size:,} pairs were never seen and are not allowed, such as {first}.")
    return notes


def _lookalikes(log: Log) -> list[str]:
    found = {"states": labels.lookalikes(log.states), "actions": labels.lookalikes(log.actions)}
    return [f"The {axis} {words}." for axis, words in found.items() if words]
