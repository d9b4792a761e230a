"""The results of one learner's runs on one model, and their file format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike
from ..io.files import read_npz, write_npz
from .former import former_label, told_period

FORMAT = 2  # format 1 has the same arrays, and labels that go by the defaults of releases 0.1.0 and 0.2.0
CURVES = ("reward", "regret", "gap_regret")
PER_RUN = (*CURVES, "episodes", "visits", "informed", "capped", "periods", "misfit")
_LATER = ("periods", "misfit")  # which release 0.1.0 did not store
LINEAR = 0.9  # an exponent in T above this counts as still linear


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Rewards and regrets are in the model's own units.

    times [c]: the checkpoints.
    reward [run, c]: cumulative reward received.
    regret [run, c]: t·gain minus the sum of the mean rewards of the pairs played.
    gap_regret [run, c]: the sum of their gaps, which has the same mean to within the bias span and less noise.
    episodes [run], visits [run, n, s, a]: counts at the horizon.
    informed [run]: the largest share of pairs whose transition data a plan used; NaN where that does not apply.
    capped [run]: plans that reached the planner's cap.
    periods [run]: the period that the learner modelled at the horizon.
    misfit [run]: it sought the period, and the evidence refuted every one that it could try.
    settings: the arguments, facts about the model, its hash and the package version.
    """

    times: Array
    reward: Array
    regret: Array
    gap_regret: Array
    episodes: Array
    visits: Array
    informed: Array
    capped: Array
    settings: dict[str, Any]
    periods: Array
    misfit: Array

    @property
    def learner(self) -> str:
        """The spec as given."""
        return self.settings["learner"]

    @property
    def gain(self) -> float:
        return self.settings["gain"]

    @property
    def model_hash(self) -> str:
        return self.settings["model_hash"]

    @property
    def version(self) -> str:
        """The release that made the runs."""
        return self.settings["version"]

    @property
    def horizon(self) -> int:
        return int(self.times[-1])

    @property
    def runs(self) -> int:
        return len(self.episodes)

    @property
    def vacuous(self) -> Array:
        """bool[run]: the run ended before any transition data was used."""
        return self.informed == 0

    def notes(self) -> list[str]:
        """What a reader of these numbers must know, in plain words."""
        notes = []
        if vacuous := int(self.vacuous.sum()):
            notes.append(
                f"{self.learner} never used its transition data in {vacuous} of {self.runs} runs: its radii were "
                "still vacuous, so it chose by rewards alone. Try a longer horizon, or a smaller scale."
            )
        if self.capped.any():
            notes.append(
                f"The planner of {self.learner} reached its cap in {self.capped.sum()} episodes, which played "
                "the policy of its last sweep. Raise max_sweeps."
            )
        if misfit := int(self.misfit.sum()):
            notes.append(
                f"No period up to max_period fits the data in {misfit} of {self.runs} runs, so {self.learner} "
                "planned with a wrong one. Raise max_period."
            )
        if (exponent := self._late_exponent()) > LINEAR:
            notes.append(
                f"The regret of {self.learner} is still linear at the horizon: it grows as t^{exponent:.2f}. "
                "It has not learnt the best policy yet, or never will."
            )
        stranded = model_notes(self.settings["unreachable"], self.settings["transient"], self.learner)
        return notes + stranded + self.settings.get("notes", [])

    def _late_exponent(self) -> float:
        """The exponent of mean gap regret in t over about the last decade, or NaN if there is none to speak of."""
        mean, early = self.gap_regret.mean(axis=0), np.abs(np.log(10 * self.times / self.horizon)).argmin()
        if not (self.horizon / 100 <= self.times[early] <= self.horizon / 2 and self.times[early] >= 10):
            return np.nan
        if not (mean[early] > 0 and mean[-1] > 1e-11 * self.horizon * self.settings.get("bias_span", 0)):
            return np.nan
        return float(np.log(mean[-1] / mean[early]) / np.log(self.horizon / self.times[early]))

    def __repr__(self) -> str:
        mean = self.regret[:, -1].mean()
        return f"Result({self.learner!r}, horizon={self.horizon}, runs={self.runs}, mean regret={mean:.6g})"

    def save(self, path: PathLike) -> None:
        """Write an .npz of plain arrays, atomically."""
        arrays = {name: getattr(self, name) for name in ("times", *PER_RUN)}
        write_npz(Path(path), FORMAT, arrays | {"settings": json.dumps(self.settings)})


def model_notes(unreachable: int, transient: int, learner: str = "") -> list[str]:
    """A warning for a model in which not every (phase, state) can be reached from every other."""
    kinds = [f"{unreachable} unreachable (phase, state)"] * bool(unreachable)
    kinds += [f"{transient} (phase, state) that can be left with no way back"] * bool(transient)
    chased = "Optimistic learners may chase them for ever, and then have linear regret."
    if unreachable and "tucrl" not in learner.lower():
        chased += " TUCRL (ptucrl) does not chase unreachable ones."
    return [f"The model has {', and '.join(kinds)}. {chased}"] if kinds else []


def _per_run(block: Any, settings: dict[str, Any]) -> dict[str, Array]:
    """The per-run arrays of a block, which is a dict or a record array, with those that release 0.1.0 lacked."""
    names = block.keys() if isinstance(block, dict) else block.dtype.names
    arrays = {name: block[name] for name in PER_RUN if name in names}
    if "periods" not in names:
        runs = len(block["episodes"])
        arrays["periods"] = np.full(runs, told_period(settings))
        arrays["misfit"] = np.zeros(runs, bool)
    return arrays


def join(times: Array, blocks: Iterable[Any], settings: dict[str, Any]) -> Result:
    """One result from blocks of runs, each of which gives its per-run arrays by name."""
    blocks = [_per_run(block, settings) for block in blocks]
    arrays = {name: np.concatenate([block[name] for block in blocks]) for name in PER_RUN}
    return Result(times=np.array(times), settings=settings | {"runs": len(arrays["episodes"])}, **arrays)


def _format_of(path: PathLike) -> int:
    with np.load(path, allow_pickle=False) as archive:
        return int(archive.get("format_version", 1))


def load(path: PathLike) -> Result:
    """Read what `Result.save` wrote, in this release or an earlier one.

    If a default has changed since the runs were made, their label spells out the old value: "ppsrl" from release
    0.2.0 becomes "ppsrl:rule=doubling".

    Parameters
    ----------
    path : path of an .npz

    Returns
    -------
    Result

    Examples
    --------
    >>> fp.simulate("cosine", "pucrl2", horizon=100, runs=2).save("result.npz")
    >>> fp.load("result.npz").runs
    2
    """
    if not Path(path).is_file():
        raise InputError(f"no such result file: {path}")
    try:
        arrays = read_npz(Path(path), FORMAT)
        for name in ("times", *PER_RUN, "settings"):
            if name not in arrays and name not in _LATER:
                raise InputError(f"not a result: it has no array {name!r} (for a model, use load_model)")
        settings = json.loads(str(arrays["settings"]))
        if _format_of(path) == 1:
            settings["learner"] = former_label(settings["learner"], settings["options"])
        result = Result(times=arrays["times"], settings=settings, **_per_run(arrays, settings))
        if any(arrays[name].shape != (result.runs, result.times.size) for name in CURVES):
            raise InputError("its curves do not match its runs and times")
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"{path}: not a readable result ({error})") from error
    return result
