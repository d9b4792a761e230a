"""From data to a policy: the time of a backtest, and how often the period and `judge` err on simulated logs."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import fastpmdp as fp
from tests import logged

from .measure import Row, best

YEAR = 8760  # hours

# The model, the standard deviation of its reward noise, and the steps of each log.
JUDGED = [
    ("garnet:states=6,actions=3,period=8,seed=1", 1.0, 1000),
    ("cosine:period=15", 0.3, 1000),
    ("inventory:capacity=3", 1.0, 3000),
    ("storage", 10.0, YEAR),
]


def rows(tiny: bool) -> Iterator[Row]:
    yield from _times(6 * 168 if tiny else 2 * YEAR)
    yield from _periods(logs=1 if tiny else 100, steps=240 if tiny else YEAR)
    for spec, noise, steps in JUDGED[: 1 if tiny else None]:
        yield from _judgements(spec, noise, steps, logs=2 if tiny else 200)


def _times(hours: int) -> Iterator[Row]:
    times = pd.date_range("2023-01-02", periods=hours, freq="h")
    wander = logged.wandering(np.random.default_rng(0), 0.9, hours)
    series = pd.Series(np.resize(logged.hourly_prices(0.8), hours) + 3 * wander, times)
    test_from = times[max(hours // 2, 4 * 168)]
    for device in ("storage", "inventory:capacity=10,unit=10"):
        (seconds,) = best(lambda spec=device: fp.backtest(series, spec, test_from, progress=False).policy, repeats=2)
        yield Row(f"Backtest of {hours:,} hours, {device}", seconds, "s", 10)


def _periods(logs: int, steps: int) -> Iterator[Row]:
    def share(rewards: Callable[..., np.ndarray], period: int) -> float:
        made = (logged.of_one_pair(rewards(np.random.default_rng(seed), steps)) for seed in range(logs))
        return 100 * float(np.mean([fp.estimate_model(log).period == period for log in made]))

    for kind, rewards in logged.STATIONARY.items():
        yield Row(f"False period: {kind}", 100 - share(rewards, 1), "% of logs", 5)
    for kind, rewards in logged.DAILY.items():
        yield Row(f"Day found: {kind}", share(rewards, 24), "% of logs", at_least=90)


def _judgements(spec: str, noise: float, steps: int, logs: int) -> Iterator[Row]:
    """The best policy of one log, judged on another, against what it truly earns."""
    truth = fp.models.make(spec)
    errors, own_errors, held = [], [], []
    for seed in range(logs):
        early, late = (logged.play(truth, steps, 2 * seed + half, noise) for half in (0, 1))
        model = fp.estimate_model(early, truth.period, max_period=truth.period).model
        solution = fp.solve(model)
        gain = fp.evaluate(truth, solution.policy).gain
        found = fp.judge(late, solution.policy, truth.period)
        errors.append(found.gain - gain)
        own_errors.append(solution.gain - gain)
        held.append(abs(found.gain - gain) <= found.margin)
    width = truth.reward_range[1] - truth.reward_range[0]
    name = spec.partition(":")[0]
    detail = f"{np.mean(errors) / width:+.4f}; the model's own gain {np.mean(own_errors) / width:+.4f}"
    yield Row(f"Bias of judge, {name}", abs(np.mean(errors)) / width, "of the range", 0.03, detail=detail)
    yield Row(f"Intervals of judge that hold, {name}", 100 * np.mean(held), "%", at_least=90)
    yield Row(f"Intervals of judge that miss, {name}", 100 - 100 * np.mean(held), "%", at_least=1)
