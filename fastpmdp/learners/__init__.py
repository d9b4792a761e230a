"""The learners, and the specs that name them."""

from collections.abc import Mapping
from typing import Any

from ..core import specs
from .base import Learner
from .borl import BORL
from .custom import Custom
from .fixed import Optimal, Uniform
from .klucrl import KLUCRL, PKLUCRL
from .psrl import PPSRL, PSRL
from .swucrl2 import SWUCRL2
from .ucrl2 import PUCRL2, UCRL2
from .ucrl2b import PUCRLB, UCRL2B
from .ucrl3 import PUCRL3, UCRL3

__all__ = ["REGISTRY", "Learner", "make"]

# The order gives each learner its colour in figures, so new ones go at the end.
REGISTRY: dict[str, type[Learner]] = {
    learner.name: learner
    for learner in (
        *(PUCRL2, UCRL2),
        *(PUCRLB, UCRL2B),
        *(PUCRL3, UCRL3),
        *(PKLUCRL, KLUCRL),
        *(PPSRL, PSRL),
        *(SWUCRL2, BORL),
        *(Optimal, Uniform),
    )
}
__all__ += [learner.__name__ for learner in REGISTRY.values()]


def make(learner: Any, overrides: Mapping[str, Any] | None = None) -> Learner:
    """A learner from a spec (whose options `overrides` replace), a built-in object, or a user's own."""
    label = learner
    if isinstance(learner, str):
        target, options = specs.resolve("learner", learner, REGISTRY)
        learner = specs.call(target, {**options, **(overrides or {})})
    elif isinstance(learner, type):
        learner = specs.call(learner, {})
    if isinstance(learner, Learner):
        return learner
    label = label if isinstance(label, str) else type(learner).__name__
    return Custom(template=learner, label=label, overrides=dict(overrides or {}))
