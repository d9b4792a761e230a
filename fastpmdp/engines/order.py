"""The door between a learner and an engine. An order goes in, and counts come out."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.kernels import Record, fields, inline, record

NEVER = 2**62
"""A step that no run reaches: the deadline of an episode that has none, or a budget that cannot be spent."""

# episode: its number, from 1. deadline: the last step that it may play. Once it has ended, that is its last step.
# overtime: a spent budget ends it after one more play, and not before that play.
_TERMS = fields("episode deadline overtime")


class Order(NamedTuple):
    """One episode. It ends just before a play that has no budget left, or at its deadline."""

    policy: Array  # int64[M·S]
    budgets: Array  # int64[M·S] the plays that are left to each (phase, state)
    terms: Record


def new_terms() -> Record:
    return record(_TERMS)


def new_order(places: int, terms: Record) -> Order:
    return Order(np.zeros(places, np.int64), np.zeros(places, np.int64), terms)


@inline
def open_episode(order: Order, t: int, deadline: int) -> None:
    """Begin the order for an episode whose first step is t. Its policy and budgets are set apart."""
    if deadline < t:
        raise InputError("an episode's deadline lies before its first step; return t or more from prepare")
    order.terms.episode += 1
    order.terms.deadline = deadline
    order.terms.overtime = False
