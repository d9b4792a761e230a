"""The results of one learner's runs on one model, and their file format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.checks import InputError
from ..core.files import PathLike, read_npz, write_npz
from ..core.jit import Array

FORMAT = 1
CURVES = ("reward", "regret", "gap_regret")
PER_RUN = (*CURVES, "episodes", "visits", "informed", "capped")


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

    learner = property(lambda self: self.settings["learner"], doc="The spec as given")
    gain = property(lambda self: self.settings["gain"])
    model_hash = property(lambda self: self.settings["model_hash"])
    version = property(lambda self: self.settings["version"])
    horizon = property(lambda self: int(self.times[-1]))
    runs = property(lambda self: len(self.episodes))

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
        return notes + model_notes(self.settings["unreachable"], self.settings["transient"])

    def __repr__(self) -> str:
        mean = self.regret[:, -1].mean()
        return f"Result({self.learner!r}, horizon={self.horizon}, runs={self.runs}, mean regret={mean:.6g})"

    def save(self, path: PathLike) -> None:
        """Write an .npz of plain arrays, atomically."""
        arrays = {name: getattr(self, name) for name in ("times", *PER_RUN)}
        write_npz(Path(path), FORMAT, arrays | {"settings": json.dumps(self.settings)})


def model_notes(unreachable: int, transient: int) -> list[str]:
    """A warning for a model in which not every (phase, state) can be reached from every other."""
    kinds = [f"{unreachable} unreachable (phase, state)"] * bool(unreachable)
    kinds += [f"{transient} (phase, state) that can be left with no way back"] * bool(transient)
    chased = "Optimistic learners may chase them for ever, and then have linear regret and slow plans."
    return [f"The model has {', and '.join(kinds)}. {chased}"] if kinds else []


def join(times: Array, blocks: Iterable[Any], settings: dict[str, Any]) -> Result:
    """One result from blocks of runs, each of which gives its per-run arrays by name."""
    blocks = list(blocks)
    arrays = {name: np.concatenate([block[name] for block in blocks]) for name in PER_RUN}
    return Result(times=np.array(times), settings=settings | {"runs": len(arrays["episodes"])}, **arrays)


def load(path: PathLike) -> Result:
    """Read what `Result.save` wrote."""
    if not Path(path).is_file():
        raise InputError(f"no such result file: {path}")
    try:
        arrays = read_npz(Path(path), FORMAT)
        if missing := [name for name in ("times", *PER_RUN, "settings") if name not in arrays]:
            raise InputError(f"not a result: it has no array {missing[0]!r} (for a model, use load_model)")
        result = Result(settings=json.loads(str(arrays["settings"])), **{k: arrays[k] for k in ("times", *PER_RUN)})
        if any(arrays[name].shape != (result.runs, result.times.size) for name in CURVES):
            raise InputError("its curves do not match its runs and times")
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a readable result ({error})") from error
    return result
