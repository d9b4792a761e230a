"""Putting a report's files into a study's folder, where the user's own may lie.

A report lists what it wrote, by name and digest. The next one replaces or deletes only files that match that list.
"""

import contextlib
import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import outputs
from ..files import atomic, check_version

LIST = ".report.json"
FORMAT = 1
_SUMMARY_COLUMNS = b",instances,runs,missing,reward_mean,"  # in the first line of every release's summary.csv

Listed = set[tuple[str, str]]
"""The name and the digest of each file."""


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder to write a report into, so that one that fails leaves the last one whole."""
    draft = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder))
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, folder: Path) -> list[str]:
    """Move the draft's files into the folder, in place of the last report's. Return notes for the user."""
    new = sorted(draft.iterdir())
    notes = []
    listed = _read_list(folder)
    if not listed and _holds_summary(folder):
        notes.append(_set_aside([folder / path.name for path in new], folder))
    names = {name for name, _ in listed}
    own = {path for path in folder.iterdir() if path.name in names and (path.name, _digest(path)) in listed}

    taken = {path.name.casefold() for path in folder.iterdir() if path not in own}  # some disks ignore the case
    targets = {}
    for path in new:
        targets[path] = folder / _free_name(path, taken)
        taken.add(targets[path].name.casefold())
    written = {(target.name, _digest(path)) for path, target in targets.items()}
    _write_list(folder, listed | written)  # first, so that a kill leaves no file unlisted
    for path in own:
        path.unlink()
    for path, target in targets.items():
        path.replace(target)
        if target.name != path.name:
            notes.append(f"Your own {path.name} was left as it is. The report's is {target.name}.")
    _write_list(folder, written)
    return notes


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_list(folder: Path) -> Listed:
    """A list that is missing or damaged vouches for nothing."""
    try:
        stored = json.loads((folder / LIST).read_bytes())
        version = stored["format_version"]
        listed = {(name, digest) for name, digest in stored["files"]}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return set()
    check_version(version, FORMAT)
    return listed


def _write_list(folder: Path, listed: Listed) -> None:
    with atomic(folder / LIST) as file:
        file.write(json.dumps({"format_version": FORMAT, "files": sorted(listed)}).encode())


def _holds_summary(folder: Path) -> bool:
    path = folder / "summary.csv"
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return _SUMMARY_COLUMNS in file.readline()


def _set_aside(paths: list[Path], folder: Path) -> str:
    """Keep the files of a report that has no list. Left in place, they would pass for the new one's."""
    kept = outputs.numbered_folder(folder / outputs.EARLIER)
    for path in paths:
        if path.is_file():
            path.rename(kept / path.name)
    return f"Moved an earlier report's files to {kept}."


def _free_name(path: Path, taken: set[str]) -> str:
    """The file's own name, or else the first of STEM.new, STEM.new2, … that is not taken."""
    endings = itertools.chain(["", ".new"], (f".new{number}" for number in itertools.count(2)))
    names = (path.stem + ending + path.suffix for ending in endings)
    return next(name for name in names if name.casefold() not in taken)
