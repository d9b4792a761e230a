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


def test_frozen_lake():
    mdp = fp.PeriodicMDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert mdp.names("state") == tuple(str(s) for s in range(16) if s not in (5, 7, 11, 12, 15))
    assert mdp.transitions[0, 0, 0, 0] == pytest.approx(2 / 3)  # two slips hit a wall
    assert mdp.rewards[0, -1, 2] == pytest.approx(1 / 3) and mdp.transitions[0, -1, 2, 0] == pytest.approx(1 / 3)
    assert fp.solve(mdp).gain == pytest.approx(naive.gain_by_lp(mdp.transitions, mdp.rewards))


def test_cliff_walking():
    mdp = fp.PeriodicMDP.from_gymnasium(gymnasium.make("CliffWalking-v1"))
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
