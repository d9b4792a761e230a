"""The names under which runs are stored: digests of all that decides their numbers, and of nothing else."""

import hashlib
import json
from typing import Any

from ..learners import Fixed, Learner
from ..mdp.model import PeriodicMDP
from ..mdp.policies import as_policy
from ..simulation.outside import fingerprint
from ..simulation.setup import Setup
from ..version import __version__

_DIGITS = 24


def digest(content: object, data: bytes = b"") -> str:
    text = json.dumps(content, sort_keys=True, default=fingerprint)
    return hashlib.sha256(text.encode() + data).hexdigest()[:_DIGITS]


def of_learner(learner: Learner, arguments: dict[str, Any]) -> str:
    """Every option counts, the defaults too, so `pucrl2` and `pucrl2:delta=0.05` are one learner.

    A user's own learner counts by its code, by all that it holds, and by the `arguments` that it was made with.
    """
    name = learner.spec.partition(":")[0]
    options = learner.options()
    if isinstance(learner, Fixed):
        options = options | {"policy": None}  # see `on_model`
    if learner.code():
        return digest([name, arguments, fingerprint(*learner.code(), options)])
    return digest([name, options])


def on_model(identity: str, learner: Learner, mdp: PeriodicMDP) -> str:
    """A fixed policy counts by the actions that it takes in this model, wherever its file lies."""
    if not isinstance(learner, Fixed):
        return identity
    table = as_policy(mdp, learner.policy)
    return digest([identity, table.shape], table.astype("<f8").tobytes())


def of_series(learner: str, setup: Setup, seed: int) -> str:
    """The release counts too, since it may change what a learner does under the same options."""
    return digest([__version__, learner, setup.mdp.hash, setup.engine, seed], setup.times.astype("<i8").tobytes())
