"""Runs that earlier releases stored, described in today's words.

Some defaults have changed since, so an old label would now name another learner. The options that were stored
with the runs say what it really was.
"""

from collections.abc import Collection, Mapping
from typing import Any

from ..learners import REGISTRY
from ..learners.psrl import PUBLISHED_RULES
from .diagnostics import PSRL, built_in_name, is_sampling

_LONGEST_PERIOD = 32  # that release 0.2.0 tried for an unknown period, unless it was told otherwise


def former_label(label: str, options: Mapping[str, Any], release: str, varied: Collection[str] = ()) -> str:
    """The label of a learner of an earlier release, with each option whose default has changed spelled out.

    Parameters
    ----------
    label : str
        The learner as it was stored, such as "ppsrl".
    options : mapping
        The stored `settings["options"]`.
    release : str
        By whose defaults the label goes.
    varied : collection of str, default ()
        Options that a study's grid sets, such as "rule". The grid shows their values, so the label leaves them out.

    Returns
    -------
    str
        Such as "ppsrl:rule=doubling". If no learner of today behaves as that one did, the label has an option that
        none takes, so it cannot be mistaken for one: `precision=coarse`, or `release=0.2.0` for the rule "vanishing"
        and for an unknown period.
    """
    was = _before_0_3(label, options) if release < "0.3" else {}
    if is_sampling(label, options) and "guard" not in options:
        is_published = options.get("rule", "doubling") in PUBLISHED_RULES  # which is still unguarded
        if "rule" in varied or not is_published:
            was["guard"] = "false"

    for option, value in was.items():
        if option not in varied and option not in _spelled_options(label):
            separator = "," if "=" in label else ":"
            label = f"{label.rstrip(':, ')}{separator}{option}={value}"
    return label


def _before_0_3(label: str, options: Mapping[str, Any]) -> dict[str, object]:
    """The options of a learner of release 0.1.0 or 0.2.0 that 0.3.0 would have had to spell out."""
    was: dict[str, object] = {}
    if built_in_name(label) in PSRL or {"precision", "prior", "rule"} <= options.keys():  # or a subclass
        if options.get("rule", "doubling") == "doubling":
            was["rule"] = "doubling"
        if options.get("precision", "coarse") == "coarse":  # release 0.1.0 had no other
            was["precision"] = "coarse"
    if options.get("rule") == "vanishing":
        was["release"] = "0.2.0"
    if options.get("period") == "unknown":
        was["max_period"] = options.get("max_period") or _LONGEST_PERIOD
        was["release"] = "0.2.0"  # which had another test, so today's `max_period=32` is not that learner
    return was


def told_period(settings: Mapping[str, Any]) -> int:
    """The period that a learner of release 0.1.0 modelled. That release stored none, since all were told theirs."""
    period = settings["options"].get("period")
    if isinstance(period, int):
        return period
    learner = REGISTRY.get(built_in_name(settings["learner"]))
    return 1 if learner and learner.blind else settings["period"]


def _spelled_options(label: str) -> set[str]:
    return {part.partition("=")[0].strip() for part in label.replace(":", ",").split(",") if "=" in part}
