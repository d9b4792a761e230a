"""Model files: the suffix chooses the format."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

from ..inputs.checks import InputError, PathLike
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import model_csv, model_npz


def save_model(mdp: PeriodicMDP, path: PathLike) -> None:
    _format(path).write(Path(path), mdp)


def load_model(path: PathLike, **options: Any) -> PeriodicMDP:
    """Read a model file.

    Parameters
    ----------
    path : path
        Its suffix, .npz or .csv, tells the format.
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
    reader = _format(path)
    if not os.path.isfile(path):
        raise InputError(f"no such model file: {arrays.label(path, 200)}")
    try:
        return PeriodicMDP(**reader.read(Path(path)) | options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _format(path: PathLike) -> ModuleType:
    formats = {".npz": model_npz, ".csv": model_csv}
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model file is given by its path, not as {type(path).__name__}")
    if (suffix := Path(path).suffix.lower()) not in formats:
        raise InputError(f"{arrays.label(path, 200)}: a model file must end in .npz or .csv")
    return formats[suffix]
