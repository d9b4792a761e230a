"""What a folder holds already: whether it is this study's, and why stored runs no longer count.

Runs that could differ have different keys, so nothing here is needed to keep them apart. It tells users of a slip.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..files import NewerFormatError
from ..inputs.checks import InputError, printable
from ..mdp.model import PeriodicMDP
from ..version import __version__
from . import manifest
from .manifest import Cell, Manifest
from .spec import Study
from .store import Store

_ROUNDING = 1e-13
_CANCELLED = 1e-9  # the relative error of a small chance that was computed as a difference of large ones
_DUST = 1e-15  # what rounding leaves of a reward of 0, relative to the usual reward


def equal_to_rounding(one: PeriodicMDP, other: PeriodicMDP) -> bool:
    """Whether two processors could have made these from one formula. A long run tells the least chances apart."""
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
        for folder, text in manifest.all_texts(root).items():
            try:
                sweep = manifest.parse(text, folder)
            except NewerFormatError:
                raise
            except InputError as error:
                self.damage.append(str(error))
                continue
            if any(map(self._has_runs, sweep.cells)):
                yield manifest.own_folder(root, text), sweep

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

    def model(self, name: str, label: str | None, mdp: PeriodicMDP) -> PeriodicMDP:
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
