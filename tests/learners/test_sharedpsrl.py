import numpy as np
import pytest

import fastpmdp as fp
import naive
import shared_twin as twin

PSRL = "ppsrl:rule=geometric"


def regret(mdp, learner, horizon, runs=3, **options):
    return fp.simulate(mdp, learner, horizon, runs=runs, n_jobs=1, **options).gap_regret[:, -1].mean()


def repeated(day, days, allowed=None):
    phases = np.tile(np.arange(day.period), days)
    return fp.PeriodicMDP(day.transitions[phases], day.rewards[phases], (0, 1), "bernoulli", allowed=allowed)


def varying_mask(shape):
    allowed = np.random.default_rng(0).random(shape) < 0.7
    allowed[..., 0] |= ~allowed.any(axis=2)
    return allowed


@pytest.mark.parametrize("audit", [0.125, 1])
def test_it_plays_the_episodes_of_its_twin(audit):
    """In this run some pairs share with neighbours, some across days, and some not at all."""
    mdp = repeated(fp.models.garnet(3, 2, 2, seed=1), 4, varying_mask((8, 3, 2)))
    fast = fp.trace(mdp, f"sharedpsrl:audit={audit}", 600, log=True)
    slow = fp.trace(mdp, twin.SharedPSRL(audit), 600, log=True)
    assert np.array_equal(fast.lengths, slow.lengths) and np.array_equal(fast.log["action"], slow.log["action"])
    assert (fast.policies == slow.policies).mean() > 0.999  # hoped-for rewards can tie to within a plan's precision
    alone = fp.trace(mdp, "sharedpsrl:audit=1e12", 600, engine="step")
    assert (fast.policies == alone.policies).mean() < 0.9


def test_a_smooth_cycle_costs_little():
    mdp = fp.models.cosine(128, noise="bernoulli")
    assert regret(mdp, "sharedpsrl", 1e4) < 0.35 * regret(mdp, PSRL, 1e4)


def test_both_engines_lose_as_much():
    """The late episodes are long enough to leap, so the two give different runs."""
    mdp = fp.models.cosine(6, noise="bernoulli")
    step, leap = (fp.simulate(mdp, "sharedpsrl", 3e6, runs=20, engine=e).gap_regret[:, -1] for e in ("step", "leap"))
    assert (step != leap).all() and np.median(leap) == pytest.approx(np.median(step), rel=0.25)


def test_a_sparse_model_is_played_as_its_dense_form_with_successors_that_are_never_drawn():
    thin = fp.models.garnet(12, 2, 6, branching=1)
    padded = fp.PeriodicMDP(naive.dense(thin) + 1e-100, thin.rewards)
    one, other = (fp.simulate(mdp, "sharedpsrl", 1000, runs=1).visits for mdp in (thin, padded))
    assert np.array_equal(one, other)


def test_a_rough_day_within_a_week_is_found_under_a_varying_mask():
    mdp = repeated(fp.models.garnet(3, 2, 12), 7, varying_mask((84, 3, 2)))
    result = fp.simulate(mdp, "sharedpsrl", 3e4, runs=3, n_jobs=1)
    assert not result.visits[:, ~mdp.allowed].any()
    assert result.gap_regret[:, -1].mean() < 0.6 * regret(mdp, PSRL, 3e4)


def test_the_audit_finds_a_needle():
    """Action 1 is the better one in a single phase. A learner that never stops borrowing does not try it there."""
    rewards = np.tile([0.5, 0.3], (32, 1, 1))
    rewards[10, 0, 1] = 0.7
    mdp = fp.PeriodicMDP(np.ones((32, 1, 2, 1)), rewards, (0, 1), "bernoulli")
    assert regret(mdp, "sharedpsrl", 1e9, runs=6) < 4000
    assert regret(mdp, "sharedpsrl:audit=1e-12", 1e9, runs=6) > 1e5


def test_a_history_is_shared_from_the_first_step():
    mdp = fp.models.cosine(256, noise="bernoulli")
    history = fp.trace(mdp, "uniform", 2000, log=True).log
    assert regret(mdp, "sharedpsrl", 256, history=history) < 0.3 * regret(mdp, PSRL, 256, history=history)


def test_it_models_a_multiple_of_the_period_cheaply_and_finds_an_unknown_one():
    mdp = fp.models.garnet(3, 2, 5, noise="bernoulli")
    assert regret(mdp, "sharedpsrl:period=100", 2e4) < 0.5 * regret(mdp, f"{PSRL},period=100", 2e4)
    assert fp.simulate(mdp, "sharedpsrl:period=unknown", 2e4, runs=2, n_jobs=1).periods.tolist() == [5, 5]


@pytest.mark.parametrize("audit", [0, -1, "nan"])
def test_a_bad_audit_is_refused(audit):
    with pytest.raises(fp.InputError, match="audit"):
        fp.learners.make(f"sharedpsrl:audit={audit}")
