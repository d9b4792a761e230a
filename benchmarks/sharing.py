"""What sharing between phases gains, and what it costs where phases are not alike. Regrets are mean gap regrets."""

from collections.abc import Iterator

import numpy as np

import fastpmdp as fp
from fastpmdp.arrays import Array

from .measure import Row, best, simulation

SHARED = "sharedpsrl"
PSRL = "ppsrl"


def cosine(period: int) -> fp.PeriodicMDP:
    return fp.models.cosine(period, noise="bernoulli")


def river(period: int) -> fp.PeriodicMDP:
    return fp.models.riverswim(period=period)


def inventory(period: int) -> fp.PeriodicMDP:
    return fp.models.inventory(capacity=4, demand=2 + 1.5 * np.cos(2 * np.pi * np.arange(period) / period))


def needle(period: int) -> Array:
    """[N]: a curve that is high in one phase alone."""
    return np.where(np.arange(period) == period // 3, 0.7, 0.3)


def _two_arms(curve: Array) -> Array:
    """[N, 2, 2]: in both states, 0.5 for action 0 and the curve for action 1."""
    means = np.full((curve.size, 2, 2), 0.5)
    means[:, :, 1] = curve[:, None]
    return means


def in_rewards(curve: Array) -> fp.PeriodicMDP:
    """Action 1 pays the curve, and both states are always equally likely."""
    return fp.PeriodicMDP(np.full((curve.size, 2, 2, 2), 0.5), _two_arms(curve), (0, 1), "bernoulli")


def in_transitions(curve: Array) -> fp.PeriodicMDP:
    """The curve is action 1's chance to reach the state that pays."""
    up = _two_arms(curve)
    rewards = np.zeros(up.shape)
    rewards[:, 1] = 1
    return fp.PeriodicMDP(np.stack([1 - up, up], axis=-1), rewards, (0, 1), "bernoulli")


def arranged(base: fp.PeriodicMDP, phases: Array, allowed: Array | None = None) -> fp.PeriodicMDP:
    """The model whose phase n is the phase `phases[n]` of another."""
    return fp.PeriodicMDP(
        base.transitions[phases], base.rewards[phases], base.reward_range, "bernoulli", allowed=allowed
    )


def further_models() -> dict[str, fp.PeriodicMDP]:
    """Models that are neither smooth nor unrelated from phase to phase."""
    phase, hour = np.arange(256), np.arange(168)
    pieces = np.searchsorted([41, 117, 190, 243], phase) % 4
    allowed = np.ones((256, 2, 2), bool)
    allowed[:, :, 0] = np.random.default_rng(0).random((256, 2)) < 0.7
    weekend = hour >= 5 * 24
    return {
        "four constant pieces, N = 256": arranged(fp.models.garnet(3, 2, 4), pieces),
        "a narrow bump, N = 256": in_rewards(0.3 + 0.4 * np.exp(-0.5 * ((phase - 90) / 4) ** 2)),
        "cosine with a random mask, N = 256": arranged(cosine(256), phase, allowed),
        "a cosine day, 7 times": arranged(cosine(24), hour % 24),
        "a garnet day, 7 times": arranged(fp.models.garnet(3, 2, 24), hour % 24),
        "5 garnet days and a weekend": arranged(fp.models.garnet(3, 2, 48), hour % 24 + 24 * weekend),
    }


def rows(tiny: bool) -> Iterator[Row]:
    def regrets(mdp: fp.PeriodicMDP, learner: str, horizons: list[float], runs: int = 10) -> Array:
        """The mean at each horizon."""
        if tiny:
            horizons, runs = [10 * (i + 1) for i in range(len(horizons))], 1
        result = fp.simulate(mdp, learner, horizons[-1], runs=runs, checkpoints=horizons, progress=False)
        return result.gap_regret.mean(axis=0)

    def against_psrl(work: str, shared: float, psrl: float, limit: float | None = None) -> Row:
        return Row(f"{work}", shared / psrl, "x PSRL", limit, detail=f"{shared:,.0f} against {psrl:,.0f}")

    periods = [4, 8] if tiny else [64, 256, 1024]
    targets = {cosine: (700, 3500), river: (None, 1000), inventory: (None, None)}
    for model, limits in targets.items():
        shared = np.array([regrets(model(period), SHARED, [1e4, 1e6]) for period in periods])
        psrl = np.array([regrets(model(period), PSRL, [1e4, 1e6]) for period in periods])
        for i, horizon in enumerate(("1e4", "1e6")):
            work = f"{model.__name__}, N = 1,024, T = {horizon}"
            yield Row(work, shared[-1, i], "regret", limits[i], detail=f"PSRL {psrl[-1, i]:,.0f}")
        exponent, psrl_exponent = (fp.fit_exponent(periods, [found[:, 1]]).exponent for found in (shared, psrl))
        detail = f"PSRL {psrl_exponent:.2f}"
        yield Row(f"{model.__name__}, N = 64 to 1,024, T = 1e6", exponent, "exponent", 0.2, detail=detail)

    garnet = fp.models.garnet(5, 3, 64, noise="bernoulli")
    shared, psrl = (regrets(garnet, learner, [1e6, 1e8], 30) for learner in (SHARED, PSRL))
    yield against_psrl("garnet 5/3/64, T = 1e6", shared[0], psrl[0], 1.5)
    yield against_psrl("garnet 5/3/64, T = 1e8", shared[1], psrl[1], 1.5)

    for name, mdp in (("rewards", in_rewards(needle(64))), ("transitions", in_transitions(needle(64)))):
        shared, psrl = (regrets(mdp, learner, [1e8, 1e12], 30) for learner in (SHARED, PSRL))
        yield against_psrl(f"a needle in {name}, N = 64, T = 1e8", shared[0], psrl[0], 2)
        work = f"a needle in {name}, N = 64, T = 1e12"
        yield Row(work, shared[1], "regret", 5000, detail=f"PSRL {psrl[1]:,.0f}")
    shared, psrl = (regrets(in_rewards(needle(periods[-1])), learner, [1e8]) for learner in (SHARED, PSRL))
    yield against_psrl("a needle in rewards, N = 1,024, T = 1e8", shared[0], psrl[0])

    for name, mdp in further_models().items():
        shared, psrl = (regrets(mdp, learner, [1e6]) for learner in (SHARED, PSRL))
        yield against_psrl(f"{name}, T = 1e6", shared[0], psrl[0])

    jobs = [simulation(cosine(periods[-1]), learner, 100 if tiny else 1e9, engine="auto") for learner in (SHARED, PSRL)]
    seconds, psrl_seconds = best(*jobs, repeats=3)
    detail = f"{seconds:.3g} s against {psrl_seconds:.3g} s"
    yield Row("The time of cosine, N = 1,024, T = 1e9", seconds / psrl_seconds, "x PSRL", 3, detail=detail)
