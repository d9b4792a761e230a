"""The paper's Algorithm 1, which every compiled learner with episodes runs. Only its parts differ."""

from typing import NamedTuple, Protocol

from ..engines.play import NEVER, Order, open_episode
from ..engines.statistics import Statistics
from ..jit.kernels import Record, fields, inline, kernel
from ..jit.links import Link, call
from ..planning.bellman import ConfidenceSet, Planner
from .rules import Rule

PLANS = fields("capped informed")
"""capped: the plans that reached the cap. informed: the most pairs whose transition data a plan used."""


class Prepared(NamedTuple):
    """What an agent says of an episode, once its sets are up to date. A plain tuple will do as well."""

    epsilon: float  # the planner's precision
    deadline: int  # the last step that the episode may play, or NEVER
    informed: int  # the pairs whose transition data counts, for `Result.informed`


class PlanningAgent(Protocol):
    """A NamedTuple that turns statistics into confidence sets.

    It may have a field `unseen`, bool[M·S], for nodes whose entry ends an episode, and a field `void`, likewise,
    for nodes to leave out of the plan.
    """

    @property
    def sets(self) -> ConfidenceSet: ...

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """Update the sets for an episode that starts at step t, and return its `Prepared`."""


class Learning(NamedTuple):
    stats: Statistics
    agent: PlanningAgent
    planner: Planner  # it writes the order's policy
    rule: Rule
    order: Order
    play: Link  # plays the order, adds what happens to `stats`, and returns the steps that are left
    plans: Record


@kernel
def learn(learning: Learning) -> None:
    """The paper's Algorithm 1, P-UCRL2."""
    stats, agent = learning.stats, learning.agent
    steps_left = 1
    while steps_left > 0:  # for k = 1, 2, …
        # 1. Initialize episode k. The statistics hold n_k, and the sums behind p̂_k and r̂_k.
        t_k = stats.now.t

        # 2. Update the confidence set: `UCRL2Agent` in ucrl2.py, with Eq. 1 and 2 from planning/l1.py.
        epsilon, deadline, informed = agent.prepare(stats, t_k)

        # 3. Optimistic planning: Algorithm 2, in planning/modified.py, or its quicker form.
        learning.planner.plan(agent.sets, epsilon)
        _count_plan(learning, informed)

        # 4. Execute the policy while v_k < n_k: `Doubling`, in rules.py.
        open_episode(learning.order, t_k, deadline)
        learning.rule.limit(stats, learning.order)
        steps_left = call(learning.play, NEVER)


@inline
def _count_plan(learning: Learning, informed: int) -> None:
    learning.plans.capped += not learning.planner.bellman.outcome.converged
    learning.plans.informed = max(learning.plans.informed, informed)
