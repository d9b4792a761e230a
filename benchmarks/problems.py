"""Small problems drawn at random, so that a claim is not tried only on the models that it was tuned to."""

from collections.abc import Iterator

import numpy as np

import fastpmdp as fp

LONGEST_PERIOD = 128
MOST_PAIRS = 128  # but every period may have two states and two actions
SKEW = 1.5  # towards short periods, since a run costs about N²
MOST_DRAWS = 1000  # of one problem, until one has a single optimal gain
TRAITS = ("sparse", "noisy", "masked", "costs")


def draw_problems(seed: int, count: int) -> Iterator[tuple[str, fp.PeriodicMDP]]:
    """Named models, whose periods rise from 1 to 128. Each trait is given to half of them, chosen at random."""
    rng = np.random.default_rng(seed)
    has = {trait: rng.permutation(count) % 2 == 0 for trait in TRAITS}
    for k, period in enumerate(np.rint(LONGEST_PERIOD ** np.linspace(0, 1, count) ** SKEW).astype(int)):
        traits = [trait for trait in TRAITS if has[trait][k]]
        mdp = _solvable(rng, period, traits)
        yield " ".join([f"{mdp.n_states}/{mdp.n_actions}/{period}", *traits]), mdp


def _solvable(rng: np.random.Generator, period: int, traits: list[str]) -> fp.PeriodicMDP:
    for _ in range(MOST_DRAWS):
        states, actions = rng.integers(2, 9), rng.integers(2, 5)
        if period * states * actions > max(MOST_PAIRS, 4 * period):
            continue
        mdp = random_model(rng, (period, states, actions), traits)
        try:
            fp.solve(mdp)
        except fp.InputError:  # its mask made a trap
            continue
        return mdp
    raise RuntimeError(f"no model with the period {period} and the traits {traits} was found")


def random_model(rng: np.random.Generator, shape: tuple[int, int, int], traits: list[str]) -> fp.PeriodicMDP:
    """A garnet. Its costs are mostly small and rarely large, and its mask spares one action of each state."""
    period, states, actions = shape
    branching = int(rng.integers(1, min(states, 4))) if "sparse" in traits else None
    garnet = fp.models.garnet(states, actions, period, branching, seed=int(rng.integers(2**31)))
    rewards = -rng.lognormal(size=shape) if "costs" in traits else garnet.rewards
    allowed = rng.random(shape) < (0.6 if "masked" in traits else 1)
    allowed[:, np.arange(states), rng.integers(actions, size=states)] = True
    ends = (rewards.min(), rewards.max())
    return fp.PeriodicMDP(
        garnet.transitions, rewards, ends, "bernoulli" if "noisy" in traits else "none", allowed=allowed
    )
