"""What every learner owes, and each one's formulas."""

import dataclasses
import inspect
import math
import re

import numpy as np
import pytest
from scipy import sparse, stats

import fastpmdp as fp
import naive
import support
import twins
from fastpmdp.engines import statistics
from fastpmdp.learners import REGISTRY, borl, ucrl3
from fastpmdp.sampling import rng
from fastpmdp.simulation.contract import awkward_models
from fastpmdp.simulation.result import PER_RUN

OWN = ["support:Varied", "support:Greedy", "support:QuickGreedy:period=2", "support:Varied:period=unknown"]
VARIANTS = ["pucrl2:period=2,planner=modified", "pucrl2:period=unknown,rule=dynamic", "pucrl3:support=observed"]
BLIND = {cls.__base__.name: name for name, cls in REGISTRY.items() if cls.__base__ in REGISTRY.values() and cls.blind}
EVERY = [*REGISTRY, *VARIANTS, *OWN]


def for_model(learner, mdp):
    return (
        fp.learners.Fixed(mdp.allowed / np.maximum(mdp.allowed.sum(2, keepdims=True), 1))
        if learner == "fixed"
        else learner
    )


@pytest.mark.parametrize("learner", EVERY)
def test_contract(learner):
    if learner != "fixed":
        fp.check_learner(learner)
    for mdp in awkward_models().values() if learner == "fixed" else ():
        fp.check_learner(for_model(learner, mdp), models=[mdp])


@pytest.mark.parametrize("learner", EVERY)
def test_regret_and_reward_follow_from_the_visits(learner):
    for mdp in (fp.models.garnet(4, 2, 3, noise="bernoulli"), fp.models.garnet(1, 1, 1), twins.masked()):
        best, period = fp.solve(mdp), mdp.period
        for horizon in (1, 2, 3001):
            result = fp.simulate(mdp, for_model(learner, mdp), horizon, runs=2, n_jobs=1)
            assert (result.visits.sum(axis=(2, 3)) == np.bincount(np.arange(horizon) % period, minlength=period)).all()
            assert not result.visits[:, ~mdp.allowed].any()
            tables = (np.nan_to_num(table, posinf=0, neginf=0) for table in (mdp.rewards, best.gaps))
            earned, lost = (np.tensordot(result.visits, table, 3) for table in tables)
            np.testing.assert_allclose(result.regret[:, -1], horizon * best.gain - earned, atol=1e-8)
            np.testing.assert_allclose(result.gap_regret[:, -1], lost, atol=1e-8)
            assert mdp.noise != "none" or np.allclose(result.reward[:, -1], earned)
            assert result.times[-1] == horizon and (result.episodes >= 1).all() and (result.episodes <= horizon).all()


@pytest.mark.parametrize("learner", EVERY)
def test_a_reward_by_transition_is_what_is_paid_and_seen(learner):
    mdp, rewards = twins.paid_by_transition()
    own = fp.learners.make(for_model(learner, mdp))
    needs = own.needs((3, 4, 2), 999)
    run = fp.trace(mdp, own, 999, log=True, stats=not needs.stepwise)
    step, state, action, reward, following = run.log.values()
    np.testing.assert_array_equal(reward, rewards[(step - 1) % 3, state, action, following])
    assert run.result.reward[0, -1] == pytest.approx(reward.sum())

    for known in [] if needs.stepwise else run.stats[-3:]:
        steps = np.arange(known.t - 1 - known.visits.sum(), known.t - 1)
        pair = np.ravel_multi_index((steps % known.shape[0], state[steps], action[steps]), known.shape)
        for sums, power in ((known.reward_sums, 1), (known.reward_square_sums, 2)):
            np.testing.assert_allclose(sums.ravel(), np.bincount(pair, reward[steps] ** power, sums.size), atol=1e-9)


class Auditor(support.Greedy):
    """It stops the run at a reward other than that of its transition."""

    def __init__(self, rewards):
        super().__init__()
        self.rewards = rewards

    def observe(self, phase, state, action, reward, next_state):
        if reward != self.rewards[phase, state, action, next_state]:
            raise ValueError("another reward")


@fp.compiled
class QuickAuditor(Auditor):
    pass


@pytest.mark.parametrize("auditor", [Auditor, QuickAuditor])
def test_an_agent_observes_the_reward_of_its_transition(auditor):
    mdp, rewards = twins.paid_by_transition()
    assert fp.simulate(mdp, auditor(rewards), 3000, runs=1).visits.all()
    with pytest.raises(ValueError, match="another reward"):
        fp.simulate(mdp, auditor(np.repeat(mdp.rewards[..., None], 4, axis=3)), 3000, runs=1)


@pytest.mark.parametrize("name", REGISTRY)
def test_help_gives_every_option_with_its_default_and_meaning(name):
    cls = REGISTRY[name]
    text = inspect.getdoc(cls)
    for field in dataclasses.fields(cls):
        entry = re.search(rf"^{field.name} : (.+)\n    \S.{{8}}", text, re.MULTILINE)
        assert entry and (name == "fixed" or entry[1].endswith(f"default {getattr(cls(), field.name)!r}"))


@pytest.mark.parametrize("learner", EVERY)
def test_a_trace_is_that_run_and_its_log_adds_up(learner):
    for mdp, horizon in ((fp.models.garnet(4, 2, 3, noise="bernoulli"), 30_000), (twins.masked(), 2000)):
        own, arguments = for_model(learner, mdp), {"seed": 4, "checkpoints": 2, "engine": "step"}
        horizon //= 20 if learner.endswith(("borl", "swucrl2")) else 1
        run, both = (
            fp.trace(mdp, own, horizon, run=1, log=True, **arguments),
            fp.simulate(mdp, own, horizon, 2, **arguments),
        )
        for name in PER_RUN:
            np.testing.assert_array_equal(getattr(run.result, name)[0], getattr(both, name)[1], name)
        assert len(run.starts) == both.episodes[1] and (np.cumsum(run.lengths) - run.lengths + 1 == run.starts).all()
        step, state, action, reward, following = run.log.values()
        assert (step == np.arange(horizon) + 1).all() and (state == np.append(mdp.start, following[:-1])).all()
        pair = ((step - 1) % mdp.period, state, action)
        assert naive.dense(mdp)[(*pair, following)].all()
        np.testing.assert_array_equal(
            np.bincount(np.ravel_multi_index(pair, mdp.rewards.shape), minlength=mdp.rewards.size),
            both.visits[1].ravel(),
        )
        np.testing.assert_allclose(np.cumsum(reward)[both.times - 1], both.reward[1])
        for start, length, policy in zip(run.starts, run.lengths, run.policies, strict=True):
            t = np.arange(start - 1, start - 1 + length)
            played = policy[t % len(policy), state[t]]
            assert (played == action[t]).all() if policy.ndim == 2 else played[np.arange(length), action[t]].all()


@pytest.mark.parametrize("learner", EVERY)
def test_long_runs_keep_to_the_mask_or_say_that_they_cannot_leap(learner):
    mdp = twins.masked()
    own = fp.learners.make(for_model(learner, mdp))
    needs = own.needs((1, 4, 3), 99)
    if needs.stepwise or needs.window:
        with pytest.raises(fp.InputError, match="cannot leap"):
            fp.simulate(mdp, own, 1e7, engine="leap")
    else:
        visits = fp.simulate(mdp, own, 1e7, runs=1, engine="leap").visits[0]
        assert visits[mdp.allowed].sum() == visits.sum() == 1e7


@pytest.mark.parametrize("learner", [*(name for name in BLIND if name != "pborl"), "pucrl3:support=observed"])
def test_it_learns_where_a_blind_learner_cannot(learner):
    """Each (phase, state) has its own names for the actions, and the best policy must look ahead."""
    mdp, horizon = fp.models.ergodic_riverswim(states=3, period=3), 2e5 if "imedrl" in learner else 4e6
    learner += ":epsilon=0.02" * (learner == "pdifferentialq") + ":gamma=0.9" * (learner == "pqlearning")
    learner += ":window=4e6,widening=0" * (learner == "pswucrl2")
    told, blind = (
        fp.simulate(mdp, spec, horizon, runs=3, checkpoints=[horizon / 2]) for spec in (learner, "pucrl2:period=1")
    )
    late = [np.diff(result.gap_regret).mean() / (horizon / 2) for result in (told, blind)]
    assert late[0] < 0.04 and late[1] > 0.1


@pytest.mark.parametrize("learner", ["pucrl2:scale=0.02", "pucrlb", "pucrl3", "pklucrl", "ppsrl", "borl:scale=0.02"])
def test_dense_and_sparse_forms_give_the_same_runs(learner):
    thin = fp.models.garnet(30, 2, 3, branching=3)
    full = fp.PeriodicMDP(naive.dense(thin), thin.rewards)
    one, other = (fp.simulate(mdp, learner, 20_000, runs=2) for mdp in (thin, full))
    np.testing.assert_array_equal(one.visits, other.visits)
    np.testing.assert_allclose(one.regret, other.regret, atol=1e-8)


@pytest.mark.parametrize("learner", ["pucrl2:scale=0.02", "pucrlb", "pucrl3", "pklucrl", "ppsrl"])
def test_storage_does_not_leak_the_support(learner):
    """Successors that are stored but never drawn must change no plan."""
    thin = fp.models.garnet(20, 2, 3, branching=1)
    padded = fp.PeriodicMDP(naive.dense(thin) + 1e-100, thin.rewards)
    one, other = (fp.simulate(mdp, learner, 5000, runs=2).visits for mdp in (thin, padded))
    np.testing.assert_array_equal(one, other)


def test_a_blind_learner_is_its_periodic_form_with_period_1(mdp):
    for periodic, blind in BLIND.items():
        support.assert_same(fp.simulate(mdp, f"{periodic}:period=1", 999, 2), fp.simulate(mdp, blind, 999, 2))


def agent_after(learner, counts, sums, scatter, t, horizon=10**6):
    """A learner's agent, prepared at step t from counts [M, S, A, S] and rewards [M, S, A]."""
    shape, matrix = counts.shape[:3], sparse.csr_array(counts.reshape(-1, counts.shape[1]))
    known = statistics.new_statistics(shape, matrix.indptr.astype(np.int64), tape=1)
    known.rows.length[:], known.rows.state[:], known.rows.weight[:] = (
        np.diff(matrix.indptr),
        matrix.indices,
        matrix.data,
    )
    known.visits[:] = known.rows.total[:] = counts.sum(-1).ravel()
    known.reward_sums[:], known.reward_scatter[:] = np.ravel(sums), np.ravel(scatter)
    masks = (np.ones(shape, bool), np.zeros(shape[:2], bool))
    agent = fp.learners.make(learner).build(
        known, fp.Task(*shape, horizon, 0, (0.0, 1.0), *masks, rng.streams(t, 0)[0])
    )
    agent.prepare(known, t)
    return agent


def sets_at_n_10000(learner):
    """M = 3, S = 4, A = 2, t = 300,000, p̂ = (0.7, 0.2, 0.1, 0), r̂ = 0.25 and σ̂² = 0.04."""
    return agent_after(learner, np.tile([7000, 2000, 1000, 0], (3, 4, 2, 1)), 2500, 400, 300_000).sets


@pytest.mark.parametrize(
    "learner, reward, radius",
    [
        ("pucrl2", 3.5 * math.log(96e6), 14 * 12 * math.log(24e6)),
        ("pucrl2:radius=phase,delta=0.5,scale=2", 4 * 3.5 * math.log(96e5), 4 * 14 * 4 * math.log(24e5)),
        ("pucrl2:radius=laplace", 1.0001 * math.log(1920 * 10001**0.5) / 2, 2.0002 * math.log(14 * 960 * 10001**0.5)),
        ("pswucrl2:window=1e6,widening=0", 8 * math.log(48e7), 32 * math.log(48e7)),
    ],
)
def test_l1_radii(learner, reward, radius):
    """The expected values are n times the squared radii."""
    balls = sets_at_n_10000(learner)
    np.testing.assert_allclose(balls.reward, 0.25 + math.sqrt(reward / 1e4))
    np.testing.assert_allclose(balls.radius, math.sqrt(radius / 1e4))


def test_the_published_sliding_radii():
    balls = agent_after(
        "swucrl2:window=1e6,widening=0", np.tile([7000, 2000, 1000, 0], (1, 4, 2, 1)), 2500, 400, 300_000
    ).sets
    np.testing.assert_allclose(balls.reward, 0.25 + math.sqrt(8 * math.log(16e7) / 1e4))
    np.testing.assert_allclose(balls.radius, math.sqrt(32 * math.log(16e7) / 1e4))


def test_pborl_gains_from_the_period():
    """Its bandit keeps trying windows that are far too short, so its regret stays linear."""
    told, blind = (
        fp.simulate("cosine", f"{name}:scale=0.1", 1e5, runs=3).gap_regret[:, -1] for name in ("pborl", "borl")
    )
    assert told.max() < 0.8 * blind.min()


def test_clip_widening_and_laplace_with_many_states():
    for spec, is_cut in (("pucrl2:clip=true,", True), ("swucrl2:window=1e6,", True), ("pucrl2:", False)):
        sets_at_n_10000(f"{spec}scale=100").backup(0, np.zeros(4), q := np.empty(8), 0)
        assert (q == 1).all() if is_cut else (q > 1).all()
    wide, narrow = (sets_at_n_10000(f"swucrl2:window=1e6,widening={eta}").radius for eta in (0.3, 0))
    np.testing.assert_allclose(wide - narrow, 0.3)
    radius = agent_after("ucrl2:radius=laplace", np.eye(2000, dtype=int)[None, :, None], 0, 0, 9).sets.radius
    np.testing.assert_allclose(radius, 2 * math.sqrt(2000 * math.log(2) + math.log(2**0.5 * 4000 / 0.05)))


def test_bernstein_and_kl_radii():
    boxes, ratio = sets_at_n_10000("pucrlb"), math.log(6 * 24 * 1e4 / 0.05) / 1e4
    width = 2 * math.sqrt(0.21 * ratio) + 6 * ratio
    assert (boxes.lower[0], boxes.upper[0], boxes.cap[0]) == pytest.approx((0.7 - width, 0.7 + width, 6 * ratio))
    assert boxes.reward[0] == pytest.approx(0.25 + 2 * math.sqrt(0.04 * ratio) + 6 * ratio)

    balls, m = sets_at_n_10000("pklucrl"), math.log(3e5)
    big_b = math.log(2 * math.e * 12 * 4 * 2 * m / 0.05)
    assert balls.radius[0] == pytest.approx(4 * (big_b + (1 + 1 / (big_b + 1 / m)) * math.log(big_b + 1 / m)) / 1e4)
    assert balls.reward[0] == pytest.approx(0.25 + math.sqrt(math.log(4 * 24 * m / 0.05) / 1.99e4))

    boxes = sets_at_n_10000("pucrl3")
    ell = 1.12 * math.log(math.log(11200) * math.log(12544) * 24 * 15 / (0.05 * math.log(1.12) ** 2))
    assert boxes.reward[0] == pytest.approx(0.25 + math.sqrt(0.08 * ell / 1e4) + 7 * ell / 3e4)
    assert boxes.kappa[0] == pytest.approx(10 / 1e4 ** (2 / 3))


@pytest.mark.parametrize(
    "p, n, lower, upper",
    [(0, 100, 0, 0.22002), (0.5, 10, 0.01229, 0.98771), (0.4, 100, 0.18447, 0.63114), (0.9, 100, 0.68219, 0.99627)]
    + [(1, 100, 0.82047, 1)],
)
def test_ucrl3_reference_intervals(p, n, lower, upper):
    counts = np.tile([round(p * n), n - round(p * n), 0, 0, 0, 0], (1, 6, 2, 1))
    boxes = agent_after("ucrl3", counts, 0, 0, 9999).sets
    assert ((boxes.lower[0], boxes.upper[0]) if p else (0, boxes.cap[0])) == pytest.approx((lower, upper), abs=1e-5)
    if p == 1:
        assert agent_after("ucrl3:trust_repeats=true", counts, 0, 0, 9999).sets.lower[0] == 0.5**0.01


@pytest.mark.parametrize("delta", [0.05 / 252, 1e-9])
def test_ucrl3_intervals_end_where_plausibility_does(delta):
    for n in (*range(1, 130), 10**4, 10**9, 10**15):
        for k in {0, 1, min(2, n), n // 3, n // 2, n - 1, n}:
            for side in (-1, 1):
                end = ucrl3.interval_end(k / n, n, *ucrl3.levels(n, delta), side)
                nudge = side * (1e-6 * abs(end - k / n) + 1e-15)
                assert end == k / n or naive.ucrl3_plausible(k / n, end - nudge, n, delta)
                assert not 0 <= end + nudge <= 1 or not naive.ucrl3_plausible(k / n, end + nudge, n, delta)


def holds(sets, counts, p, reward):
    """Whether prepared sets hold the true model, in which all pairs are alike."""
    counts = counts.reshape(-1, p.size)
    n, seen = counts.sum(1), counts > 0
    if isinstance(sets, fp.planning.L1Balls):
        inside = np.abs(counts - n[:, None] * p).sum(1) <= n * sets.radius
    elif isinstance(sets, fp.planning.KLBalls):
        inside = stats.entropy(counts, p, axis=1) <= sets.radius
    else:
        lower, upper = np.zeros(counts.shape), np.repeat(sets.cap[:, None], p.size, 1)
        lower[seen], upper[seen] = sets.lower, sets.upper
        inside = (lower <= p) & (p <= upper)
    return inside.all() and (reward <= sets.reward).all()


@pytest.mark.parametrize(
    "learner",
    [
        "pucrl2:",
        "pucrl2:radius=phase,",
        "pucrl2:radius=laplace,",
        "pucrlb:",
        "pucrl3:",
        "pklucrl:",
        "swucrl2:window=1e6,",
    ],
)
def test_confidence_sets_hold_the_true_model_at_all_times(learner):
    p, rng = np.array([0.6, 0.37, 0.03]), np.random.default_rng(0)
    ns = 4 ** np.arange(6)
    batches = np.diff(ns, prepend=0)[:, None, None, None] * np.ones((2, 3, 1), int)

    def coverage(scale, trials):
        good = 0
        for _ in range(trials):
            paths = zip(ns, rng.multinomial(batches, p).cumsum(0), rng.binomial(batches, 0.3).cumsum(0), strict=True)
            spec = f"{learner}delta=0.2,scale={scale}"
            good += all(
                holds(agent_after(spec, counts, wins, wins * (n - wins) / n, 6 * n + 1).sets, counts, p, 0.3)
                for n, counts, wins in paths
            )
        return good / trials

    assert coverage(1, 100) >= 0.8
    assert coverage(0.03, 10) < 0.5


def posterior_draws(learner, counts, wins, t):
    """[draw, 4]: the three chances and the mean reward of pairs with these counts, in episodes that start near t."""
    draws = []
    with np.errstate(over="ignore"):  # the generator's words wrap round
        for start in range(t, t + 15):
            sample = agent_after(learner, np.tile(counts, (1, 3, 40, 1)), wins, 0, start).sets
            sample.backup(0, u := np.array([0.0, -1, -3]), q := np.empty(120), 0)
            np.testing.assert_allclose(q, sample.reward + sample.transitions @ u)
            draws.append(np.c_[sample.transitions, sample.reward])
    return np.vstack(draws)


@pytest.mark.parametrize(
    "learner, prior, temper", [("psrl:guard=false", 1, 1), ("tsde:prior=0.3", 0.3, 1), ("psrl:prior=2", 2 / 3, 1 / 3)]
)
def test_psrl_draws_from_the_posterior(learner, prior, temper):
    counts = np.array([15, 0, 6])
    draws = posterior_draws(learner, counts, 4.5, round(math.exp(18)))
    weights = prior + temper * counts
    laws = [
        *((weight, weights.sum() - weight) for weight in weights),
        (1 + temper * 4.5, (temper == 1) + temper * 16.5),
    ]
    floors = [0, 0, 0, 4.5 / 21 if temper < 1 else 0]
    for values, (a, b), floor in zip(draws.T, laws, floors, strict=True):
        below = stats.beta(a, b).cdf(floor)
        assert stats.binomtest(np.count_nonzero(values == floor), values.size, below).pvalue > 1e-3
        assert (
            fit_above(values, stats.beta(a, b), floor) > 1e-3 and fit_above(values, stats.beta(a + 2, b), floor) < 1e-6
        )


def fit_above(values, law, floor):
    return stats.kstest(values[values > floor], lambda x: 1 - law.sf(x) / law.sf(floor)).pvalue


def test_the_guard_hopes_for_a_pair_with_few_plays_and_leaves_an_unplayed_one_its_prior():
    t = round(math.exp(17.5))
    assert (posterior_draws("psrl", [17, 0, 0], 0, t)[:, 3] == 1).all()
    assert (posterior_draws("psrl", [18, 0, 0], 0, t)[:, 3] < 1).all()
    assert stats.kstest(posterior_draws("psrl", [0, 0, 0], 0, t)[:, 0], stats.beta(1, 2).cdf).pvalue > 1e-3


class PlainPUCRL2:
    def __init__(self, scale):
        self.scale = scale

    def plan(self, stats, rng):
        return naive.pucrl2_policy(stats.t, stats.visits, stats.reward_sums, stats.transition_counts, self.scale)


@pytest.mark.parametrize("scale, vacuous", [(1, True), (0.02, False)])
def test_pucrl2_is_algorithm_1(mdp, scale, vacuous):
    """On the same random draws its plans are the plain version's, and with plain stepping too it has the same law."""
    ours = fp.simulate(mdp, f"pucrl2:planner=modified,scale={scale}", 1200, runs=3)
    plain = fp.simulate(mdp, PlainPUCRL2(scale), 1200, runs=3)
    np.testing.assert_array_equal(ours.visits, plain.visits)
    assert (ours.vacuous == vacuous).all() and any("never used" in note for note in ours.notes()) == vacuous

    rng = np.random.default_rng(0)
    visits, episodes = zip(*(naive.pucrl2(mdp, 400, rng, scale) for _ in range(40)), strict=True)
    lost = np.tensordot(visits, fp.solve(mdp).gaps, 3)
    ours, wrong = (
        fp.simulate(mdp, f"pucrl2:scale={x}", 400, runs=400, checkpoints=1) for x in (scale, 0.2 if vacuous else 1)
    )
    assert stats.ttest_ind(lost, ours.gap_regret[:, 0], equal_var=False).pvalue > 1e-3
    assert stats.ttest_ind(episodes, ours.episodes, equal_var=False).pvalue > 1e-3
    assert stats.ttest_ind(lost, wrong.gap_regret[:, 0], equal_var=False).pvalue < 1e-4


@pytest.mark.parametrize("period, mean, deviation", [(5, 1810, 65), (15, 1580, 70)])
def test_reference_rewards_on_the_papers_example(period, mean, deviation):
    for learner, (mu, sd) in {"pucrl2": (mean, deviation), "ucrl2": (1200, 25)}.items():
        result = fp.simulate(fp.models.cosine(period), learner, 6000, runs=100)
        assert result.reward[:, -1].mean() == pytest.approx(mu, abs=sd / 2)
        assert result.episodes.max() <= 4 * period * math.log2(8 * 6000 / (4 * period))


@pytest.mark.parametrize("learner", ["swucrl2:window=37", "borl"])
def test_the_window_equals_a_recount(learner):
    mdp = fp.models.garnet(4, 2, 3, noise="bernoulli")
    for horizon in (30, 111, 500, 1234):
        run = fp.trace(mdp, learner, horizon, checkpoints=horizon, log=True, stats=True)
        _, state, action, reward, following = run.log.values()
        np.testing.assert_array_equal(np.cumsum(reward), run.result.reward[0])
        block = int(3 * 4 ** (2 / 3) * (2 * horizon) ** 0.5)
        for known in run.stats:
            before, kept = known.t - 1, known.visits.sum()
            assert kept == min(before, 37) if learner != "borl" else kept <= before % block
            window = slice(before - kept, before)
            counts, sums = np.zeros((4, 2, 4)), np.zeros((4, 2))
            np.add.at(counts, (state[window], action[window], following[window]), 1)
            np.add.at(sums, (state[window], action[window]), reward[window])
            np.testing.assert_array_equal(known.transition_counts[0], counts)
            np.testing.assert_array_equal(known.visits[0], counts.sum(-1))
            np.testing.assert_array_equal(known.reward_sums[0], sums)


def test_a_window_of_one_makes_every_step_an_episode(mdp):
    assert (fp.simulate(mdp, "swucrl2:window=1", 50, runs=2).episodes == 50).all()


def test_exp3p_where_gamma_is_below_1():
    bandit, score, drawn, expected = borl.new_bandit(3, 3000, rng.streams(0, 0)[0]), np.zeros(3), [], 0
    beta, gamma = math.sqrt(math.log(3) / 9000), 1.05 * math.sqrt(3 * math.log(3) / 3000)
    with np.errstate(over="ignore"):
        for _ in range(3000):
            weights = np.exp(0.95 * beta * score)
            chance = (1 - gamma) * weights / weights.sum() + gamma / 3
            drawn.append(arm := borl.pull(bandit))
            np.testing.assert_allclose(bandit.chance, chance)
            borl.credit(bandit, reward := (0.2, 0.9, 0.4)[arm])
            score, expected = score + (beta + (np.arange(3) == arm) * reward) / chance, expected + chance
    assert stats.chisquare(np.bincount(drawn), expected).pvalue > 1e-3 and drawn.count(1) > 2000


def test_borls_arms():
    arms = borl.arms((1, 2, 2), 6000)
    assert sorted(set(arms[:, 0])) == [1, 2, 8, 22, 64, 183, 521] and len(arms) == 7 * 6
    assert arms[:6, 1] == pytest.approx(2 ** (7 / 12) * (2 * 6000**0.5) ** -(np.arange(6) / 5))


def test_told_the_period_a_sliding_learner_counts_every_phase_as_a_state():
    np.testing.assert_array_equal(borl.arms((3, 4, 2), 6000), borl.arms((1, 12, 2), 6000))
    known = fp.trace(fp.models.garnet(4, 2, 3), "pswucrl2", 6000, stats=True).stats[-1]
    assert known.shape == (3, 4, 2) and known.visits.sum() == int(12 ** (2 / 3) * (2 * 6000) ** 0.5)


class Recorder(support.Random):
    """It plays bare actions, and checks what it sees against what it saw and played last time."""

    def __init__(self, period, rewards):
        super().__init__(period)
        self.rewards = rewards
        self.plans, self.last = 0, None

    def plan(self, stats, rng):
        assert self.plans == stats.episode  # each run starts afresh
        visits, counts = stats.visits, stats.transition_counts
        assert visits.shape == (self.period or 3, 4, 2) and not visits.flags.writeable
        assert visits.sum() == stats.t - 1 and (counts.sum(-1) == visits).all()
        assert self.period or np.allclose(stats.reward_sums, visits * self.rewards)
        if self.last:
            before, policy = self.last
            room = np.where(policy[..., None] == np.arange(2), np.maximum(1, before), 0)
            assert (visits - before <= room).all()
            # Flow is conserved, except where the walk began and where it stands, and there the budget is spent.
            surplus = np.roll(counts.sum(axis=(1, 2)), 1, axis=0) - visits.sum(-1)
            surplus[0, 0] += 1
            assert np.abs(surplus).sum() == 1 and (visits - before == room)[surplus == 1].all()
        self.plans += 1
        self.last = visits, super().plan(stats, rng)
        return self.last[1]


@pytest.mark.parametrize("engine, horizon", [("step", 1e5), ("leap", 1e11)])
@pytest.mark.parametrize("period", [None, 2])
def test_a_users_learner_sees_its_statistics_under_the_doubling_rule(mdp, period, engine, horizon):
    wide = fp.PeriodicMDP(mdp.transitions, 10 * mdp.rewards, (0, 10))
    result = fp.simulate(wide, Recorder(period, mdp.rewards), horizon, runs=2, n_jobs=1, engine=engine)
    assert (result.episodes > 30).all()


@pytest.mark.parametrize(
    "policy, message",
    [
        (np.zeros((4, 3), int), r"\(3, 4\)"),
        (np.zeros((3, 4)), "integers"),
        (-np.eye(3, 4, 1, int), "action -1 at phase 0"),
    ]
    + [(np.full((3, 4), 2), "0 to 1"), (None, "None")],
)
def test_a_bad_policy(mdp, policy, message):
    class Bad:
        def plan(self, stats, rng):
            return policy

    with pytest.raises(ValueError, match=message):
        fp.simulate(mdp, Bad(), 10)
