"""A look inside a run: its statistics, whether its sets held the model, and a learner's own records."""

import numpy as np
import pytest
from scipy import stats as distributions

import chains
import fastpmdp as fp
import naive
import support
import twins
from fastpmdp.mdp.rewards import Outcomes

OPTIMISTS = ["pucrl2", "pucrl2:radius=laplace", "pucrlb", "pucrl3", "pklucrl"]


@pytest.fixture
def noisy():
    return fp.models.garnet(4, 2, 3, seed=1, noise="bernoulli")


@pytest.mark.parametrize("learner", ["pucrl2", "pucrlb", "ucrl2", "pucrl2:period=unknown", support.Varied()])
def test_the_statistics_are_those_of_the_steps_before_each_episode(noisy, learner):
    run = fp.trace(noisy, learner, 5000, log=True, stats=True)
    assert [(known.episode, known.t) for known in run.stats] == list(enumerate(run.starts))
    for known in run.stats:
        step, state, action, reward, following = (column[: known.t - 1] for column in run.log.values())
        pair = ((step - 1) % known.shape[0], state, action)
        counts, sums = np.zeros((*known.shape, 4)), np.zeros(known.shape)
        np.add.at(counts, (*pair, following), 1)
        np.add.at(sums, pair, reward)
        assert known.state == run.log["state"][known.t - 1]
        np.testing.assert_array_equal(known.transition_counts, counts)
        np.testing.assert_array_equal(known.visits, counts.sum(-1))
        np.testing.assert_allclose(known.reward_sums, sums)
        np.testing.assert_allclose(known.reward_square_sums, sums, atol=1e-9)  # each reward is 0 or 1


@pytest.mark.parametrize("learner", ["pucrl2", "pucrlb", "ppsrl", support.Varied()])
def test_at_1e12_they_have_each_transitions_reward_and_change_no_draw(learner):
    mdp, rewards = twins.paid_by_transition()
    run = fp.trace(mdp, learner, 1e12, stats=True)
    support.assert_same(run.result, fp.simulate(mdp, learner, 1e12, runs=1))
    for known in run.stats[::7] + run.stats[-1:]:
        counts = known.transition_counts
        assert counts.sum() == known.t - 1 and (counts.sum(-1) == known.visits).all()
        np.testing.assert_allclose(known.reward_sums, (counts * rewards).sum(-1), rtol=1e-10)
        np.testing.assert_allclose(known.reward_square_sums, (counts * rewards**2).sum(-1), rtol=1e-10)


@pytest.mark.parametrize("learner", OPTIMISTS)
def test_sound_sets_hold_the_model_to_1e12_and_shrunken_ones_do_not(noisy, learner):
    for mdp in (noisy, twins.masked(), twins.paid_by_transition()[0]):
        run = fp.trace(mdp, learner, 1e12, stats=True)
        assert run.covered.shape == run.starts.shape and run.covered.all()
    shrunken = fp.learners.make(learner, {"scale": 0.01})
    assert not fp.trace(noisy, shrunken, 1e6, stats=True).covered[-1]


def ball_holds(known, mdp, scale):
    bonus, radius = naive.paper_radii(known.t, known.visits)
    n = np.maximum(known.visits, 1)
    distance = np.abs(known.transition_counts / n[..., None] - mdp.transitions).sum(-1)
    rows = (distance <= scale * radius) | (known.visits == 0)
    return rows.all() and (np.abs(known.reward_sums / n - mdp.rewards) <= scale * bonus).all()


def box_holds(known, mdp, scale):
    n = np.maximum(known.visits, 1)
    ratio = np.log(6 * n.size * n / 0.05) / n
    p_hat, r_hat = known.transition_counts / n[..., None], known.reward_sums / n
    width = 2 * np.sqrt(p_hat * (1 - p_hat) * ratio[..., None]) + 6 * ratio[..., None]
    rows = (np.abs(p_hat - mdp.transitions) <= scale * width).all(-1) | (known.visits == 0)
    return rows.all() and (np.abs(r_hat - mdp.rewards) <= scale * 6 * ratio).all()


def kl_holds(known, mdp, scale):
    n, m = np.maximum(known.visits, 1), np.log(max(2, known.t))
    big_b = np.log(2 * np.e * 24 * 4 * m / 0.05)
    radius = 4 * (big_b + (1 + 1 / (big_b + 1 / m)) * np.log(big_b + 1 / m)) / n
    seen = known.visits > 0
    rows = distributions.entropy(known.transition_counts[seen], mdp.transitions[seen], axis=1) <= scale * radius[seen]
    bonus = np.sqrt(np.log(4 * 24 * m / 0.05) / (1.99 * n))
    return rows.all() and (np.abs(known.reward_sums / n - mdp.rewards) <= scale * bonus).all()


@pytest.mark.parametrize(
    "name, twin, scale", [("pucrl2", ball_holds, 0.06), ("pucrlb", box_holds, 0.25), ("pklucrl", kl_holds, 0.07)]
)
def test_covered_agrees_with_the_definition_of_the_sets(mdp, name, twin, scale):
    """The rewards have no noise, and are so small that transitions decide."""
    mdp, verdicts = fp.PeriodicMDP(mdp.transitions, mdp.rewards / 10, (0, 1)), []
    for index in range(5):
        run = fp.trace(mdp, f"{name}:scale={scale}", 1e12, run=index, stats=True)
        assert run.covered.tolist() == [twin(known, mdp, scale) for known in run.stats]
        verdicts += run.covered[10:].tolist()
    assert 0 < np.mean(verdicts) < 1


def test_a_blind_learners_sets_lose_a_periodic_model_and_a_multiples_do_not():
    blind, double = (fp.trace("cosine:period=5", f"pucrl2:period={m}", 1e9, stats=True).covered for m in (1, 10))
    assert blind[0] and not blind[-1] and double.all()


def test_tucrls_sets_lose_the_model_only_while_a_reachable_state_is_unseen():
    run = fp.trace(chains.sticky(1e-3), "ptucrl", 1e9, stats=True)
    has_seen_all = np.array([known.visits.any(axis=2).all() for known in run.stats])
    assert has_seen_all[-1] and run.covered[has_seen_all].all() and not run.covered.all()
    assert fp.trace(chains.cosine_and_a_ghost(), "ptucrl", 1e9, stats=True).covered[-20:].all()


@pytest.mark.parametrize("engine, horizon", [("step", 1e5), ("leap", 1e12)])
def test_two_rewards_on_one_transition_are_each_seen(engine, horizon):
    """It pays 0.2 with chance 3/4 and 0.6 otherwise, so the mean is 0.3 and the mean square 0.12."""
    zeros = np.zeros(2, int)
    outcomes = Outcomes(zeros, zeros, np.array([0.75, 0.25]), np.array([0.2, 0.6]), (1, 1, 1))
    mdp = fp.PeriodicMDP(np.ones((1, 1, 1, 1)), outcomes, (0, 1))
    run = fp.trace(mdp, "pucrlb", horizon, engine=engine, log=engine == "step", stats=True)
    known = run.stats[-1]
    means = np.ravel([known.reward_sums, known.reward_square_sums]) / (known.t - 1)
    assert means == pytest.approx([0.3, 0.12], abs=(known.t - 1) ** -0.5)
    assert engine == "leap" or set(run.log["reward"]) == {0.2, 0.6}


def test_what_has_no_sets_or_no_statistics(mdp):
    plain = fp.trace(mdp, "pucrl2", 99)
    assert plain.stats is None and plain.covered is None and plain.records == {}
    assert fp.trace(mdp, "ppsrl", 99, stats=True).covered is None
    assert "covered" in fp.trace(mdp, "pucrl2", 99, stats=True).to_pandas()
    with pytest.raises(fp.InputError, match="learns at every step"):
        fp.trace(mdp, "pqlearning", 99, stats=True)


class Diarist:
    def reset(self, task, rng):
        self.tally = np.zeros(2)

    def plan(self, stats, rng):
        self.tally[0] += 1  # in place, so a trace must copy it
        record = {"start": stats.t, "tally": self.tally, "word": f"k{stats.episode}", "ragged": [0] * stats.episode}
        if stats.episode % 2:
            record["odd"] = stats.episode
        return fp.Episode(np.zeros(stats.shape[:2], int), steps=stats.t, record=record)


def test_records_come_back_by_episode_at_1e12(mdp):
    run = fp.trace(mdp, Diarist(), 1e12)
    k = np.arange(40)
    np.testing.assert_array_equal(run.records["start"], 2**k)
    np.testing.assert_array_equal(run.records["tally"], np.c_[k + 1, 0 * k])
    np.testing.assert_array_equal(run.records["odd"], np.where(k % 2, k, np.nan))
    assert run.records["word"][39] == "k39" and run.records["ragged"][2] == [0, 0]
    table = run.to_pandas()
    assert (table["record_start"] == table["start"]).all() and table["word"][1] == "k1"
    support.assert_same(run.result, fp.simulate(mdp, Diarist(), 1e12, runs=1))


def test_a_record_must_be_a_dict(mdp):
    class Careless:
        def plan(self, stats, rng):
            return fp.Episode(np.zeros((3, 4), int), record=[1.0])

    with pytest.raises(fp.InputError, match="dict of names and values"):
        fp.simulate(mdp, Careless(), 9, runs=1)
