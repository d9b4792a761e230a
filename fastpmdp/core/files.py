"""Atomic writes, versioned .npz archives and spreadsheet-safe CSV."""

import contextlib
import csv
import os
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import memory
from .checks import InputError
from .jit import Array

PathLike = str | os.PathLike[str]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class NewerFormatError(InputError):
    """A file from a later release. It is not damaged, and must be left alone."""


@contextlib.contextmanager
def atomic(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a file that appears at `path` whole or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def check_version(found: Any, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"the format version {found!r} is not valid")
    if found > supported:
        raise NewerFormatError(f"the file has format version {found}, and this fastpmdp reads {supported}: upgrade it")


def write_npz(path: Path, version: int, arrays: dict[str, Any]) -> None:
    with atomic(path) as file:
        np.savez(file, format_version=version, **arrays)


@contextlib.contextmanager
def reading_npz(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an archive. Any sign of damage while it is read becomes an `InputError`."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except (*_DAMAGE, OSError, MemoryError) as error:
            raise InputError(f"not a readable .npz of plain arrays ({error})") from error


def read_member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the checksum is tested at the end of the member
    return array


def read_npz(path: Path, version: int, names: Iterable[str] | None = None) -> dict[str, Array]:
    """The arrays of an archive, or those of them in `names`, after checking its version, size and checksums."""
    with reading_npz(path) as archive:
        members = {item.filename.removesuffix(".npy"): item for item in archive.infolist()}
        if names is not None:
            members = {name: members[name] for name in (*names, "format_version") if name in members}
        memory.require(sum(item.file_size for item in members.values()), "the file")
        arrays = {name: read_member(archive, item.filename) for name, item in members.items()}
    check_version(arrays.pop("format_version", np.array(1)).tolist(), version)
    return arrays


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula, by the apostrophe that spreadsheets use. NaN is left empty."""
    if cell != cell:
        return None
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
