"""When an episode ends. n is a pair's count before the episode, which starts at step t.

A rule sets the budgets of an order whose policy is chosen, and may bring its deadline forward.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..engines.play import Order
from ..engines.statistics import Statistics
from ..jit.kernels import inline

GEOMETRIC_SHARE = 64
PATIENT_FLOOR = 4  # with 8, PUCRL3 had up to twice the regret


class Rule(Protocol):
    def limit(self, stats: Statistics, order: Order) -> None: ...


@inline
def _visits(stats: Statistics, order: Order, place: int) -> int:
    """n for the pair that the policy plays at a (phase, state)."""
    return stats.visits[place * stats.shape[2] + order.policy[place]]


@inline
def _double(stats: Statistics, order: Order, floor: int) -> None:
    for place in range(order.policy.size):
        order.budgets[place] = max(floor, _visits(stats, order, place))


class Doubling(NamedTuple):
    """The paper's rule, from Jaksch, Ortner and Auer (2010): play while v_k(s, a) < max(1, n)."""

    def limit(self, stats: Statistics, order: Order) -> None:
        _double(stats, order, 1)


class Geometric(NamedTuple):
    """The doubling rule, and at most ⌈t/64⌉ steps, so that no one plan decides a large share of a run."""

    def limit(self, stats: Statistics, order: Order) -> None:
        _double(stats, order, 1)
        t = stats.now.t
        steps = (t + GEOMETRIC_SHARE - 1) // GEOMETRIC_SHARE
        order.terms.deadline = min(order.terms.deadline, t - 1 + steps)


class Patient(NamedTuple):
    """The doubling rule, with budgets of at least ⌊4√(t/M)⌋. A run then has at most about √(T/M)/2 episodes."""

    def limit(self, stats: Statistics, order: Order) -> None:
        floor = max(1, int(PATIENT_FLOOR * math.sqrt(stats.now.t / stats.shape[0])))
        _double(stats, order, floor)


class Dynamic(NamedTuple):
    """Ouyang et al. (2017): at most one step more than the last episode, and up to the play that makes a count > 2n."""

    last_start: Array  # int64[1]

    def limit(self, stats: Statistics, order: Order) -> None:
        for place in range(order.policy.size):
            order.budgets[place] = _visits(stats, order, place)
        order.terms.overtime = True
        t = stats.now.t
        steps = max(1, t - self.last_start[0]) + 1  # after a restart, t has gone back
        order.terms.deadline = min(order.terms.deadline, t - 1 + steps)
        self.last_start[0] = t


class Vanishing(NamedTuple):
    """Boone and Gaujal (2025, App. A.2): ⌊(1 + f)·max(1, n)⌋ - n + 1 plays, with f = √(ln(1 + t)/t)."""

    def limit(self, stats: Statistics, order: Order) -> None:
        t = stats.now.t
        f = math.sqrt(math.log(1.0 + t) / t)
        for place in range(order.policy.size):
            n = _visits(stats, order, place)
            order.budgets[place] = max(1, n) + math.floor(f * max(1, n)) - n + 1


class UntilUnseen(NamedTuple):
    """Another rule, and besides the episode ends on entering a (phase, state) that is `unseen`."""

    rule: Rule
    unseen: Array  # bool[M·S]

    def limit(self, stats: Statistics, order: Order) -> None:
        self.rule.limit(stats, order)
        for place in range(self.unseen.size):
            if self.unseen[place] and place != stats.now.place:
                order.budgets[place] = 0


_FIXED_RULES: dict[str, Rule] = {
    "doubling": Doubling(),
    "geometric": Geometric(),
    "patient": Patient(),
    "vanishing": Vanishing(),
}
RULES = (*_FIXED_RULES, "dynamic")


def new_rule(name: str, t: int) -> Rule:
    """The rule of this name, for a first episode that starts at step t."""
    return Dynamic(np.array([t - 1])) if name == "dynamic" else _FIXED_RULES[name]
