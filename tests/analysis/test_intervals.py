"""Power laws and their intervals."""

import numpy as np
import pytest

import fastpmdp as fp

X = np.array([2.0, 4, 8, 16, 32])


@pytest.mark.parametrize("exponent", [-0.5, 0.5, 1, 2])
def test_the_fit_recovers_an_exact_law(exponent):
    fit = fp.fit_exponent(X, np.array([[1], [2], [6]]) * X**exponent)
    assert (fit.exponent, fit.factor, fit.start, fit.stop) == pytest.approx((exponent, 3, 2, 32))
    assert fit.high - fit.low < 1e-12  # runs are resampled jointly, so a factor that they share cancels


@pytest.mark.parametrize("instances, runs", [(1, 8), (1, 450), (10, 4)])
def test_intervals_cover_the_true_exponent_and_not_a_wrong_one(instances, runs):
    rng, fits = np.random.default_rng(0), []
    for _ in range(150):
        models = rng.gamma(25, 1, (instances, 1, 5)) if instances > 1 else 1
        fits.append(fp.fit_exponent(X, X**1.5 * models * rng.gamma(25, 1, (instances, runs, 5))))
    assert np.mean([fit.low <= 1.5 <= fit.high for fit in fits]) >= 0.9
    assert np.mean([fit.low <= 1.65 <= fit.high for fit in fits]) <= 0.1


@pytest.mark.parametrize("instances, runs", [(1, 2), (1, 3), (2, 4)])
def test_intervals_cover_with_very_few_samples(instances, runs):
    rng = np.random.default_rng(0)
    samples = X * rng.gamma(25, 1, (200, instances, 1 if instances > 1 else runs, 5)) * np.ones((runs, 1))
    assert np.mean([(fit := fp.fit_exponent(X, sample)).low <= 1 <= fit.high for sample in samples]) >= 0.9


def test_regret_that_is_not_positive_is_handled_openly():
    fit = fp.fit_exponent(X, [[-1, 0, 8, 16, 32]] * 2)
    assert (fit.exponent, fit.start, fit.points) == pytest.approx((1, 8, 3)) and "mean regret <= 0: 2, 4" in fit.note
    assert np.isnan(fp.fit_exponent(X, np.zeros((3, 5))).exponent)
    shaky = fp.fit_exponent(X[:2], [[-5, 4], [6, 4], [1, 4]])
    assert np.isnan([shaky.low, shaky.high]).all() and "no interval" in shaky.note and "[" not in str(shaky)
    assert np.isnan(fp.fit_exponent(X, [X]).low)


def test_a_mean_that_one_run_carries_gives_no_interval():
    regret = X * np.random.default_rng(0).gamma(25, 1, (12, 5))
    assert not fp.fit_exponent(X, regret).carried
    regret[3, -1] *= 20
    fit = fp.fit_exponent(X, regret)
    assert fit.carried and np.isnan([fit.low, fit.high]).all() and not fit.curved and "carry" in fit.note
