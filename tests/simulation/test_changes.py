"""Playing a model that changes: every learner, both engines, and the exact law of an episode through a change."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import drifting
import fastpmdp as fp
import naive
import support
from fastpmdp.engines.leap.costs import Tuning
from fastpmdp.learners import REGISTRY
from fastpmdp.simulation.runs import Runner
from fastpmdp.simulation.simulate import prepare

OWN = ["support:Varied", "support:Greedy", "support:QuickGreedy", "pucrl2:period=unknown", "pucrl2:period=2"]


@pytest.mark.parametrize("learner", [*REGISTRY, *OWN])
@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_each_step_is_played_and_charged_by_the_piece_in_force(learner, noise):
    pieces = drifting.random_pieces(1, noise, masked=noise == "none")
    model, horizon = fp.Changing([*pieces, pieces[0]], at=[100, 101, 302]), 500
    learner = fp.learners.Fixed([1, 1, 0, 1]) if learner == "fixed" else learner
    arguments = {"checkpoints": [1, 99, 101, 200, 303], "engine": "step"}
    run = fp.trace(model, learner, horizon, run=1, log=True, **arguments)
    result, (step, state, action, reward, following) = run.result, run.log.values()
    support.assert_same(result, fp.simulate(model, learner, horizon, 2, **arguments), other_runs=slice(1, 2))

    piece, best = drifting.in_force(model, horizon), [fp.solve(each) for each in model.pieces]
    pair = (piece, (step - 1) % model.period, state, action)
    assert (state[1:] == following[:-1]).all()
    assert (np.array([naive.dense(each) for each in model.pieces])[*pair, following] > 0).all()
    means = np.array([each.rewards for each in model.pieces])[pair]
    regret = np.array([each.gain for each in best])[piece] - means
    for name, per_step in (
        ("reward", reward),
        ("regret", regret),
        ("gap_regret", np.array([x.gaps for x in best])[pair]),
    ):
        np.testing.assert_allclose(getattr(result, name)[0], per_step.cumsum()[result.times - 1], atol=1e-9)
    if noise == "bernoulli":
        assert set(reward) == set(model.reward_range)
    else:
        np.testing.assert_array_equal(reward[piece != 1], means[piece != 1])
    np.testing.assert_array_equal(
        result.visits[0], drifting.counted(run.log, step - 1, drifting.SHAPE, (0, 1))[0].sum(3)
    )
    assert result.changes == (100, 101, 302) and result.gains == pytest.approx([each.gain for each in best])
    assert result.regret[0, -1] == pytest.approx(horizon * result.gain - means.sum())
    assert learner != "optimal" or (result.gap_regret == 0).all()


def expected_visits(model, policy, horizon):
    """[piece, N, S, A], by carrying the law of the state through each step."""
    law, visits = np.eye(model.n_states)[model.start], np.zeros((len(model.pieces), *policy.shape))
    moves = [naive.dense(each) for each in model.pieces]
    for t, k in enumerate(drifting.in_force(model, horizon)):
        played = law[:, None] * policy[t % model.period]
        visits[k, t % model.period] += played
        law = np.einsum("sa,saz->z", played, moves[k][t % model.period])
    return visits


@pytest.mark.parametrize("engine", ["step", "leap"])
def test_mean_visits_and_reward_are_the_exact_ones(engine):
    pieces, horizon = drifting.random_pieces(2, "bernoulli"), 15_001
    policy = np.random.default_rng(0).dirichlet([1, 1], drifting.SHAPE[:2])
    result = fp.simulate(fp.Changing(pieces, [4000, 9002]), fp.learners.Fixed(policy), horizon, 300, engine=engine)

    def worst_z(at):
        visits = expected_visits(fp.Changing(pieces, at), policy, horizon)
        expected = [*visits.sum(0).ravel(), (visits * [each.rewards for each in pieces]).sum()]
        seen = np.column_stack([result.visits.reshape(result.runs, -1), result.reward[:, -1]])
        return np.abs(stats.ttest_1samp(seen, expected).statistic).max()

    assert worst_z([4000, 9002]) < 3.7 < worst_z([4100, 9002])


BUDGETS = [[5, 4], [4, 6]]
CHAINS = [[[[0.8, 0.2], [0.5, 0.5]], [[0.1, 0.9], [0.7, 0.3]]], [[[0, 1], [0.2, 0.8]], [[0.9, 0.1], [1, 0]]]]
RECKLESS = Tuning(opening=0, shortest=0, thrift=0, penalty=0, margin=-2, elimination=np.inf)


class OneEpisode:
    """Action 0 within the budgets. Then action 1, so that the visits of action 0 are those of the first episode."""

    def plan(self, stats, rng):
        if stats.episode:
            return fp.Episode(np.ones((2, 2), int))
        return fp.Episode(np.zeros((2, 2), int), budgets=np.repeat(BUDGETS, 2).reshape(2, 2, 2))


def law_of_first_episode(change, horizon):
    law, live = Counter(), {((0,) * 4, 0): 1.0}
    for t in range(horizon):
        following = Counter()
        for (visits, s), chance in live.items():
            place = t % 2 * 2 + s
            if visits[place] == BUDGETS[t % 2][s]:
                law[visits] += chance
                continue
            after = tuple(count + (x == place) for x, count in enumerate(visits))
            for z, p in enumerate(CHAINS[t >= change][t % 2][s]):
                following[after, z] += chance * p
        live = following
    assert sum(law.values()) == pytest.approx(1)
    return +law


@pytest.mark.parametrize("tuning", [None, RECKLESS, RECKLESS._replace(elimination=0.0)], ids=["step", "stacks", "elim"])
def test_an_episode_runs_on_through_a_change_in_mid_cycle_by_its_exact_law(tuning):
    pieces = [fp.PeriodicMDP(np.repeat(np.array(p)[:, :, None], 2, axis=2), np.zeros((2, 2, 2))) for p in CHAINS]
    samples, change, horizon = 1500, 7, 21
    runner = Runner(prepare(fp.Changing(pieces, [change]), OneEpisode(), horizon, 1, 1, "leap" if tuning else "step"))
    runner.settings = runner.settings._replace(tuning=tuning or Tuning())
    seen = Counter(map(tuple, runner.play(0, range(samples))["visits"][..., 0].reshape(samples, -1).tolist()))

    def p_value(law):
        common = [key for key, chance in law.items() if samples * chance >= 5]
        observed, expected = np.array([(seen[key], samples * law[key]) for key in common]).T
        return stats.chisquare(*(np.append(x, samples - x.sum()) for x in (observed, expected))).pvalue

    law = law_of_first_episode(change, horizon)
    assert seen.keys() <= law.keys() and p_value(law) > 1e-3
    assert all(p_value(law_of_first_episode(change + off, horizon)) < 1e-6 for off in (-1, 1))


@pytest.mark.parametrize("learner", ["pucrl2:radius=laplace", "ppsrl:restart=7e4", "pucrl3:window=5e4"])
def test_a_learner_has_the_same_law_of_regret_on_both_engines(learner):
    model = fp.Changing(drifting.random_pieces(3, "bernoulli"))
    step, leap = (fp.simulate(model, learner, 200_003, 100, checkpoints=2, engine=each) for each in ("step", "leap"))
    for name in ("gap_regret", "reward"):
        assert stats.ks_2samp(getattr(step, name)[:, -1], getattr(leap, name)[:, -1]).pvalue > 1e-3


@pytest.mark.parametrize("learner", ["pucrl2", "ptsde", "pborl", "support:Random", "pqlearning", "support:Greedy"])
def test_a_learner_hears_nothing_of_a_change(learner):
    """The moves are certain, so that a change to the very same model leaves every step as it was."""
    rng = np.random.default_rng(0)
    moves = np.eye(4)[np.stack([rng.integers(4, size=(3, 4)), np.tile([1, 2, 3, 0], (3, 1))], axis=2)]
    mdp = fp.PeriodicMDP(moves, rng.random((3, 4, 2)))
    still, changed = (fp.trace(model, learner, 2000, log=True) for model in (mdp, fp.Changing([mdp] * 7)))
    np.testing.assert_array_equal(still.starts, changed.starts)
    np.testing.assert_array_equal(still.log["action"], changed.log["action"])


def test_the_best_policy_has_no_regret_but_noise_at_a_long_horizon():
    result = fp.simulate("changing_garnet:changes=20", "optimal", 1e12, runs=3)
    assert (result.gap_regret == 0).all() and (result.episodes == 21).all()
    assert np.abs(result.regret[:, -1]).max() < 5 * 1e6 and (result.visits.sum(axis=(1, 2, 3)) == 10**12).all()


def test_a_piece_is_solved_wherever_a_change_can_land():
    anywhere = fp.PeriodicMDP(np.full((1, 2, 2, 2), 0.5), np.zeros((1, 2, 2)))
    home = np.zeros((1, 2, 2, 2))
    home[0, :, 0, 0] = home[0, 0, 1, 0] = home[0, 1, 1, 1] = 1  # from state 0, state 1 is never reached
    model = fp.Changing([anywhere, fp.PeriodicMDP(home, [[[1, 0], [0, 0.25]]])], at=[10])
    result = fp.simulate(model, fp.learners.Fixed([0, 1]), 110, runs=20)
    assert set(result.regret[:, -1]) == {0, 75} and set(result.gap_regret[:, -1].round(9)) == {0, 75}

    apart = fp.PeriodicMDP(np.tile(np.eye(2)[:, None], (1, 1, 2, 1)), [[[1, 1], [0, 0]]])
    assert fp.simulate(fp.Changing([apart, anywhere]), "pucrl2", 10, runs=1).gains == (1, 0)
    with pytest.raises(
        fp.InputError, match="piece 1, from wherever the earlier pieces lead: .* no single optimal gain"
    ):
        fp.simulate(fp.Changing([anywhere, apart]), "pucrl2", 10)


def test_a_fixed_policy_must_have_an_action_wherever_any_piece_leads():
    stay, swap = (np.tile(p[:, None], (1, 1, 2, 1)) for p in (np.eye(2), np.eye(2)[::-1]))
    model = fp.Changing([fp.PeriodicMDP(p, [[[1, 0], [1, -np.inf]]]) for p in (stay, swap)])
    with pytest.raises(fp.InputError, match="state 1"):
        fp.simulate(model, fp.learners.Fixed([0, 1]), 10)

    rows = [[1, 0, 0], [0, 0, 1], [0, 0, 0]], [[0, 1, 0], [1, 0, 0], [0, 0, 0]]  # no play gets to the dead end
    model = fp.Changing([fp.PeriodicMDP(np.array(p)[None, :, None], [[[0], [1], [-np.inf]]]) for p in rows])
    assert fp.simulate(model, fp.learners.Fixed([0, 0, 0]), 8, runs=1).reward[0, -1] == 2


def test_pieces_that_no_step_meets_are_skipped_and_said():
    result = fp.simulate("shifting_cosine:changes=9", "pucrl2", 4, runs=1)
    assert result.changes == (1, 2, 3) and "Only 4 of the model's 10 pieces" in " ".join(result.notes())
    late = fp.simulate(fp.Changing(["cosine", "cosine:vp=0.8"], at=[1e6]), "pucrl2", 1000, runs=2)
    support.assert_same(late, fp.simulate("cosine", "pucrl2", 1000, runs=2))


def test_a_trace_judges_each_episode_by_the_piece_in_which_it_starts():
    model = fp.models.changing_garnet(changes=1)
    run = fp.trace(model, "pucrl2:radius=laplace", 1e7, stats=True)
    for k in (np.searchsorted(run.starts, 5e6) - 1, -1):
        piece = model.pieces[int(run.starts[k] > 5e6)]
        assert run.policy_gains[k] == pytest.approx(fp.evaluate(piece, run.policies[k]).gain)
    assert run.covered[run.starts <= 5e6].all() and not run.covered[-1]


def test_runs_are_the_same_in_other_processes_and_in_a_file(tmp_path):
    import joblib

    model = fp.Changing(drifting.random_pieces(4))
    here = fp.simulate(model, "pucrl2:restart=detect", 1e6, runs=3, n_jobs=1)
    with joblib.parallel_config("loky"):
        fp.simulate(model, "pucrl2:restart=detect", 1e6, runs=3, n_jobs=2).save(tmp_path / "runs.npz")
    there = fp.load(tmp_path / "runs.npz")
    support.assert_same(here, there)
    assert there.changes == here.changes and there.gains == here.gains and there.restarts.all()
