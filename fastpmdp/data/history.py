"""A log as the past of a learner: its steps in the indices of a given model."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import ranges
from ..mdp.model import PeriodicMDP
from . import counting, reading


class Steps(NamedTuple):
    """Logged steps in time order, as arrays of one length.

    A step is in phase `clock` mod M for a learner of any period M if `period` is 0. Otherwise only phases modulo
    `period`, the model's, are known. An unknown `next_state` is -1, and `reward` is in the user's units.
    """

    clock: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array
    period: int


def read_history(log: reading.Source, mdp: PeriodicMDP) -> Steps:
    """The steps of a log, which must fit the model's phases, labels, allowed pairs and reward range."""
    with reading.naming(log):
        steps = reading.read(log, mdp=mdp)
        clock = _clock(steps, mdp)
        kept = _playable(steps, clock % mdp.period, mdp)
        outside = ranges.outside(steps.reward, mdp.reward_range)
        if outside.any():
            step = int(outside.argmax())
            low, high = mdp.reward_range
            raise InputError(
                f"{steps.where(step)}: the reward {steps.reward[step]:g} is outside the model's reward_range "
                f"({low:g}, {high:g}); the log's rewards run from {steps.reward.min():g} to {steps.reward.max():g}"
            )
    return Steps(
        clock=clock[kept].astype(np.int64),
        state=steps.state[kept].astype(np.int64),
        action=steps.action[kept].astype(np.int64),
        next_state=steps.next_state[kept].astype(np.int64),
        reward=np.clip(steps.reward[kept], *mdp.reward_range),
        period=mdp.period if steps.time.phases else 0,
    )


def _clock(log: reading.Log, mdp: PeriodicMDP) -> Array:
    """The log's step numbers, shifted so that modulo N they are the model's phases."""
    time = log.time
    gaps = np.diff(time.clock)[np.diff(time.run) == 0]
    in_numbers = "time" in log.columns and time.times is None and not time.phases
    if in_numbers and time.options.every is None and mdp.period > 1 and gaps.size and gaps.min() > 1:
        raise InputError(
            f"its times are numbers at least {gaps.min():,} apart, so their phases are in doubt. Give the length of a "
            f"step, as in history=fp.LogFile(log, every={gaps.min()})"
        )
    return time.clock + (time.phases_among(mdp.names("phase")) - time.clock) % mdp.period


def _playable(log: reading.Log, phase: Array, mdp: PeriodicMDP) -> Array:
    """Which steps the model allows. Others are refused, unless it was counted from this log and left them out."""
    pairs = (phase, log.state, log.action)
    allowed = mdp.allowed[pairs]
    has_action = np.asarray(mdp.allowed.any(axis=2))
    stranded = (log.next_state >= 0) & ~has_action[(phase + 1) % mdp.period, log.next_state]
    playable = allowed & ~stranded
    if playable.all():
        return playable
    if not counting.is_counted_from(mdp, *pairs, log.next_state):
        step = int(playable.argmin())
        problem = "leads to a state in which the model allows nothing" if allowed[step] else "is not allowed"
        raise InputError(f"{log.where(step)}: {mdp.place([index[step] for index in pairs])} {problem}")
    return playable
