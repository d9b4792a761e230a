"""A study's folder.

    study.json                     the study as last swept, with its cells
    cells/KEY/FIRST-STOP.npz       the runs FIRST … STOP - 1 of one series, in blocks
    cells/KEY/CODE.claim           the user's code that a series of format 1 was first resumed with
    models/HASH.npz                the models whose diameter the report can afford

Files appear whole and never change, and equal names hold equal numbers, so writers need no locks. The files of
a finished series are merged, into one for each version of the package that made them.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike, shown
from ..io.files import NewerFormatError, atomic, check_version, discard, patiently, read_member, reading_npz, write_npz

FORMAT = 2
_HEADER = ("format_version.npy", "header.npy")
_NAME = re.compile(r"(\d+)-(\d+)\.np[yz]")
_ABANDONED = 3600  # seconds after which a half-written draft has no writer
_MAX_RESCANS = 100


def pack(arrays: dict[str, Array]) -> Array:
    """A block: the per-run arrays of a result, as one record per run."""
    fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    block = np.empty(len(arrays["episodes"]), fields)
    for name, array in arrays.items():
        block[name] = array
    return block


def gaps(wanted: range, held: Iterable[range]) -> list[range]:
    """The parts of `wanted` that no range in `held` covers."""
    found, start = [], wanted.start
    for runs in sorted(held, key=lambda runs: runs.start):
        found.append(range(start, min(runs.start, wanted.stop)))
        start = max(start, runs.stop)
    return [runs for runs in (*found, range(start, wanted.stop)) if runs]


def _span(name: str) -> range:
    match = _NAME.fullmatch(name)
    return range(int(match[1]), int(match[2])) if match else range(0)


def _name(runs: range) -> str:
    return f"{runs.start}-{runs.stop}"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _uncache(path: Path) -> None:
    """Hint that a file will not be read soon. The next write reuses its pages, which is faster than taking new ones."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _members(files: dict[Path, range]) -> Iterator[tuple[str, bytes]]:
    """One header, and enough blocks to cover the runs of these files."""
    done = 0
    for path in files:
        with reading_npz(path) as archive:
            for name in archive.namelist():
                if _span(name).stop > done or (name in _HEADER and not done):
                    yield name, archive.read(name)
                    done = max(done, _span(name).stop)
        _uncache(path)


def _join(files: dict[Path, range]) -> None:
    whole = range(min(runs.start for runs in files.values()), max(runs.stop for runs in files.values()))
    if len(files) < 2 or gaps(whole, files.values()):
        return
    target = next(iter(files)).with_name(f"{_name(whole)}.npz")
    with atomic(target) as file, zipfile.ZipFile(file, "w") as merged:
        for name, data in _members(files):
            merged.writestr(name, data)
    _uncache(target)
    for path in files.keys() - {target}:
        discard(path)


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.manifest = self.folder / "study.json"

    def write_manifest(self, content: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        content = json.loads(json.dumps(content, default=shown))  # an object's options can be anything
        text = json.dumps({"format_version": FORMAT, "checksum": _digest(content), "content": content})
        if self.manifest.is_file() and patiently(self.manifest.read_bytes) == text.encode():
            return  # shards need not replace a file that the others are reading
        with atomic(self.manifest, "w", encoding="utf-8") as file:
            file.write(text)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise InputError(f"{self.folder} is not the folder of a sweep: it has no {self.manifest.name}")
        try:
            stored = json.loads(patiently(self.manifest.read_bytes))
            check_version(stored["format_version"], FORMAT)
            if stored["checksum"] != _digest(stored["content"]):
                raise ValueError("its checksum is wrong")
        except NewerFormatError as error:
            raise NewerFormatError(f"{self.manifest}: {error}") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{self.manifest} is damaged ({error}); the same sweep writes it again") from error
        return stored["content"]

    def model_path(self, model_hash: str) -> Path:
        return self.folder / "models" / f"{model_hash[:24]}.npz"

    def files(self, key: str) -> dict[Path, range]:
        """A series' files with their runs: by first run, and the longest first."""
        found = {path: _span(path.name) for path in (self.folder / "cells" / key).glob("*.npz")}
        return {path: runs for path, runs in sorted(found.items(), key=lambda x: (x[1].start, -x[1].stop)) if runs}

    def save(self, key: str, first: int, block: Array, header: dict[str, Any]) -> None:
        name = _name(range(first, first + len(block)))
        path = self.folder / "cells" / key / f"{name}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_npz(path, FORMAT, {"header": json.dumps(header | {"key": key}), name: block})
        except PermissionError:
            if not path.exists():  # else another sweep has saved the same runs, and holds them open
                raise

    @contextlib.contextmanager
    def _open(self, path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
        with reading_npz(path) as archive:
            check_version(read_member(archive, _HEADER[0]).tolist(), FORMAT)
            header = json.loads(str(read_member(archive, _HEADER[1])))
            if header["key"] != path.parent.name or gaps(_span(path.name), map(_span, archive.namelist())):
                raise InputError("it does not hold the runs that its name says")
            yield archive, header

    def origins(self) -> dict[str, dict[str, Any]]:
        """Where each stored series came from, by key, from the first of its files that can be read."""
        found = {}
        for folder in sorted((self.folder / "cells").glob("*")):
            for path in self.files(folder.name):
                try:
                    with self._open(path) as (_, header):
                        found[folder.name] = header["origin"]
                    break
                except NewerFormatError as error:
                    raise NewerFormatError(f"{path}: {error}") from error
                except (InputError, FileNotFoundError):
                    continue
        return found

    def claims(self, key: str) -> set[str]:
        """The digests of the code that has claimed a series of format 1."""
        return {path.stem for path in (self.folder / "cells" / key).glob("*.claim")}

    def claim(self, key: str, code: str) -> None:
        (self.folder / "cells" / key / f"{code}.claim").touch()

    def blocks(
        self, key: str, wanted: range, damaged: dict[Path, str]
    ) -> Iterator[tuple[Path, dict[str, Any], range, Array]]:
        """Each stored run in `wanted` once, in order: (file, header, runs, block). Bad files are added to `damaged`."""
        start = wanted.start
        for _ in range(_MAX_RESCANS):
            try:
                for path, held in self.files(key).items():
                    if path in damaged or held.stop <= start or held.start >= wanted.stop:
                        continue
                    try:
                        with self._open(path) as (archive, header):
                            for name in archive.namelist():
                                span = _span(name)
                                if runs := range(max(start, span.start), min(span.stop, wanted.stop)):
                                    block = read_member(archive, name)[runs.start - span.start : runs.stop - span.start]
                                    start = runs.stop
                                    yield path, header, runs, block
                    except NewerFormatError as error:
                        raise NewerFormatError(f"{path}: {error}") from error
                    except InputError as error:
                        damaged[path] = str(error)
                return
            except FileNotFoundError:  # another shard has merged it meanwhile
                continue
        raise RuntimeError(f"the files of {key} changed {_MAX_RESCANS} times while they were being read")

    def merge(self, key: str, runs: int) -> None:
        """Join a series' files if they hold all its runs. Only one block is in memory at a time."""
        for draft in (self.folder / "cells" / key).glob(".*.tmp"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > _ABANDONED:
                    discard(draft)
        files = self.files(key)
        whole = range(max([runs, *(held.stop for held in files.values())]))
        if len(files) < 2 or gaps(whole, files.values()):
            return
        # Another shard may be quicker, or hold a file open; and the next sweep will report any damage.
        with contextlib.suppress(FileNotFoundError, PermissionError, InputError):
            for _, group in itertools.groupby(files, self._version):
                _join({path: files[path] for path in group})

    def _version(self, path: Path) -> str:
        with self._open(path) as (_, header):
            return header["version"]
