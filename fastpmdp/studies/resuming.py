"""Which stored runs are a study's own.

A series is stored under a *key*: a digest of all that decides its numbers, and of nothing else. That alone keeps runs
apart. `Past` tells users of a slip, and why stored runs no longer count.
"""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..files import NewerFormatError
from ..inputs import memory
from ..inputs.checks import InputError, printable
from ..learners import Fixed, Learner
from ..mdp.model import PeriodicMDP
from ..mdp.policies import as_policy
from ..models.changing import Model, blend, pieces_of
from ..simulation.outside import Inputs
from ..simulation.probes import Probe, outdated_inputs
from ..simulation.scheduler import Job, Parcel, Scheduler
from ..simulation.setup import Setup
from ..version import __version__
from . import worker
from .folder import Cell, Manifest, Store, manifest_texts, own_folder, parse_manifest
from .pools import PROCESS_BYTES, local_pool
from .spec import Study, digest

_ROUNDING = 1e-13
_CANCELLED = 1e-9  # the relative error of a small chance that was computed as a difference of large ones
_DUST = 1e-15  # what rounding leaves of a reward of 0, relative to the usual reward


def learner_on_model(identity: str, learner: Learner, mdp: Model) -> str:
    """A fixed policy counts by the actions that it takes in this model, wherever its file lies."""
    if not isinstance(learner, Fixed):
        return identity
    table = as_policy(blend(mdp), learner.policy)
    return digest([identity, table.shape], table.astype("<f8").tobytes())


def series_key(learner: str, setup: Setup, seed: int) -> str:
    """The release counts too, since it may change what a learner does under the same options."""
    return digest([__version__, learner, setup.mdp.hash, setup.engine, seed], setup.times.astype("<i8").tobytes())


def probe_all(setups: Mapping[str, Callable[[], Setup]], jobs: int, run_bytes: int) -> dict[str, Probe]:
    """The probes by name. A learner may kill its process, so they are played apart if the runs are, by `jobs` > 0."""
    if not setups:
        return {}
    fitting = memory.jobs_that_fit(max(1, min(jobs, len(setups))), run_bytes, 0, "the largest cell", PROCESS_BYTES)
    with contextlib.closing(local_pool(fitting, apart=jobs > 0)) as pool:

        def pack(name: str) -> Parcel:
            setup = setups[name]()
            return Parcel(functools.partial(worker.probe, worker.pack(setup) if pool.remote else setup), 1, 1)

        names = {Job(name, [range(1)], functools.partial(pack, name)): name for name in setups}
        finished = Scheduler(list(names), pool, say=bool).finished()  # a worker will tell of a failure, in its turn
        probes = {names[job]: arrays["episodes"][0] for job, _, arrays in finished}
    return probes | {name: Probe("", {}, Path.cwd(), job.error) for job, name in names.items() if job.error}


def probed_key(draft: str, probe: Probe, store: Store | None) -> tuple[str, list[object]]:
    """A series' key, and what that adds to the `draft` that its settings and code give.

    Stored runs may have read more than the probe did. If that has changed, its new content leads to the next key.
    """
    marks: list[object] = [probe.digest()]
    while True:  # each pass but the last meets another stored key
        key = digest([draft, marks])
        outdated: Inputs = {}
        for block in store.blocks(key, range(sys.maxsize), {}) if store else ():
            outdated |= outdated_inputs(block.records)
        if not outdated:
            return key, marks
        marks.append(outdated)


def foreign_inputs(records: Array) -> str | None:
    """Why a worker's runs must not be stored, if they have read something else than they would have here."""
    names = printable(", ".join(outdated_inputs(records)), 200)
    return f"its runs found something else in {names} than the sweep finds now" if names else None


def equal_to_rounding(one: Model, other: Model) -> bool:
    """Whether two processors could have made these from one formula."""
    ours, theirs = pieces_of(one), pieces_of(other)
    if type(one) is not type(other) or len(ours) != len(theirs) or getattr(one, "at", ()) != getattr(other, "at", ()):
        return False
    return all(_are_close(*pair) for pair in set(zip(ours, theirs, strict=True)))


def _are_close(one: PeriodicMDP, other: PeriodicMDP) -> bool:
    """A long run tells the least chances apart."""
    if any(getattr(one, name) != getattr(other, name) for name in ("noise", "start", "labels")):
        return False
    ours, theirs = one.outcomes(), other.outcomes()
    if one.rewards.shape != other.rewards.shape:
        return False
    if not (np.array_equal(ours.pair, theirs.pair) and np.array_equal(ours.successor, theirs.successor)):
        return False
    if (np.abs(ours.probability - theirs.probability) > np.minimum(_ROUNDING, _CANCELLED * ours.probability)).any():
        return False
    sizes = np.abs(ours.reward[ours.reward != 0])
    dust = _DUST * np.median(sizes) if sizes.size else 0  # the median, so that a huge penalty hides no change
    rewards = [np.append(outcomes.reward, mdp.reward_range) for outcomes, mdp in ((ours, one), (theirs, other))]
    return np.allclose(rewards[0], rewards[1], rtol=_ROUNDING, atol=dust)


def _difference(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    """How one `Study.only_model` differs from another, in words. What either grid varies is free to."""
    if then["source"] != now["source"]:
        return f"another model: {then['source']}, and now {now['source']}"
    for key in then["options"] | now["options"]:
        was = then["options"].get(key)
        value = now["options"].get(key)
        if was != value and key not in then["varied"] + now["varied"]:
            return f"a model that has changed: {key} was {was}, and is {value}"
    return None


def _task(cell: Cell) -> tuple[object, ...]:
    """A probe differs with the model and the horizon too, which are no edits to the learner."""
    return repr(cell), cell.settings[0]["model_hash"], cell.settings[0]["horizon"]


class Past:
    """The sweeps of a folder that stored any runs. It only reads, and without a folder it is empty.

    A study is accepted if it agrees with any one of them, so two that began at once can both go on.
    """

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.damage: list[str] = []
        self.stored = store.keys() if store else set()
        self.sweeps = dict(self._read(store.folder)) if store else {}
        # Another release's runs are never continued, so its models need not be today's.
        self.current = [sweep for sweep in self.sweeps.values() if sweep.version == __version__]
        used = set().union(*map(self._hashes_with_runs, self.current))
        self.hashes: dict[str, set[str]] = defaultdict(set)
        for sweep in self.current:
            for name, model_hash in sweep.models.items():
                if model_hash in used:
                    self.hashes[name].add(model_hash)

    def _read(self, root: Path) -> Iterator[tuple[Path, Manifest]]:
        for folder, text in manifest_texts(root).items():
            try:
                sweep = parse_manifest(text, folder)
            except NewerFormatError:
                raise
            except InputError as error:
                self.damage.append(str(error))
                continue
            if any(map(self._has_runs, sweep.cells)):
                yield own_folder(root, text), sweep

    def _has_runs(self, cell: Cell) -> bool:
        return not self.stored.isdisjoint(cell.keys)

    def _hashes_with_runs(self, sweep: Manifest) -> Iterator[str]:
        for cell in sweep.cells:
            for key, settings in zip(cell.keys, cell.settings, strict=True):
                if key in self.stored:
                    yield settings["model_hash"]

    def _refusal(self, reason: str) -> InputError:
        assert self.store
        return InputError(
            f"{self.store.folder} holds {printable(reason, 300)}; it was left as it is, so choose another folder"
        )

    def check(self, study: Study) -> None:
        """Refuse a folder with another seed or another `[model]`."""
        seeds = [sweep.study.get("seed", 0) for sweep in self.sweeps.values()]
        if seeds and study.seed not in seeds:
            raise self._refusal(f"results from seed {int(seeds[0])}, and this study has seed {study.seed}")
        now = study.only_model()
        if now is None:  # listed models may come and go
            return
        differences = [sweep.only_model and _difference(sweep.only_model, now) for sweep in self.current]
        if differences and all(differences):
            raise self._refusal(f"results from {differences[0]}")

    def model(self, name: str, label: str | None, mdp: Model) -> Model:
        """The model to play: the folder's own copy, if this one differs from it by rounding alone."""
        stored = self.hashes.get(name)
        if not self.store or not stored or mdp.hash in stored:
            return mdp
        for model_hash in sorted(stored):
            with contextlib.suppress(InputError):  # it was too large to be stored
                if equal_to_rounding(copy := self.store.model(model_hash), mdp):
                    return copy
        model = f"the model {label}," if label else "a model"
        raise self._refusal(f"results from {model} whose transitions, rewards or settings have since changed")

    def notes(self, cells: list[Cell]) -> list[str]:
        """What is damaged, and why cells that have stored runs are computed again."""
        notes = list(self.damage)
        if self.sweeps and not self.current:
            folder, sweep = next(iter(self.sweeps.items()))
            notes.append(
                f"The stored runs are those of fastpmdp {sweep.version}, so the study is computed again. "
                f"They are kept, and open as {folder}"
            )
        identities = defaultdict(set)
        for sweep in self.current:
            for cell in filter(self._has_runs, sweep.cells):
                identities[_task(cell)].add(cell.identity)
        edited = [cell for cell in cells if cell.identity not in identities.get(_task(cell), {cell.identity})]
        for label in dict.fromkeys(cell.learner for cell in edited):
            notes.append(
                f"The cells of {printable(label, 100)} are computed again: it was edited since its runs were stored, "
                "or cannot be shown to be the same."
            )
        return notes
