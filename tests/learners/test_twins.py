"""The newer learners and episode rules, against their definitions."""

import itertools
import math

import numpy as np
import pytest

import chains
import fastpmdp as fp
import support
import twins


@pytest.mark.parametrize(
    "spec, twin",
    [("pqlearning", twins.QLearning), ("poptimisticq", twins.OptimisticQ), ("pdifferentialq", twins.DifferentialQ)],
)
def test_q_learners_take_the_steps_of_their_twins(spec, twin):
    for mdp, horizon in ((fp.models.garnet(4, 2, 3, noise="bernoulli"), 30_000), (twins.paid_by_transition()[0], 3000)):
        support.assert_same(*(fp.simulate(mdp, learner, horizon, runs=1) for learner in (spec, twin())))


@pytest.mark.parametrize(
    "index, noise", [*itertools.product(["paper", "code"], ["none", "bernoulli"]), ("paper", "by transition")]
)
def test_imed_plays_a_least_index(index, noise):
    mdp = twins.paid_by_transition(4, 3, 2)[0] if noise == "by transition" else fp.models.garnet(4, 3, 2, noise=noise)
    log, close = fp.trace(mdp, f"pimedrl:index={index}", 900, log=True).log, []
    for steps in range(0, 900, 6):
        indices = twins.imed_indices(log, steps, (2, 4, 3), index == "code")
        close.append(indices[log["action"][steps]] <= indices.min() + 0.02)
    assert np.mean(close) >= 0.99  # its bias is only good to 1e-3, which can swap two nearly equal means


def counts_before(run, k, shape):
    log, steps = run.log, run.starts[k] - 1
    pair = ((log["step"][:steps] - 1) % shape[0], log["state"][:steps], log["action"][:steps])
    counts, sums = np.zeros((*shape, shape[1])), np.zeros(shape)
    np.add.at(counts, (*pair, log["next_state"][:steps]), 1)
    np.add.at(sums, pair, log["reward"][:steps])
    return counts, sums


def test_tucrl_promises_what_its_twin_does_and_stops_at_new_nodes():
    mdp = chains.cosine_and_a_ghost(2)
    run = fp.trace(mdp, "ptucrl", 30_000, log=True)
    nodes = 3 * ((run.log["step"] - 1) % 2) + run.log["state"]
    assert set(np.unique(nodes, return_index=True)[1] + 1) <= set(run.starts)
    for k in range(0, len(run.starts), 3):
        (counts, sums), t = counts_before(run, k, (2, 3, 2)), run.starts[k]
        gain = twins.tucrl_gain(counts, (sums + 0.8 * counts.sum(-1)) / 2, t, divmod(nodes[t - 1], 3))
        assert (run.optimistic_gains[k] + 0.8) / 2 == pytest.approx(gain, abs=1 / math.sqrt(t))
    assert run.optimistic_gains[-1] < 0.9


def test_tucrl_cures_the_linear_regret_of_an_unreachable_state():
    cured, chasing = (
        fp.simulate(chains.cosine_and_a_ghost(), learner, 1e10, runs=3) for learner in ("ptucrl", "pucrl2")
    )
    assert cured.gap_regret[:, -1].max() < 1e7 < 1e9 < chasing.gap_regret[:, -1].min()
    assert "TUCRL" in " ".join(chasing.notes()) and not chasing.capped.any()


@pytest.mark.parametrize("learner", ["pucrlb", "pucrl3", "pklucrl"])
def test_plans_converge_although_a_state_is_unreachable(learner):
    assert not fp.simulate(chains.cosine_and_a_ghost(), learner, 1e12, runs=1).capped.any()


@pytest.mark.parametrize(
    "learner, rule",
    [("ptsde", "dynamic"), ("ppsrl", "geometric"), ("pucrl2", "doubling"), ("ppsrl:rule=doubling", "doubling")]
    + [(f"pucrl2:rule={rule}", rule) for rule in ("dynamic", "vanishing", "geometric", "patient")],
)
def test_episodes_end_as_their_rule_says(mdp, learner, rule):
    run = fp.trace(mdp, learner, 3000, log=True)
    pairs = np.ravel_multi_index(((run.log["step"] - 1) % 3, run.log["state"], run.log["action"]), (3, 4, 2))
    for k, (t, length) in enumerate(zip(run.starts[:-1], run.lengths[:-1], strict=True)):
        before, own = np.bincount(pairs[: t - 1], minlength=24), pairs[t - 1 : t - 1 + length]
        during = np.bincount(own, minlength=24)
        if rule == "dynamic":
            longest = 1 + (run.lengths[k - 1] if k else 1)
            assert (np.bincount(own[:-1], minlength=24) <= before).all() and length <= longest
            assert (during > before).any() or length == longest
        else:
            budgets = np.maximum(1, before)
            if rule == "vanishing":
                budgets = np.floor((1 + math.sqrt(math.log(1 + t) / t)) * budgets) - before + 1
            if rule == "patient":
                budgets = np.maximum(budgets, math.floor(4 * math.sqrt(t / 3)))
            longest = math.ceil(t / 64) if rule == "geometric" else math.inf
            phase, state = (t - 1 + length) % 3, run.log["state"][t - 1 + length]
            refused = (phase * 4 + state) * 2 + run.policies[k][phase, state]
            assert (during <= budgets).all() and length <= longest
            assert during[refused] == budgets[refused] or length == longest


def test_patient_episodes_do_not_multiply_with_the_period():
    def episodes(rule, period):
        return fp.simulate(fp.models.riverswim(period=period), f"pucrl2:rule={rule}", 1e6, runs=1).episodes[0]

    assert episodes("doubling", 200) > episodes("doubling", 20)
    assert episodes("patient", 200) < episodes("patient", 20) <= 1.1 * math.sqrt(1e6 / 20) / 2


def test_psrl_plays_the_best_policy_of_its_sample():
    """With so much history the sample is the model itself, to about 1e-3, and the first plan is made at t = 1."""
    mdp = fp.models.riverswim(4)
    history = fp.trace(mdp, "uniform", 1e6, log=True).log
    run = fp.trace(mdp, "psrl", 1, history=history)
    assert run.policy_gains[0] == pytest.approx(run.result.gain)
    assert run.optimistic_gains[0] == pytest.approx(run.result.gain, abs=0.02)
    coarse = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0, epsilon=1)  # 1/√t would not do
    assert fp.evaluate(mdp, coarse.policy).gain < 0.1
