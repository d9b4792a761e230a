"""Atomic writes, versioned .npz archives and spreadsheet-safe CSV."""

import contextlib
import csv
import os
import time
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from .arrays import Array
from .inputs import memory
from .inputs.checks import InputError, PathLike, printable, shown

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
T = TypeVar("T")
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6)  # seconds between tries at a file that is in use
SIGNS_OF_DAMAGE = (
    ValueError,
    KeyError,
    OverflowError,
    OSError,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class NewerFormatError(InputError):
    """A file from a later release. It is not damaged, and must be left alone."""


def _patiently(action: Callable[[], T]) -> T:
    """Windows denies access to a file that another process has open or is replacing, which soon passes."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def discard(path: Path) -> None:
    """Delete a file that does no harm if it has to stay."""
    with contextlib.suppress(PermissionError):
        _patiently(lambda: path.unlink(missing_ok=True))


def check_folder(folder: PathLike) -> None:
    """Refuse a folder that could not be made or written to, without making it."""
    path = Path(folder)
    problem = f"cannot write to the folder {printable(path, 200)}"
    for part in (path, *path.parents):
        try:
            part.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError) as error:
            raise InputError(f"{problem}: {getattr(error, 'strerror', error)}") from error
        if not part.is_dir():
            raise InputError(f"{problem}: {printable(part, 200)} is a file, not a folder")
        if not os.access(part, os.W_OK | os.X_OK):
            raise InputError(f"{problem}: no permission to write in {printable(part, 200)}")
        return


@contextlib.contextmanager
def atomic(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a file that appears at `path` whole or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _patiently(lambda: os.replace(draft, path))
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):  # which must not hide why the draft could not be written
            discard(draft)


def check_version(found: object, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"the format version {shown(found)} is not valid")
    if found > supported:
        raise NewerFormatError(f"the file has format version {found}, and this fastpmdp reads {supported}: upgrade it")


def write_npz(path: Path, version: int, arrays: dict[str, Any]) -> None:
    with atomic(path) as file:
        np.savez(file, format_version=version, **arrays)


def read_npz(path: Path, version: int, names: Iterable[str] | None = None) -> dict[str, Array]:
    """The arrays of an archive, or those of them in `names`, after checking its version, size and checksums."""
    with _patiently(lambda: open(path, "rb")) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {item.filename.removesuffix(".npy"): item for item in archive.infolist()}
                if names is not None:
                    members = {name: members[name] for name in (*names, "format_version") if name in members}
                memory.require(sum(item.file_size for item in members.values()), "the file")
                arrays = {name: _read_array(archive, item) for name, item in members.items()}
        except InputError:
            raise
        except (*SIGNS_OF_DAMAGE, MemoryError) as error:
            raise InputError(f"not a readable .npz of plain arrays ({printable(error, 150)})") from error
    found = arrays.pop("format_version", np.array(1))
    check_version(found.item() if found.size == 1 else None, version)
    return arrays


def _read_array(archive: zipfile.ZipFile, item: zipfile.ZipInfo) -> Array:
    with archive.open(item) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the checksum is tested at the end of the member
    if array.size > item.file_size:  # texts of no length take no room
        raise ValueError(f"{item.filename} declares more than it holds")
    return array


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula, by the apostrophe that spreadsheets use. NaN is left empty."""
    if cell != cell:
        return None
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
