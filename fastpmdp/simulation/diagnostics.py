"""The checks that say how far runs can be trusted.

In order: the kind of learner that a stored label names, a period that was missed, a mean that rare runs carry, places
that an optimist may chase, and confidence sets that miss the true model. The learner of stored runs may no longer
exist, so only its label and its settings are read.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array
from ..learners.protocols import Stats
from ..learners.restarts import DETECT
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import to_unit

PSRL = ("ppsrl", "psrl")
SAMPLING = (*PSRL, "ptsde", "tsde", "sharedpsrl")
TUCRL = ("ptucrl", "tucrl")
NOT_LEARNING = ("optimal", "uniform", "fixed")

_PERIOD_ROUNDING = 1e-9  # phases that differ by less are the same

LIFT = 0.25  # a run carries a mean if it lifts that of the other runs by more than this share
OUTLIER_RISK = 0.001  # the chance that the largest of some normal values is taken for an outlier
SAFE_HORIZON = 10**5  # up to here, PSRL's intervals held on `cosine` under the doubling rule too

LINEAR = 0.9  # an exponent in T above this counts as still linear

CARRIED = "its interval may miss the true mean by far, so draw no verdict from it"
RARE_RUNS = (
    "Without its guard, or under rule=doubling, posterior sampling fails in rare runs, which a sample may well lack. "
    "Use guard=true and rule=geometric."
)

_RADIUS_ROUNDING = 1e-12  # by which a mean reward may lie outside its set


def built_in_name(label: str) -> str:
    """The name in a label "name" or "name:option=value". A label "module:Class" has none, which gives ""."""
    name, _, rest = label.partition(":")
    if rest.strip() and "=" not in rest.partition(":")[0]:
        return ""
    return name.strip().lower()


def played(settings: Mapping[str, Any]) -> str:
    """The label of the learner that played. For a tailored one, it is that of the learner that was made."""
    return settings.get("tailored", settings["learner"])


def is_sampling(label: str, options: Mapping[str, Any]) -> bool:
    """Whether it is posterior sampling. A user's subclass is known by its options."""
    return built_in_name(label) in SAMPLING or ("rule" in options and ("prior" in options or "audit" in options))


def forgets(settings: Mapping[str, Any]) -> bool:
    """Whether the learner forgets on a schedule, and so pays for learning again and again."""
    how = settings.get("forgetting", {})
    return "window" in how or how.get("restart", DETECT) != DETECT


def divisors(period: int) -> list[int]:
    lengths = np.arange(1, period + 1)
    return lengths[period % lengths == 0].tolist()


def true_periods(pieces: Iterable[PeriodicMDP], reachable: Array) -> list[int]:
    """The divisors of N after which every piece repeats itself, on the (phase, state) that are `reachable` [N, S]."""
    return sorted(set.intersection(*(_repeats(piece, reachable) for piece in pieces)))


def _repeats(mdp: PeriodicMDP, reachable: Array) -> set[int]:
    # Two rows of transitions that give a random vector the same mean are the same row.
    probe = np.random.default_rng(0).random(mdp.n_states)
    moves = (mdp.matrix @ probe).reshape(mdp.rewards.shape)
    rewards = np.where(mdp.allowed, mdp.rewards, 0.0)
    rewards = rewards / (np.abs(rewards).max() or 1.0)
    tables = np.concatenate([moves, rewards], axis=2)
    tables[~reachable] = np.nan

    periods = set()
    for period in divisors(mdp.period):
        repeats = tables.reshape(mdp.period // period, -1)
        spread = np.fmax.reduce(repeats) - np.fmin.reduce(repeats)
        if not (spread > _PERIOD_ROUNDING).any():
            periods.add(period)
    return periods


def seeks_period(settings: Mapping[str, Any]) -> bool:
    return "true_periods" in settings or settings["options"].get("period") == "unknown"


def missed_period(periods: Array, settings: Mapping[str, Any]) -> Array:
    """bool[run]: the learner sought the period, and its last one, `periods` [run], does not describe the model."""
    if not seeks_period(settings):
        return np.zeros(len(periods), bool)
    period = settings["period"]
    # A learner with the period M cannot tell apart the phases that agree modulo gcd(M, N).
    return ~np.isin(np.gcd(periods, period), settings.get("true_periods", [period]))


def carried_by_one(values: Array) -> bool:
    """Whether the largest of the values [run] carries their mean. NaN stands for a missing run.

    It does if it lifts the mean of the others by more than `LIFT`, and is an outlier by Grubbs's test.
    """
    values = np.sort(values[~np.isnan(values)])
    count = values.size
    if count < 3 or values[0] == values[-1]:
        return False
    values = values / np.abs(values).max()  # squares of huge rewards would overflow
    others = values[:-1]
    excess = values[-1] - others.mean()
    if excess / count <= LIFT * abs(others.mean()):
        return False
    noise = others.std(ddof=1) * math.sqrt(count / (count - 1))
    return bool(excess > noise * special.stdtrit(count - 2, 1 - OUTLIER_RISK / count))


def is_carried(settings: Mapping[str, Any], runs: Array, units: Array) -> bool:
    """Whether a few runs carry a learner's mean, given the final gap regret of its `runs` and of its `units`."""
    return has_rare_runs(settings) or carried_by_one(runs) or carried_by_one(units)


def has_rare_runs(settings: Mapping[str, Any]) -> bool:
    """Whether these are long runs of posterior sampling without the guard, or under a rule with very few episodes.

    An unlucky start can then lock out the best action for most of a run. Such runs carry the true mean, but are so rare
    that half of all samples of 30 show no sign of them.
    """
    options = settings["options"]
    if not is_sampling(played(settings), options) or settings["horizon"] <= SAFE_HORIZON:
        return False
    return not options.get("guard") or options["rule"] in ("doubling", "patient")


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


def covers(sets: Any, stats: Stats, mdp: PeriodicMDP, reachable: Array) -> bool:
    """Whether every pair that can be played has its transitions and its mean reward within the sets.

    A learner's phase m must hold all the model's phases that it meets, which are n = m mod gcd(M, N).
    """
    period, states, actions = stats.shape
    phase = np.arange(math.lcm(period, mdp.period))
    meeting, state, action = np.nonzero((mdp.allowed & reachable[..., None])[phase % mdp.period])
    within = state * actions + action
    true_pairs = meeting % mdp.period * states * actions + within
    pairs = meeting % period * states * actions + within

    r_hat = (stats.reward_sums / np.maximum(stats.visits, 1)).ravel()[pairs]
    radius = sets.reward[pairs] - r_hat
    mean = to_unit(mdp.rewards.ravel()[true_pairs], mdp.reward_range)
    return bool(
        (np.abs(mean - r_hat) <= radius + _RADIUS_ROUNDING).all() and sets.holds(pairs, mdp.matrix[true_pairs]).all()
    )
