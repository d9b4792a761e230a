"""The results of one learner's runs on one model, and their file format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..files import read_npz, write_npz
from ..inputs.checks import InputError, PathLike, choice
from .former import former_label, told_period
from .found import missed_period
from .notes import notes_on
from .tails import is_carried

FORMAT = 3
_LAST_RELEASE = {1: "0.2.0", 2: "0.3.0"}  # of the earlier formats, whose labels go by other defaults
CURVES = ("reward", "regret", "gap_regret")
PER_RUN = (*CURVES, "episodes", "visits", "informed", "capped", "periods", "misfit")
_LATER = ("periods", "misfit")  # which release 0.1.0 did not store


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One learner's runs on one model, from `simulate`. Rewards and regrets are in the model's own units.

    Attributes
    ----------
    times : int array [c]
        The checkpoints.
    reward : array [run, c]
        The cumulative reward received.
    regret : array [run, c]
        t·gain minus the sum of the mean rewards of the pairs played.
    gap_regret : array [run, c]
        The sum of their gaps. It has the same mean to within the bias span, and less noise.
    episodes : int array [run]
        The number of episodes.
    visits : int array [run, N, S, A]
        The visits up to the horizon.
    informed : array [run]
        The largest share of pairs whose transition data a plan used. NaN where that does not apply.
    capped : int array [run]
        The plans that reached the planner's cap.
    periods : int array [run]
        The period that the learner modelled at the horizon.
    misfit : bool array [run]
        The learner sought the period, and the evidence refuted every one that it could try.
    settings : dict
        The arguments, facts about the model, its hash and the package's version.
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
        """The model's optimal reward a step."""
        return self.settings["gain"]

    @property
    def model_hash(self) -> str:
        """The `hash` of the model that was played."""
        return self.settings["model_hash"]

    @property
    def version(self) -> str:
        """The release that made the runs."""
        return self.settings["version"]

    @property
    def horizon(self) -> int:
        """The steps of each run."""
        return int(self.times[-1])

    @property
    def runs(self) -> int:
        """The number of runs."""
        return len(self.episodes)

    @property
    def vacuous(self) -> Array:
        """bool[run]: the run ended before any transition data was used."""
        return self.informed == 0

    @property
    def missed_period(self) -> Array:
        """bool[run]: the learner was not told the period, and ended on one that does not describe the model."""
        return missed_period(self.periods, self.settings)

    @property
    def carried(self) -> bool:
        """Whether a few runs carry the mean at the horizon. Then its interval supports no verdict."""
        return is_carried(self.settings, self.gap_regret[:, -1], self.units("gap_regret")[:, -1])

    def units(self, measure: str) -> Array:
        """[unit, c]: the independent curves of a `measure`, which is "reward", "regret" or "gap_regret".

        Intervals are taken over them. They are the runs or, if several instances are pooled, the instances' means.
        """
        curves = getattr(self, choice("measure", measure, CURVES))
        sizes = self.settings.get("instances", ())
        if len(sizes) < 2:
            return curves
        instances = np.split(curves, np.cumsum(sizes)[:-1])
        return np.array([runs.mean(axis=0) for runs in instances if len(runs)])

    def notes(self) -> list[str]:
        """What a reader of these numbers must know, in plain words."""
        return notes_on([self])

    def __repr__(self) -> str:
        mean = self.regret[:, -1].mean()
        return f"Result({self.learner!r}, horizon={self.horizon}, runs={self.runs}, mean regret={mean:.6g})"

    def save(self, path: PathLike) -> None:
        """Write the result to `path`, as an .npz of plain arrays that `fp.load` reads."""
        arrays = {name: getattr(self, name) for name in ("times", *PER_RUN)}
        write_npz(Path(path), FORMAT, arrays | {"settings": json.dumps(self.settings)})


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
    0.3.0 becomes "ppsrl:guard=false".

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
        if release := _LAST_RELEASE.get(_format_of(path)):
            settings["learner"] = former_label(settings["learner"], settings["options"], release)
        result = Result(times=arrays["times"], settings=settings, **_per_run(arrays, settings))
        if any(arrays[name].shape != (result.runs, result.times.size) for name in CURVES):
            raise InputError("its curves do not match its runs and times")
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"{path}: not a readable result ({error})") from error
    return result
