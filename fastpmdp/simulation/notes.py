"""What a reader of some results must know. Each kind of note is given once, and names the learners that it concerns."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from ..inputs.checks import printable
from .kinds import NOT_LEARNING, SAMPLING, TUCRL, built_in_name
from .tails import has_rare_runs

if TYPE_CHECKING:
    from .result import Result

LINEAR = 0.9  # an exponent in T above this counts as still linear
_FIRST_STEP = 10  # an exponent from an earlier step mostly shows which phases have come up
_ROUNDING = 1e-11  # gap regret a step below this share of the bias span is rounding

CARRIED = "its interval may miss the true mean by far, so draw no verdict from it"
RARE_RUNS = (
    "Without its guard, or under rule=doubling, posterior sampling fails in rare runs, which a sample may well lack. "
    "Use its defaults."
)


def notes_on(results: Iterable["Result"]) -> list[str]:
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


def reach_notes(unreachable: int, transient: int) -> list[str]:
    """A warning for a model in which not every (phase, state) can be reached from every other."""
    kinds = []
    if unreachable:
        kinds.append(f"{unreachable} unreachable (phase, state)")
    if transient:
        kinds.append(f"{transient} (phase, state) that can be left with no way back")
    if not kinds:
        return []
    chased = "Optimistic learners may chase them for ever, and then have linear regret."
    return [f"The model has {', and '.join(kinds)}. {chased} {who_does_not_chase(transient > 0)}"]


def who_does_not_chase(transient: bool) -> str:
    """Advice for such a model. TUCRL gives up only on states that it has never seen."""
    if transient:
        return "Posterior sampling (ppsrl) does not; ptucrl too chases one that it has left."
    return "TUCRL (ptucrl) and posterior sampling (ppsrl) do not."


def _is_limited(result: "Result") -> bool:
    """Whether the learner missed a period that its `max_period` kept it from trying."""
    limit = result.settings["options"].get("max_period")
    return isinstance(limit, int) and limit < result.settings["period"] and bool(result.missed_period.any())


def _stranded(result: "Result") -> list[str]:
    """The note on places that cannot be reached, if this learner may chase them."""
    settings = result.settings
    name = built_in_name(result.learner)
    if name in SAMPLING or name in NOT_LEARNING:
        return []
    if name in TUCRL and not settings["transient"]:
        return []
    return reach_notes(settings["unreachable"], settings["transient"])


def _names(results: list["Result"], concerns: Callable[["Result"], object]) -> str:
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


def _place(result: "Result", own: list["Result"]) -> str:
    """What tells a result from the others of its learner."""
    facts = {"period": "N", "states": "S", "actions": "A", "horizon": "T"}
    varied = [fact for fact in facts if len({each.settings[fact] for each in own}) > 1]
    if not varied:
        return f"result {own.index(result) + 1} of its {len(own)}"
    return ", ".join(f"{facts[fact]} = {result.settings[fact]:,}" for fact in varied)


def _is_still_linear(result: "Result") -> bool:
    """Linear regret is no news for a policy that does not learn, or where another note gives its cause."""
    if built_in_name(result.learner) in NOT_LEARNING:
        return False
    if result.vacuous.all() or result.missed_period.all() or result.carried:
        return False
    return _late_exponent(result) > LINEAR


def _late_exponent(result: "Result") -> float:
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
