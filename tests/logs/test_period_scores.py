"""The scores behind a period, against plain loops."""

import math

import numpy as np
import pytest

from fastpmdp.logs.period import CONCENTRATIONS, Split, group_ranks, sums_at_multiples
from fastpmdp.logs.steps import correlation_factor

CYCLE = np.arange(90)
CELL = np.random.default_rng(0).integers(0, 2, 90)
OUTCOME = np.random.default_rng(1).integers(0, 3, 90)


def share(t):
    return np.mean(OUTCOME[CELL[t] == CELL] == OUTCOME[t])


def in_phase(t):
    return (CELL[t] == CELL) & (t % 7 == CYCLE % 7)


def test_the_bayes_factor_is_that_of_drawing_from_urns():
    ratios = np.ones(CONCENTRATIONS.size)
    for t in CYCLE:
        before = OUTCOME[in_phase(t) & (t > CYCLE)]
        ratios *= (CONCENTRATIONS * share(t) + np.sum(before == OUTCOME[t])) / (CONCENTRATIONS + before.size) / share(t)
    assert Split(CYCLE, CELL, OUTCOME).log_bayes_factor(7) == pytest.approx(math.log(ratios.mean()))


def test_each_half_predicts_the_other():
    gains = np.zeros(CONCENTRATIONS.size)
    for t in CYCLE:
        other = (CYCLE < 45) != (t < 45)
        in_cell = OUTCOME[other & (CELL[t] == CELL)]
        blind = (np.sum(in_cell == OUTCOME[t]) + share(t)) / (in_cell.size + 1)
        alike = OUTCOME[other & in_phase(t)]
        gains += np.log((np.sum(alike == OUTCOME[t]) + CONCENTRATIONS * blind) / (alike.size + CONCENTRATIONS) / blind)
    assert Split(CYCLE, CELL, OUTCOME).check(7).held_out_gain == pytest.approx(gains.max())


def test_the_dispersion_is_that_of_the_pulls():
    outcome = np.repeat(OUTCOME[:9], 10)
    ratio = np.array(
        [np.mean(outcome[t % 30 == CYCLE % 30] == outcome[t]) / np.mean(outcome == outcome[t]) for t in CYCLE]
    )
    pull = ratio - [ratio[t % 30 == CYCLE % 30].mean() for t in CYCLE]
    plain = np.sum(np.convolve(pull, np.ones(7)) ** 2) / (7 * pull @ pull)
    assert Split(CYCLE, 0 * CELL, outcome).check(30).dispersion == pytest.approx(plain) and plain > 2


def test_the_dispersion_counts_repeats():
    values = np.random.default_rng(0).normal(size=20_000)
    assert correlation_factor(values, 100) == pytest.approx(1, rel=0.2)
    assert correlation_factor(np.repeat(values, 5), 500) == pytest.approx(5, rel=0.2)


def test_ranks_keep_ties_together():
    values = 1.0 * OUTCOME
    plain = [np.mean(values[CELL[t] == CELL] < values[t]) + share(t) / 2 for t in CYCLE]
    assert group_ranks(CELL, values) == pytest.approx(plain)


@pytest.mark.parametrize("largest", [3, 40, 300])
def test_sums_at_multiples(largest):
    values = np.random.default_rng(0).normal(size=200)
    plain = [values[m::m].sum() for m in range(1, largest + 1)]
    assert sums_at_multiples(values, largest)[1:] == pytest.approx(plain)
