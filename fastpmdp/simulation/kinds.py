"""What kind of learner a stored label names. The learner itself may no longer exist, so only its text is read."""

from collections.abc import Mapping
from typing import Any

PSRL = ("ppsrl", "psrl")
SAMPLING = (*PSRL, "ptsde", "tsde", "sharedpsrl")
TUCRL = ("ptucrl", "tucrl")
NOT_LEARNING = ("optimal", "uniform", "fixed")


def built_in_name(label: str) -> str:
    """The name in a label "name" or "name:option=value". A label "module:Class" has none, which gives ""."""
    name, _, rest = label.partition(":")
    if rest.strip() and "=" not in rest.partition(":")[0]:
        return ""
    return name.strip().lower()


def is_sampling(label: str, options: Mapping[str, Any]) -> bool:
    """Whether it is posterior sampling. A user's subclass is known by its options."""
    return built_in_name(label) in SAMPLING or ("rule" in options and ("prior" in options or "audit" in options))
