"""The result of a backtest: its figures, its rows, and the policy to go on with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..logs.timeline import Timeline
from ..mdp.arrays import numbers
from ..mdp.model import PeriodicMDP
from ..mdp.policies import Policy
from ..tables import sheets
from .fitting import Control
from .replay import Candidate, Replay, Scenario

MOST_BLOCKS = 12  # over which the margin is taken


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What a policy that was fitted to earlier rows of a series earned on later ones.

    Attributes
    ----------
    reward, fixed, foresight : float
        The mean reward a step over the test rows: of the policy, of a schedule that was fixed before them, and of
        the best actions for one who knew every value.
    margin : float
        The half-width of the 95% interval of `reward - fixed`.
    bands, memory : int and float
        The candidate that was chosen: its number of bands, and the periods in which a row's weight halves.
    model : PeriodicMDP
        The last fit, to all rows. Its state k·S + s is the device's state s in band k. Its own gain is no forecast.
    policy : Policy, int[N, K·S]
        That model's best action in every state.
    limits : float[N, K - 1]
        The values that part the bands of the model's states. A value on a limit is in the lower band.
    log : DataFrame
        The test rows: `time`, `value`, `band`, `state`, `action`, and what each earned as `reward`, `fixed` and
        `foresight`.
    trials : DataFrame
        Each candidate's `bands`, `memory` and `reward` on the second half of the training rows, and which was `chosen`.
    period : int
        The period N in steps.
    every : str or None
        The length of a step, such as "1h", if the series has time stamps.
    """

    _problem: Scenario
    _time: Timeline
    _rows: range
    _refit: float
    _scores: dict[Candidate, float]
    _chosen: Candidate
    _replay: Replay
    _fixed: Array
    _foresight: Array
    _last: Control

    @property
    def reward(self) -> float:
        return float(self._replay.reward.mean())

    @property
    def fixed(self) -> float:
        return float(self._fixed.mean())

    @property
    def foresight(self) -> float:
        return float(self._foresight.mean())

    @property
    def margin(self) -> float:
        count = int(np.clip(len(self._rows) // self.period, 2, MOST_BLOCKS))
        leads = np.array([block.mean() for block in np.array_split(self._replay.reward - self._fixed, count)])
        unit = np.abs(leads).max() or 1.0  # squares of huge rewards would overflow
        return float(special.stdtrit(count - 1, 0.975) * unit * (leads / unit).std(ddof=1) / math.sqrt(count))

    @property
    def bands(self) -> int:
        return self._chosen.bands

    @property
    def memory(self) -> float:
        return self._chosen.memory

    @property
    def period(self) -> int:
        return self._problem.cycle.period

    @property
    def every(self) -> str | None:
        return None if self._time.every is None else str(self._time.every)

    @cached_property
    def model(self) -> PeriodicMDP:
        return self._last.model(self._time.phase_names(self.period))

    @cached_property
    def policy(self) -> Policy:
        labels = self._last.names(self._time.phase_names(self.period))
        return Policy(self._last.solve().reshape(self.period, -1), labels)

    @property
    def limits(self) -> Array:
        lag = 0 if self._problem.device.sees_value else 1
        return np.roll(self._last.bands.limits, lag, axis=0)

    @cached_property
    def log(self) -> pd.DataFrame:
        device = self._problem.device
        rows = slice(self._rows.start, self._rows.stop)
        return pd.DataFrame(
            {
                "time": (self._problem.clock if self._time.times is None else self._time.times)[rows],
                "value": self._problem.values[rows],
                "band": self._replay.band,
                "state": _spelled(device.states)[self._replay.state],
                "action": _spelled(device.actions)[self._replay.action],
                "reward": self._replay.reward,
                "fixed": self._fixed,
                "foresight": self._foresight,
            }
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = [(*candidate, score, candidate == self._chosen) for candidate, score in self._scores.items()]
        return pd.DataFrame(rows, columns=["bands", "memory", "reward", "chosen"])

    def act(self, time: Any, state: int | str, value: float) -> int | str:
        """The action of the last fit's policy.

        Parameters
        ----------
        time : str, datetime or int
            When the step begins, or its number if the series has no dates.
        state : int or str
            The device's state, by its number or its name.
        value : float
            This step's value if the device sees it, and else the last step's.

        Returns
        -------
        The action's name, or its number if actions have no names.
        """
        device = self._problem.device
        number = device.state_number(state)
        if str(state) in device.states and device.states[number] != str(state):
            raise InputError(f"state {state} may be a name or a number from 0; give its name as text")
        phase = self._time.step_of(time) % self.period
        band = int((checks.real("value", value) > self.limits[phase]).sum())
        action = self.policy[phase, band * len(device.states) + number]
        return _spelled(device.actions).tolist()[action]

    def save_policy(self, path: PathLike) -> None:
        """Write the policy as a CSV file, in which a person can look up what to do.

        Parameters
        ----------
        path : path
            Beside `phase`, `state` and `action`, each row has the `device_state`, and the values that its band holds:
            those over `value_above`, up to `value_up_to`. An empty cell is no limit.
        """
        assert self.policy.labels is not None
        phases, states, actions = map(sheets.cells_for, self.policy.labels.values())
        device_states = sheets.cells_for(self._problem.device.states)
        ends = [["", *limits, ""] for limits in self.limits.tolist()]
        rows = []
        for (phase, state), action in np.ndenumerate(self.policy):
            band, own = divmod(state, len(device_states))
            rows.append(
                (phases[phase], states[state], actions[action], device_states[own], *ends[phase][band : band + 2])
            )
        sheets.write(path, ("phase", "state", "action", "device_state", "value_above", "value_up_to"), rows)

    def notes(self) -> list[str]:
        """What to know before trusting the figures or the policy."""
        notes = []
        lead = self.reward - self.fixed
        if lead < 0:
            notes.append(f"The policy earned {-lead:.3g} a step less than the fixed schedule.")
        elif lead <= self.margin:
            notes.append("The policy is not clearly better than the fixed schedule.")
        if math.isfinite(self.memory) and self._refit * self.period < len(self._rows):
            notes.append(
                f"The policy follows recent values, and so expires. It earned this by being fitted again every "
                f"{self._refit * self.period:,.0f} steps: do the same with new rows."
            )
        return [*notes, *self._time.notes]

    def __str__(self) -> str:
        memory = f"a memory of {self.memory:g} period{'s' * (self.memory != 1)}"
        how = f"{self.bands} band{'s' * (self.bands > 1)}, {memory if math.isfinite(self.memory) else 'no forgetting'}"
        return "\n".join(
            [
                f"Reward a step on {len(self._rows):,} test rows, with period {self.period}",
                f"  fixed schedule     {self.fixed:>10.4g}",
                f"  policy             {self.reward:>10.4g}  ({how})",
                f"  perfect foresight  {self.foresight:>10.4g}",
                f"  policy - fixed     {self.reward - self.fixed:>10.4g} ± {self.margin:.2g}",
            ]
        )

    def __repr__(self) -> str:
        figures = (f"{name}={getattr(self, name):.4g}" for name in ("reward", "fixed", "foresight", "margin"))
        return f"Backtest({', '.join(figures)})"


def _spelled(names: Sequence[str]) -> Array:
    """Names as text, or as numbers if that is all they are."""
    return np.arange(len(names)) if list(names) == numbers(len(names)) else np.array(names, object)
