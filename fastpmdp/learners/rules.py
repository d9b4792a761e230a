"""When an episode ends. n is a pair's count before the episode, which starts at step t."""

import math

import numpy as np

from ..arrays import Array
from ..jit.kernels import Record, fields, inline, record, signed

RULES = ("doubling", "dynamic", "vanishing", "geometric")
DOUBLING, DYNAMIC, VANISHING, GEOMETRIC = range(4)
_RULE = fields("kind began")


def new_rule(name: str, t: int) -> Record:
    """The state of a rule whose first episode follows t steps."""
    return record(_RULE, kind=RULES.index(name), began=t - 1)


@inline
def apply_rule(rule: Record, visits: Array, policy: Array, budgets: Array, clock: Record) -> None:
    """Set the budgets [M·S] of a policy [M·S] from the visits [M·S·A], and bring `clock.episode_end` forward.

    doubling (Jaksch, Ortner and Auer 2010): a pair may be played max(1, n) times.
    dynamic (Ouyang et al. 2017): the episode is at most one step longer than the last, and ends with the play
    that takes a count beyond 2n.
    vanishing (Boone and Gaujal 2025): a pair may be played max(1, ⌈f·n⌉) times, with f = √(ln(1 + t)/t).
    """
    actions, dynamic = signed(np.uint32(visits.size) // np.uint32(policy.size)), rule.kind == DYNAMIC
    for x in range(policy.size):
        budgets[x] = max(visits[np.uint64(x * actions + policy[x])], 1 - dynamic)
    if rule.kind == VANISHING:
        share = math.sqrt(math.log(2.0 + clock.t) / (clock.t + 1))
        for x in range(policy.size):
            budgets[x] = math.ceil(share * budgets[x])
    if rule.kind == GEOMETRIC:
        clock.episode_end = min(clock.episode_end, clock.t + (clock.t + 64) // 64)
    if dynamic:
        clock.episode_end = min(clock.episode_end, 2 * clock.t - rule.began + 1)
    clock.overtime, rule.began = dynamic, clock.t
