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
from .fitting import Candidate, Control
from .replay import Replay, Scenario

MOST_BLOCKS = 12  # over which the margin is taken
ALIKE = 0.95  # if foresight earns what the fixed schedule does in this share of the rows, the values did not matter


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What a policy that was fitted to earlier rows of a series earned on later ones.

    Attributes
    ----------
    reward, fixed, refitted, foresight : float
        The mean reward a step over the test rows: of the policy, of a schedule that was fixed before them, of the
        best schedule that is fitted again as often as the policy, and of the best actions for one who knew every value.
    margin, refitted_margin : float
        The half-widths of the 95% intervals of `reward - fixed` and `reward - refitted`.
    bands, memory : int and float
        The candidate that was chosen: its number of bands, and the periods in which a row's weight halves.
    model : PeriodicMDP
        The last fit, to all rows. Its state k·S + s is the device's state s in band k. Its own gain is no forecast.
    policy : Policy, int[N, K·S]
        That model's best action in every state.
    limits : float[N, K - 1]
        The values that part the bands of the model's states. A value on a limit is in the lower band.
    log : DataFrame
        The test rows: `time`, `value`, `band`, `state`, `action`, and what each earned as `reward`, `fixed`,
        `refitted` and `foresight`.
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
    _schedule: Candidate
    _replay: Replay
    _earned: dict[str, Array]  # the rewards [T] behind each figure
    _last: Control

    @property
    def reward(self) -> float:
        return float(self._earned["reward"].mean())

    @property
    def fixed(self) -> float:
        return float(self._earned["fixed"].mean())

    @property
    def refitted(self) -> float:
        return float(self._earned["refitted"].mean())

    @property
    def foresight(self) -> float:
        return float(self._earned["foresight"].mean())

    @property
    def margin(self) -> float:
        return self._lead("fixed")[1]

    @property
    def refitted_margin(self) -> float:
        return self._lead("refitted")[1]

    def _lead(self, schedule: str) -> tuple[float, float]:
        """The policy's mean lead over a schedule, and its margin."""
        lead = self._earned["reward"] - self._earned[schedule]
        count = int(np.clip(len(self._rows) // self.period, 2, MOST_BLOCKS))
        leads = np.array([block.mean() for block in np.array_split(lead, count)])
        unit = np.abs(leads).max() or 1.0  # squares of huge rewards would overflow
        margin = special.stdtrit(count - 1, 0.975) * unit * (leads / unit).std(ddof=1) / math.sqrt(count)
        return float(lead.mean()), float(margin)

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
                **self._earned,
            }
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = [(each.bands, each.memory, score, each == self._chosen) for each, score in self._scores.items()]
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
        for schedule, moral in (("fixed", ""), ("refitted", " Reacting to the value is not shown to pay.")):
            lead, margin = self._lead(schedule)
            if lead < 0:
                notes.append(f"The policy earned {-lead:.3g} a step less than the {schedule} schedule.{moral}")
            elif lead <= margin:
                notes.append(f"The policy is not clearly better than the {schedule} schedule.{moral}")
        if math.isfinite(self.memory) and self._refit * self.period < len(self._rows):
            notes.append(
                f"The policy follows recent values, and so expires. It earned this by being fitted again every "
                f"{self._refit * self.period:,.0f} steps: do the same with new rows."
            )
        return [*notes, *self._scale_notes(), *self._time.notes]

    def _scale_notes(self) -> list[str]:
        """Whether the device is too small or too coarse for the values, so that any strategy earns the same."""
        values = self._problem.values[self._rows.start :]
        if misfit := self._problem.device.misfit(values):
            return [misfit]
        if np.mean(self._earned["foresight"] == self._earned["fixed"]) < ALIKE:
            return []
        return [
            "Even perfect foresight nearly always earned what the fixed schedule did. Check that the device's sizes "
            f"suit the values, which run from {values.min():.4g} to {values.max():.4g}."
        ]

    def __str__(self) -> str:
        bands = f"{self.bands} band{'s' * (self.bands > 1)}"
        return "\n".join(
            [
                f"Reward a step on {len(self._rows):,} test rows, with period {self.period}",
                f"  fixed schedule     {self.fixed:>10.4g}",
                f"  refitted schedule  {self.refitted:>10.4g}  ({_memory_of(self._schedule)})",
                f"  policy             {self.reward:>10.4g}  ({bands}, {_memory_of(self._chosen)})",
                f"  perfect foresight  {self.foresight:>10.4g}",
                "  policy - fixed     {:>10.4g} ± {:.2g}".format(*self._lead("fixed")),
                "  policy - refitted  {:>10.4g} ± {:.2g}".format(*self._lead("refitted")),
            ]
        )

    def __repr__(self) -> str:
        figures = (f"{name}={getattr(self, name):.4g}" for name in (*self._earned, "margin"))
        return f"Backtest({', '.join(figures)})"


def _memory_of(candidate: Candidate) -> str:
    periods = candidate.memory
    return f"a memory of {periods:g} period{'s' * (periods != 1)}" if math.isfinite(periods) else "no forgetting"


def _spelled(names: Sequence[str]) -> Array:
    """Names as text, or as numbers if that is all they are."""
    return np.arange(len(names)) if list(names) == numbers(len(names)) else np.array(names, object)
