import math

import numba
import numpy as np
import pytest
from scipy import stats

from fastpmdp.sampling import dirichlet, rng

LEVEL = 1e-4


@numba.njit
def scalars(state, size, shape):
    """Gamma(shape), or normal draws for the shape 0."""
    out = np.empty(size)
    for i in range(size):
        out[i] = dirichlet.gamma(state, shape) if shape else dirichlet.normal(state)
    return out


@numba.njit
def rows(state, out, prior):
    for row in out:
        dirichlet.dirichlet(state, row, prior)
    return out


@pytest.mark.parametrize("shape", [1, 1.3, 25, 1e12])
def test_gamma(shape):
    law = stats.gamma(shape) if shape < 1e6 else stats.norm(shape, math.sqrt(shape))
    values = scalars(rng.streams(0, 0)[0], 100_000, float(shape))
    assert stats.kstest(values, law.cdf).pvalue > LEVEL
    assert stats.kstest(values + 0.03 * math.sqrt(shape), law.cdf).pvalue < 1e-6


@pytest.mark.parametrize(
    "shape, law, widths", [(0.0, stats.halfnorm, dirichlet._NORMAL_X), (1.0, stats.expon, dirichlet._EXPONENTIAL_X)]
)
def test_a_ziggurat_in_each_half_layer_and_in_its_tail(shape, law, widths):
    values = scalars(rng.streams(1, 0)[0], 10**7, shape)
    assert shape or stats.binomtest(np.count_nonzero(values > 0), values.size).pvalue > LEVEL
    ends = widths[:0:-1]
    edges = np.sort(np.r_[ends, (ends[1:] + ends[:-1]) / 2, ends[-1] + [0.1, 0.3, 0.7, np.inf]])
    counts = np.histogram(np.abs(values), edges)[0]
    assert stats.chisquare(counts, values.size * np.diff(law.cdf(edges))).pvalue > LEVEL
    assert stats.chisquare(counts, values.size * np.diff(law.cdf(1.005 * edges))).pvalue < 1e-6


@pytest.mark.parametrize(
    "counts, prior",
    [
        ([5, 0, 2], 1.0),
        ([0.2, 0, 3], 1 / 3),
        ([0, 0, 0], 0.04),  # by logarithms
        ([0.5, 0, 4, *[0] * 7], 0.1),  # by sticks, with a total weight of 1
        ([0.5, 0, 4, *[0] * 37], 0.1),
        ([0, 0, 0, 0], 0.12),
    ],
)
def test_dirichlet(counts, prior):
    p = rows(rng.streams(2, 0)[0], np.tile(np.array(counts, float), (50_000, 1)), prior)
    weights = prior + np.array(counts)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    for part in ([0], [1], [0, 1]):
        share, weight = p[:, part].sum(axis=1), weights[part].sum()
        rest = weights.sum() - weight
        assert fit(share, stats.beta(weight, rest)) > LEVEL and fit(share, stats.beta(1.1 * weight, rest)) < 1e-6


def fit(shares, law):
    edges = np.array([0, 1e-9, 1e-4, 0.01, 0.1, 0.3, 0.5, 2])  # in bins, since shares near 0 and 1 are rounded
    found, expected = np.histogram(shares, edges)[0], shares.size * np.diff(law.cdf(edges))
    return stats.chi2.sf(((found - expected) ** 2 / (expected + 1)).sum(), found.size - 1)


def test_a_row_of_the_least_weights_is_still_a_distribution():
    p = rows(rng.streams(3, 0)[0], np.zeros((3000, 3)), 1e-6)
    assert (p.max(axis=1) > 0.5).all() and stats.chisquare(np.bincount(p.argmax(axis=1))).pvalue > LEVEL
