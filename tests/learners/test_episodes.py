"""Users' own episodes, subclasses of built-in learners, fixed policies, histories and traces."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
import naive
import support
import twins
from fastpmdp.cli import main

ZEROS = np.zeros((3, 4), int)


def answering(answer):
    class Mine:
        def plan(self, stats, rng):
            return answer(stats) if callable(answer) else answer

    return Mine()


@pytest.mark.parametrize("engine", ["step", "leap"])
def test_lengths_and_budgets(mdp, engine):
    def lengths(**limits):
        return fp.trace(mdp, answering(fp.Episode(ZEROS, **limits)), 1000, engine=engine).lengths.tolist()

    assert lengths() == lengths(steps=np.inf, budgets=np.full((3, 4, 2), np.inf)) == [1000]
    assert lengths(steps=300.9) == [300, 300, 300, 100] and lengths(budgets=np.zeros((3, 4, 2))) == [1] * 1000
    budgets = np.full((3, 4, 2), np.inf)
    budgets[1, 2, 0] = 4.5
    run = fp.trace(mdp, answering(fp.Episode(ZEROS, budgets=budgets)), 9999, engine=engine, stats=True)
    assert set(np.diff([stats.visits[1, 2, 0] for stats in run.stats])) == {5}


def test_a_bare_array_is_an_episode_with_doubling_budgets(mdp):
    doubling = answering(lambda stats: fp.Episode(ZEROS, budgets=np.maximum(stats.visits, 1)))
    support.assert_same(*(fp.simulate(mdp, learner, 1e9, runs=2) for learner in (doubling, answering(ZEROS))))


@pytest.mark.parametrize("engine, horizon", [("step", 1e6), ("leap", 1e12)])
def test_a_random_policy_has_its_chances_and_its_counts_come_back(mdp, engine, horizon):
    chances = np.random.default_rng(0).dirichlet([1, 1], (2, 4))
    learner = answering(lambda stats: fp.Episode(chances, horizon - 1, record={"counts": stats.transition_counts}))
    learner.period = 2
    run = fp.trace(mdp, learner, horizon, engine=engine)
    visits, seen = run.result.visits[0], run.records["counts"]
    counts = seen[1].sum(-1)
    assert counts.sum() == horizon - 1 and np.abs(counts.sum(0) - visits.sum(0)).sum() == 1
    for weights, fits in ((chances, True), (0.98 * chances + 0.01, False)):
        expected = counts.sum(-1, keepdims=True) * weights
        assert (stats.chisquare(counts.ravel(), expected.ravel(), ddof=7).pvalue > 1e-3) == fits
    expected = np.einsum("nsa,nsaz->saz", visits, mdp.transitions)
    assert stats.chi2(24).sf(((seen[1].sum(0) - expected) ** 2 / expected).sum()) > 1e-3


@pytest.mark.parametrize(
    "episode, message",
    [
        (fp.Episode(ZEROS, steps=0), "steps from Mine.plan at step 1 must lie in"),
        (fp.Episode(ZEROS, steps="many"), "steps"),
        (fp.Episode(ZEROS, budgets=np.ones((3, 4))), r"shape \(3, 4, 2\)"),
        (fp.Episode(ZEROS, budgets=np.full((3, 4, 2), np.nan)), "nan at phase 0"),
        (fp.Episode(np.full((3, 4, 2), 0.5), budgets=np.ones((3, 4, 2))), "cannot go with probabilities"),
        (fp.Episode(np.full((3, 4, 2), 0.4)), "sum to 0.8 at phase 0"),
        (fp.Episode(np.tile([1.5, -0.5], (3, 4, 1))), "gives -0.5 to action 1"),
        (np.full((3, 4, 2), 0.5), "probabilities go in an Episode"),
    ],
)
def test_a_bad_episode(mdp, episode, message):
    with pytest.raises(fp.InputError, match=message):
        fp.simulate(mdp, answering(episode), 10)


def test_a_task_tells_the_mask_and_nothing_of_the_model():
    class Curious:
        def __init__(self, period):
            self.period = period

        def reset(self, task, rng):
            self.task = task

        def plan(self, stats, rng):
            return fp.Episode(self.task.allowed.argmax(axis=2), record={"task": self.task})

    mdp = twins.masked()
    told, blind, wrong = (fp.trace(mdp, Curious(period), 99).records["task"][0] for period in (None, 1, 3))
    assert (told.period, told.n_states, told.n_actions) == (2, 5, 3)
    assert (told.horizon, told.start, told.reward_range) == (99, 0, mdp.reward_range)
    assert (told.allowed[:, :4] == mdp.allowed[:, :4]).all()
    assert told.closed[:, 4].all() and not told.closed[:, :4].any()
    assert (blind.allowed[0, :4] == mdp.allowed[:, :4].all(0)).all() and (wrong.allowed == blind.allowed).all()
    assert not any(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in vars(told).values())


def test_forbidden_actions_are_errors():
    class Stubborn(support.Greedy):
        def act(self, phase, state, rng):
            return 1

    mdp = twins.masked()
    quick = fp.compiled(type("Quick", (Stubborn,), {}))
    for learner in (
        answering(np.ones((2, 5), int)),
        answering(fp.Episode(np.full((2, 5, 3), 1 / 3))),
        Stubborn(),
        quick(),
    ):
        with pytest.raises(fp.InputError, match="task.allowed forbids"):
            fp.simulate(mdp, learner, 99)
    apart = fp.PeriodicMDP(np.ones((2, 1, 2, 1)), [[[0, -np.inf]], [[-np.inf, 1]]], labels={"state": ["only"]})
    with pytest.raises(fp.InputError, match="no action for state 'only'"):
        fp.simulate(apart, "ucrl2", 9)
    assert fp.simulate(apart, "pucrl2:period=unknown", 9, runs=1).periods == 2


@pytest.mark.parametrize("learner", ["pucrl2", "pucrlb", "pucrl3", "pklucrl", "ppsrl"])
def test_a_state_without_actions_is_not_chased(learner):
    result = fp.simulate(twins.masked(), learner, 1e10, runs=1)
    assert result.gap_regret[0, -1] < 1e7 and "not allowed" in " ".join(result.notes())


def test_a_subclass_keeps_its_own_default_name_and_plan(mdp):
    class Plain(fp.learners.PUCRL2):
        scale = 0.01

    @dataclass(frozen=True, kw_only=True)
    class Decorated(fp.learners.PUCRL2):
        scale: float = 0.01

    class Planning(fp.learners.UCRL2):
        def plan(self, stats, rng):
            return np.ones((1, 4), int)

    for cls in (Plain, Decorated):
        for learner, spec in ((cls(), "pucrl2:scale=0.01"), (cls(scale=1.0), "pucrl2")):
            support.assert_same(fp.simulate(mdp, learner, 999, 2), fp.simulate(mdp, spec, 999, 2))
            assert learner.code() != fp.learners.make(spec).code() and learner.spec.startswith(cls.__name__)
    assert fp.simulate(mdp, Planning(), 99, runs=1).visits[..., 1].sum() == 99
    assert (
        fp.simulate(mdp, Planning(rule="vanishing"), 999, runs=1).episodes
        > fp.simulate(mdp, Planning(), 999, runs=1).episodes
    )


def with_deadline(steps):
    """A compiled learner from outside the package. Each call makes a new class of the same name, as an edit does."""

    class Agent(NamedTuple):
        sets: object

        def prepare(self, stats, t):
            return 1.0, t + steps - 1, 0

    class Mine(fp.learners.PUCRLB):
        def build(self, stats, task):
            return Agent(super().build(stats, task).sets)

    return Mine()


def test_an_edited_kernel_agent_is_not_stale_and_a_past_deadline_is_an_error(mdp):
    assert fp.simulate(mdp, with_deadline(1), 500, runs=1).episodes == 500
    with pytest.raises(fp.InputError, match="deadline lies before its first step"):
        fp.simulate(mdp, with_deadline(0), 500, runs=1)


def test_fixed_earns_what_evaluate_says(mdp, tmp_path):
    assert main(["solve", "inventory", "--out", str(path := tmp_path / "best.csv")]) == 0
    support.assert_same(
        *(fp.simulate("inventory", learner, 1e9, runs=2) for learner in (f"fixed:policy={path}", "optimal"))
    )
    for policy in ([0, 1, 1, 0], np.random.default_rng(0).dirichlet([1, 1], (3, 4))):
        run = fp.trace(mdp, fp.learners.Fixed(policy), 1e12)
        assert run.result.reward[0, -1] / 1e12 == pytest.approx(fp.evaluate(mdp, policy).gain, abs=3e-6)
        assert run.policy_gains[0] == pytest.approx(fp.evaluate(mdp, policy).gain) and np.isnan(run.optimistic_gains[0])
    assert fp.learners.Fixed([0, 1]).options() != fp.learners.Fixed([1, 0]).options()


@pytest.mark.parametrize("period", [None, 2, "unknown"])
def test_a_history_adds_to_the_counts_alone(period):
    """The log is of another model, so it has transitions that this one lacks."""
    thin, full = (fp.models.garnet(4, 2, 3, branching) for branching in (2, 4))
    mdp = fp.PeriodicMDP(thin.transitions, 10 * thin.rewards, (0, 10))
    log = fp.trace(fp.PeriodicMDP(full.transitions, 10 * full.rewards), "uniform", 500, log=True).log

    def answer(stats):
        seen = (stats.t, stats.transition_counts, stats.reward_sums)
        return fp.Episode(np.zeros(stats.shape[:2], int), 300, record={"seen": seen})

    learner = answering(answer)
    learner.period = period
    run = fp.trace(mdp, learner, 601, log=True, history=log)
    seen = run.records["seen"]
    assert [t for t, _, _ in seen] == run.starts.tolist() and len(seen) >= 3 and run.result.visits.sum() == 601
    for t, found, found_sums in seen:
        counts, sums = np.zeros(found.shape), np.zeros(found_sums.shape)
        for steps, stop in ((log, 500), (run.log, t - 1)):
            pair = ((steps["step"][:stop] - 1) % len(counts), steps["state"][:stop], steps["action"][:stop])
            np.add.at(counts, (*pair, steps["next_state"][:stop]), 1)
            np.add.at(sums, pair, steps["reward"][:stop] / 10)
        np.testing.assert_array_equal(found, counts)
        np.testing.assert_allclose(found_sums, sums)


def test_a_history_helps_those_who_can_use_it(mdp):
    log = fp.trace(mdp, "uniform", 2e5, log=True).log
    for learner in ("pucrl2:scale=0.1", "pucrlb", "ppsrl"):
        cold, warm = (
            fp.simulate(mdp, learner, 2000, runs=3, history=past).gap_regret[:, -1].mean() for past in (None, log)
        )
        assert warm < cold / 3
    for learner in ("borl", "pqlearning", "uniform", support.Greedy()):
        with pytest.raises(fp.InputError, match="cannot use a history"):
            fp.simulate(mdp, learner, 10, history=log)


def test_a_trace_gives_promised_and_true_gains_in_the_users_units(mdp):
    wide = fp.PeriodicMDP(mdp.transitions, 10 * mdp.rewards - 3, (-3, 7))
    run, gain = fp.trace(wide, "pucrl2", 1e12, run=2, seed=5), fp.solve(wide).gain
    np.testing.assert_array_equal(run.result.regret[0], fp.simulate(wide, "pucrl2", 1e12, 3, 5).regret[2])
    assert (run.optimistic_gains > gain).all() and run.optimistic_gains[-1] < gain + 0.01
    for policy, earned in zip(run.policies[::9], run.policy_gains[::9], strict=True):
        chosen = (
            np.take_along_axis(table, policy.reshape(3, 4, *[1] * (table.ndim - 2)), 2)
            for table in (wide.transitions, wide.rewards)
        )
        assert earned == pytest.approx(naive.gain_by_lp(*chosen))
    assert run.to_pandas()["length"].sum() == 1e12
    with pytest.raises(fp.InputError, match="too large"):
        fp.trace(wide, "pucrl2", 1e12, log=True)


def test_noise_is_spread_evenly_over_a_log():
    mdp = fp.PeriodicMDP(np.ones((1, 1, 1, 1)), [[[0.3]]], noise="bernoulli")
    wins = np.flatnonzero(fp.trace(mdp, "optimal", 1e5, checkpoints=1, log=True).log["reward"])
    assert stats.kstest(wins / 1e5, "uniform").pvalue > 1e-3


def test_the_trace_command(tmp_path, capsys):
    assert main(["trace", "storage", "pucrl2:period=unknown", "--horizon", "9e3", "--log", "--out", str(tmp_path)]) == 0
    assert "episodes; optimal gain" in capsys.readouterr().out and (tmp_path / "trace.png").exists()
    assert fp.estimate_model(tmp_path / "log.csv").period == 24 == fp.load(tmp_path / "result.npz").periods[0]
