import numpy as np
import pytest

import fastpmdp as fp
import shared_twin as twin
from fastpmdp.learners import sharing
from fastpmdp.learners.sharing import Limits, shared_rewards, shared_transitions


def borrowed(counts, *limits):
    """`borrow`, run as Python. The tests of the estimates and of the learner run it compiled."""
    cycle = sharing.new_cycle(*counts.shape)
    cycle.counts[:] = counts
    sharing.borrow(cycle, Limits(*limits))
    return cycle.borrowed


@pytest.mark.parametrize("period, day", [(1, 1), (2, 2), (3, 3), (7, 7), (12, 12), (12, 4), (15, 3), (10, 5)])
@pytest.mark.parametrize("across, within", [(0, 0), (0, 4), (16, 0), (1, 64), (np.inf, 4)])
def test_borrowing_matches_its_twin(period, day, across, within):
    counts = np.random.default_rng(period).poisson(1.5, (period, 3)).astype(float)
    assert borrowed(counts, day, across, within) == pytest.approx(twin.borrow(counts, day, across, within))


@pytest.mark.parametrize("day", [15, 5, 3])
def test_no_count_is_lent_twice_or_to_its_own_phase(day):
    """Each phase has an outcome of its own, so that its counts can be followed."""
    own = np.eye(15)
    assert (borrowed(own, day, np.inf, np.inf) == 1 - own).all()
    limited = borrowed(own, day, 4, 4)
    assert not limited.diagonal().any() and limited.max() < 1


@pytest.mark.parametrize("across", [16, np.inf])
def test_nothing_passes_between_weekdays_and_the_weekend(across):
    """The week starts on a Wednesday, so that the weekdays wrap round."""
    weekend = np.repeat([0, 0, 0, 1, 1, 0, 0], 4)
    counts = 10 * np.eye(2)[weekend]
    loans = borrowed(counts, 4, across, 0)
    assert loans == pytest.approx(twin.borrow(counts, 4, across, 0))
    assert ((loans > 0) == (counts > 0)).all()
    if across == np.inf:
        assert (loans.sum(axis=1) == np.where(weekend, 10, 40)).all()


def test_a_phase_hands_on_less_than_the_limit_and_the_cycle_wraps_round():
    counts = np.zeros((12, 2))
    counts[0] = 3000, 1000
    loans = borrowed(counts, 12, 0, 4)
    assert loans[1] == pytest.approx(np.array([3, 1]) * 4000 / 4004) and loans[-1] == pytest.approx(loans[1])


def left_out_error(rows, phases, loans, weight):
    """The mean squared error of predicting each row from all the others, one by one."""
    errors = []
    for i, m in enumerate(phases):
        others = rows[(phases == m) & (np.arange(len(rows)) != i)].sum(axis=0) + loans[m] + weight * rows.mean(axis=0)
        errors.append(((rows[i] - others / others.sum()) ** 2).sum())
    return np.mean(errors)


def slow_estimate(rows, phases, period):
    counts = np.array([rows[phases == m].sum(axis=0) for m in range(period)])
    fits = []
    for weight in (1, 0.001):

        def judge(loans, weight=weight):
            return -len(rows) / 2 * np.log(left_out_error(rows, phases, loans, weight))

        loans = twin.borrow(counts, *twin.choose_limits(counts, judge))
        fits.append((judge(loans), counts + loans + weight * rows.mean(axis=0)))
    best = max(fits, key=lambda fit: fit[0])[1]
    return best / best.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("day", [12, 4])
def test_estimates_match_leaving_out_each_row(day):
    rng = np.random.default_rng(day)
    phases = rng.choice(11, 70)  # the last phase has no row
    wave = np.cos(2 * np.pi * phases / day)
    rows = np.eye(3)[rng.binomial(2, 0.5 + 0.45 * wave)]
    counts = np.array([rows[phases == m].sum(axis=0) for m in range(12)])
    assert shared_transitions(counts) == pytest.approx(slow_estimate(rows, phases, 12))

    paid = 1000 + 50 * (wave + rng.normal(size=70) / 2)
    groups = [paid[phases == m] for m in range(11)]
    means, scatter = [g.mean() for g in groups] + [np.nan], [g.var() * g.size for g in groups] + [np.nan]
    low, span = np.nanmin(means), np.nanmax(means) - np.nanmin(means)
    wins = (paid - low) / span
    expected = low + span * slow_estimate(np.column_stack([wins, 1 - wins]), phases, 12)[:, 0]
    assert shared_rewards(counts.sum(axis=1), means, scatter) == pytest.approx(expected)


CURVES = {
    "smooth": (np.cos(2 * np.pi * np.arange(168) / 168), 0.2),
    "a rough day within a week": (np.tile(np.random.default_rng(1).uniform(-1, 1, 24), 7), 0.25),
    "with a weekend": (np.repeat(np.random.default_rng(1).uniform(-1, 1, (2, 24)), [5, 2], axis=0).ravel(), 0.45),
    "unrelated": (np.random.default_rng(1).uniform(-1, 1, 168), 1),
}


@pytest.mark.parametrize("name", CURVES)
def test_sharing_beats_counting(name):
    curve, share = CURVES[name]
    truth = 0.5 + 0.4 * curve
    wins = np.random.default_rng(0).binomial(6, truth)
    estimate = shared_transitions(np.column_stack([wins, 6 - wins]))[:, 0]
    assert np.mean((estimate - truth) ** 2) < share * np.mean((wins / 6 - truth) ** 2)


def test_exact_data_are_not_smoothed():
    rng = np.random.default_rng(0)
    means, moves = rng.random(24), np.eye(3)[rng.integers(3, size=24)]
    assert shared_rewards(np.full(24, 3), means, np.zeros(24)) == pytest.approx(means, abs=1e-3)
    assert shared_transitions(3 * moves) == pytest.approx(moves, abs=1e-3)
    assert shared_rewards([2, 0, 1], [-7, 0, -7], [1, 0, 0]).tolist() == [-7, -7, -7]
    assert shared_transitions([[1, 3]]).tolist() == [pytest.approx([0.25, 0.75])]


@pytest.mark.parametrize(
    "function, arguments, message",
    [
        (shared_transitions, ([1, 2],), "2 dimensions"),
        (shared_transitions, ([[1, -2]],), "whole numbers"),
        (shared_transitions, ([[0, 0]],), "nothing to share"),
        (shared_rewards, ([1, 2], [0.5], [0, 0]), "differ in shape"),
        (shared_rewards, ([1, 2], [0.5, np.nan], [0, 0]), "finite"),
    ],
)
def test_bad_counts_are_refused(function, arguments, message):
    with pytest.raises(fp.InputError, match=message):
        function(*arguments)
