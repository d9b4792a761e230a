"""Model files: the suffix chooses the format."""

import os
from pathlib import Path
from typing import Any

from ..inputs.checks import InputError, PathLike, printable
from ..mdp.model import PeriodicMDP
from . import model_csv, model_npz, sheets

READERS = {".npz": model_npz.read} | dict.fromkeys(sheets.SUFFIXES, model_csv.read)
_WRITERS = {".npz": model_npz.write, ".csv": model_csv.write}
_PATH_WIDTH = 200


def save_model(mdp: PeriodicMDP, path: PathLike) -> None:
    _by_suffix(path, _WRITERS)(Path(path), mdp)


def load_model(path: PathLike, **options: Any) -> PeriodicMDP:
    """Read a model file.

    Parameters
    ----------
    path : path
        Arrays in an .npz, or a table with a row for each transition: CSV, Excel or Parquet. The suffix tells which.
    **options
        Arguments of `PeriodicMDP`, such as `reward_range`, `noise` and `start`, which replace what the file says.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.cosine().save("cosine.npz")
    >>> fp.load_model("cosine.npz", start=1).start
    1
    """
    read = _by_suffix(path, READERS)
    if not os.path.isfile(path):
        raise InputError(f"no such model file: {printable(path, _PATH_WIDTH)}")
    try:
        return PeriodicMDP(**read(Path(path)) | options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _by_suffix(path: PathLike, functions: dict[str, Any]) -> Any:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model file is given by its path, not as {type(path).__name__}")
    suffix = Path(path).suffix.lower()
    if suffix not in functions:
        *others, last = functions
        raise InputError(f"{printable(path, _PATH_WIDTH)}: a model file must end in {', '.join(others)} or {last}")
    return functions[suffix]
