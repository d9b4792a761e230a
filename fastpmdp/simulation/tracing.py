"""`trace`: one run, with what each episode played, promised and earned, and on request every step."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from ..data.reading import Source
from ..engines.episode import ENDED, FINISHED
from ..exact.evaluation import policy_gains
from ..inputs import checks, memory
from ..mdp.model import PeriodicMDP
from .parallel import Checkpoints, ModelLike, describe, prepare, warn_of_caps
from .result import Result, join
from .runs import MAX_RUNS, MAX_SEED, Game, Player

if TYPE_CHECKING:
    import pandas

_STEP_BYTES = 100  # of a logged step, while the columns are made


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
        What the policy truly earns in the long run, from where the episode starts.
    result : Result
        Equal to that run of `simulate` with the same arguments.
    log : dict or None
        The columns `step`, `state`, `action`, `reward` and `next_state`, with states and actions by number.
    """

    starts: Array
    lengths: Array
    periods: Array
    policies: Array | list[Array]
    optimistic_gains: Array
    policy_gains: Array
    result: Result
    log: dict[str, Array] | None

    def __repr__(self) -> str:
        return f"Trace({self.result.learner!r}, horizon={self.result.horizon}, episodes={self.starts.size})"

    def columns(self) -> dict[str, Array]:
        """The episodes as a table."""
        counts = {"episode": np.arange(self.starts.size), "start": self.starts, "length": self.lengths}
        return counts | {
            "period": self.periods,
            "optimistic_gain": self.optimistic_gains,
            "policy_gain": self.policy_gains,
        }

    def to_pandas(self) -> "pandas.DataFrame":
        """One row per episode, with its `policy`."""
        return checks.extra("pandas", "pandas").DataFrame(self.columns() | {"policy": list(self.policies)})


class _Episode(NamedTuple):
    t: int  # the steps before it
    state: int
    policy: Array
    promise: float


class _Logger:
    """Turns the entries that a run's steps took into columns."""

    def __init__(self, game: Game, mdp: PeriodicMDP, rng: np.random.Generator) -> None:
        self.engine, self.mdp, self.rng = game.engine, mdp, rng
        self.mapped = self.paid = 0
        self.wins = game.engine.ledger.wins.copy()

    def _pairs(self, steps: slice) -> Array:
        return np.searchsorted(self.mdp.matrix.indptr, self.engine.path[steps], side="right") - 1

    def follow(self, booked: bool) -> None:
        """Call after each stretch of work. Noise is drawn as counts, so once `booked` spread those over the steps."""
        engine, fresh = self.engine, slice(self.mapped, self.engine.t)
        if engine.origin is not None:
            engine.path[fresh] = engine.origin[engine.path[fresh]]
        self.mapped = engine.t
        if booked and self.mdp.noise != "none":
            pairs, paid = self._pairs(slice(self.paid, engine.t)), engine.paid[self.paid : engine.t]
            due = engine.ledger.wins - self.wins - np.bincount(pairs[paid == 1], minlength=self.wins.size)
            unpaid = self.rng.permutation(np.flatnonzero(np.isnan(paid)))
            unpaid = unpaid[np.argsort(pairs[unpaid], kind="stable")]
            paid[unpaid] = np.arange(unpaid.size) - np.searchsorted(pairs[unpaid], pairs[unpaid]) < due[pairs[unpaid]]
            self.paid, self.wins = engine.t, engine.ledger.wins.copy()

    def columns(self) -> dict[str, Array]:
        mdp, pairs = self.mdp, self._pairs(slice(None))
        low, high = mdp.reward_range
        reward = mdp.rewards.ravel()[pairs] if mdp.noise == "none" else np.where(self.engine.paid == 1, high, low)
        choices = {"state": pairs // mdp.n_actions % mdp.n_states, "action": pairs % mdp.n_actions}
        following = mdp.matrix.indices[self.engine.path].astype(np.int64)
        return {"step": np.arange(1, pairs.size + 1), **choices, "reward": reward, "next_state": following}


def _play(game: Game, logger: _Logger | None) -> list[_Episode]:
    engine, clock, episodes, status = game.engine, game.engine.clock, list[_Episode](), None
    clock["pausing"], room = 1, 1
    while status != FINISHED:  # every pass spends steps of the horizon or sweeps of a capped plan
        t, state, checkpoint = engine.t, engine.state, int(clock["checkpoint"])
        clock["pause_at"] = engine.ledger.times[checkpoint]
        status = game.advance()
        if clock["episodes"] > len(episodes):
            actions = engine.policy.reshape(-1, engine.world.shape[1]).copy()
            episodes.append(
                _Episode(
                    t, state, actions if engine.probabilities is None else engine.probabilities, game.actor.promise()
                )
            )
            if len(episodes) == room:
                room *= 2
                memory.require(room * (episodes[-1].policy.nbytes + 400), "the trace of this run")
        if logger:
            logger.follow(status in (ENDED, FINISHED) or clock["checkpoint"] > checkpoint)
    return episodes


def _frequencies(visits: Array, allowed: Array) -> Array:
    """[N, S, A]: how often each action was chosen, and all allowed ones alike where none was."""
    weights = np.where(visits.any(axis=2, keepdims=True), visits, allowed)
    return weights / np.maximum(weights.sum(axis=2, keepdims=True), 1)


def trace(
    mdp: ModelLike,
    learner: object,
    horizon: float,
    run: int = 0,
    seed: int = 0,
    checkpoints: Checkpoints = 200,
    engine: str = "auto",
    log: bool = False,
    history: Source | None = None,
) -> Trace:
    """Look inside one run of `simulate`.

    Parameters
    ----------
    mdp, learner, horizon, seed, checkpoints, engine, history
        As for `simulate`.
    run : int
        Which run, counted from 0.
    log : bool
        Also keep every step. The run is then that of engine="step".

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
    engine = "step" if checks.flag("log", log) and engine in ("auto", "leap") else engine
    setup = prepare(mdp, learner, horizon, 1, checkpoints, engine, history)
    memory.require(_STEP_BYTES * setup.horizon * log, f"a log of {setup.horizon:,} steps")
    game, model = Game(Player(setup), seed, index, log), setup.mdp
    logger = (
        _Logger(game, model, np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, 0)))) if log else None
    )
    episodes = _play(game, logger)
    outcome = game.outcome()
    if setup.acting.stepwise():
        episodes = [episodes[0]._replace(policy=_frequencies(outcome["visits"], model.allowed))]

    earned, last, gains = np.empty(len(episodes)), None, np.empty(0)
    for k, episode in enumerate(episodes):
        if last is None or not np.array_equal(last, episode.policy):
            last, gains = episode.policy, policy_gains(model, episode.policy)
        earned[k] = gains[episode.t % len(gains), episode.state]
    steps, policies = np.array([episode.t for episode in episodes]), [episode.policy for episode in episodes]
    periods = np.array([game.period if setup.acting.stepwise() else len(policy) for policy in policies])
    promised = model.reward_range[0] + np.ptp(model.reward_range) * np.array([episode.promise for episode in episodes])
    settings = describe(setup, learner if isinstance(learner, str) else setup.learner.spec, seed)
    result = join(setup.times, [{name: value[None] for name, value in outcome.items()}], settings)
    warn_of_caps(result)
    stacked = np.array(policies) if len({policy.shape for policy in policies}) == 1 else policies
    lengths = np.diff(steps, append=setup.horizon)
    return Trace(steps + 1, lengths, periods, stacked, promised, earned, result, logger.columns() if logger else None)
