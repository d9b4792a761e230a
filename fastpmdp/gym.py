"""Any periodic MDP as a Gymnasium environment."""

from typing import Any

import numpy as np

from . import models
from .core import checks
from .core.checks import InputError

gymnasium: Any = checks.extra("gymnasium", "gymnasium")


class PeriodicEnv(gymnasium.Env):
    """Observations are [phase, state], or the state alone unless `observe_phase`. Rewards are in the model's units.

    An episode never terminates. It is truncated after `horizon` steps, if that is given.
    """

    def __init__(self, mdp: Any, observe_phase: bool = True, horizon: float | None = None) -> None:
        self.mdp = mdp = models.make(mdp)
        self.observe_phase = checks.flag("observe_phase", observe_phase)
        self.horizon = None if horizon is None else checks.whole("horizon", horizon)
        spaces = gymnasium.spaces
        self.action_space = spaces.Discrete(mdp.n_actions)
        self.observation_space = (
            spaces.MultiDiscrete([mdp.period, mdp.n_states]) if observe_phase else spaces.Discrete(mdp.n_states)
        )
        options = {"mdp": mdp, "observe_phase": observe_phase, "horizon": horizon}
        self.spec = gymnasium.envs.registration.EnvSpec("fastpmdp/Periodic-v0", PeriodicEnv, kwargs=options)
        self._chance_of_high = mdp.unit_rewards
        self._steps, self._state = 0, mdp.start

    def _observe(self) -> tuple[Any, dict[str, int]]:
        phase = self._steps % self.mdp.period
        return np.array([phase, self._state], np.int64) if self.observe_phase else self._state, {"phase": phase}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, int]]:
        super().reset(seed=seed)
        self._steps, self._state = 0, self.mdp.start
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, int]]:
        mdp, matrix = self.mdp, self.mdp.matrix
        if not self.action_space.contains(action):
            raise InputError(f"the action must be an integer from 0 to {mdp.n_actions - 1}, not {action!r}")
        pair = (self._steps % mdp.period, self._state, int(action))
        reward = mdp.rewards[pair]
        if mdp.noise == "bernoulli":
            reward = mdp.reward_range[int(self.np_random.random() < self._chance_of_high[pair])]
        row = np.ravel_multi_index(pair, mdp.rewards.shape)
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        self._state = int(self.np_random.choice(matrix.indices[entries], p=matrix.data[entries]))
        self._steps += 1
        observation, info = self._observe()
        return observation, float(reward), False, self.horizon is not None and self._steps >= self.horizon, info
