"""Restarts, windows and detection, for every learner that plans in episodes, against what the logged steps say."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats

import drifting
import fastpmdp as fp
import support
from fastpmdp.learners import PUCRL2, REGISTRY, Episodic, detection
from fastpmdp.learners.base import Planning
from fastpmdp.learners.restarts import Forgetting
from fastpmdp.simulation.runs import Run, Runner
from fastpmdp.simulation.simulate import prepare

PLANNING = [name for name, cls in REGISTRY.items() if issubclass(cls, Planning)]
EPISODIC = [name for name in PLANNING if issubclass(REGISTRY[name], Episodic)]
MODEL = fp.Changing(drifting.random_pieces(5, masked=True))


def assert_planned_from(run, oldest):
    """Each episode's statistics are those of the logged steps from `oldest(steps made)` on."""
    for start, known in zip(run.starts - 1, run.stats, strict=True):
        counts, sums, squares = drifting.counted(run.log, range(oldest(start), start), known.shape, known.reward_range)
        np.testing.assert_array_equal(known.transition_counts, counts)
        np.testing.assert_array_equal(known.visits, counts.sum(axis=3))
        np.testing.assert_allclose([known.reward_sums, known.reward_square_sums], [sums, squares], atol=1e-9)
        assert known.phase == start % known.shape[0] and not known.reward_sums[known.visits == 0].any()


@pytest.mark.parametrize("learner", [*EPISODIC, "support:Varied"])
def test_a_learner_plans_from_the_steps_that_it_has_not_forgotten(learner):
    def traced(**how):
        return fp.trace(MODEL, fp.forgetting(learner, **how), 700, log=True, stats=True)

    run = traced(restart=250)
    assert_planned_from(run, lambda t: t // 250 * 250)
    assert [known.t for known in run.stats] == ((run.starts - 1) % 250 + 1).tolist()
    assert run.restarts.tolist() == [250, 500] and run.result.restarts.tolist() == [2]

    run = traced(window=195)
    assert_planned_from(run, lambda t: max(0, t // 25 - 7) * 25)
    assert [known.t for known in run.stats] == run.starts.tolist() and set(range(1, 700, 25)) <= set(run.starts)
    assert not run.result.restarts.any()


@pytest.mark.parametrize("learner", ["pucrl2:period=6", "ppsrl:period=2", "ucrl2", "support:Varied:period=4"])
def test_the_log_has_the_coins_that_a_learner_of_any_period_saw(learner):
    model = fp.Changing(drifting.random_pieces(5, "bernoulli"))
    assert_planned_from(fp.trace(model, learner, 900, log=True, stats=True, checkpoints=1), lambda t: 0)


@pytest.mark.parametrize("learner", [*PLANNING, "support:Varied", "support:QuickGreedy", "support:Greedy", "pimedrl"])
def test_a_learner_that_forgets_keeps_the_contract(learner):
    ways = [{"restart": 300}, {"restart": "jaksch", "changes": 1}]
    if learner in EPISODIC or learner == "support:Varied":
        ways += [{"window": 100, "restart": 600}] + [{"restart": "detect"}] * (not fp.learners.make(learner).blind)
    for how in ways:
        fp.check_learner(fp.forgetting(learner, **how), [MODEL, "garnet:states=1,actions=1,period=1"])


@pytest.mark.parametrize("learner", [name for name in PLANNING if not name.endswith(("psrl", "tsde", "borl"))])
def test_after_a_restart_a_learner_is_as_new(learner):
    """With one state and no noise, a learner that draws nothing repeats itself."""
    mdp = fp.PeriodicMDP(np.ones((3, 1, 4, 1)), np.random.default_rng(0).random((3, 1, 4)))
    actions = fp.trace(mdp, f"{learner}:restart=3000", 12_000, log=True).log["action"].reshape(4, -1)
    assert (actions == actions[0]).all() and len(set(actions[0])) == 4


@pytest.mark.parametrize("learner", ["ppsrl", "sharedpsrl", "ptsde", "pucrl3", "pklucrl", "ptucrl", "pborl"])
def test_a_later_attempt_has_the_law_of_the_first(learner):
    mdp = fp.PeriodicMDP(np.full((2, 3, 2, 3), 1 / 3), np.random.default_rng(1).random((2, 3, 2)), noise="bernoulli")
    lost = fp.simulate(mdp, f"{learner}:restart=2000", 8000, 100, checkpoints=[2000, 4000, 6000]).gap_regret
    attempts = np.diff(lost, prepend=0)
    assert stats.ks_2samp(attempts[:, 0], attempts[:, 3]).pvalue > 1e-3
    assert abs(np.corrcoef(attempts[:, 2], attempts[:, 3])[0, 1]) < 0.35  # its draws do not start again


class Sets:
    """A run's observer, which copies the boxes of each plan and the rows that they follow."""

    def __init__(self, learner, horizon, history=None):
        self.run, self.seen = (
            Run(Runner(prepare(MODEL, learner, horizon, 1, 1, "step", history)), 0, 0, logged=True),
            {},
        )
        self.run.play(self)

    def planned(self):
        boxes, rows = self.run.actor.latest().sets, self.run.engine.stats.rows
        lower = np.full((rows.length.size, MODEL.n_states), -1.0)
        for pair, (first, length) in enumerate(zip(rows.first, rows.length, strict=False)):
            lower[pair, rows.state[first : first + length]] = boxes.lower[first : first + length]
        self.seen[self.run.engine.t] = np.column_stack([lower, boxes.reward, boxes.cap])

    def played(self):
        pass


@pytest.mark.parametrize("learner", ["pucrlb:scale=0.01", "pucrl3:scale=0.1"])
def test_a_window_leaves_nothing_of_older_steps_in_the_sets(learner):
    """They are those of a new learner that has the window's steps as its history."""
    seen = Sets(f"{learner},window=64", 400).seen
    log = fp.trace(MODEL, f"{learner},window=64", 400, log=True, checkpoints=1).log
    for t in range(96, 400, 24):
        history = {name: column[t - 56 : t] for name, column in log.items()}
        np.testing.assert_allclose(seen[t], Sets(learner, 1, history).seen[0], atol=1e-7)


@pytest.mark.parametrize("changes", [0, 3, 40])
def test_the_published_schedule(changes):
    horizon, square = 3000, (changes + 1) ** 2
    steps = sorted({-(-(i**3) // square) for i in range(1, 1000)} & set(range(2, horizon + 1)))
    run = fp.trace("cosine", f"pucrl2:restart=jaksch,changes={changes}", horizon)
    assert (run.restarts + 1).tolist() == steps and run.result.restarts[0] == len(steps)
    lowered = fp.trace("cosine", PUCRL2(delta=0.05 / square), 1)
    assert run.optimistic_gains[0] == lowered.optimistic_gains[0] and run.result.settings["options"]["delta"] == 0.05
    assert Forgetting("jaksch", 0).next_restart(99_999**3 - 1) == 100_000**3 - 1


def test_a_history_goes_with_the_first_restart_or_block_and_is_not_tested():
    past = fp.trace(fp.models.changing_garnet(seed=1, changes=0), "uniform", 50_000, log=True).log
    mdp = fp.models.changing_garnet(changes=0)
    for option, until in ("restart=100", 100), ("window=80", 80), ("restart=detect", math.inf):
        run = fp.trace(mdp, f"pucrl2:{option}", 20_000 if until > 100 else 200, stats=True, history=past)
        assert [known.visits.sum() >= 50_000 for known in run.stats] == (run.starts <= until).tolist()


# Detection


def slow_evidence(before, whole):
    def mixture(c):
        half = c.shape[-1] / 2
        terms = special.gammaln(c + 0.5) - special.gammaln(0.5)
        return special.gammaln(half) - special.gammaln(half + c.sum(-1)) + terms.sum(-1)

    best = special.xlogy(whole, whole / np.maximum(whole.sum(-1, keepdims=True), 1)).sum(-1)
    return mixture(before) + mixture(whole - before) - best


def slow_restarts(log, shape, reward_range, delta):
    restarts, origin, t, marks, j = [], 0, 0, {}, 0
    while (t := t + math.ceil(8 * math.sqrt(max(1, t - origin)))) < log["step"].size:
        counts, sums, _ = drifting.counted(log, range(origin, t), shape, reward_range)
        now, j = (counts, np.stack([sums, counts.sum(3) - sums], axis=3)), j + 1
        bars = {i: math.log(2 * sums.size * i * (i + 1) / delta) for i in marks}
        if any(slow_evidence(b, c).max() > bars[i] for i in marks for b, c in zip(marks[i], now, strict=True)):
            restarts.append(t)
            origin, marks, j = t, {}, 0
        else:
            marks = {i: mark for i, mark in marks.items() if j - i < 4 * (i & -i)} | {j: now}
    return restarts


@pytest.mark.parametrize(("learner", "noise"), [("pucrl2:delta=0.5", "none"), ("ppsrl", "bernoulli"), ("own", "none")])
def test_detection_restarts_where_its_definition_does(learner, noise):
    model = fp.Changing(drifting.random_pieces(6, noise))
    made = fp.forgetting(support.Varied() if learner == "own" else learner, restart="detect")
    run = fp.trace(model, made, 20_000, log=True)
    expected = slow_restarts(run.log, drifting.SHAPE, model.reward_range, 0.5 if "delta" in learner else 0.05)
    assert run.restarts.tolist() == expected and len(expected) >= 2


def test_the_quick_test_agrees_with_the_evidence_and_keeps_its_digits():
    rng = np.random.default_rng(0)
    for _ in range(300):
        outcomes = rng.integers(2, 40)
        laws = rng.dirichlet(np.full(outcomes, 0.3), 2)
        laws[1] += rng.random() ** 0.2 * (laws[0] - laws[1])
        before, after = (rng.multinomial(int(10 ** rng.uniform(0, 7)), law).astype(float) for law in laws)
        value, seen = slow_evidence(before, before + after), before + after > 0
        assert detection.evidence(before, after, before.sum(), after.sum(), outcomes) == pytest.approx(value, abs=1e-5)
        for level in (abs(value) - 1e-3, abs(value) + 1e-3):
            assert detection.exceeds(before[seen], after[seen], outcomes, level) == (value > level)
    half = np.array([3e14, 2e14])
    assert detection.evidence(half, half, 5e14, 5e14, 2) == pytest.approx(-math.log(5e14 * math.pi / 2), abs=1e-6)


def test_there_is_room_for_every_mark():
    t = pauses = 0
    while t < 10**9:
        t, pauses = t + math.ceil(8 * math.sqrt(max(1, t))), pauses + 1
        assert 1 + 2 * pauses.bit_length() <= detection.most_marks(t)


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
@pytest.mark.parametrize("piece", [0, 1], ids=["sparse", "paid by transition"])
def test_without_a_change_few_runs_restart(noise, piece):
    mdp = drifting.random_pieces(7, noise)[piece]
    assert (fp.simulate(mdp, "pucrl2:restart=detect,delta=0.2", 3e5, 100, engine="leap").restarts > 0).mean() <= 0.2


@pytest.mark.parametrize("family", ["shifting_cosine", "changing_garnet"])
def test_detection_loses_an_eighth_of_the_best_length_at_most(family):
    def lost(option):
        return (
            fp.simulate(f"{family}:noise=bernoulli", f"pucrl2:radius=laplace,{option}", 1e8, 2).gap_regret[:, -1].mean()
        )

    fixed = [lost(f"{option}={10**8 // parts}") for option in ("restart", "window") for parts in (3, 7, 17, 41, 97)]
    assert 8 * lost("restart=detect") <= min(fixed)


# Users' learners


class Keeping:
    """It has no reset, and attributes whose names are those of our options."""

    def __init__(self):
        self.window, self.restart, self.plans = "wide", True, 0
        self.own = np.random.default_rng(1)

    def plan(self, stats, rng):
        self.plans += 1
        record = {"plans": self.plans, "episode": stats.episode, "draw": self.own.random()}
        return fp.Episode(np.zeros(stats.shape[:2], int), steps=40, record=record)


class Resetting(Keeping):
    resets = 0

    def reset(self, task, rng):
        self.resets, self.plans = self.resets + 1, 0
        self.own = np.random.default_rng(1)

    def plan(self, stats, rng):
        episode = super().plan(stats, rng)
        episode.record["resets"] = self.resets
        return episode


@pytest.mark.parametrize("cls", [Keeping, Resetting])
def test_a_users_learner_starts_afresh_but_not_on_the_same_draws(cls):
    assert not fp.simulate("cosine", cls(), 300, runs=1).restarts.any()
    records = fp.trace("cosine", fp.forgetting(cls(), restart=100), 300).records
    assert records["plans"].tolist() == [1, 2, 3] * 3 and records["episode"].tolist() == [0, 1, 2] * 3
    assert len(set(records["draw"])) == 9 and (cls is Keeping or records["resets"][::3].tolist() == [1, 2, 3])
    assert fp.trace("cosine", fp.forgetting(cls(), window=800), 300).records["plans"].tolist() == list(range(1, 10))


def test_an_agent_restarts_alike_whether_it_is_compiled_or_not():
    plain, quick = (
        fp.simulate(MODEL, fp.forgetting(x, restart=333), 2000, 2) for x in (support.Greedy, support.QuickGreedy)
    )
    support.assert_same(plain, quick)
    assert (plain.restarts == 6).all() and (plain.reward != fp.simulate(MODEL, support.Greedy, 2000, 2).reward).any()


@dataclass(frozen=True, kw_only=True)
class WithFields(PUCRL2):
    window: float = 0.5
    restart: bool = True


class WithAttributes(PUCRL2):
    window = 16

    def restart(self):
        return "mine"

    @property
    def changes(self):
        return 2 * self.delta


@dataclass(frozen=True, kw_only=True)
class OtherDelta(Episodic):
    delta: float = 1e4

    def build(self, stats, task):
        return PUCRL2().build(stats, task)


def test_a_delta_that_is_no_chance_is_not_the_detectors():
    assert not fp.simulate("cosine:noise=bernoulli", OtherDelta(restart="detect"), 2000, runs=3).restarts.any()


class Assigning(PUCRL2):
    forgetting = 0.99

    def __init__(self, window=16):
        self.restart = "early"
        super().__init__()
        self.window = window


def test_a_subclass_may_assign_to_those_names():
    own = Assigning(window=8)
    assert (own.restart, own.window, own.spec) == ("early", 8, "Assigning")
    for how in {}, {"window": 200}:
        support.assert_same(*(fp.simulate(MODEL, x, 1000, runs=2) for x in (fp.forgetting(own, **how), PUCRL2(**how))))
    with pytest.raises(AttributeError):
        PUCRL2().window = 8


class Plain(PUCRL2):
    def build(self, stats, task):
        return super().build(stats, task)


def test_a_subclass_keeps_its_own_meaning_of_those_names():
    own = WithAttributes()
    assert (own.window, own.restart(), own.changes, own.spec) == (16, "mine", 0.1, "WithAttributes")
    assert WithFields(window=0.25).spec == "WithFields:window=0.25"
    with pytest.raises(fp.InputError, match=r"fp.forgetting\(WithAttributes\(\), window=200\)"):
        WithAttributes(window=200)
    for how in {}, {"restart": 300}, {"window": 200}, {"restart": "jaksch", "changes": 2}:
        expected = fp.simulate(MODEL, PUCRL2(**how), 1000, runs=2)
        for learner in (fp.forgetting(own, **how), fp.forgetting(WithFields(window=0.25), **how), Plain(**how)):
            support.assert_same(fp.simulate(MODEL, learner, 1000, runs=2), expected)


@pytest.mark.parametrize(
    ("learner", "how", "message"),
    [
        ("pucrl2:period=unknown,restart=10", {}, "period=unknown cannot go with restart"),
        ("pucrl2:period=unknown", {"window": 10}, "period=unknown cannot go with window"),
        ("support:Varied:period=unknown", {"restart": 10}, "period=unknown cannot go with restart"),
        ("pswucrl2:period=unknown", {}, "period=unknown cannot go with a sliding window"),
        ("pucrl2:restart=jaksch", {}, "needs the number of changes"),
        ("pucrl2:changes=3", {}, "changes goes with restart=jaksch"),
        ("pucrl2:restart=detect,window=10", {}, "restart=detect cannot go with window"),
        ("ucrl2:restart=detect", {}, "restart=detect needs a multiple of the model's, 3"),
        ("pucrl2:restart=detect,period=4", {}, "restart=detect needs a multiple"),
        ("pswucrl2:restart=detect", {}, "restart=detect needs a learner that plans from counts"),
        ("pqlearning", {"window": 10}, "window needs a learner that plans from counts"),
        ("pborl:window=10", {}, "option 'window'"),
        ("pucrl2:restart=often", {}, "restart must be a number of steps, jaksch or detect"),
        ("pucrl2:restart=0", {}, "restart must be at least 1"),
        ("pucrl2:restart=true", {}, "restart must be a whole number"),
        ("support:Varied", {"window": 2.5}, "window must be a whole number"),
        ("pucrl2:window=10", {"restart": 5}, "forgets already"),
        ("optimal", {"restart": 5}, "does not learn"),
    ],
)
def test_what_cannot_work_is_refused_by_name(learner, how, message):
    with pytest.raises(fp.InputError, match=message):
        fp.simulate(MODEL, fp.forgetting(learner, **how), 10)
