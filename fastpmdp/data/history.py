"""A log as the past of a learner: its steps in the indices of a given model."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP
from . import counting, reading, spacing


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


def read_history(log: reading.Source, mdp: PeriodicMDP, every: spacing.Every = None) -> Steps:
    """The steps of a log, which must fit the model's labels, allowed pairs and reward range.

    If the model was counted from this very log, the steps that it had to leave out are left out here too.
    """
    with reading.naming(log):
        read = reading.read(log, every, mdp)
        phase = read.time.clock % mdp.period
        pairs = (phase, read.state, read.action)
        keep = mdp.allowed[pairs]
        choices = mdp.allowed.sum(axis=2)
        stranded = (read.next_state >= 0) & (choices[(phase + 1) % mdp.period, read.next_state] == 0)
        if not keep.all() or stranded.any():
            used = counting.usable(phase, read.state, read.next_state, mdp.period, mdp.n_states)[0]
            seen = np.zeros_like(mdp.allowed)
            seen[tuple(index[used] for index in pairs)] = True
            if not np.array_equal(seen, mdp.allowed):
                step = int(np.argmax(~keep | stranded))
                place = mdp.place([index[step] for index in pairs])
                problem = "leads to a state in which the model allows nothing" if keep[step] else "is not allowed"
                raise InputError(f"{read.where(step)}: {place} {problem}")
            keep &= ~stranded
        low, high = mdp.reward_range
        slack = 1e-7 * (high - low)  # as for the model's own rewards
        for step in np.flatnonzero((read.reward < low - slack) | (read.reward > high + slack))[:1]:
            raise InputError(
                f"{read.where(step)}: the reward {read.reward[step]:g} is outside the model's reward_range "
                f"({low:g}, {high:g}); the log's rewards run from {read.reward.min():g} to {read.reward.max():g}"
            )
    columns = (read.time.clock, read.state, read.action, read.next_state)
    clock, state, action, next_state = (column[keep].astype(np.int64) for column in columns)
    reward = np.clip(read.reward[keep], low, high)
    return Steps(clock, state, action, next_state, reward, mdp.period if read.time.phases else 0)
