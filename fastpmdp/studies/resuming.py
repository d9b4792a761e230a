"""What a folder holds already: whether it is this study's, and which of its runs each series may continue.

Runs that could differ get different keys, so no sweep, shard or reader can mix them. Format 1 left the user's
code out of the key. Such a series keeps its key, and is claimed by the code that first resumes it.
"""

import functools
import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import learners
from ..inputs.checks import InputError, printable
from ..io.files import NewerFormatError
from ..io.model_files import load_model
from ..learners import Learner
from ..mdp.model import PeriodicMDP
from ..simulation.runs import Setup, solution_of
from .entries import ModelEntry, Options
from .spec import Study
from .store import Store

_ROUNDING = 1e-13
_SUBCLASS = "subclass"  # the claim on runs that a subclass stored under the key of its built-in parent


class Variant(NamedTuple):
    """A learner at one point of the grid, with the digests of its state and code where it has any."""

    label: str
    point: Options
    learner: Learner
    state: str
    code: str


def _key(model_hash: str, name: object, setup: Setup, seed: int) -> str:
    digest = hashlib.sha256(json.dumps([model_hash, name, setup.engine, seed], sort_keys=True).encode())
    digest.update(setup.times.astype("<i8").data)
    return digest.hexdigest()[:24]


def _equal_to_rounding(one: PeriodicMDP, other: PeriodicMDP) -> bool:
    if (one.rewards.shape, one.noise, one.start) != (other.rewards.shape, other.noise, other.start):
        return False
    sizes = np.abs(one.rewards[one.allowed & (one.rewards != 0)])
    slack = _ROUNDING * np.median(sizes) if sizes.size else 0  # the median, so that a huge penalty hides no change
    return bool(
        abs(one.matrix - other.matrix).max() <= _ROUNDING
        and np.allclose(one.rewards, other.rewards, rtol=_ROUNDING, atol=slack)
        and np.allclose(one.reward_range, other.reward_range, rtol=_ROUNDING, atol=slack)
    )


class Past:
    """Reads a folder, if there is one, and changes nothing until `claim`. notes: what the user should be told."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.notes: dict[str, None] = {}
        self.origins = store.origins() if store else {}
        self.families = {origin.get("family") for origin in self.origins.values()}
        self.claims: dict[str, str] = {}
        self.subclasses: set[str] = set()
        self.sharers: dict[str, set[str]] = {}  # the learners that had each key of format 1
        self._models: dict[str, dict[str, dict[str, list[str]]]] = {}
        if store and store.manifest.exists():
            try:
                self._find_subclasses(store.read_manifest()["cells"])
            except NewerFormatError:
                raise
            except InputError as error:
                self.notes[str(error)] = None

    def _find_subclasses(self, cells: list[dict[str, Any]]) -> None:
        """In format 1 a subclass shared its parent's key, and the runs there are those of whichever came first."""
        first: dict[str, bool] = {}
        for cell in cells:
            settings, name = cell["settings"][0], cell["learner"].partition(":")[0].strip().lower()
            inherits = (
                name not in learners.REGISTRY
                and name.partition(".")[0] != "fastpmdp"
                and "max_sweeps" in settings["options"]
            )
            if settings["version"] == "0.1.0":
                self.subclasses |= {cell["learner"]} if inherits else set()
                for key in cell["keys"]:
                    first.setdefault(key, inherits)
                    self.sharers.setdefault(key, set()).add(cell["learner"])
        self.claims = {key: _SUBCLASS for key, inherits in first.items() if inherits and key in self.origins}

    def _refuse(self, reason: str) -> InputError:
        folder = self.store and self.store.folder
        return InputError(f"{folder} holds {printable(reason, 300)}; it was left as it is, so choose another folder")

    def check(self, study: Study) -> None:
        """Refuse a folder with another seed, or with another `[model]`. Listed models may come and go."""
        entry = study.models[0]
        defaults, varied = entry.defaults(), study.model_keys(entry)
        single = [old for old in self.origins.values() if not old.get("listed")]
        for old in self.origins.values():
            if old["seed"] != study.seed:
                raise self._refuse(f"results from seed {old['seed']}, and this study has seed {study.seed}")
        for old in () if study.listed or len(single) < len(self.origins) else single:
            if old["source"] != entry.source:
                raise self._refuse(f"results from another model: {old['source']}, and now {entry.source}")
            then, now = defaults | old["options"], defaults | entry.options
            for key in (then | now).keys() - {*old["varied"], *varied}:
                if then.get(key) != now.get(key):
                    change = f"{key} was {then.get(key)}, and is {now.get(key)}"
                    raise self._refuse(f"results from a model that has changed: {change}")

    def model_hash(self, entry: ModelEntry, point: Options, instance: int, mdp: PeriodicMDP) -> str:
        """What the folder calls this model: a stored hash, if the two differ by rounding alone."""
        defaults = entry.defaults() if self.origins else {}

        def identity(options: Options, instance: int) -> str:
            return repr((sorted((defaults | options).items()), instance))

        if entry.source not in self._models:
            index = self._models[entry.source] = {}
            for key, old in self.origins.items():
                if old["source"] == entry.source:
                    hashes = index.setdefault(identity(old["options"], old["instance"]), {})
                    hashes.setdefault(old["model_hash"], []).append(key)
        stored = self._models[entry.source].get(identity(entry.options | point, instance), {})
        for old_hash, keys in stored.items():
            if old_hash != mdp.hash and not self._same_model(old_hash, keys, mdp):
                name = f"the model {entry.label}," if entry.label else "a model"
                raise self._refuse(f"results from {name} whose transitions, rewards or settings have since changed")
        return min(stored, default=mdp.hash)

    def _same_model(self, old_hash: str, keys: list[str], mdp: PeriodicMDP) -> bool:
        assert self.store
        try:
            return _equal_to_rounding(load_model(self.store.model_path(old_hash)), mdp)
        except InputError:  # too large to have been stored, or damaged
            pass
        if all("family" in self.origins[key] for key in keys) or not self._explains(keys, mdp):
            return False
        note = (
            "The folder has no copy of a model whose hash has changed. It gives the stored regrets, so they are kept."
        )
        self.notes[note] = None
        return True

    def _explains(self, keys: list[str], mdp: PeriodicMDP) -> bool:
        """Whether the regrets of stored runs follow from their visits and this model's gain, rewards and gaps."""
        assert self.store
        solution, checked = solution_of(mdp), False
        for key in keys:
            for _, header, _, block in self.store.blocks(key, range(2**62), {}):
                if block["visits"].shape[1:] != mdp.rewards.shape:
                    return False
                visits, horizon = block["visits"][0], header["times"][-1]
                played = visits > 0
                earned = visits[played] @ mdp.rewards[played]
                found = [horizon * solution.gain - earned, visits[played] @ solution.gaps[played]]
                stored = [block["regret"][0, -1], block["gap_regret"][0, -1]]
                scale = horizon * abs(solution.gain) + visits[played] @ np.abs(mdp.rewards[played])
                if not np.isfinite(scale) or not np.allclose(found, stored, rtol=1e-10, atol=1e-10 * scale):
                    return False
                checked = True
                break
        return checked

    def _claimant(self, key: str) -> set[str]:
        stored = self.store.claims(key) if self.store and key in self.origins else set()
        return stored | ({self.claims[key]} if key in self.claims else set())

    def _adopted(self, variant: Variant, key: str, key_of: Callable[[object], str]) -> str | None:
        """The key under which format 1 stored the runs of a user's learner, if they are this code's to continue."""
        learner = variant.learner
        if key in self.origins and self._claimant(key) <= {variant.code}:
            return key
        # A subclass was stored under its spec, which is its own only with a name of its own. Its `plan` was ignored.
        if learner.code() != (type(learner),) or variant.state or hasattr(learner, "plan"):
            return None
        if learner.name in learners.REGISTRY or (key := key_of(learner.spec)) not in self.origins:
            return None
        assert self.store
        claims = self.store.claims(key)
        return key if claims == {variant.code} or (not claims and self.sharers.get(key) == {variant.label}) else None

    def keys(self, variant: Variant, setup: Setup, model_hash: str, seed: int) -> tuple[str, str]:
        """The key of a series, and that of its family: those of the same cell before and after any edit."""
        key_of = functools.partial(_key, model_hash, setup=setup, seed=seed)
        name, former = variant.learner.identity(), variant.learner.former_identity()
        if variant.state or former is not None:
            name = {"identity": name, "state": variant.state}
        key = bare = key_of(name)
        family, claimant = key_of({"label": variant.label, "point": variant.point}), self._claimant(bare)
        if variant.code and (adopted := self._adopted(variant, bare, key_of)):
            key, self.claims[adopted] = adopted, variant.code
        elif variant.code or claimant:
            key = key_of({"key": bare, "code": variant.code})
        if key in self.origins:
            return key, family
        if _SUBCLASS in claimant or variant.label in self.subclasses:
            why = "fastpmdp 0.1.0 did not keep the runs of a subclass apart from those of its parent"
        elif (
            family in self.families
            or claimant
            or (variant.code and self._claimant(key_of(variant.learner.spec)) - {_SUBCLASS})
        ):
            why = "it was edited since its runs were stored" + ", or Python's version has changed" * bool(variant.code)
        elif former is not None and key_of(former) in self.origins:
            why = "its numbers have changed since fastpmdp 0.1.0, which stored its runs"
        else:
            return key, family
        self.notes[f"The cells of {printable(variant.label, 100)} are computed again: {why}."] = None
        return key, family

    def claim(self) -> None:
        """Record whose the unmarked series of format 1 are, so that an edit is noticed from now on."""
        assert self.store
        for key, code in self.claims.items():
            self.store.claim(key, code)
            if self.store.claims(key) != {code}:
                raise InputError(f"another sweep is resuming {self.store.folder} with other code for the same learner")
