"""The learners, and the specs that name them."""

from collections.abc import Mapping
from typing import Any

from ..engines.play import NEVER
from ..inputs import specs
from .base import Episodic, Optimistic
from .borl import BORL
from .differentialq import DifferentialQ, PDifferentialQ
from .fixed import Fixed, Optimal, Uniform
from .imedrl import IMEDRL, PIMEDRL
from .klucrl import KLUCRL, PKLUCRL
from .learner import Learner
from .optimisticq import OptimisticQ, POptimisticQ
from .options import document
from .psrl import PPSRL, PSRL, PTSDE, TSDE
from .qlearning import PQLearning, QLearning
from .sharedpsrl import SharedPSRL
from .swucrl2 import SWUCRL2
from .tucrl import PTUCRL, TUCRL
from .ucrl2 import PUCRL2, UCRL2
from .ucrl2b import PUCRLB, UCRL2B
from .ucrl3 import PUCRL3, UCRL3
from .user import Custom, has, label_of

__all__ = ["NEVER", "REGISTRY", "Episodic", "Learner", "Optimistic", "make"]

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
        *(PTSDE, TSDE),
        *(PTUCRL, TUCRL),
        *(PIMEDRL, IMEDRL),
        *(PQLearning, QLearning),
        *(POptimisticQ, OptimisticQ),
        *(PDifferentialQ, DifferentialQ),
        Fixed,
        SharedPSRL,
    )
}
__all__ += [learner.__name__ for learner in REGISTRY.values()]
for _learner in (*REGISTRY.values(), Episodic, Optimistic):
    document(_learner)


def make(learner: object, overrides: Mapping[str, Any] | None = None) -> Learner:
    """A learner, with its options checked.

    Parameters
    ----------
    learner : spec, class or object
        A built-in one, or your own with `plan`, or with `act` and `observe`. Those methods also count in a subclass
        of a built-in learner.
    overrides : mapping, optional
        Options that replace a spec's.

    Returns
    -------
    Learner

    Examples
    --------
    >>> fp.learners.make("pucrl2:delta=0.05", {"radius": "phase"}).spec
    'pucrl2:radius=phase'
    """
    label = learner
    if isinstance(learner, str):
        target, options = specs.resolve("learner", learner, REGISTRY)
        learner = specs.call(target, {**options, **(overrides or {})})
    elif isinstance(learner, type):
        learner = specs.call(learner, {})
    if isinstance(learner, Learner) and not any(has(learner, name) for name in ("plan", "act", "observe")):
        return learner
    return Custom(template=learner, label=label if isinstance(label, str) else label_of(learner))
