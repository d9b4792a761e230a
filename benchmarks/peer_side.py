"""Times a peer on a model file. It runs in the peers' own environment, and so cannot import fastpmdp.

Usage: python peer_side.py TASK MODEL.npz HORIZON. The model is stationary: transitions [X, A, X], rewards [X, A].
"""

import json
import sys
import time

import numpy as np


def ucrl2(transitions: np.ndarray, rewards: np.ndarray, horizon: int) -> dict[str, float]:
    from statisticalrl_learners.MDPs_discrete.UCRL2 import UCRL2

    cumulative, rng = transitions.cumsum(-1), np.random.default_rng(0)
    start = time.perf_counter()
    agent, state = UCRL2(*rewards.shape, delta=0.05), 0
    agent.reset(state)
    for _ in range(horizon):
        action = agent.play(state)
        following = int(np.searchsorted(cumulative[state, action, :-1], rng.random(), side="right"))
        agent.update(state, action, rewards[state, action], following)
        state = following
    return {"seconds": time.perf_counter() - start}


def solve(transitions: np.ndarray, rewards: np.ndarray, horizon: int) -> dict[str, float]:
    """QuantEcon has no average reward, so this is policy iteration at a discount near 1, in its sparse form."""
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    discount, least = 1 - 1e-7, np.inf
    matrix, (states, actions) = sparse.csr_matrix(transitions.reshape(rewards.size, -1)), np.indices(rewards.shape)
    for _ in range(3):  # the first compiles
        start = time.perf_counter()
        value = DiscreteDP(rewards.ravel(), matrix, discount, states.ravel(), actions.ravel()).solve("pi").v
        least = min(least, time.perf_counter() - start)
    return {"seconds": least, "gain": float(value[0] * (1 - discount))}


if __name__ == "__main__":
    model = np.load(sys.argv[2])
    task = {"ucrl2": ucrl2, "solve": solve}[sys.argv[1]]
    print(json.dumps(task(model["transitions"], model["rewards"], int(sys.argv[3]))))
