"""The learners, and the specs that name them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..engines.play import NEVER
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..jit.origins import is_ours
from .base import Episodic, Optimistic
from .borl import BORL, PBORL
from .differentialq import DifferentialQ, PDifferentialQ
from .fixed import Fixed, Optimal, Uniform
from .imedrl import IMEDRL, PIMEDRL
from .klucrl import KLUCRL, PKLUCRL
from .learner import Learner
from .optimisticq import OptimisticQ, POptimisticQ
from .options import document, let_subclasses_assign, yielding
from .psrl import PPSRL, PSRL, PTSDE, TSDE
from .qlearning import PQLearning, QLearning
from .restarts import Forgetting, check_changes, check_restart
from .sharedpsrl import SharedPSRL
from .swucrl2 import PSWUCRL2, SWUCRL2
from .tucrl import PTUCRL, TUCRL
from .ucrl2 import PUCRL2, UCRL2
from .ucrl2b import PUCRLB, UCRL2B
from .ucrl3 import PUCRL3, UCRL3
from .user import Custom, Forgetful, has, label_of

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
        *(PSWUCRL2, PBORL),
    )
}
__all__ += [learner.__name__ for learner in REGISTRY.values()]
for _learner in (*REGISTRY.values(), Episodic, Optimistic):
    document(_learner)
    let_subclasses_assign(_learner)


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


def forgetting(
    learner: object, restart: float | str | None = None, window: float | None = None, changes: int | None = None
) -> Learner:
    """Your own learner, made to forget as the built-in ones do. Its own attributes keep their meaning.

    At a restart, a learner with `plan` and `reset` has its `reset` called again. Any other starts from a new copy.

    Parameters
    ----------
    learner : spec, class or object
        As for `simulate`. One that learns at every step can only restart by a schedule.
    restart : int, "jaksch" or "detect", optional
        Forget everything after each so many steps, by the published schedule, or when the data show a change.
    window : int, optional
        Plan from about so many of the latest steps.
    changes : int, optional
        The number of changes, for "jaksch".

    Returns
    -------
    Learner

    Examples
    --------
    >>> class Greedy:
    ...     def plan(self, stats, rng):
    ...         return (stats.reward_sums / (stats.visits + 1) + 1 / (stats.visits + 1)).argmax(axis=2)
    >>> result = fp.simulate("shifting_cosine", fp.forgetting(Greedy(), restart=1000), horizon=4000, runs=2)
    >>> result.learner, result.restarts.tolist()
    ('Greedy with restart=1000', [3, 3])
    """
    made = make(learner)
    how = Forgetting(
        None if restart is None else check_restart("restart", restart),
        None if changes is None else check_changes("changes", changes),
        None if window is None else checks.whole("window", window),
    )
    if not how.given():
        return made
    if made.how_it_forgets().given():
        raise InputError(f"{made.spec} forgets already; give all of restart, changes and window in one place")
    if isinstance(made, Fixed | Optimal | Uniform):
        raise InputError(f"{made.spec} does not learn, and so has no use for {' or '.join(how.given())}")
    if callable(made) and is_ours(type(made)):  # only what `tailored` returns
        raise InputError(f"{made.spec} is made for each problem; call fp.forgetting within its function")
    if is_ours(type(made)) and set(yielding(type(made))) >= how.given().keys():
        return dataclasses.replace(made, **how.given())
    return Forgetful(learner=made, how=how)
