"""The 95% interval for a mean that tables and figures share."""

import numpy as np
from scipy import special

from ..arrays import Array


def student(count: int, risk: float = 0.05) -> float:
    """The point of Student's t that a mean of `count` samples passes, on either side, with chance `risk`."""
    return float(special.stdtrit(count - 1, 1 - risk / 2))


def mean_interval(samples: Array) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its 95% interval, which is NaN for one sample."""
    mean, count = samples.mean(axis=0), len(samples)
    if count == 1:
        return mean, np.full_like(mean, np.nan)
    size = np.abs(samples).max(axis=0) + np.finfo(float).tiny  # squares of huge rewards would overflow
    return mean, student(count) * size * (samples / size).std(axis=0, ddof=1) / np.sqrt(count)
