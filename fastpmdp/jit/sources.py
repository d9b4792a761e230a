"""Noticing that users' code has been edited: what is not known to be the same counts as changed."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

from .origins import file_digest, is_ours
from .reach import Reach

__all__ = ["fingerprint", "is_ours", "revision"]

_LENGTH = 24  # hexadecimal digits
_READS_FILES = re.compile(r"load|read|genfromtxt|fromfile|memmap")
_WRITING_MODES = {"w", "a", "x", "wb", "ab", "xb"}
_FILE_NAME = re.compile(r"[^\n\0]{1,1000}\.\w{1,10}")
_PROCESS = uuid.uuid4().hex
_kept: dict[int, object] = {}  # so that no other object takes an id that is part of a revision


def fingerprint(*things: object) -> str:
    """A digest of classes, functions or objects, for telling whether stored runs are theirs.

    It covers all that they hold, the user's code that they can reach, the values that this code names, and the data
    files and environment variables that it names. Comments and unrelated code do not count. It is the same in every
    process of one minor version of Python. If anything cannot be seen into, it never recurs.
    """
    reach = Reach(things)
    if reach.unseen:
        return uuid.uuid4().hex[:_LENGTH]
    return _digest(reach, list(_files(reach)), _environment(reach))


def revision(cls: type) -> str:
    """A digest of a class, for telling whether a compiled kernel is its own.

    Unlike `fingerprint` it covers line numbers, which a kernel keeps for its errors, and no files, which a kernel
    cannot read. An object that cannot be seen into counts as itself, within this process alone.
    """
    reach = Reach((cls,))
    lines = [(Path(code.co_filename).name, code.co_firstlineno, code.co_linetable) for code in reach.codes]
    unseen = [(_PROCESS, id(item)) for item in reach.unseen]
    _kept.update((id(item), item) for item in reach.unseen)
    return _digest(reach, sorted(lines), unseen)


def _digest(reach: Reach, *further: object) -> str:
    variables = sorted((label, sorted(digests)) for label, digests in reach.digests.items())
    return hashlib.sha256(repr((variables, further)).encode()).hexdigest()[:_LENGTH]


def _files(reach: Reach) -> Iterator[tuple[str, list[str]]]:
    """If the code reads files: each string that names one, here or beside the code, with a digest of its content."""
    opens_to_read = "open" in reach.read and _WRITING_MODES.isdisjoint(reach.texts)
    if not opens_to_read and not any(_READS_FILES.match(name) for name in reach.read):
        return
    code_files = {Path(code.co_filename) for code in reach.codes}
    folders = {Path(), *(file.parent for file in code_files)}
    for text in sorted(reach.texts - {file.name for file in code_files}):
        if _FILE_NAME.fullmatch(text):
            paths = [folder / os.path.expanduser(text) for folder in folders]
            contents = {file_digest(path) for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)}
            yield text, sorted(contents)


def _environment(reach: Reach) -> list[tuple[str, str]]:
    """If the code reads the environment: the variables whose names are among its strings."""
    if reach.read.isdisjoint({"environ", "getenv"}):
        return []
    return sorted((name, value) for name, value in os.environ.items() if name in reach.texts)
