"""Models as .npz: `transitions` and `rewards`, and optionally the other arguments of the constructor."""

import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..files import read_npz, write_npz
from ..inputs import memory
from ..inputs.checks import InputError
from . import arrays, validation
from .arrays import LABELLED, Labels
from .rewards import Outcomes
from .validation import Tables

FORMAT = 4
"""Version 2 has rewards of -inf, 3 has payouts, and 4 has pieces. A model is written in the lowest that can hold it."""
PIECES = "piece_numbers"
"""The array that marks the file of a model that changes."""

_CSR = ("transitions_data", "transitions_indices", "transitions_indptr")
_PAYOUTS = ("payout_transitions", "payout_rewards", "payout_chances")
_SETTINGS = ("reward_range", "noise", "start")
_LABELS = {f"{axis}_labels": axis for axis in LABELLED}
_NAMES = ("transitions", "rewards", "allowed", *_CSR, *_PAYOUTS, *_SETTINGS, *_LABELS)


def write(path: Path, stored: dict[str, Array]) -> None:
    """Write the result of `as_arrays`."""
    version = 3 if _PAYOUTS[0] in stored else 2 if (stored["rewards"] == -np.inf).any() else 1
    write_npz(path, version, stored)


def as_arrays(checked: Tables, settings: Mapping[str, Any], labels: Labels) -> dict[str, Array]:
    """The arrays of a model's file. Its `settings` are `reward_range`, `noise` and `start`."""
    transitions, rewards, by_transition, payouts = checked
    stored = {"rewards": rewards} | {name: np.asarray(settings[name]) for name in _SETTINGS}
    if isinstance(transitions, np.ndarray):
        stored["transitions"] = transitions
    else:
        stored.update(zip(_CSR, (transitions.data, transitions.indices, transitions.indptr), strict=True))
    if payouts is not None:
        stored.update(zip(_PAYOUTS, (payouts.entries(), payouts.reward, payouts.chance), strict=True))
    elif by_transition is not None:
        entries = by_transition.size
        stored.update(zip(_PAYOUTS, (np.arange(entries), by_transition, np.ones(entries)), strict=True))
    for name, axis in _LABELS.items():
        if axis in labels:
            stored[name] = _as_text(axis, labels[axis])
    return stored


def _as_text(axis: str, names: tuple[str, ...]) -> Array:
    memory.require(4 * len(names) * max(map(len, names)), f"the array of {axis} labels")
    for name in names:
        if name.endswith("\0"):
            raise InputError(f"an .npz cannot keep the null character that ends the {axis} label {arrays.label(name)}")
    return np.array(names)


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    stored = read_npz(path, FORMAT, (*_NAMES, PIECES))
    if PIECES in stored:
        raise InputError("it holds a model that changes; use its pieces, which are fp.load_model(path).pieces")
    needed = ("rewards",) if _is_sparse(stored) else ("transitions", "rewards")
    for name in needed:
        if name not in stored:
            with zipfile.ZipFile(path) as archive:
                found = arrays.listed([member.removesuffix(".npy") for member in archive.namelist()]) or "nothing"
            raise InputError(f"no array named {name!r}, only {found}; use np.savez(path, transitions=P, rewards=R)")
    return from_arrays(stored)


def has_pieces(path: Path) -> bool:
    """Whether a file holds a model that changes. What is wrong with a file is left for `read` to say."""
    try:
        return PIECES in read_npz(path, FORMAT, [PIECES])
    except (InputError, OSError, ValueError):
        return False


def _is_sparse(stored: Mapping[str, Array]) -> bool:
    return all(name in stored for name in _CSR)


def from_arrays(stored: Mapping[str, Array]) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`, from the arrays of a file."""
    rewards = arrays.numeric("rewards", stored.get("rewards", ()))
    transitions = _sparse(stored, rewards) if _is_sparse(stored) else stored.get("transitions", ())
    shape = validation.shapes_agree(transitions, rewards)[2]
    given: dict[str, Any] = {"transitions": transitions, "rewards": rewards, "allowed": stored.get("allowed")}
    if any(name in stored for name in _PAYOUTS):
        given["rewards"] = _outcomes(stored, transitions, shape)
    if "reward_range" in stored:
        given["reward_range"] = _values(stored, "reward_range", 2)
    for name in ("noise", "start"):
        if name in stored:
            given[name] = _values(stored, name, 1)[0]
    given["labels"] = {}
    for (name, axis), count in zip(_LABELS.items(), shape, strict=True):
        if name in stored:
            given["labels"][axis] = _values(stored, name, count)
    return given


def _sparse(stored: Mapping[str, Array], rewards: Array) -> sparse.csr_array:
    data, indices, indptr = (arrays.numeric(name, stored[name]) for name in _CSR)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise InputError("transitions_indices and transitions_indptr must hold whole numbers")
    if rewards.ndim != 3:
        raise InputError(f"rewards must have the shape [N, S, A], not {rewards.shape}")
    try:
        return sparse.csr_array((data.astype(float), indices, indptr), (rewards.size, rewards.shape[1]))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the sparse transitions do not fit the rewards: {error}") from error


def _outcomes(stored: Mapping[str, Array], transitions: Any, shape: tuple[int, int, int]) -> Outcomes:
    """The stored payouts, each of which names its transition by its place among the non-zero ones."""
    if not sparse.issparse(transitions):
        transitions = arrays.numeric("transitions", transitions).reshape(-1, shape[1]).astype(float, copy=False)
    matrix = arrays.canonical(transitions)
    entry, reward, chance = (arrays.numeric(name, stored.get(name, ())) for name in _PAYOUTS)
    fit = entry.ndim == 1 and entry.shape == reward.shape == chance.shape and entry.dtype.kind in "iu"
    complete = fit and np.array_equal(np.unique(entry), np.arange(matrix.nnz))
    if not (complete and matrix.data.all() and ((chance > 0) & (chance <= 1)).all()):
        raise InputError(f"{', '.join(_PAYOUTS)} must give the rewards of each of the {matrix.nnz:,} transitions")
    # Among the outcomes of one transition only the ratios count, and the chances as they are keep every bit.
    return Outcomes(arrays.entry_rows(matrix)[entry], matrix.indices[entry], chance.astype(float), reward, shape)


def _values(stored: Mapping[str, Array], name: str, count: int) -> list[Any]:
    """An array's numbers or texts. The size is tested first, as a few bytes can declare any number of empty texts."""
    array = stored[name]
    if array.size != count:
        raise InputError(f"{name} must hold {count:,} value{'s' if count != 1 else ''}, not {array.size:,}")
    if array.dtype.kind == "V":
        raise InputError(f"{name} must hold numbers or text, not records")
    if array.dtype.kind == "U":
        codes = np.frombuffer(array.tobytes(), np.dtype("u4").newbyteorder(array.dtype.byteorder))
        if (codes > sys.maxunicode).any():
            raise InputError(f"{name} is not valid text")
    values = array.ravel().tolist()
    if array.dtype.kind == "S":
        return [value.decode(errors="backslashreplace") for value in values]
    return values
