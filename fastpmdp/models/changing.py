"""Periodic MDPs that change: a list of pieces, each in force for a part of the horizon, and their files."""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..files import read_npz, write_npz
from ..inputs import checks, memory, specs
from ..inputs.checks import InputError, PathLike
from ..mdp import arrays, graph, npz
from ..mdp.model import PeriodicMDP, as_arrays, load_periodic
from .naming import resolve

MAX_PIECES = 10**5
_PIECE_BYTES, _ENTRY_BYTES = 8000, 40  # of a piece with its solution and its tables, at least
T = TypeVar("T")
U = TypeVar("U")


class Changing:
    """A periodic MDP that another replaces from time to time. The state and the clock run on through a change.

    No learner is told of a change. Regret is dynamic: each step is charged the optimal gain of the piece in force.

    Parameters
    ----------
    models : list of models or specs, or a function
        The pieces in order. They need the same period, states, actions, allowed actions and noise. A function gets
        a share x of the horizon, and returns the model from there on.
    at : list of int, optional
        The steps after which the second piece takes over, the third, and so on. By default the K pieces have equal
        shares of the horizon T: piece k, counted from 0, takes over after ⌈kT/K⌉ steps.
    pieces : int, optional
        K, for a function. Piece k is then `models(k / K)`.

    Attributes
    ----------
    pieces : tuple of PeriodicMDP
        Each has the first one's `start`, and the `reward_range` that covers those of all.
    at : tuple of int, or None
    period, n_states, n_actions, allowed, reward_range, noise, start, labels
        What the pieces have in common.

    Examples
    --------
    >>> model = fp.Changing(["cosine", "cosine:vp=0.8", "cosine"])
    >>> model.changes(1000)
    (334, 667)
    >>> fp.Changing(lambda x: fp.models.cosine(vp=0.4 + 0.4 * (x > 0.9)), pieces=100)
    Changing(pieces=100, period=5, n_states=2, n_actions=2)
    """

    def __init__(
        self,
        models: Iterable[PeriodicMDP | PathLike] | Callable[[float], PeriodicMDP | PathLike],
        at: Iterable[float] | None = None,
        *,
        pieces: int | None = None,
    ) -> None:
        made = _made(*_listed(models, pieces))
        self.at = None if at is None else _checked_times(at, len(made))
        _require_no_dead_end(made)
        labels = _common_labels(made)
        low, high = zip(*(piece.reward_range for piece in made), strict=True)
        fitted = each_once(lambda piece: piece.as_piece((min(low), max(high)), made[0].start, labels), made)
        self.pieces = tuple(fitted)

        first = self.pieces[0]
        self.period, self.n_states, self.n_actions = first.period, first.n_states, first.n_actions
        self.allowed, self.labels = first.allowed, first.labels
        self.reward_range, self.noise, self.start = first.reward_range, first.noise, first.start
        self.names, self.place = first.names, first.place

    def __repr__(self) -> str:
        shape = f"period={self.period}, n_states={self.n_states}, n_actions={self.n_actions}"
        return f"Changing(pieces={len(self.pieces)}, {shape})"

    def changes(self, horizon: float) -> tuple[int, ...]:
        """The steps after which another piece takes over, in a run to this `horizon`."""
        return tuple(timetable(self, checks.whole("horizon", horizon)).values())[:-1]

    @functools.cached_property
    def hash(self) -> str:
        """SHA-256 of all that affects a simulation."""
        return hashlib.sha256(repr(([piece.hash for piece in self.pieces], self.at)).encode()).hexdigest()

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, an .npz, so that `load_model` reads it back."""
        if not _is_npz(path):
            raise InputError("a model that changes is saved as .npz. For a table, use model.pieces[k].save")
        write_npz(Path(path), npz.FORMAT, stored_form(self))


Model: TypeAlias = PeriodicMDP | Changing


def each_once(function: Callable[[T], U], pieces: Iterable[T]) -> list[U]:
    """The function of each piece. A piece that returns shares its answer, and so costs no more time or memory."""
    return list(map(functools.cache(function), pieces))


def pieces_of(model: Model) -> tuple[PeriodicMDP, ...]:
    return model.pieces if isinstance(model, Changing) else (model,)


def timetable(model: Model, horizon: int) -> dict[int, int]:
    """In order, the number of each piece that is in force for a step or more, with its last step."""
    count = len(pieces_of(model))
    at = model.at if isinstance(model, Changing) else None
    changes = at or [-(-k * horizon // count) for k in range(1, count)]
    edges = [0, *(min(change, horizon) for change in changes), horizon]
    return {k: last for k, (before, last) in enumerate(itertools.pairwise(edges)) if last > before}


def _reaches(pieces: Sequence[PeriodicMDP]) -> Iterator[Array]:
    """For each piece, bool[N, S]: where play can be while it is in force."""
    starts = np.array([pieces[0].start])
    for piece in pieces:
        reached = graph.reachable(piece.matrix, piece.allowed.shape, starts)
        starts = np.flatnonzero(reached)
        yield reached


def blend(model: Model) -> PeriodicMDP:
    """A model that can make every move which some piece can, from where play can then be."""
    first, *later = pieces = pieces_of(model)
    if not later:
        return first
    moves = sparse.csr_array(first.matrix.shape)
    for piece, reached in zip(pieces, _reaches(pieces), strict=True):
        moves += sparse.diags_array(np.repeat(1.0 * reached, first.n_actions)) @ piece.matrix
    moves = sparse.diags_array(1 / np.maximum(moves.sum(axis=1), 1)) @ moves
    return PeriodicMDP(moves, first.rewards, start=first.start, labels=first.labels)


# Checking the pieces


def _listed(models: Any, count: int | None) -> tuple[Iterable[object], int]:
    """The pieces as they were given, and their number. A function is not called yet."""
    if callable(models):
        if count is None:
            raise InputError("give the number of pieces to make from the function, as in pieces=100")
        total = checks.whole("pieces", count, 1, MAX_PIECES)
        return (_called(models, k / total) for k in range(total)), total
    if count is not None:
        raise InputError("pieces= goes with a function; a list has as many pieces as it is long")
    if isinstance(models, str | Set | Mapping) or not np.iterable(models):
        raise InputError(f"Changing takes a list of models or specs, or a function, not {checks.shown(models)}")
    given = list(itertools.islice(models, MAX_PIECES + 1))
    if not 1 <= len(given) <= MAX_PIECES:
        raise InputError(f"a model that changes needs from 1 to {MAX_PIECES:,} pieces")
    return given, len(given)


def _called(function: Callable[[float], object], share: float) -> object:
    with checks.users_code():
        return function(share)


def _made(given: Iterable[object], count: int) -> list[PeriodicMDP]:
    make: Callable[[Any], object] = functools.cache(lambda spec: specs.call(*resolve(spec, load_periodic)))
    made: list[PeriodicMDP] = []
    for k, item in enumerate(given):
        try:
            piece = make(item) if isinstance(item, str | os.PathLike) else item
        except InputError as error:
            raise InputError(f"piece {k}: {error}") from error
        if isinstance(piece, Changing):
            raise InputError(f"piece {k} changes itself; put its own pieces in the list, as in [*model.pieces]")
        if not isinstance(piece, PeriodicMDP):
            raise InputError(f"piece {k} must be a PeriodicMDP, a spec or a path, not {type(piece).__name__}")
        made.append(piece)
        _require_fit(made[0], piece, k)
        if k == 2 and len(set(made)) == 3 and not isinstance(given, list):  # a function that makes each one anew
            memory.require(count * (_PIECE_BYTES + _ENTRY_BYTES * piece.matrix.nnz), f"a model of {count:,} pieces")
    return made


def _require_fit(first: PeriodicMDP, piece: PeriodicMDP, k: int) -> None:
    for name in ("period", "n_states", "n_actions", "noise"):
        if getattr(piece, name) != getattr(first, name):
            raise InputError(
                f"piece {k} does not fit piece 0: its {name} is {getattr(piece, name)!r}, not {getattr(first, name)!r}"
            )
    if (differs := piece.allowed != first.allowed).any():
        pair = tuple(np.argwhere(differs)[0])
        verb = "allows" if piece.allowed[pair] else "forbids"
        raise InputError(
            f"piece {k} does not fit piece 0: it {verb} {first.place(pair)}; the allowed actions must stay"
        )


def _require_no_dead_end(pieces: list[PeriodicMDP]) -> None:
    """A piece has been checked from its own start alone, but may take over wherever the earlier ones lead."""
    first = pieces[0]
    stuck = ~first.allowed.any(axis=2)
    if not stuck.any():
        return
    for k, reached in enumerate(_reaches(pieces)):
        if (met := stuck & reached).any():
            where = first.place(np.argwhere(met)[0])
            raise InputError(
                f"piece {k} does not fit the earlier ones: it can then lead to {where}, which has no action"
            )


def _common_labels(pieces: list[PeriodicMDP]) -> dict[str, tuple[str, ...]]:
    """A number must mean the same state or action in every piece that names it."""
    common: dict[str, tuple[str, ...]] = {}
    for k, piece in enumerate(pieces):
        for axis, names in piece.labels.items():
            if common.setdefault(axis, names) != names:
                raise InputError(
                    f"piece {k} does not fit the earlier ones: its {axis}s are {arrays.listed(names)}, "
                    f"not {arrays.listed(common[axis])}. They need the same names, in the same order"
                )
    return common


def _checked_times(at: Any, count: int) -> tuple[int, ...]:
    given = list(itertools.islice(at, count + 1)) if np.iterable(at) and not isinstance(at, str) else None
    if given is None or len(given) != count - 1:
        raise InputError(
            f"at must list a step for each piece but the first, {count - 1:,} in all, not {checks.shown(at)}"
        )
    times = tuple(checks.whole("a step in at", time) for time in given)
    for earlier, later in itertools.pairwise(times):
        if later <= earlier:
            raise InputError(f"the steps in at must rise, but {later:,} follows {earlier:,}")
    return times


# Files


def _is_npz(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".npz"


def stored_form(model: Model, arrays_of: Callable[[PeriodicMDP], dict[str, Array]] = as_arrays) -> dict[str, Array]:
    """The arrays of a model's .npz file. For a `Changing`, those of its j-th distinct piece are named "j/…"."""
    if isinstance(model, PeriodicMDP):
        return arrays_of(model)
    numbers = {piece: j for j, piece in enumerate(dict.fromkeys(model.pieces))}
    stored = {f"{j}/{name}": array for piece, j in numbers.items() for name, array in arrays_of(piece).items()}
    stored[npz.PIECES] = np.array([numbers[piece] for piece in model.pieces])
    return stored | ({"at": np.array(model.at)} if model.at else {})


def from_stored(stored: Mapping[str, Array], **options: Any) -> Model:
    """The inverse of `stored_form`. The options are arguments of `PeriodicMDP`."""
    if npz.PIECES not in stored:
        return PeriodicMDP(**npz.from_arrays(stored) | options)
    parts: dict[str, dict[str, Array]] = {}
    for name, array in stored.items():
        number, _, own_name = name.partition("/")
        parts.setdefault(number, {})[own_name] = array
    numbers = arrays.numeric(npz.PIECES, stored[npz.PIECES]).ravel().tolist()
    pieces = each_once(lambda j: PeriodicMDP(**npz.from_arrays(parts.get(str(j), {})) | options), numbers)
    return Changing(pieces, stored.get("at"))


def load_model(path: PathLike, **options: Any) -> Model:
    """Read a model file.

    Parameters
    ----------
    path : path
        Arrays in an .npz, or a table with a row for each transition: CSV, Excel or Parquet. The suffix tells which.
    **options
        Arguments of `PeriodicMDP`, such as `reward_range`, `noise` and `start`, which replace what the file says.

    Returns
    -------
    PeriodicMDP, or Changing if that is what was saved

    Examples
    --------
    >>> fp.models.cosine().save("cosine.npz")
    >>> fp.load_model("cosine.npz", start=1).start
    1
    """
    if not (_is_npz(path) and npz.has_pieces(Path(path))):
        return load_periodic(path, **options)
    try:
        return from_stored(read_npz(Path(path), npz.FORMAT), **options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
