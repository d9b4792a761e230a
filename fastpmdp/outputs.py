"""Writing a command's files without losing an input or an earlier result."""

import contextlib
import filecmp
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .files import SIGNS_OF_DAMAGE, check_folder
from .inputs.checks import InputError, PathLike, printable

EARLIER = "earlier"
_TIMES = "seconds.npy"  # in a result's file. Two runs that differ only there are the same
Inputs = Sequence[PathLike | None]


def _is_input(path: Path, inputs: Inputs) -> bool:
    return path.exists() and any(name and os.path.exists(name) and path.samefile(name) for name in inputs)


def check(folder: Path, names: Iterable[str], inputs: Inputs = ()) -> None:
    """Refuse a folder that cannot take files of these names. Nothing is made."""
    check_folder(folder)
    for name in names:
        path = folder / name
        if path.is_dir():
            raise InputError(f"cannot write {printable(path, 200)}: it is a folder")
        if _is_input(path, inputs):
            raise InputError(f"--out would overwrite {printable(path, 200)}, which this command reads")


def numbered_folder(parent: Path, prefix: str = "") -> Path:
    """Make the next of the folders PREFIX1, PREFIX2, …. Two processes never get the same one."""
    parent.mkdir(parents=True, exist_ok=True)
    endings = [name.removeprefix(prefix) for name in os.listdir(parent) if name.startswith(prefix)]
    number = max((int(ending) for ending in endings if ending.isdecimal()), default=0)
    while True:  # each pass skips a folder that another process has just made
        number += 1
        with contextlib.suppress(FileExistsError):
            (parent / f"{prefix}{number}").mkdir()
            return parent / f"{prefix}{number}"


def _is_repeated(old: Path, new: Path) -> bool:
    if not new.exists():
        return False
    if new.suffix == ".npz":
        with contextlib.suppress(*SIGNS_OF_DAMAGE), zipfile.ZipFile(old) as one, zipfile.ZipFile(new) as other:
            names = one.namelist()
            return names == other.namelist() and all(one.read(x) == other.read(x) for x in names if x != _TIMES)
    return filecmp.cmp(old, new, shallow=False)


def _publish(draft: Path, folder: Path, belonging: list[Path]) -> None:
    new = sorted(draft.iterdir())
    if not new:
        return
    old = {path for path in [*belonging, *(folder / path.name for path in new)] if path.is_file()}
    if all(_is_repeated(path, draft / path.name) for path in old):
        new = [path for path in new if folder / path.name not in old]
    else:
        kept = numbered_folder(folder / EARLIER)
        for path in old:
            path.rename(kept / path.name)
        print(f"Moved what was there before to {kept}", file=sys.stderr)
    for path in new:
        path.replace(folder / path.name)


@contextlib.contextmanager
def writing(folder: Path, names: Sequence[str], inputs: Inputs = (), earlier: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to write `names` into. Whatever is finished then moves to `folder`, after an error too.

    The files that they replace move together to `folder/earlier/K`, unless none of them would change.

    inputs: the files that the command reads. If it would replace one, it is refused at once.
    earlier: the names of further files that belong with those it replaces.
    """
    check(folder, names, inputs)
    folder.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder))
    try:
        yield draft
    finally:
        paths = [folder / name for name in (*names, *earlier)]
        _publish(draft, folder, [path for path in paths if not _is_input(path, inputs)])
        shutil.rmtree(draft, ignore_errors=True)
