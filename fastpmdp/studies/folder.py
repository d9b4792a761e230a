"""A study's folder: what each sweep of it was, and the runs.

    study.json                     the latest sweep: its study, and the keys of its cells
    sweeps/ID/study.json           every different sweep, so that none is lost to a later one
    cells/KEY/FIRST-STOP.npz       the runs FIRST … STOP - 1 of one series, in blocks
    models/HASH.npz                the models that are small enough

Files of runs appear whole and never change, and equal names hold the same runs, so writers need no locks.
"""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..analysis.study import spelled_value, split
from ..arrays import Array
from ..files import SIGNS_OF_DAMAGE, NewerFormatError, atomic, check_version, discard, write_npz
from ..inputs import checks
from ..inputs.checks import InputError, PathLike, printable
from ..models.changing import Model, load_model
from ..simulation.old_formats import former_label

FORMAT = 4
T = TypeVar("T")
_RUNS = re.compile(r"(\d+)-(\d+)\.np[yz]")
_PAUSES = (0.01, 0.1, 0.5, 2.0)  # seconds between tries at a read that fails
_ABANDONED = 3600  # seconds after which a half-written draft has no writer
_MAX_RESCANS = 100
MANIFEST = "study.json"
SWEEPS = "sweeps"
_ID_DIGITS = 12


class Block(NamedTuple):
    """header: the checkpoints `times`, and the `version` that made the runs. records: one for each of `runs`."""

    header: dict[str, Any]
    runs: range
    records: Array


def as_records(arrays: dict[str, Array]) -> Array:
    """The per-run arrays of a result, as one record per run."""
    fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    records = np.empty(len(arrays["episodes"]), fields)
    for name, array in arrays.items():
        records[name] = array
    return records


def gaps(wanted: range, held: Iterable[range]) -> list[range]:
    """The parts of `wanted` that no range in `held` covers."""
    found = []
    start = wanted.start
    for runs in sorted(held, key=lambda runs: runs.start):
        found.append(range(start, min(runs.start, wanted.stop)))
        start = max(start, runs.stop)
    found.append(range(start, wanted.stop))
    return [runs for runs in found if runs]


def persistently(read: Callable[[], T]) -> T:
    """A network disk fails a read now and then. Only an error that lasts is passed on."""
    for pause in _PAUSES:
        try:
            return read()
        except (FileNotFoundError, NotADirectoryError):
            raise
        except OSError:
            time.sleep(pause)
    return read()


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(persistently(lambda: os.listdir(folder)))
    except FileNotFoundError:
        return []


def _runs_in(name: str) -> range:
    match = _RUNS.fullmatch(name)
    return range(int(match[1]), int(match[2])) if match else range(0)


def _name(runs: range) -> str:
    return f"{runs.start}-{runs.stop}"


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)  # read whole, which tests its checksum


def _parse_blocks(source: Path | io.BytesIO, path: Path, wanted: range) -> Iterator[Block]:
    with zipfile.ZipFile(source) as archive:
        try:
            check_version(_array(archive, "format_version.npy").tolist(), FORMAT)
        except NewerFormatError as error:
            raise NewerFormatError(f"{path}: {error}") from error
        header = json.loads(str(_array(archive, "header.npy")))
        if header["key"] != path.parent.name or gaps(_runs_in(path.name), map(_runs_in, archive.namelist())):
            raise ValueError("it does not hold the runs that its name says")
        for name in archive.namelist():
            held = _runs_in(name)
            runs = range(max(wanted.start, held.start), min(wanted.stop, held.stop))
            if runs:
                yield Block(header, runs, _array(archive, name)[runs.start - held.start : runs.stop - held.start])
                wanted = range(runs.stop, wanted.stop)


def _read_blocks(path: Path, wanted: range, damaged: dict[Path, str]) -> Iterator[Block]:
    """A file's blocks. It is damaged only if all its bytes could be read, and are wrong.

    zipfile reports a failed read as damage. So after any error we fetch the bytes ourselves, and go on in memory.
    """
    with contextlib.suppress(*SIGNS_OF_DAMAGE):
        for block in _parse_blocks(path, path, wanted):
            yield block
            wanted = range(block.runs.stop, wanted.stop)
        return
    content = io.BytesIO(persistently(path.read_bytes))
    try:
        yield from _parse_blocks(content, path, wanted)
    except NewerFormatError:
        raise
    except SIGNS_OF_DAMAGE as error:
        damaged[path] = printable(error, 150)


def _uncache(path: Path) -> None:
    """Hint that a file will not be read soon. The next write reuses its pages, which is faster than taking new ones."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)

    def keys(self) -> set[str]:
        """The series that have been begun."""
        return set(names_in(self.folder / "cells"))

    def files(self, key: str) -> dict[Path, range]:
        """A series' files with their runs: by first run, and the longest first."""
        folder = self.folder / "cells" / key
        found = [(folder / name, _runs_in(name)) for name in names_in(folder) if _runs_in(name)]
        return dict(sorted(found, key=lambda item: (item[1].start, -item[1].stop)))

    def save(self, key: str, block: Block) -> None:
        name = _name(block.runs)
        path = self.folder / "cells" / key / f"{name}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_npz(path, FORMAT, {"header": json.dumps(block.header | {"key": key}), name: block.records})
        except PermissionError:
            if not path.exists():  # else another sweep has saved the same runs, and on Windows holds them open
                raise

    def blocks(self, key: str, wanted: range, damaged: dict[Path, str]) -> Iterator[Block]:
        """Each stored run in `wanted` once, in order. Bad files are added to `damaged`, with the cause."""
        for _ in range(_MAX_RESCANS):
            with contextlib.suppress(FileNotFoundError):  # another shard has merged the file meanwhile
                for path, held in self.files(key).items():
                    if path in damaged or held.stop <= wanted.start or held.start >= wanted.stop:
                        continue
                    for block in _read_blocks(path, wanted, damaged):
                        yield block
                        wanted = range(block.runs.stop, wanted.stop)
                return
        raise OSError(f"the files in {self.folder / 'cells' / key} vanished {_MAX_RESCANS} times while being read")

    def merge(self, key: str, runs: int) -> None:
        """Join a series' files if they hold all its runs. That is only tidier, so it is skipped if it fails."""
        files = self.files(key)
        whole = range(max([runs, *(held.stop for held in files.values())]))
        if len(files) < 2 or gaps(whole, files.values()):
            return
        target = self.folder / "cells" / key / f"{_name(whole)}.npz"
        with contextlib.suppress(OSError, InputError):
            self._write_merged(key, whole, target)
            _uncache(target)
            for path in files.keys() - {target}:
                discard(path)

    def _write_merged(self, key: str, whole: range, target: Path) -> None:
        """Only one block is in memory at a time."""
        with atomic(target) as file, zipfile.ZipFile(file, "w") as archive:

            def add(name: str, array: object) -> None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array))

            written: list[range] = []
            for block in self.blocks(key, whole, {}):
                if not written:
                    add("format_version", FORMAT)
                    add("header", json.dumps(block.header))
                add(_name(block.runs), block.records)
                written.append(block.runs)
            if gaps(whole, written):
                raise InputError("a file is damaged, which the next sweep will mend")

    def drop_drafts(self, key: str) -> None:
        """Delete what a killed sweep was writing."""
        for draft in (self.folder / "cells" / key).glob(".*.tmp"):
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED:
                    discard(draft)

    def model_path(self, model_hash: str) -> Path:
        return self.folder / "models" / f"{model_hash[:24]}.npz"

    def model(self, model_hash: str) -> Model:
        """The stored copy of a model. InputError if there is none, or it is damaged."""
        path = self.model_path(model_hash)
        with contextlib.suppress(InputError, OSError):
            return load_model(path)
        with contextlib.suppress(FileNotFoundError):
            persistently(path.read_bytes)  # wait out a failing disk, which the reader may take for damage
        return load_model(path)


def place(label: str, point: dict[str, Any]) -> str:
    """For a message: "pucrl2 at period=4"."""
    values = ", ".join(f"{key}={spelled_value(value)}" for key, value in point.items())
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
    """

    study: dict[str, Any]
    runs: int
    grid: list[str]
    cells: list[Cell]
    models: dict[str, str] = field(default_factory=dict)
    only_model: dict[str, Any] | None = None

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
    for cell in old.cells:
        _, varied = split(cell.point)
        label = former_label(cell.learner, cell.settings[0]["options"], old.version, varied)
        settings = [each | {"learner": label} for each in cell.settings]
        # Two specs for the same learner may now read the same.
        cells[repr((label, cell.point))] = dataclasses.replace(cell, learner=label, settings=settings)
    study = old.study | {"learners": list(dict.fromkeys(cell.learner for cell in cells.values()))}
    return dataclasses.replace(old, study=study, cells=list(cells.values()))


def manifest_text(folder: Path) -> bytes | None:
    try:
        return persistently((folder / MANIFEST).read_bytes)
    except (FileNotFoundError, NotADirectoryError):
        return None


def parse_manifest(text: bytes, folder: Path) -> Manifest:
    """The manifest in `text`, which was read from `folder`."""
    try:
        stored = json.loads(text)
        check_version(stored["format_version"], FORMAT)
        content = stored["content"]
        if stored["checksum"] != _checksum(content):
            raise ValueError("its checksum is wrong")
        manifest = Manifest(**content | {"cells": [Cell(**cell) for cell in content["cells"]]})
    except NewerFormatError as error:
        raise NewerFormatError(f"{folder / MANIFEST}: {error}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged ({error}); the same sweep writes it again") from error
    return manifest if stored["format_version"] == FORMAT else _relabelled(manifest)


def own_folder(root: Path, text: bytes) -> Path:
    """Where a sweep stays, whatever is swept after it."""
    return root / SWEEPS / hashlib.sha256(text).hexdigest()[:_ID_DIGITS]


def root_of(folder: Path) -> Path:
    """The folder that holds the runs, given itself or the own folder of one of its sweeps."""
    whole = folder.resolve()
    is_one_sweep = whole.parent.name == SWEEPS and re.fullmatch(f"[0-9a-f]{{{_ID_DIGITS}}}", whole.name)
    return whole.parents[1] if is_one_sweep and not (whole / "cells").exists() else folder


def manifest_texts(root: Path) -> dict[Path, bytes]:
    """The different manifests of a folder, by where they lie. The latest comes first."""
    found: dict[bytes, Path] = {}
    for folder in [root, *(root / SWEEPS / name for name in names_in(root / SWEEPS))]:
        text = manifest_text(folder)
        if text is not None:
            found.setdefault(text, folder)
    return {folder: text for text, folder in found.items()}


def _write_text(folder: Path, text: bytes, name: str = MANIFEST) -> None:
    if manifest_text(folder) != text:  # shards need not replace a file that the others are reading
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(folder / name) as file:
            file.write(text)


def write_manifest(root: Path, text: bytes) -> None:
    """Make this the folder's latest sweep. The file that it replaces is kept, whatever that holds."""
    previous = manifest_text(root)
    if previous is not None and previous != text:
        try:
            parse_manifest(previous, root)
        except NewerFormatError:
            raise
        except InputError:
            _write_text(own_folder(root, previous), previous, "unreadable.json")
        else:
            _write_text(own_folder(root, previous), previous)
    _write_text(own_folder(root, text), text)
    _write_text(root, text)
