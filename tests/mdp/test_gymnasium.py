import json

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

import chains
import fastpmdp as fp
import naive

pytestmark = pytest.mark.filterwarnings("ignore:the time limit")

CLIFF = "CliffWalking-v1" if "CliffWalking-v1" in gymnasium.registry else "CliffWalking-v0"


def test_frozen_lake():
    mdp = fp.PeriodicMDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert mdp.names("state") == tuple(str(s) for s in range(16) if s not in (5, 7, 11, 12, 15))
    assert mdp.transitions[0, 0, 0, 0] == pytest.approx(2 / 3)  # two slips hit a wall
    assert mdp.rewards[0, -1, 2] == pytest.approx(1 / 3) and mdp.transitions[0, -1, 2, 0] == pytest.approx(1 / 3)
    assert fp.solve(mdp).gain == pytest.approx(naive.gain_by_lp(mdp.transitions, mdp.rewards))


def test_cliff_walking():
    mdp = fp.PeriodicMDP.from_gymnasium(gymnasium.make(CLIFF))
    assert mdp.n_states == 37 and mdp.names("state")[mdp.start] == "36" and mdp.reward_range == (-100, -1)
    assert fp.solve(mdp).gain == pytest.approx(-1)


def test_taxi_earns_its_gain_in_the_real_environment():
    env = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))
    mdp = fp.PeriodicMDP.from_gymnasium(env)
    best = fp.solve(mdp)
    assert mdp.n_states == 400 and best.reachable.all()
    policy = dict(zip(map(int, mdp.names("state")), best.policy[0], strict=True))
    state, total = env.reset(seed=0)[0], 0
    for _ in range(20_000):
        state, reward, terminated, _, _ = env.step(policy[state])
        state, total = env.reset()[0] if terminated else state, total + reward
    assert total / 20_000 == pytest.approx(best.gain, abs=0.03)


def test_one_environment_per_phase():
    envs = [gymnasium.make("FrozenLake-v1", is_slippery=slippery) for slippery in (True, False)]
    mdp = fp.PeriodicMDP.from_gymnasium(envs)
    assert mdp.period == 2 and mdp.transitions[0].max(-1).min() < 1 == mdp.transitions[1].max(-1).min()
    with pytest.raises(ValueError, match="same numbers"):
        fp.PeriodicMDP.from_gymnasium([envs[0], gymnasium.make("FrozenLake8x8-v1")])
    with pytest.raises(ValueError, match="no toy-text tables"):
        fp.PeriodicMDP.from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observe_phase", [True, False])
@pytest.mark.parametrize("spec", ["cosine:noise=bernoulli", "garnet:states=5,actions=2,period=3,branching=2"])
def test_check_env(spec, observe_phase):
    check_env(fp.gym.PeriodicEnv(spec, observe_phase))


def test_the_environment_plays_the_model():
    mdp = fp.models.garnet(4, 2, 3, noise="bernoulli")
    best, env = fp.solve(mdp), fp.gym.PeriodicEnv(mdp, horizon=20_000)
    observation, rewards, truncated = env.reset(seed=0)[0], [], False
    while not truncated:
        observation, reward, _, truncated, _ = env.step(best.policy[tuple(observation)])
        rewards.append(reward)
    assert len(rewards) == 20_000 and set(rewards) == {0, 1}
    assert np.mean(rewards) == pytest.approx(best.gain, abs=0.015)
    with pytest.raises(ValueError, match="from 0 to 1"):
        env.step(-1)


GAMBLE = {0: {0: [(0.25, 1, -10, True), (0.25, 2, 11, True), (0.5, 3, 3, False)]}, 3: {0: [(1, 0, 0, False)]}}


def test_outcomes_keep_their_rewards_though_they_restart_alike():
    mdp = fp.PeriodicMDP.from_gymnasium(GAMBLE)
    assert mdp.outcomes().reward.tolist() == [-10, 11, 3, 0] and mdp.reward_range == (-10, 11)
    for name in ("FrozenLake-v1", "FrozenLake8x8-v1"):
        assert set(fp.PeriodicMDP.from_gymnasium(gymnasium.make(name)).outcomes().reward) == {0, 1}


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_the_environment_pays_what_its_transition_pays(noise):
    env = fp.gym.PeriodicEnv(fp.PeriodicMDP.from_gymnasium(GAMBLE, noise=noise), observe_phase=False)
    env.reset(seed=0)
    states, rewards = np.array([env.step(0)[:2] for _ in range(6000)]).T
    assert set(rewards) == ({-10, 11, 3, 0} if noise == "none" else {-10, 11})
    assert rewards[states == 1].mean() == pytest.approx(3, abs=0.7)  # the pair's mean is 1.75


def lake():
    return FrozenLakeEnv(desc=["SFG"], is_slippery=False)


def test_reward_wrappers_are_applied_from_the_inside_out():
    scaled = wrappers.TransformReward(wrappers.RecordEpisodeStatistics(lake()), lambda r: 10 * r - 1)
    assert fp.solve(fp.PeriodicMDP.from_gymnasium(scaled)).gain == pytest.approx(4)
    assert fp.solve(fp.PeriodicMDP.from_gymnasium(wrappers.ClipReward(scaled, -3, 5))).gain == pytest.approx(2)


class Windy(FrozenLakeEnv):
    def step(self, a):
        return super().step(0)


class TimeLimit(gymnasium.Wrapper):
    """Not Gymnasium's own."""


@pytest.mark.parametrize(
    "env, name",
    [
        (wrappers.NormalizeReward(lake()), "NormalizeReward"),
        (wrappers.OrderEnforcing(wrappers.TransformAction(lake(), lambda a: 3 - a, None)), "TransformAction"),
        (wrappers.TransformReward(lake(), lambda r, rng=np.random.default_rng(0): rng.random()), "TransformReward"),  # noqa: B008
        (TimeLimit(lake()), "wrapper TimeLimit"),
        (Windy(), "Windy"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(env, name):
    with pytest.raises(fp.InputError, match=name):
        fp.PeriodicMDP.from_gymnasium(env)


def test_a_time_limit_gets_a_note():
    with pytest.warns(UserWarning, match="time limit of 7 steps"):
        fp.PeriodicMDP.from_gymnasium(wrappers.TimeLimit(lake(), 7))


def test_bare_tables():
    assert fp.solve(fp.PeriodicMDP.from_gymnasium({0: {0: [(1.0, 0, 2.0, False)]}})).gain == 2
    cliff = gymnasium.make(CLIFF).unwrapped
    assert fp.PeriodicMDP.from_gymnasium(cliff.P, start=36).hash == fp.PeriodicMDP.from_gymnasium(cliff).hash
    table = {
        "low": {"rest": [(1, "low", 1, False)], "climb": [(0.5, "high", 0, False), (0.5, "low", 0, False)]},
        "high": {"rest": [(0.75, "high", 4, False), (0.25, None, 4, True)]},
    }
    mdp = fp.PeriodicMDP.from_gymnasium(table)
    assert mdp.hash == chains.climb().hash and mdp.labels == chains.climb().labels


@pytest.mark.parametrize(
    "outcomes, message", [([(1, 7, 0, False)], "leads to 7"), ([(1, 0, 0)], "terminated"), ([(-1, 0, 0, 0)], "-1")]
)
def test_bad_tables_get_one_line_with_the_place(outcomes, message):
    with pytest.raises(fp.InputError, match=f"^phase 0, state 2, action 1 .{{0,80}}{message}.{{0,60}}$"):
        fp.PeriodicMDP.from_gymnasium(lake().P | {2: {1: outcomes}})


def test_the_environment_keeps_to_the_mask():
    env = fp.gym.PeriodicEnv(chains.climb(start="high"))
    mask = env.reset(seed=0)[1]["action_mask"]
    assert mask.tolist() == [1, 0] and env.action_space.sample(mask) == 0
    with pytest.raises(fp.InputError, match="state high, action climb is not allowed"):
        env.step(1)
    steps = [env.step(0) for _ in range(30)]
    assert {(int(step[0][1]), *step[4]["action_mask"].tolist()) for step in steps} == {(1, 1, 0), (0, 1, 1)}


MODELS = ["forest:period=2", chains.climb(), fp.models.garnet(5, 2, 3, 2), fp.PeriodicMDP.from_gymnasium(GAMBLE)]


@pytest.mark.parametrize("model", MODELS)
def test_the_id_and_the_spec_make_the_same_environment(model):
    made = gymnasium.make("fastpmdp.gym:fastpmdp/Periodic-v0", mdp=model, horizon=9, render_mode=None)
    for env in (made, fp.gym.PeriodicEnv(model, horizon=np.int64(9))):
        text = env.spec.to_json()
        json.loads(text, parse_constant=pytest.fail)
        again = gymnasium.make(EnvSpec.from_json(text)).unwrapped
        assert again.mdp.hash == fp.models.make(model).hash and again.horizon == 9
