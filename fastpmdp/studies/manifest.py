"""What each sweep of a folder was: its study, and the keys of its cells.

study.json               the latest sweep
sweeps/ID/study.json     every different sweep, so that none is lost to a later one
"""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..analysis.study import split
from ..files import NewerFormatError, atomic, check_version
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..simulation.old_formats import former_label
from .store import FORMAT, names_in, persistently

NAME = "study.json"
SWEEPS = "sweeps"
_ID_DIGITS = 12


def place(label: str, point: dict[str, Any]) -> str:
    """For a message: "pucrl2 at period=4"."""
    values = ", ".join(f"{key}={specs.spell(value)}" for key, value in point.items())
    return checks.printable(f"{label} at {values}" if point else label, 200)


@dataclass(eq=False)
class Cell:
    """One learner at one point of the grid. It has one series of runs for each instance of the model.

    learner: the spec as given, or an object's label. point: the values of the grid keys that apply to it.
    keys, settings: for each instance, the name of its series and the `settings` of its result.
    identity: a digest of the learner's options and code.
    """

    learner: str
    point: dict[str, Any]
    keys: list[str]
    settings: list[dict[str, Any]]
    identity: str = ""

    def __repr__(self) -> str:
        return place(self.learner, self.point)


@dataclass(frozen=True)
class Manifest:
    """study: as given, with objects replaced by their labels. grid: the keys that tell a learner's cells apart.

    models: the hash of each model, by `ModelEntry.name`. only_model: what `[model]` says, if the study has one.
    renamed: the labels of an earlier release that mean something else today, by their label today.
    """

    study: dict[str, Any]
    runs: int
    grid: list[str]
    cells: list[Cell]
    models: dict[str, str] = field(default_factory=dict)
    only_model: dict[str, Any] | None = None
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> str:
        return self.cells[0].settings[0]["version"]

    def text(self) -> bytes:
        """As a file. An object's options can be anything, and are then only described."""
        content = {name: getattr(self, name) for name in ("study", "runs", "grid", "models", "only_model")}
        content["cells"] = [vars(cell) for cell in self.cells]
        content = json.loads(json.dumps(content, default=checks.shown))
        return json.dumps({"format_version": FORMAT, "checksum": _checksum(content), "content": content}).encode()


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _relabelled(old: Manifest) -> Manifest:
    """A manifest of an earlier format, whose learners are named as they would be today."""
    cells: dict[str, Cell] = {}
    renamed = {}
    for cell in old.cells:
        _, varied = split(cell.point)
        label = former_label(cell.learner, cell.settings[0]["options"], old.version, varied)
        if label != cell.learner:
            renamed[label] = cell.learner
        settings = [each | {"learner": label} for each in cell.settings]
        # Two specs for the same learner may now read the same.
        cells[repr((label, cell.point))] = dataclasses.replace(cell, learner=label, settings=settings)
    study = old.study | {"learners": list(dict.fromkeys(cell.learner for cell in cells.values()))}
    return dataclasses.replace(old, study=study, cells=list(cells.values()), renamed=renamed)


def content_of(folder: Path) -> bytes | None:
    try:
        return persistently((folder / NAME).read_bytes)
    except (FileNotFoundError, NotADirectoryError):
        return None


def parse(text: bytes, folder: Path) -> Manifest:
    """The manifest in `text`, which was read from `folder`."""
    try:
        stored = json.loads(text)
        check_version(stored["format_version"], FORMAT)
        content = stored["content"]
        if stored["checksum"] != _checksum(content):
            raise ValueError("its checksum is wrong")
        manifest = Manifest(**content | {"cells": [Cell(**cell) for cell in content["cells"]]})
    except NewerFormatError as error:
        raise NewerFormatError(f"{folder / NAME}: {error}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder / NAME} is damaged ({error}); the same sweep writes it again") from error
    return manifest if stored["format_version"] == FORMAT else _relabelled(manifest)


def own_folder(root: Path, text: bytes) -> Path:
    """Where a sweep stays, whatever is swept after it."""
    return root / SWEEPS / hashlib.sha256(text).hexdigest()[:_ID_DIGITS]


def root_of(folder: Path) -> Path:
    """The folder that holds the runs, given itself or the own folder of one of its sweeps."""
    whole = folder.resolve()
    is_one_sweep = whole.parent.name == SWEEPS and re.fullmatch(f"[0-9a-f]{{{_ID_DIGITS}}}", whole.name)
    return whole.parents[1] if is_one_sweep and not (whole / "cells").exists() else folder


def all_texts(root: Path) -> dict[Path, bytes]:
    """The different manifests of a folder, by where they lie. The latest comes first."""
    found: dict[bytes, Path] = {}
    for folder in [root, *(root / SWEEPS / name for name in names_in(root / SWEEPS))]:
        text = content_of(folder)
        if text is not None:
            found.setdefault(text, folder)
    return {folder: text for text, folder in found.items()}


def _write(folder: Path, text: bytes, name: str = NAME) -> None:
    if content_of(folder) != text:  # shards need not replace a file that the others are reading
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(folder / name) as file:
            file.write(text)


def write(root: Path, text: bytes) -> None:
    """Make this the folder's latest sweep. The file that it replaces is kept, whatever that holds."""
    previous = content_of(root)
    if previous is not None and previous != text:
        try:
            parse(previous, root)
        except NewerFormatError:
            raise
        except InputError:
            _write(own_folder(root, previous), previous, "unreadable.json")
        else:
            _write(own_folder(root, previous), previous)
    _write(own_folder(root, text), text)
    _write(root, text)
