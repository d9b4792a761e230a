"""The paper's Algorithm 2, Modified-EVI."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .bellman import Bellman, ConfidenceSet, maximise, meets_stopping_rule


class ModifiedEVI(NamedTuple):
    bellman: Bellman
    tau: float
    u: Array  # [N·S] u_i
    fresh: Array  # [N·S] u_(i+1)
    later: Array  # [S] τ·u_i of the next phase
    value: Array  # [S]

    def plan(self, sets: ConfidenceSet, epsilon: float) -> None:
        """Algorithm 2: u_(i+1)(s, n) = max_a {max r + τ max_p Σ p(s') u_i(s', n + 1)} + (1 - τ) u_i(s, n).

        Staying put with chance 1 - τ makes the augmented chain aperiodic, and changes no policy's gain.
        """
        u, fresh = self.u, self.fresh
        tau, states = self.tau, self.value.size
        period = u.size // states
        for x in range(u.size):
            u[x] = 0.0
        self.bellman.outcome.sweeps = 0

        for i in range(self.bellman.cap):
            if i > 0:
                for x in range(u.size):
                    u[x] = fresh[x] - fresh[0]  # (s*, n*) is the first state of the first phase
            for n in range(period):
                following = (n + 1) % period
                for s in range(states):
                    self.later[s] = tau * u[following * states + s]
                maximise(self.bellman, sets, n, self.later, self.value)
                for s in range(states):
                    fresh[n * states + s] = self.value[s] + (1 - tau) * u[n * states + s]
            if meets_stopping_rule(self.bellman, fresh, u, epsilon):
                break

    def bias(self, gain: float) -> Array:
        return self.tau * self.u.reshape(-1, self.value.size)


def new_modified(bellman: Bellman, tau: float) -> ModifiedEVI:
    nodes, states = bellman.policy.size, bellman.centred.size
    return ModifiedEVI(bellman, tau, np.empty(nodes), np.empty(nodes), np.empty(states), np.empty(states))
