"""Models as .npz: `transitions` and `rewards`, and optionally the other arguments of the constructor."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import memory
from ..inputs.checks import InputError
from ..mdp.arrays import canonical, entry_rows, label, listed, numeric, shaped
from ..mdp.payments import Outcomes
from .files import read_npz, reading_npz, write_npz

if TYPE_CHECKING:
    from ..mdp.model import PeriodicMDP

FORMAT = 3
"""Version 2 has rewards of -inf, and 3 has payouts. A model is written in the lowest version that can hold it."""

_CSR = ("transitions_data", "transitions_indices", "transitions_indptr")
_PAYOUTS = ("payout_transitions", "payout_rewards", "payout_chances")
_SETTINGS = {"reward_range": 2, "noise": 1, "start": 1}  # and how many values each holds
_LABELS = {f"{axis}_labels": axis for axis in ("phase", "state", "action")}


def as_arrays(mdp: "PeriodicMDP") -> dict[str, Array]:
    """The arrays of a model's file."""
    arrays = {name: np.asarray(getattr(mdp, name)) for name in ("rewards", *_SETTINGS)}
    if sparse.issparse(matrix := mdp.transitions):
        arrays |= dict(zip(_CSR, (matrix.data, matrix.indices, matrix.indptr), strict=True))
    else:
        arrays["transitions"] = matrix
    if mdp.payouts is not None:
        arrays |= dict(zip(_PAYOUTS, (mdp.payouts.entries(), mdp.payouts.reward, mdp.payouts.chance), strict=True))
    elif mdp.transition_rewards is not None:
        entries = mdp.matrix.nnz
        arrays |= dict(zip(_PAYOUTS, (np.arange(entries), mdp.transition_rewards, np.ones(entries)), strict=True))
    for name, axis in _LABELS.items():
        if names := mdp.labels.get(axis):
            memory.require(4 * len(names) * max(map(len, names)), f"the array of {axis} labels")
            if cut := [text for text in names if text.endswith("\0")]:
                raise InputError(f"an .npz cannot keep the null character that ends the {axis} label {label(cut[0])}")
            arrays[name] = np.array(names)
    return arrays


def write(path: Path, mdp: "PeriodicMDP") -> None:
    write_npz(path, _version(mdp), as_arrays(mdp))


def _version(mdp: "PeriodicMDP") -> int:
    if mdp.transition_rewards is not None:
        return 3
    return 1 if mdp.allowed.all() else 2


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    known = ("transitions", "rewards", "allowed", *_CSR, *_PAYOUTS, *_SETTINGS, *_LABELS)
    arrays = read_npz(path, FORMAT, known)
    for name in ("rewards",) if all(name in arrays for name in _CSR) else ("transitions", "rewards"):
        if name not in arrays:
            with reading_npz(path) as archive:
                found = listed([member.removesuffix(".npy") for member in archive.namelist()]) or "nothing"
            raise InputError(f"no array named {name!r}, only {found}; use np.savez(path, transitions=P, rewards=R)")
    return from_arrays(arrays)


def from_arrays(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`, from the arrays of a file."""
    rewards = numeric("rewards", arrays["rewards"])
    transitions = _sparse(arrays, rewards) if all(name in arrays for name in _CSR) else arrays["transitions"]
    settings = {}
    for name, count in _SETTINGS.items():
        if name in arrays:
            values = _values(name, arrays[name], count)
            settings[name] = values if count > 1 else values[0]
    labels = {}
    if rewards.ndim in (3, 4) and rewards.size:  # else the constructor says what is wrong
        for (name, axis), count in zip(_LABELS.items(), rewards.shape[:3], strict=True):
            if name in arrays:
                labels[axis] = _values(name, arrays[name], count)
    if any(name in arrays for name in _PAYOUTS):
        rewards = _outcomes(arrays, transitions, rewards)
    given = {"transitions": transitions, "rewards": rewards, "allowed": arrays.get("allowed"), "labels": labels}
    return given | settings


def _outcomes(arrays: Mapping[str, Array], transitions: Any, means: Array) -> Outcomes:
    """The stored payouts, each of which names its transition by its place among the non-zero ones."""
    transitions, means = shaped(transitions, means)
    matrix = canonical(transitions if sparse.issparse(transitions) else transitions.reshape(means.size, -1))
    entry, reward, chance = (numeric(name, arrays.get(name, ())) for name in _PAYOUTS)
    fit = entry.ndim == 1 and entry.shape == reward.shape == chance.shape and entry.dtype.kind in "iu"
    if not (fit and np.array_equal(np.unique(entry), np.arange(matrix.nnz)) and ((chance > 0) & (chance <= 1)).all()):
        raise InputError(f"{listed(_PAYOUTS)} must give rewards and chances for each of the {matrix.nnz:,} transitions")
    return Outcomes(entry_rows(matrix)[entry], matrix.indices[entry], chance, reward, means.shape)


def _values(name: str, array: Array, count: int) -> list[Any]:
    """The size is tested first, as a file of a few bytes can declare any number of empty strings."""
    if array.size != count:
        raise InputError(f"{name} must hold {count:,} value{'s' * (count != 1)}, not {array.size:,}")
    if array.dtype.kind == "V":
        raise InputError(f"{name} must hold numbers or text, not records")
    if array.dtype.kind == "U":
        codes = np.frombuffer(array.tobytes(), np.dtype("u4").newbyteorder(array.dtype.byteorder))
        if (codes > 0x10FFFF).any():
            raise InputError(f"{name} is not valid text")
    values = array.ravel().tolist()
    return [value.decode(errors="backslashreplace") for value in values] if array.dtype.kind == "S" else values


def _sparse(arrays: Mapping[str, Array], rewards: Array) -> sparse.csr_array:
    data, indices, indptr = (numeric(name, arrays[name]) for name in _CSR)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise InputError("transitions_indices and transitions_indptr must hold whole numbers")
    if rewards.ndim != 3:
        raise InputError(f"rewards must have the shape [N, S, A], not {rewards.shape}")
    try:
        return sparse.csr_array((data.astype(float), indices, indptr), (rewards.size, rewards.shape[1]))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the sparse transitions do not fit the rewards: {error}") from error
