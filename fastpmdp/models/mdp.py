"""The periodic MDP: transitions p_n(s' | s, a) and mean rewards r_n(s, a) that repeat every N steps."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core import checks
from ..core.checks import InputError
from ..core.files import PathLike
from ..core.jit import Array, frozen
from . import arrays, graph
from .formats import model_csv, model_npz, toy_text

LABELLED = ("phase", "state", "action")


class PeriodicMDP:
    """A validated, immutable periodic MDP. Step t = 1, 2, … is in phase (t - 1) mod N.

    transitions: [N, S, A, S], or a SciPy sparse matrix (N·S·A, S). Rows within 1e-6 of 1 are renormalised.
    rewards: mean rewards [N, S, A], in any units.
    reward_range: what learners are told. Default: (0, 1) if the rewards fit, else their minimum and maximum.
    noise: "none", or "bernoulli" for a reward at one of the two ends of the range.
    start: the state at t = 1, by its number from 0 or by its name.
    labels: names for any of "phase", "state" and "action", used in messages, tables and figures.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        reward_range: Sequence[float] | None = None,
        noise: str = "none",
        start: int | str = 0,
        labels: Mapping[str, Sequence[Any]] | None = None,
        *,
        allowed: ArrayLike | None = None,
    ) -> None:
        transitions, rewards = arrays.shaped(transitions, rewards)
        self._labels = _clean_labels(labels or {}, rewards.shape)
        self._noise = checks.choice("noise", noise, ("none", "bernoulli"))
        if isinstance(start, str) and (names := self._labels.get("state")):
            start = names.index(checks.choice("start", start, names))
        self._start = checks.whole("start", start, 0, rewards.shape[1] - 1)
        mask = None if allowed is None else arrays.clean_mask(allowed, rewards.shape)
        self._rewards = arrays.clean_rewards(rewards, self.place, mask)
        clean = arrays.clean_transitions(transitions, rewards.shape, self.place, True, self._rewards > -np.inf)
        self._transitions = _locked(clean)
        self._close_dead_ends()
        self._rewards = frozen(self._rewards)
        self._reward_range = self._clean_range(reward_range)

    def _close_dead_ends(self) -> None:
        """Forbid the empty rows of what cannot be reached. Refuse a model in which play can come to a halt."""
        shape, p = self._rewards.shape, self._transitions
        filled = p.any(axis=3) if isinstance(p, np.ndarray) else np.diff(p.indptr).reshape(shape) > 0
        empty, stuck = ~filled & (self._rewards > -np.inf), ~filled.any(axis=2)
        if not (empty.any() or stuck.any()):
            return
        reached = graph.reachable(self.matrix, shape, self._start)
        for index in np.argwhere(empty & reached[..., None])[:1]:
            raise InputError(
                f"transitions: the probabilities at {self.place(index)} sum to 0, not 1; "
                "if that action cannot be taken there, say so with `allowed` or a reward of -inf"
            )
        for index in np.argwhere(stuck & reached)[:1]:
            raise InputError(f"no action is allowed at {self.place(index)}, which can be reached from the start")
        self._rewards[empty] = -np.inf

    # Read-only, because kernels trust what was validated and derived tables are cached.
    @property
    def transitions(self) -> Any:
        """A NumPy array [N, S, A, S], or a CSR array (N·S·A, S) if given sparse. Forbidden pairs have empty rows."""
        return self._transitions

    @property
    def rewards(self) -> Array:
        """Mean rewards [N, S, A], and -inf at a forbidden pair."""
        return self._rewards

    @property
    def reward_range(self) -> tuple[float, float]:
        """(low, high), which learners see as 0 and 1."""
        return self._reward_range

    @property
    def noise(self) -> str:
        """The noise on rewards: "none" or "bernoulli"."""
        return self._noise

    @property
    def start(self) -> int:
        """The state at t = 1."""
        return self._start

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The names that were given, by axis."""
        return dict(self._labels)

    @property
    def period(self) -> int:
        """N."""
        return self._rewards.shape[0]

    @property
    def n_states(self) -> int:
        """S."""
        return self._rewards.shape[1]

    @property
    def n_actions(self) -> int:
        """A."""
        return self._rewards.shape[2]

    @cached_property
    def allowed(self) -> Array:
        """bool[N, S, A]: the pairs that may be played."""
        return frozen(self._rewards > -np.inf)

    def __repr__(self) -> str:
        return f"PeriodicMDP(period={self.period}, n_states={self.n_states}, n_actions={self.n_actions})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("matrix", "allowed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _transitions=_locked(state["_transitions"]), _rewards=frozen(state["_rewards"]))

    def names(self, axis: str) -> tuple[str, ...]:
        """The labels along "phase", "state" or "action": their numbers, unless names were given."""
        count = self._rewards.shape[LABELLED.index(checks.choice("axis", axis, LABELLED))]
        return self._labels.get(axis) or tuple(map(str, range(count)))

    def place(self, index: Sequence[Any]) -> str:
        """An index (n, s, a, s'), or the start of one, in words."""
        axes = zip((*LABELLED, "state"), index, strict=False)
        return arrays.numbered([self._labels[axis][i] if axis in self._labels else i for axis, i in axes])

    def _clean_range(self, given: Sequence[float] | None) -> tuple[float, float]:
        lowest, highest = float(self.rewards.min(where=self.allowed, initial=np.inf)), float(self.rewards.max())
        if given is None:
            return (0.0, 1.0) if lowest >= 0 and highest <= 1 else (lowest, highest)
        ends = arrays.numeric("reward_range", given)
        if ends.shape != (2,) or not (np.abs(ends.astype(float)) <= arrays.MAX_REWARD).all() or ends[0] > ends[1]:
            raise InputError(f"reward_range must be two finite numbers (low, high), not {checks.shown(given)}")
        low, high = float(ends[0]), float(ends[1])
        slack = 1e-7 * (high - low)  # float32 rounding of a reward that sits on an end
        for index in np.argwhere(self.allowed & ((self.rewards < low - slack) | (self.rewards > high + slack)))[:1]:
            value = self.rewards[tuple(index)]
            raise InputError(f"the reward at {self.place(index)} is {value}, outside reward_range ({low}, {high})")
        return low, high

    @property
    def unit_rewards(self) -> Array:
        """Mean rewards [N, S, A] as learners see them, mapped to [0, 1] by `reward_range`; 0 if forbidden."""
        low, high = self.reward_range
        return np.clip((self.rewards - low) / ((high - low) or 1), 0, 1)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The transitions as CSR (N·S·A, S), with sorted rows and no stored zeros."""
        if sparse.issparse(self.transitions):
            return self.transitions
        arrays.require_room(self.rewards.size, 2 * int(np.count_nonzero(self.transitions)))
        return _locked(sparse.csr_array(self.transitions.reshape(-1, self.n_states)))

    @cached_property
    def hash(self) -> str:
        """SHA-256 of all that affects a simulation. The dense and sparse forms of a model share it."""
        digest = hashlib.sha256(repr((self.rewards.shape, self.reward_range, self.noise, self.start)).encode())
        for part in (self.matrix.indptr, self.matrix.indices):
            digest.update(part.astype("<i8").data)
        for part in (self.matrix.data, self.rewards + 0.0):
            digest.update(part.astype("<f8", copy=False).data)
        return digest.hexdigest()

    @classmethod
    def from_functions(
        cls, transitions_at: Callable[[int], Any], rewards_at: Callable[[int], Any], period: int, **options: Any
    ) -> "PeriodicMDP":
        """Sample functions of the time t = 1, 2, … that return [S, A, S] and [S, A].

        They are refused unless the second and third periods repeat the first. `options` go to the constructor.
        """
        period = checks.whole("period", period, high=10**7)
        return cls(_sample("transitions", transitions_at, period), _sample("rewards", rewards_at, period), **options)

    @classmethod
    def from_gymnasium(cls, envs: Any, **options: Any) -> "PeriodicMDP":
        """Read the tables of one Gymnasium toy-text environment, or of a list with one per phase."""
        return cls(**toy_text.read(envs) | options)

    def save(self, path: PathLike) -> None:
        """Write the model as .npz or .csv, by the suffix."""
        _format(path).write(Path(path), self)


def load_model(path: PathLike, **options: Any) -> PeriodicMDP:
    """Read a model from .npz or .csv. `options` (reward_range, noise, start) replace what the file says."""
    reader = _format(path)
    if not Path(path).is_file():
        raise InputError(f"no such model file: {path}")
    try:
        return PeriodicMDP(**reader.read(Path(path)) | options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _format(path: PathLike) -> Any:
    formats = {".npz": model_npz, ".csv": model_csv}
    if (suffix := Path(path).suffix.lower()) not in formats:
        raise InputError(f"{path}: a model file must end in .npz or .csv")
    return formats[suffix]


def _locked(transitions: Any) -> Any:
    if not sparse.issparse(transitions):
        return frozen(transitions)
    for part in (transitions.data, transitions.indices, transitions.indptr):
        part.flags.writeable = False
    return transitions


def _clean_labels(labels: Mapping[str, Sequence[Any]], shape: tuple[int, ...]) -> dict[str, tuple[str, ...]]:
    clean = {}
    for axis, given in labels.items():
        count = shape[LABELLED.index(checks.choice("axis in labels", axis, LABELLED))]
        clean[axis] = tuple(map(str, given))
        if len(clean[axis]) != count or len(set(clean[axis])) != count:
            raise InputError(f"labels needs {count} distinct names for {axis}, not {clean[axis][:10]}")
    return clean


def _sample(name: str, function: Callable[[int], Any], period: int) -> Array:
    shape = arrays.numeric(f"{name}_at(1)", function(1)).shape
    arrays.require_room(period, period * math.prod(shape))

    def at(t: int) -> Array:
        value = arrays.numeric(f"{name}_at({t})", function(t))
        if value.shape != shape:
            raise InputError(f"{name}_at({t}) has the shape {value.shape}, but {name}_at(1) has {shape}")
        return value.astype(float)

    values = np.array([at(t) for t in range(1, period + 1)])
    scale = np.abs(values[np.isfinite(values)]).max(initial=0)
    for t in range(period + 1, 3 * period + 1):
        value, first = at(t), values[(t - 1) % period]
        if not np.allclose(value, first, rtol=0, atol=1e-7 * scale, equal_nan=True):
            raise InputError(
                f"{name} are not periodic with period {period}: t = {t} differs from "
                f"t = {(t - 1) % period + 1} by {np.abs(value - first).max():.3g}"
            )
    return values
