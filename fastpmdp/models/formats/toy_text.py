"""Gymnasium's toy-text tables, `P[state][action] = [(probability, next state, reward, terminated), …]`."""

from typing import Any

import numpy as np
from scipy import sparse

from ...core.checks import InputError
from .. import arrays
from ..graph import reachable


def read(envs: Any) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`, for one environment or a list with one per phase.

    A terminating transition keeps its reward and restarts from the initial distribution of the phase that
    it enters. The start is the likeliest initial state. States never reached in any phase are dropped.
    """
    envs = [getattr(env, "unwrapped", env) for env in (envs if isinstance(envs, list | tuple) else [envs])]
    if not envs:
        raise InputError("from_gymnasium needs at least one environment")
    for n, env in enumerate(envs):
        if isinstance(env, str):
            raise InputError(f"from_gymnasium needs an environment, as from gymnasium.make({env!r}), not its name")
        if not hasattr(env, "P") or not hasattr(env, "initial_state_distrib"):
            raise InputError(f"phase {n}: {env} has no toy-text tables `P` and `initial_state_distrib`")
        if getattr(env, "fickle_passenger", False):
            raise InputError(f"phase {n}: a fickle passenger changes the dynamics outside the table `P`")
    sizes = [(len(env.P), len(env.P[0])) for env in envs]
    if len(set(sizes)) > 1:
        raise InputError(f"the environments must have the same numbers of states and actions, not {sizes}")

    shape = (len(envs), *sizes[0])
    rewards = np.zeros(shape)
    entries = []
    for pair, (n, s, a) in enumerate(np.ndindex(shape)):
        initial = np.asarray(envs[(n + 1) % len(envs)].initial_state_distrib)
        for probability, successor, reward, terminated in envs[n].P[s][a]:
            rewards[n, s, a] += probability * reward
            targets = [(z, initial[z]) for z in np.flatnonzero(initial)] if terminated else [(successor, 1)]
            entries += [(pair, z, probability * share) for z, share in targets if probability > 0]
    pairs, successors, probabilities = map(np.array, zip(*entries, strict=True))
    matrix = sparse.csr_array((probabilities, (pairs, successors)), shape=(rewards.size, shape[1]))

    start = int(np.argmax(envs[0].initial_state_distrib))
    live = reachable(matrix, shape, start)
    kept = np.asarray(live.any(axis=0))
    index = np.cumsum(kept) - 1
    phase, state, action = np.array(np.unravel_index(pairs, shape))
    # A state that is reached in other phases only may lead to a dropped one: send it to the start.
    successors = np.where(kept[successors], successors, start)
    small = (shape[0], int(kept.sum()), shape[2])
    use = kept[state]
    renumbered = np.ravel_multi_index((phase[use], index[state[use]], action[use]), small)
    return {
        "transitions": arrays.from_entries(renumbered, index[successors[use]], probabilities[use], small),
        "rewards": rewards[:, kept],
        "start": int(index[start]),
        "labels": {"state": np.flatnonzero(kept).tolist()},
    }
