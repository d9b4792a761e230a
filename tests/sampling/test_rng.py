import math
from fractions import Fraction

import numba
import numpy as np
import pytest
from scipy import stats

from fastpmdp.jit import vectors
from fastpmdp.sampling import counts, rng


@numba.njit
def sample(state, kind, size, n, x, y):
    out = np.empty(size)
    for i in range(size):
        if kind == 0:
            out[i] = rng.binomial(state, n, x, y)
        elif kind == 2:
            out[i] = rng.below(state, n)
        elif kind == 4:
            out[i] = counts.poisson(state, x)
        elif kind == 5:
            out[i] = counts.hypergeometric(state, n, int(x), int(y))
        else:
            out[i] = rng.bits62(state) >> 10
    return out


def draw(kind, size=200_000, n=1, x=1.0, y=1.0):
    return sample(rng.streams(0, 0)[0], kind, size, n, float(x), float(y))


def fit(values, law):
    """The p-value of a chi-square test on up to 40 bins of about equal mass."""
    edges = np.unique(np.floor(law.mean() + law.std() * stats.norm.ppf(np.linspace(0.01, 0.99, 40))))
    edges = edges[(law.cdf(edges) > 1e-4) & (law.sf(edges) > 1e-4)]
    expected = np.diff(np.r_[0, law.cdf(edges), 1]) * len(values)
    return stats.chisquare(np.bincount(np.searchsorted(edges, values), minlength=len(expected)), expected).pvalue


def test_the_generator_is_numpys_sfc64():
    theirs = np.random.SFC64()
    theirs.state = theirs.state | {"state": {"state": rng.streams(0, 0)[0]}}
    np.testing.assert_array_equal(draw(3, 1000), theirs.random_raw(1000) >> 12)


@pytest.mark.parametrize(
    "n, p", [(1, 0.3), (7, 0.5), (20, 0.5), (40, 0.24), (1000, 0.9), (10**6, 0.013), (10**15, 3e-15), (10**15, 1e-13)]
)
def test_binomial(n, p):
    values = draw(0, n=n, x=p, y=1 - p)
    law = (lambda p: stats.binom(n, p)) if n < 10**12 else (lambda p: stats.poisson(n * p))
    assert fit(values, law(p)) > 1e-4
    assert fit(values, law(p + 0.03 * math.sqrt(p * (1 - p) / n))) < 1e-6


def test_binomial_at_the_longest_horizon():
    n, p = 10**15, 0.375
    assert stats.kstest((draw(0, n=n, x=3, y=5) - n * p) / math.sqrt(n * p * (1 - p)), "norm").pvalue > 1e-4


@pytest.mark.parametrize("n, d", [(100, 7), (100, -20), (10**15, 3000), (10**15, -3000)])
def test_log_binomial_ratio_keeps_its_digits(n, d):
    mode, odds = n // 5, Fraction(1, 4)
    steps = (math.log1p(odds * (n - k) / (k + 1) - 1) for k in range(mode + min(d, 0), mode + max(d, 0)))
    exact = math.copysign(1, d) * math.fsum(steps)
    assert rng.log_binomial_ratio(float(n), 0.25, float(mode), float(d)) == pytest.approx(exact, abs=1e-11)


def test_below():
    assert stats.chisquare(np.bincount(draw(2, n=11).astype(int), minlength=11)).pvalue > 1e-4
    assert not draw(2, 10, n=1).any()


@numba.njit
def rows_of_poissons(state, room, total, chance, size):
    out = np.empty((size, chance.size), np.int64)
    for row in out:
        room.means[:] = total * chance
        counts.poissons(state, room, chance.size)
        row[:] = room.counts
    return out


def test_poisson():
    means = np.array([0.3, 4, 9.99, 10, 13.7, 45, 300.5, 2e4, 1e7, 3e9, 1e15])
    rows = rows_of_poissons(rng.streams(1, 0)[0], counts.new_poissons(means.size), 1e15, means / 1e15, 400_000)
    assert np.abs(np.corrcoef(rows.T) - np.eye(means.size)).max() < 0.007
    for mean, together in zip(means, rows.T, strict=True):
        law = stats.poisson if mean < 1e12 else lambda mean: stats.norm(mean, math.sqrt(mean))
        for values in (together, draw(4, x=mean)):
            assert fit(values, law(mean)) > 1e-4 and fit(values, law(mean + 0.03 * math.sqrt(mean))) < 1e-6


@pytest.mark.parametrize(
    "size, marked, drawn", [(9, 4, 3), (30, 28, 11), (40, 20, 20), (100, 30, 85), (500, 490, 480), (10**5, 3000, 777)]
)
def test_hypergeometric(size, marked, drawn):
    values = draw(5, n=size, x=marked, y=drawn)
    assert fit(values, stats.hypergeom(size, marked, drawn)) > 1e-4
    assert fit(values, stats.hypergeom(size, marked - 1 - marked // 100, drawn)) < 1e-6


def test_hypergeometric_at_the_longest_horizon():
    size, marked, drawn = 10**15, 7 * 10**14, 4 * 10**14
    z = (draw(5, n=size, x=marked, y=drawn) - 0.7 * drawn) / math.sqrt(drawn * 0.21 * 0.6)
    assert stats.kstest(z, "norm").pvalue > 1e-4 and stats.kstest(1.03 * z, "norm").pvalue < 1e-6
    assert fit(draw(5, n=size, x=marked, y=50), stats.binom(50, 0.7)) > 1e-4


def test_the_vector_functions_keep_their_digits():
    draws = np.random.default_rng(0)
    for a, b in (*10.0 ** draws.uniform(-100, 100, (300, 2)), *1 + draws.random((300, 2)), (1e15 + 3, 1e15)):
        exact = math.log1p((a - b) / b) if 0.5 < a / b < 2 else math.log(a / b)
        assert vectors.log_ratio(a, b, a - b) == pytest.approx(exact, rel=1e-15, abs=0)
    for x in draws.uniform(0, 10, 300):
        assert vectors.exp_minus(x) == pytest.approx(math.exp(-x), rel=2e-14, abs=0)
