"""The constants of the Poisson sampler, which no affordable sample could check: an error of 0.6% on one sliver."""

import math

import numpy as np
import pytest
from scipy import special, stats

from fastpmdp.sampling import counts

PUBLISHED = {"HAT": 1.1239, "HAT_EXTRA": 1.1328, "SQUEEZE": 0.9277, "SQUEEZE_CUT": 3.6224}
MARGIN = 5e-4


def shape(mean):
    """Hörmann's a and b, the hat's area, and the squeeze's height."""
    b = counts.B_BASE + counts.B_PER_DEVIATION * np.sqrt(mean)
    area = counts.HAT + counts.HAT_EXTRA / (b - counts.HAT_POLE)
    return counts.A_BASE + counts.A_PER_B * b, b, area, counts.SQUEEZE - counts.SQUEEZE_CUT / (b - counts.SQUEEZE_POLE)


def place(x, a, b):
    """The u - 1/2 at which the proposal lies x above mean + CENTRE."""
    middle = 2 * a + b / 2 + np.abs(x)
    return x / (middle + np.sqrt(middle**2 - 2 * b * np.abs(x)))


def clearances(means):
    """For each mean, by how much the hat stays above the law, and the squeeze below it, over all u.

    The slope grows with |u - 1/2|, so on the stretch of u that proposes one count its extremes are known.
    """
    mean = means[:, None]
    a, b, area, squeeze = shape(mean)
    reach = int(7 * math.sqrt(means.max()))  # beyond it the law falls faster than the slope grows
    count = np.floor(mean) + np.arange(-reach, reach + 1)
    chance = np.exp(special.xlogy(count, mean) - mean - special.gammaln(np.maximum(count + 1, 0)))
    low, high = (place(count + end - mean - counts.CENTRE, a, b) for end in (0, 1))
    nearest, farthest = np.abs(np.clip(0, low, high)), np.maximum(np.abs(low), np.abs(high))
    least, most = (chance * (a / (0.5 - u) ** 2 + b) / area for u in (nearest, farthest))
    inside = nearest <= counts.SQUEEZE_REACH + 1e-4  # also a count that enters before the next mean of the grid
    return 1 - most.max(axis=1), np.where(inside, least - squeeze, 1).min(axis=1)


def test_the_hat_and_the_squeeze_hold_at_every_mean():
    fine = np.concatenate([np.arange(10, 60, 0.002), np.arange(60, 400, 0.01), np.arange(400, 2000, 0.23)])
    means = np.concatenate([fine, np.geomspace(2000, 1e7, 200)])
    parts = [*np.array_split(fine, 100), *np.array_split(means[fine.size :], 20)]
    hat, squeeze = map(np.concatenate, zip(*map(clearances, parts), strict=True))
    assert counts.SMALL_MEAN == 10 and min(hat.min(), squeeze.min()) > MARGIN
    assert np.abs(np.diff(hat[: fine.size])).max() < MARGIN  # so nothing hides between two means


def test_they_hold_in_the_normal_limit():
    u = np.linspace(0, 0.499, 10_000)
    z = (2 * counts.A_PER_B / (0.5 - u) + 1) * u * counts.B_PER_DEVIATION
    height = stats.norm.pdf(z) * (counts.A_PER_B / (0.5 - u) ** 2 + 1) * counts.B_PER_DEVIATION / counts.HAT
    assert height.max() < 1 - MARGIN and height[u <= counts.SQUEEZE_REACH].min() > counts.SQUEEZE + MARGIN


def test_the_published_constants_do_not_hold(monkeypatch):
    for name, value in PUBLISHED.items():
        monkeypatch.setattr(counts, name, value)
    hat, squeeze = clearances(np.array([14.048, 28.448]))
    assert hat[0] < -0.005 and squeeze[1] < -0.003


@pytest.mark.parametrize("mean", [10, 14.048, 28.448, 1234.5])
def test_the_sampler_draws_the_lines_that_were_checked(mean):
    a, b, area, squeeze = shape(mean)
    for u in np.linspace(0.02, 0.98, 49):
        count = counts._propose(mean, u)[0]
        edge = 0.5 - abs(u - 0.5)
        assert count == math.floor((2 * a / edge + b) * (u - 0.5) + mean + counts.CENTRE)
        line = stats.poisson.pmf(count, mean) * (a / edge**2 + b) / area
        for factor in (1 - 1e-9, 1 + 1e-9):
            assert counts._in_squeeze(u, factor * squeeze, b) == (factor < 1 and abs(u - 0.5) <= counts.SQUEEZE_REACH)
            if count >= 0:
                above, under, room = counts._terms(mean, u, factor * line, count, b)
                assert (counts._verdict(mean, count, math.log(above / under), room) >= 0) == (factor < 1)
