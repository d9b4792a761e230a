"""PUCRL2 (arXiv 2207.12045) on the public parts, to read beside the paper or to change.

It plays the same episodes as `pucrl2:planner=modified`. Try `fastpmdp run cosine examples.pucrl2:PUCRL2`.
"""

import numpy as np

import fastpmdp as fp

MAX_SWEEPS = 10**6


class PUCRL2:
    def __init__(self, delta=0.05, tau=0.9):
        self.delta, self.tau = delta, tau

    def reset(self, task, rng):
        self.allowed = task.allowed

    def plan(self, stats, rng):
        """One episode of Algorithm 1."""
        N, S, A = stats.shape
        # 1. Initialize episode k.
        n = np.maximum(1, stats.visits)
        p_hat = stats.transition_counts / n[..., None]
        r_hat = stats.reward_sums / n
        # 2. Update the confidence set.
        radius = fp.planning.transition_radius(stats.t, n, S * N, A, self.delta)  # Eq. 1
        r_upper = r_hat + fp.planning.reward_radius(stats.t, n, S, A, self.delta)  # Eq. 2
        r_upper[~self.allowed] = -np.inf
        # 3. Optimistic planning.
        q, gain = self.value_iteration(p_hat, r_upper, radius, epsilon=1 / np.sqrt(stats.t))
        # 4. Execute the policy while v_k < n_k.
        return fp.Episode(fp.planning.greedy(q, stats.visits), budgets=n, gain=gain)

    def value_iteration(self, p_hat, r_upper, radius, epsilon):
        """Algorithm 2, Modified-EVI: the action values [N, S, A], and the optimistic gain."""
        u = np.zeros(r_upper.shape[:2])
        for _ in range(MAX_SWEEPS):
            later = self.tau * np.roll(u, -1, axis=0)  # each phase looks at the next
            q = np.array([fp.planning.backup(p_hat[n], r_upper[n], radius[n], later[n]) for n in range(len(u))])
            fresh = q.max(axis=2) + (1 - self.tau) * u
            change = fresh - u
            if change.max() - change.min() <= epsilon:
                return q, (change.max() + change.min()) / 2
            u = fresh - fresh[0, 0]
        raise RuntimeError("value iteration did not converge")
