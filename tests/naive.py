"""Slow, obvious twins of the kernels, in plain NumPy and SciPy. They share no code with the package."""

import itertools
import math

import numpy as np
from scipy import optimize

from fastpmdp.mdp.rewards import to_unit


def unit_rewards(mdp):
    """The mean rewards as learners see them, and 0 for a forbidden pair."""
    return to_unit(mdp.rewards, mdp.reward_range)


def dense(mdp):
    return mdp.matrix.toarray().reshape(*mdp.rewards.shape, mdp.n_states)


def augmented(transitions):
    """[N·S, A, N·S] from [N, S, A, S]."""
    period, states, actions, _ = transitions.shape
    full = np.zeros((period, states, actions, period, states))
    for n in range(period):
        full[n, :, :, (n + 1) % period] = transitions[n]
    return full.reshape(period * states, actions, period * states)


def gain_by_lp(transitions, rewards):
    """The best average reward over all stationary flows. A reward of -inf forbids its pair."""
    p, allowed = augmented(transitions), np.isfinite(rewards).ravel()
    size, actions, _ = p.shape
    balance = (np.repeat(np.eye(size), actions, axis=0) - p.reshape(-1, size))[allowed]
    equalities = np.vstack([balance.T, np.ones(len(balance))])
    return -optimize.linprog(-rewards.ravel()[allowed], A_eq=equalities, b_eq=np.append(np.zeros(size), 1)).fun


def diameter_by_lp(transitions):
    """Shortest expected times are the largest t with t(x) <= 1 + Σ p t and t(target) = 0. Empty rows are forbidden."""
    p = augmented(transitions)
    size, actions, _ = p.shape
    rows = (np.repeat(np.eye(size), actions, axis=0) - p.reshape(-1, size))[p.any(axis=2).ravel()]
    longest = 0
    for target in range(size):
        bounds = [(0, 0 if x == target else None) for x in range(size)]
        longest = max(longest, optimize.linprog(-np.ones(size), rows, np.ones(len(rows)), bounds=bounds).x.max())
    return longest


def limit_by_squaring(transitions, weights):
    """P* [L·S, L·S] of a policy with probabilities [L, S, A]: a huge power of the lazy chain."""
    p = augmented(np.tile(transitions, (len(weights) // len(transitions), 1, 1, 1)))
    power = (np.einsum("xa,xaz->xz", weights.reshape(len(p), -1), p) + np.eye(len(p))) / 2
    for _ in range(70):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return power


def l1_by_lp(p, radius, u):
    size, eye = len(p), np.eye(len(p))
    rows = np.vstack([np.hstack([eye, -eye]), np.hstack([-eye, -eye]), np.append(np.zeros(size), np.ones(size))])
    total = [np.append(np.ones(size), np.zeros(size))]
    return -optimize.linprog(np.append(-u, np.zeros(size)), rows, np.r_[p, -p, radius], total, [1]).fun


def l1_step(p, radius, u):
    """max q·u for rows p [..., S]: add radius/2 to the best state, and take the excess from the worst first."""
    order = np.argsort(u)
    q = p[..., order]
    q[..., -1] = np.where(q.sum(-1) > 0, np.minimum(1, q[..., -1] + radius / 2), 1)
    excess = q.sum(-1, keepdims=True) - 1
    q -= np.clip(excess - (np.cumsum(q, -1) - q), 0, q)
    return q @ u[order]


def optimistic_values(p, rewards, radius, h):
    """[N, S, A]: the optimistic backup of h [N, S], before the maximum over actions."""
    return np.array([rewards[n] + l1_step(p[n], radius[n], h[(n + 1) % len(h)]) for n in range(len(h))])


def modified_evi(p, rewards, radius, epsilon, tau):
    """The paper's Algorithm 2: the last action values, the u that they read, and the number of sweeps."""
    u = np.zeros(rewards.shape[:2])
    for sweep in range(1, 10**6):
        q = optimistic_values(p, rewards, radius, tau * u) + (1 - tau) * u[..., None]
        if np.ptp(q.max(-1) - u) <= epsilon:
            return q, u, sweep
        u = q.max(-1) - q[0, 0].max()
    raise AssertionError("no convergence")


def paper_radii(t, visits, delta=0.05):
    """Eq. 1 and 2: the reward radius and the L1 radius."""
    period, states, actions = visits.shape
    n = np.maximum(1, visits)
    reward = np.sqrt(7 * np.log(2 * states * actions * t / delta) / (2 * n))
    return reward, np.sqrt(14 * states * period * np.log(2 * actions * t / delta) / n)


def pucrl2_policy(t, visits, reward_sums, counts, scale=1.0, tau=0.9):
    n = np.maximum(1, visits)
    bonus, radius = paper_radii(t, visits)
    q = modified_evi(counts / n[..., None], reward_sums / n + scale * bonus, scale * radius, 1 / math.sqrt(t), tau)[0]
    return np.where(q >= q.max(-1, keepdims=True) - 1e-11, visits, np.inf).argmin(-1)


def pucrl2(mdp, horizon, rng, scale=1.0):
    """The paper's Algorithm 1, step by step: the visits [N, S, A] and the number of episodes."""
    cumulative, unit = dense(mdp).cumsum(-1), unit_rewards(mdp)
    counts, sums = np.zeros(cumulative.shape), np.zeros(unit.shape)
    t, s, episodes = 1, mdp.start, 0
    while t <= horizon:
        episodes += 1
        visits = counts.sum(-1)
        policy, left = pucrl2_policy(t, visits, sums, counts, scale), np.maximum(1, visits)
        while t <= horizon:
            n = (t - 1) % mdp.period
            pair = (n, s, policy[n, s])
            if left[pair] == 0:
                break
            s = np.searchsorted(cumulative[pair][:-1], rng.random(), side="right")
            left[pair] -= 1
            sums[pair] += unit[pair]
            counts[pair][s] += 1
            t += 1
    return counts.sum(-1), episodes


def box_step(lower, upper, f, support):
    """F(Z): start from the lower ends, and hand out the rest from the best state in Z down."""
    value, mass = sum(lower[s] * f[s] for s in support), 1 - sum(lower[s] for s in support)
    for s in sorted(support, key=lambda s: -f[s]):
        share = max(0, min(mass, upper[s] - lower[s]))
        value, mass = value + share * f[s], mass - share
    return value


def selected_step(lower, upper, u, observed, kappa):
    f = u - u.min()
    support = {*observed, int(u.argmax())}
    while outside := set(range(len(u))) - support:
        if box_step(lower, upper, f, outside) <= min(kappa, box_step(lower, upper, f, support)):
            break
        support.add(max(outside, key=lambda s: f[s]))
    return u.min() + box_step(lower, upper, f, support)


def kl_by_optimiser(p, d, u):
    """The primal problem, by a general constrained optimiser."""
    seen = p > 0
    constraints = [
        {"type": "eq", "fun": lambda q: q.sum() - 1},
        {"type": "ineq", "fun": lambda q: d - p[seen] @ np.log(p[seen] / q[seen])},
    ]
    options = {"method": "SLSQP", "bounds": [(1e-14, 1)] * len(p), "options": {"ftol": 1e-13, "maxiter": 1000}}
    return -optimize.minimize(lambda q: -q @ u, np.maximum(p, 1e-9), constraints=constraints, **options).fun


def ucrl3_plausible(p, q, n, delta):
    eta = 1.12
    ell = eta * math.log(math.log(eta * n) * math.log(eta**2 * n) / (delta * math.log(eta) ** 2))
    beta = math.sqrt(2 * (1 + 1 / n) * math.log(math.sqrt(n + 1) / delta) / n)
    g = 0 if q in (0, 1) else 0.25 if q == 0.5 else (0.5 - q) / math.log(1 / q - 1)
    h = g if q < 0.5 else q * (1 - q)
    bernstein = abs(p - q) <= math.sqrt(2 * q * (1 - q) * ell / n) + ell / (3 * n)
    return bernstein and q - p <= beta * math.sqrt(g) and p - q <= beta * math.sqrt(h)


def visit_moments(chain, node):
    """The long-run mean and variance, per step, of the visits to one (phase, state) of a chain [N, S, S]."""
    p = augmented(chain[:, :, None])[:, 0]
    size = len(p)
    pi = np.linalg.solve((np.eye(size) - p + 1).T, np.ones(size))
    z = np.linalg.inv(np.eye(size) - p + pi)
    return pi[node], pi[node] * (2 * z[node, node] - 1 - pi[node])


def best_gain_by_enumeration(transitions, rewards, start):
    """The best gain from the start over all deterministic policies, from a high power of each lazy chain."""
    p, best = augmented(transitions), -np.inf
    everywhere = np.arange(len(p))
    for policy in itertools.product(range(p.shape[1]), repeat=len(p)):
        limit = (p[everywhere, policy] + np.eye(len(p))) / 2
        for _ in range(70):
            limit = limit @ limit
            limit /= limit.sum(1, keepdims=True)
        best = max(best, limit[start] @ rewards.reshape(len(p), -1)[everywhere, policy])
    return best
