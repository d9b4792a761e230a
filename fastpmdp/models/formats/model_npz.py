"""Models as .npz: `transitions` and `rewards`, and optionally the other arguments of the constructor."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ...core.checks import InputError
from ...core.files import read_npz, write_npz

FORMAT = 1
_CSR = ("transitions_data", "transitions_indices", "transitions_indptr")
_SETTINGS = ("reward_range", "noise", "start")
_LABELS = {f"{axis}_labels": axis for axis in ("phase", "state", "action")}


def write(path: Path, mdp: Any) -> None:
    arrays = {name: getattr(mdp, name) for name in ("rewards", *_SETTINGS)}
    if sparse.issparse(matrix := mdp.transitions):
        arrays |= dict(zip(_CSR, (matrix.data, matrix.indices, matrix.indptr), strict=True))
    else:
        arrays["transitions"] = matrix
    arrays |= {name: np.array(mdp.labels[axis]) for name, axis in _LABELS.items() if axis in mdp.labels}
    write_npz(path, FORMAT, arrays)


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    arrays = read_npz(path, FORMAT, ("transitions", "rewards", *_CSR, *_SETTINGS, *_LABELS))
    is_sparse = all(name in arrays for name in _CSR)
    for name in ("rewards",) if is_sparse else ("transitions", "rewards"):
        if name not in arrays:
            with np.load(path) as archive:
                found = ", ".join(archive.files) or "nothing"
            raise InputError(f"no array named {name!r}, only {found}; use np.savez(path, transitions=P, rewards=R)")
    rewards = arrays["rewards"]
    transitions = arrays.get("transitions")
    if is_sparse:
        try:
            transitions = sparse.csr_array(tuple(arrays[name] for name in _CSR), (rewards.size, rewards.shape[1]))
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(f"the sparse transitions do not fit the rewards: {error}") from error
    settings = {name: arrays[name].squeeze().tolist() for name in _SETTINGS if name in arrays}
    labels = {axis: arrays[name].ravel().tolist() for name, axis in _LABELS.items() if name in arrays}
    return {"transitions": transitions, "rewards": rewards, "labels": labels, **settings}
