"""The results of one learner's runs on one model, their file format, and what a reader of them must know."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..files import read_npz, write_npz
from ..inputs.checks import InputError, PathLike, choice, printable
from .diagnostics import (
    CARRIED,
    LINEAR,
    NOT_LEARNING,
    RARE_RUNS,
    SAMPLING,
    TUCRL,
    built_in_name,
    forgets,
    has_rare_runs,
    is_carried,
    missed_period,
    played,
    reach_notes,
)
from .old_formats import former_label, told_period

FORMAT = 3
_LAST_RELEASE = {1: "0.2.0", 2: "0.3.0"}  # of the earlier formats, whose labels go by other defaults
CURVES = ("reward", "regret", "gap_regret")
PER_RUN = (*CURVES, "episodes", "visits", "informed", "capped", "periods", "misfit", "restarts")
"""What a run is: the same seed gives the same values."""
RECORDED = (*PER_RUN, "seconds")
"""All that is kept of a run."""
_LATER = ("periods", "misfit", "restarts", "seconds")  # which some earlier releases did not store
_FIRST_STEP = 10  # an exponent from an earlier step mostly shows which phases have come up
_ROUNDING = 1e-11  # gap regret a step below this share of the bias span is rounding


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
        t·gain, or the sum of the gains in force, minus the sum of the mean rewards of the pairs played.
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
    restarts : int array [run]
        How often the learner forgot everything.
    seconds : array [run]
        The processor time of the thread that played the run, without compiling. It is the only array that the seed
        does not decide, and is NaN for stored runs that have none.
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
    restarts: Array
    seconds: Array

    @property
    def learner(self) -> str:
        """The spec as given."""
        return self.settings["learner"]

    @property
    def tailored(self) -> str | None:
        """For a learner from `fp.tailored`, the spec of what was made. Of pooled instances, the first one's."""
        return self.settings.get("tailored")

    @property
    def gain(self) -> float:
        """The model's optimal reward a step. If it changes, the mean over the horizon of the pieces' `gains`."""
        return self.settings["gain"]

    @property
    def gains(self) -> tuple[float, ...]:
        """The optimal gain before the first of the `changes`, and after each."""
        return tuple(self.settings.get("gains", [self.gain]))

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
    def changes(self) -> tuple[int, ...]:
        """The numbers of steps after which the model changes."""
        return tuple(self.settings.get("changes", ()))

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
        arrays = {name: getattr(self, name) for name in ("times", *RECORDED)}
        write_npz(Path(path), FORMAT, arrays | {"settings": json.dumps(self.settings)})


def per_run(block: Any, settings: dict[str, Any]) -> dict[str, Array]:
    """The per-run arrays of a block, which is a dict or a record array, with those that earlier releases lacked."""
    names = block.keys() if isinstance(block, dict) else block.dtype.names
    runs = len(block["episodes"])
    arrays = {"restarts": np.zeros(runs, np.int64), "seconds": np.full(runs, np.nan)}
    arrays |= {name: block[name] for name in RECORDED if name in names}
    if "periods" not in names:
        arrays["periods"] = np.full(runs, told_period(settings))
        arrays["misfit"] = np.zeros(runs, bool)
    return arrays


def join(times: Array, blocks: Iterable[Any], settings: dict[str, Any]) -> Result:
    """One result from blocks of runs, each of which gives its per-run arrays by name."""
    blocks = [per_run(block, settings) for block in blocks]
    arrays = {name: np.concatenate([block[name] for block in blocks]) for name in RECORDED}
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
        for name in ("times", *RECORDED, "settings"):
            if name not in arrays and name not in _LATER:
                raise InputError(f"not a result: it has no array {name!r} (for a model, use load_model)")
        settings = json.loads(str(arrays["settings"]))
        if release := _LAST_RELEASE.get(_format_of(path)):
            settings["learner"] = former_label(settings["learner"], settings["options"], release)
        result = Result(times=arrays["times"], settings=settings, **per_run(arrays, settings))
        if any(arrays[name].shape != (result.runs, result.times.size) for name in CURVES):
            raise InputError("its curves do not match its runs and times")
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"{path}: not a readable result ({error})") from error
    return result


def notes_on(results: Iterable[Result]) -> list[str]:
    """Sentences on all that changes how these results, of any learners and models, should be read."""
    results = list(results)
    notes = []
    if names := _names(results, lambda result: result.carried):
        notes.append(f"A few runs carry the mean of {names}: {CARRIED}.")
        if any(has_rare_runs(result.settings) for result in results):
            notes[-1] += f" {RARE_RUNS}"
    if names := _names(results, lambda result: result.missed_period):
        remedy = "Raise max_period" if any(map(_is_limited, results)) else "Try a longer horizon"
        notes.append(f"The period was not found by {names}, which ended on a wrong one. {remedy}.")
    if names := _names(results, lambda result: result.vacuous):
        notes.append(
            f"Transition data was never used by {names}: the radii were still vacuous, so actions were chosen by "
            "rewards alone. Try a longer horizon, or a smaller scale."
        )
    if names := _names(results, lambda result: result.capped > 0):
        notes.append(
            f"The planner of {names} reached its cap, and played the policy of its last sweep. Raise max_sweeps."
        )
    if names := _names(results, _is_still_linear):
        notes.append(f"The regret of {names} is still linear at the horizon: the best policy has not been learnt.")
    for result in results:
        notes += _stranded(result) + result.settings.get("notes", [])
    return list(dict.fromkeys(notes))


def _is_limited(result: Result) -> bool:
    """Whether the learner missed a period that its `max_period` kept it from trying."""
    limit = result.settings["options"].get("max_period")
    return isinstance(limit, int) and limit < result.settings["period"] and bool(result.missed_period.any())


def _stranded(result: Result) -> list[str]:
    """The note on places that cannot be reached, if this learner may chase them."""
    settings = result.settings
    name = built_in_name(played(settings))
    if name in SAMPLING or name in NOT_LEARNING:
        return []
    if name in TUCRL and not settings["transient"]:
        return []
    return reach_notes(settings["unreachable"], settings["transient"])


def _names(results: list[Result], concerns: Callable[[Result], object]) -> str:
    """The learners of the results that a note `concerns`, which gives a bool, or one for each run.

    A learner that is concerned in only some of its runs has those after its name.
    """
    names = []
    for learner in dict.fromkeys(result.learner for result in results):
        own = [result for result in results if result.learner == learner]
        counts = [int(np.broadcast_to(np.asarray(concerns(result)), result.runs).sum()) for result in own]
        concerned = [result for result, count in zip(own, counts, strict=True) if count]
        if not concerned:
            continue
        details = []
        if len(concerned) < len(own):
            details.append("at " + "; ".join(_place(result, own) for result in concerned))
        if sum(counts) < (runs := sum(result.runs for result in concerned)):
            details.append(f"in {sum(counts):,} of {runs:,} runs")
        name = printable(learner, 120)
        names.append(f"{name} ({', '.join(details)})" if details else name)
    if len(names) > 1:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return "".join(names)


def _place(result: Result, own: list[Result]) -> str:
    """What tells a result from the others of its learner."""
    facts = {"period": "N", "states": "S", "actions": "A", "horizon": "T"}
    varied = [fact for fact in facts if len({each.settings[fact] for each in own}) > 1]
    if not varied:
        return f"result {own.index(result) + 1} of its {len(own)}"
    return ", ".join(f"{facts[fact]} = {result.settings[fact]:,}" for fact in varied)


def _is_still_linear(result: Result) -> bool:
    """Linear regret is no news for a policy that does not learn, or where another note gives its cause."""
    if built_in_name(played(result.settings)) in NOT_LEARNING:
        return False
    if result.changes or forgets(result.settings):  # the last decade then holds several attempts
        return False
    if result.vacuous.all() or result.missed_period.all() or result.carried:
        return False
    return _late_exponent(result) > LINEAR


def _late_exponent(result: Result) -> float:
    """The exponent of mean gap regret in t over about the last decade, or NaN if there is none to speak of."""
    horizon = result.horizon
    early = np.abs(np.log(10 * result.times / horizon)).argmin()
    start = result.times[early]
    if not max(horizon / 100, _FIRST_STEP) <= start <= horizon / 2:
        return math.nan
    mean = result.gap_regret.mean(axis=0)
    if mean[early] <= 0 or mean[-1] <= _ROUNDING * horizon * result.settings.get("bias_span", 0):
        return math.nan
    return math.log(mean[-1] / mean[early]) / math.log(horizon / start)
