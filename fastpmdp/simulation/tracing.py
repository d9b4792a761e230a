"""`trace`: one run, with what each episode played, promised and earned, and on request every step."""

import copy
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..engines.layout import model_entries
from ..exact.evaluation import policy_gains
from ..inputs import checks, memory
from ..inputs.checks import InputError
from ..learners.protocols import Stats
from ..mdp.model import PeriodicMDP
from ..models import ModelLike
from .diagnostics import covers
from .probes import runner_for
from .result import Result, join
from .runs import Run
from .setup import MAX_RUNS, MAX_SEED
from .simulate import Checkpoints, describe, prepare, warn_of_caps

if TYPE_CHECKING:
    import pandas

_EPISODE_BYTES = 400  # beside its arrays
_PAIR_BYTES, _ENTRY_BYTES = 28, 12  # of kept statistics

_STEP_BYTES = 130  # of a logged step, while the columns are made


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One run, by episode k. Gains are rewards a step, in the model's units.

    Attributes
    ----------
    starts, lengths : int64[k]
        The first step, counted from 1, and the number of steps.
    periods : int64[k]
        The period that the learner modelled.
    policies : [k] of actions [M, S] or probabilities [M, S, A]
        One array if all have the same shape, else a list. An agent that learns at every step has one episode, and
        its policy is how often it chose each action.
    optimistic_gains : [k]
        What the plan promised, or NaN.
    policy_gains : [k]
        What the policy truly earns in the long run, from where the episode starts, in the piece that is then in force.
    restarts : int64[restarts]
        The steps after which the learner forgot everything.
    result : Result
        Equal to that run of `simulate` with the same arguments.
    log : dict or None
        The columns `step`, `state`, `action`, `reward` and `next_state`, with states and actions by number.
    stats : list of Stats, or None
        With `stats=True`, the statistics from which each episode was planned.
    covered : bool[k] or None
        With `stats=True`, whether a built-in optimist's confidence sets held the true model of that step.
    records : dict
        For each name in a learner's `Episode(record=...)`, its value in each episode: one array if the values are
        numbers of one shape, with NaN where an episode has none, and else a list.
    """

    starts: Array
    lengths: Array
    periods: Array
    policies: Array | list[Array]
    optimistic_gains: Array
    result: Result
    log: dict[str, Array] | None
    stats: list[Stats] | None
    covered: Array | None
    records: dict[str, Any]
    restarts: Array
    _models: list[PeriodicMDP]  # [k] the piece in which each episode starts
    _states: Array  # int64[k] where each episode starts

    @functools.cached_property
    def policy_gains(self) -> Array:
        """Found when it is first read, since that can take far longer than the run."""
        earned, gains = np.empty(self.starts.size), np.empty(0)
        for k, policy in enumerate(self.policies):
            if k == 0 or self._models[k] is not self._models[k - 1] or not np.array_equal(self.policies[k - 1], policy):
                gains = policy_gains(self._models[k], policy)
            earned[k] = gains[(self.starts[k] - 1) % len(gains), self._states[k]]
        return earned

    def __repr__(self) -> str:
        return f"Trace({self.result.learner!r}, horizon={self.result.horizon}, episodes={self.starts.size})"

    def columns(self) -> dict[str, Array]:
        """The episodes as a table."""
        columns = {
            "episode": np.arange(self.starts.size),
            "start": self.starts,
            "length": self.lengths,
            "period": self.periods,
            "optimistic_gain": self.optimistic_gains,
            "policy_gain": self.policy_gains,
        }
        if self.covered is not None:
            columns["covered"] = self.covered
        return columns

    def to_pandas(self) -> "pandas.DataFrame":
        """One row per episode, with its `policy` and its records."""
        import pandas

        columns: dict[str, Any] = self.columns() | {"policy": list(self.policies)}
        for name, values in self.records.items():
            columns[f"record_{name}" if name in columns else name] = list(values)
        return pandas.DataFrame(columns)


class _Episode(NamedTuple):
    t: int  # the steps before it
    state: int
    model: PeriodicMDP
    policy: Array
    promise: float  # in [0, 1]
    record: dict[str, Any]
    stats: Stats | None = None
    covered: bool | None = None


class Logger:
    """Call `follow` whenever steps have been booked, and at the latest before the model changes."""

    def __init__(self, engine: Engine, rng: np.random.Generator) -> None:
        self.engine, self.rng = engine, rng
        self.followed = 0
        self.pair, self.next_state = np.empty((2, engine.horizon), np.int64)
        self.reward = np.empty(engine.horizon)
        self.entries_of = functools.cache(model_entries)

    def follow(self) -> None:
        engine, scores = self.engine, self.engine.ledger.scores
        known = self.entries_of(engine.piece.mdp)
        steps = slice(self.followed, engine.t)
        self.followed = engine.t
        entries, paid = engine.path.entry[steps], engine.path.paid[steps]
        if engine.mixture.origin.size:
            entries = engine.mixture.origin[entries]
        self.pair[steps] = np.searchsorted(known.first, entries, side="right") - 1
        self.next_state[steps] = known.successor[entries]
        sources = entries if scores.by_entry else self.pair[steps]
        if scores.bernoulli:
            period, states, actions = engine.world.shape
            width = states * actions
            seen_as = np.arange(steps.start, steps.stop) % period * width + self.pair[steps] % width
            self._spread_wins(sources * period * width + seen_as, paid)
        self.reward[steps] = (
            np.where(paid == 1, scores.high, scores.low) if scores.bernoulli else scores.reward[sources]
        )

    def _spread_wins(self, keys: Array, paid: Array) -> None:
        """Noise is drawn as counts of wins. Give those at random to steps with the same key: see `Ledger.won`."""
        won = self.engine.ledger.won
        booked, wins = won[1 : 1 + won[0, 0]].T
        won[0, 0] = 0
        unpaid = self.rng.permutation(np.flatnonzero(np.isnan(paid)))
        if unpaid.size == 0:
            return
        distinct, kind = np.unique(keys, return_inverse=True)
        due = np.bincount(np.searchsorted(distinct, booked), wins) - np.bincount(kind, paid == 1)
        unpaid = unpaid[np.argsort(kind[unpaid], kind="stable")]
        rank = np.arange(unpaid.size) - np.searchsorted(kind[unpaid], kind[unpaid])
        paid[unpaid] = rank < due[kind[unpaid]]

    def columns(self) -> dict[str, Array]:
        _, states, actions = self.engine.world.shape
        return {
            "step": np.arange(1, self.pair.size + 1),
            "state": self.pair // actions % states,
            "action": self.pair % actions,
            "reward": self.reward,
            "next_state": self.next_state,
        }


class _Tracer:
    """The `Observer` of a run."""

    def __init__(self, run: Run, keeps_stats: bool, logger: Logger | None) -> None:
        self.run, self.logger = run, logger
        self.keeps_stats = keeps_stats
        self.episodes: list[_Episode] = []
        self.bytes = self.checked_bytes = 0
        self.origins: set[int] = {0}

    def planned(self) -> None:
        engine, setup = self.run.engine, self.run.runner.setup
        plan, policy = self.run.actor.latest(), engine.probabilities
        if policy is None:
            policy = engine.order.policy.reshape(engine.world.shape[:2]).copy()
        model, record = engine.piece.mdp, copy.deepcopy(dict(plan.record or {}))
        episode = _Episode(engine.t, engine.state, model, policy, plan.gain, record)
        self.bytes += _EPISODE_BYTES + policy.nbytes + sum(getattr(x, "nbytes", 0) for x in episode.record.values())
        if self.keeps_stats:
            stats = Stats(engine.stats, setup.mdp.reward_range, len(self.episodes)).kept()
            has_sets = hasattr(plan.sets, "holds")
            covered = covers(plan.sets, stats, model, setup.reachable) if has_sets else None
            episode = episode._replace(stats=stats, covered=covered)
            entries = int(np.count_nonzero(engine.stats.counts))
            self.bytes += _PAIR_BYTES * stats.visits.size + _ENTRY_BYTES * entries
        self.episodes.append(episode)
        if self.bytes > 2 * self.checked_bytes:
            self.checked_bytes = self.bytes
            memory.require(self.bytes, "the trace of this run")  # for as much again

    def played(self) -> None:
        self.origins.add(int(self.run.engine.terms["origin"]))
        if self.logger:
            self.logger.follow()


def _frequencies(visits: Array, allowed: Array) -> Array:
    """[N, S, A]: how often each action was chosen, and all allowed ones alike where none was."""
    weights = np.where(visits.any(axis=2, keepdims=True), visits, allowed)
    return weights / np.maximum(weights.sum(axis=2, keepdims=True), 1)


def _column(values: list[Any]) -> Any:
    """One array of numbers of one shape, with NaN for None; or else the list."""
    try:
        given = np.array([value for value in values if value is not None])
    except ValueError:  # the shapes differ
        return values
    if given.dtype.kind not in "biuf":
        return values
    if len(given) == len(values):
        return given
    column = np.full((len(values), *given.shape[1:]), np.nan)
    column[[value is not None for value in values]] = given
    return column


def trace(
    mdp: ModelLike,
    learner: object,
    horizon: float,
    run: int = 0,
    seed: int = 0,
    checkpoints: Checkpoints = 200,
    engine: str = "auto",
    log: bool = False,
    history: Any = None,
    stats: bool = False,
) -> Trace:
    """Look inside one run of `simulate`.

    Parameters
    ----------
    mdp, learner, horizon, seed, checkpoints, engine, history
        As for `simulate`.
    run : int, default 0
        Which run, counted from 0.
    log : bool, default False
        Also keep every step. The run is then that of engine="step".
    stats : bool, default False
        Also keep the statistics behind each episode, and whether the confidence sets held the true model.

    Returns
    -------
    Trace

    Examples
    --------
    >>> run = fp.trace("riverswim", "ucrl2", horizon=1e9)
    >>> bool(run.optimistic_gains[-1] > run.result.gain), int(run.lengths.sum())
    (True, 1000000000)
    """
    index, seed = checks.whole("run", run, 0, MAX_RUNS - 1), checks.whole("seed", seed, 0, MAX_SEED)
    if checks.flag("log", log) and engine in ("auto", "leap"):
        engine = "step"
    setup = prepare(mdp, learner, horizon, 1, checkpoints, engine, history)
    model, stepwise = setup.mdp, setup.needs.stepwise
    if log:
        memory.require(_STEP_BYTES * setup.horizon, f"a log of {setup.horizon:,} steps")

    traced = Run(runner_for(setup), seed, index, logged=log)
    spreading = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, 0)))
    tracer = _Tracer(traced, checks.flag("stats", stats), Logger(traced.engine, spreading) if log else None)
    if stepwise and stats:
        raise InputError(f"{setup.learner.spec} learns at every step, and plans from no statistics; use log=True")
    if stepwise:  # its run is one episode, which nothing orders
        tracer.planned()
    outcome = {name: np.asarray(value)[None] for name, value in traced.play(tracer).items()}
    episodes = tracer.episodes
    if stepwise:
        episodes = [episodes[0]._replace(policy=_frequencies(outcome["visits"][0], model.allowed))]

    label = learner if isinstance(learner, str) else setup.label
    result = join(setup.times, [outcome], describe(setup, label, seed))
    warn_of_caps(result)
    low, high = model.reward_range
    before = np.array([episode.t for episode in episodes])
    names = dict.fromkeys(name for episode in episodes for name in episode.record)
    return Trace(
        starts=before + 1,
        lengths=np.diff(before, append=setup.horizon),
        periods=np.array([traced.period if stepwise else len(episode.policy) for episode in episodes]),
        policies=_column([episode.policy for episode in episodes]),
        optimistic_gains=low + (high - low) * np.array([episode.promise for episode in episodes]),
        result=result,
        log=tracer.logger.columns() if tracer.logger else None,
        stats=[episode.stats for episode in episodes if episode.stats] if stats else None,
        covered=None if episodes[0].covered is None else np.array([episode.covered for episode in episodes]),
        records={name: _column([episode.record.get(name) for episode in episodes]) for name in names},
        restarts=np.array(sorted(tracer.origins)[1:], np.int64),
        _models=[episode.model for episode in episodes],
        _states=np.array([episode.state for episode in episodes]),
    )
