"""The runs in a study's folder.

    cells/KEY/FIRST-STOP.npz       the runs FIRST … STOP - 1 of one series, in blocks
    models/HASH.npz                the models whose diameter a report can afford

Files appear whole and never change, and equal names hold equal numbers, so writers need no locks.
"""

import contextlib
import io
import json
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..files import SIGNS_OF_DAMAGE, NewerFormatError, atomic, check_version, discard, write_npz
from ..inputs.checks import InputError, PathLike, printable
from ..mdp.model import PeriodicMDP, load_model

FORMAT = 4
T = TypeVar("T")
_RUNS = re.compile(r"(\d+)-(\d+)\.np[yz]")
_PAUSES = (0.01, 0.1, 0.5, 2.0)  # seconds between tries at a read that fails
_ABANDONED = 3600  # seconds after which a half-written draft has no writer
_MAX_RESCANS = 100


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


def _parse(source: Path | io.BytesIO, path: Path, wanted: range) -> Iterator[Block]:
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


def _read(path: Path, wanted: range, damaged: dict[Path, str]) -> Iterator[Block]:
    """A file's blocks. It is damaged only if all its bytes could be read, and are wrong.

    zipfile reports a failed read as damage. So after any error we fetch the bytes ourselves, and go on in memory.
    """
    with contextlib.suppress(*SIGNS_OF_DAMAGE):
        for block in _parse(path, path, wanted):
            yield block
            wanted = range(block.runs.stop, wanted.stop)
        return
    content = io.BytesIO(persistently(path.read_bytes))
    try:
        yield from _parse(content, path, wanted)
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
                    for block in _read(path, wanted, damaged):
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

    def model(self, model_hash: str) -> PeriodicMDP:
        """The stored copy of a model. InputError if there is none, or it is damaged."""
        path = self.model_path(model_hash)
        with contextlib.suppress(InputError, OSError):
            return load_model(path)
        with contextlib.suppress(FileNotFoundError):
            persistently(path.read_bytes)  # wait out a failing disk, which the reader may take for damage
        return load_model(path)
