"""Any periodic MDP as a Gymnasium environment. Importing this module registers the id `fastpmdp/Periodic-v0`."""

import bisect
import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import models
from .arrays import Array
from .inputs import checks
from .inputs.checks import InputError
from .mdp import npz
from .mdp.model import PeriodicMDP, as_arrays
from .mdp.rewards import to_unit
from .models.changing import Changing, Model, each_once, from_stored, pieces_of, stored_form, timetable

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = checks.extra("gymnasium", "gymnasium")

ID = "fastpmdp/Periodic-v0"
_ENTRY_POINT = f"{__name__}:PeriodicEnv"


class _Spec(gymnasium.envs.registration.EnvSpec):
    def to_json(self) -> str:
        """A model that has no name goes in as the arrays of its file. That is left until now, as they can be large."""
        options = {name: _plain(value) for name, value in self.kwargs.items()}
        return gymnasium.envs.registration.EnvSpec.to_json(dataclasses.replace(self, kwargs=options))


def _finite_arrays(mdp: PeriodicMDP) -> dict[str, Array]:
    """JSON has no -inf."""
    finite = {} if mdp.allowed.all() else {"rewards": np.where(mdp.allowed, mdp.rewards, 0), "allowed": mdp.allowed}
    return as_arrays(mdp) | finite


def _plain(value: object) -> object:
    if isinstance(value, Model):
        return {name: array.tolist() for name, array in stored_form(value, _finite_arrays).items()}
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class PeriodicEnv(gymnasium.Env):
    """A model as an environment, with rewards in the model's units. An episode never terminates.

    `info` has the `phase`, and an `action_mask` of int8 [A] with 1 for each action that is allowed now.

    Parameters
    ----------
    mdp : PeriodicMDP, Changing, spec or path
        The model. A step pays what its transition pays, with the model's noise.
    observe_phase : bool, default True
        Whether an observation is [phase, state], or the state alone.
    horizon : int, optional
        The step at which an episode is truncated. By default it never is. A `Changing` with equal shares needs one.
    render_mode : None
        Nothing is rendered.

    Examples
    --------
    >>> observation, info = fp.gym.PeriodicEnv("cosine").reset(seed=0)
    >>> observation.tolist(), info["action_mask"].tolist()
    ([0, 0], [1, 1])
    """

    def __init__(
        self,
        mdp: models.ModelLike | Mapping[str, Any],
        observe_phase: bool = True,
        horizon: float | None = None,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise InputError(f"a model cannot be rendered: render_mode must be None, not {checks.shown(render_mode)}")
        if isinstance(mdp, Mapping) and ("rewards" in mdp or npz.PIECES in mdp):  # from a spec's JSON
            self.mdp = from_stored({name: np.array(part) for name, part in mdp.items()})
        else:
            self.mdp = models.make(mdp)  # type: ignore[arg-type]
        self.observe_phase = checks.flag("observe_phase", observe_phase)
        self.horizon = None if horizon is None else checks.whole("horizon", horizon)
        if self.horizon is None and isinstance(self.mdp, Changing) and self.mdp.at is None:
            raise InputError("this model changes at shares of the horizon, so give one, as in horizon=1e6")
        spaces = gymnasium.spaces
        self.action_space = spaces.Discrete(self.mdp.n_actions)
        if observe_phase:
            self.observation_space = spaces.MultiDiscrete([self.mdp.period, self.mdp.n_states])
        else:
            self.observation_space = spaces.Discrete(self.mdp.n_states)
        self.spec = _Spec(ID, _ENTRY_POINT, kwargs={"mdp": mdp, "observe_phase": observe_phase, "horizon": horizon})
        lasts = timetable(self.mdp, self.horizon or checks.MAX_HORIZON)
        self._changes = list(lasts.values())[:-1]
        self._outcomes = each_once(PeriodicMDP.outcomes, [pieces_of(self.mdp)[k] for k in lasts])
        self._steps = 0
        self._state = self.mdp.start

    @property
    def spec(self) -> gymnasium.envs.registration.EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: gymnasium.envs.registration.EnvSpec | None) -> None:
        # gymnasium.make sets a spec of its own, which could not write a model as JSON.
        if spec is not None:
            spec = _Spec(**{field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init})
        self._spec = spec

    def _observe(self) -> tuple[Array | int, dict[str, Any]]:
        phase = self._steps % self.mdp.period
        info = {"phase": phase, "action_mask": self.mdp.allowed[phase, self._state].astype(np.int8)}
        observation = np.array([phase, self._state], np.int64) if self.observe_phase else self._state
        return observation, info

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array | int, dict[str, Any]]:
        """Return to the start, in phase 0. A `seed` restarts the random draws, and `options` are ignored."""
        super().reset(seed=seed)
        self._steps = 0
        self._state = self.mdp.start
        return self._observe()

    def step(self, action: int) -> tuple[Array | int, float, bool, bool, dict[str, Any]]:
        """Play an action. One that is not allowed is an error, and changes nothing."""
        mdp = self.mdp
        if not self.action_space.contains(action):
            raise InputError(f"the action must be an integer from 0 to {mdp.n_actions - 1}, not {checks.shown(action)}")
        pair = (self._steps % mdp.period, self._state, int(action))
        if not mdp.allowed[pair]:
            raise InputError(f'{mdp.place(pair)} is not allowed; info["action_mask"] marks the actions that are')
        self._state, reward = self._draw(int(np.ravel_multi_index(pair, mdp.allowed.shape)))
        self._steps += 1
        truncated = self.horizon is not None and self._steps >= self.horizon
        observation, info = self._observe()
        return observation, reward, False, truncated, info

    def _draw(self, pair: int) -> tuple[int, float]:
        """The next state and the reward of one play of the pair with this number."""
        outcomes = self._outcomes[bisect.bisect_right(self._changes, self._steps)]
        first, last = np.searchsorted(outcomes.pair, [pair, pair + 1])
        drawn = first + self.np_random.choice(last - first, p=outcomes.probability[first:last])
        reward = outcomes.reward[drawn]
        if self.mdp.noise == "bernoulli":
            low, high = self.mdp.reward_range
            reward = high if self.np_random.random() < to_unit(reward, (low, high)) else low
        return int(outcomes.successor[drawn]), float(reward)


if ID not in gymnasium.registry:
    gymnasium.register(ID, _ENTRY_POINT, kwargs={"mdp": "cosine"})
