"""Users' own learners, and the built-in ones that learn at every step."""

import time
from collections.abc import Iterator

import numpy as np

import fastpmdp as fp

from .measure import Row, best, in_draws, simulation, timed


class Q:
    """ε-greedy Q-learning, as a user would write it."""

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = epsilon

    def reset(self, task: fp.Task, rng: np.random.Generator) -> None:
        self.q, self.steps = np.full((task.period, task.n_states, task.n_actions), 20.0), 0

    def act(self, phase: int, state: int, rng: np.random.Generator) -> np.integer:
        return rng.integers(0, self.q.shape[2]) if rng.random() < self.epsilon else np.argmax(self.q[phase, state])

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        self.steps += 1
        target = reward + 0.95 * self.q[(phase + 1) % self.q.shape[0], next_state].max()
        self.q[phase, state, action] += 0.1 * (target - self.q[phase, state, action])


@fp.compiled
class CompiledQ(Q):
    pass


@fp.compiled
class CountingQ(Q):
    """Differential Q-learning with steps of 1/n, which keeps a table of counts and the mean reward beside Q."""

    def reset(self, task: fp.Task, rng: np.random.Generator) -> None:
        super().reset(task, rng)
        self.counts = np.zeros(task.shape, np.int64)
        self.mean = 0.0

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        self.steps += 1
        self.counts[phase, state, action] += 1
        self.mean += (reward - self.mean) / self.steps
        target = reward - self.mean + self.q[(phase + 1) % self.q.shape[0], next_state].max()
        self.q[phase, state, action] += (target - self.q[phase, state, action]) / self.counts[phase, state, action]


class Doubling:
    """Optimism with budgets of its own. It adds up the time that its `plan` takes."""

    seconds: list[float] = []

    def plan(self, stats: fp.Stats, rng: np.random.Generator) -> fp.Episode:
        start, n = time.perf_counter(), np.maximum(stats.visits, 1)
        radius = 4 * np.sqrt(np.log(stats.t + 1) / n)
        centres, rewards = stats.transition_counts / n[..., None], stats.reward_sums / n + radius
        episode = fp.Episode(fp.extended_value_iteration(centres, rewards, radius, stats.t**-0.5).policy, budgets=n)
        self.seconds.append(time.perf_counter() - start)
        return episode


def rows(tiny: bool) -> Iterator[Row]:
    river, horizon = fp.models.riverswim(), 1e3 if tiny else 1e7
    built_in = {} if tiny else {name: name for name in ("qlearning", "optimisticq", "differentialq")}
    own = {"A user's compiled Q-learning": CompiledQ(), "The same with counts and a running mean": CountingQ()}
    for name, learner in (own | built_in).items():
        yield in_draws(f"{name}, RiverSwim", timed(simulation(river, learner, horizon)), 10, horizon)
    if not tiny:
        yield in_draws("imedrl, RiverSwim, T = 1e6", timed(simulation(river, "imedrl", 1e6)), None, 1e6)
        yield in_draws("tsde, RiverSwim, T = 1e7", timed(simulation(river, "tsde", 1e7, 1, "auto")), None, 1e7)

    steps = int(horizon / 50)
    states = np.random.default_rng(0).integers(6, size=steps + 1).tolist()

    def bare() -> None:
        agent, rng = Q(), np.random.default_rng(0)
        agent.q, agent.steps = np.full((1, 6, 2), 20.0), 0
        for state, following in zip(states, states[1:], strict=False):
            agent.observe(0, state, agent.act(0, state, rng), 0.0, following)

    ours, loop = best(simulation(river, Q(), steps), bare)
    detail = f"{steps / ours:.3g} steps/s"
    yield Row("A user's Q-learning in plain Python", ours / loop, "x a bare loop", 1.5, detail=detail)

    job = timed(simulation(fp.models.cosine(), Doubling(), 1e4 if tiny else 1e12, 1, "auto"))

    def beyond_plan() -> float:
        Doubling.seconds.clear()
        return job() - sum(Doubling.seconds)

    yield in_draws("A user's episodes, cosine, T = 1e12, beyond its plan", beyond_plan, 1e8)
