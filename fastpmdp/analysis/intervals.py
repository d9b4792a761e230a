"""The 95% interval for a mean that tables and figures share."""

import numpy as np
from scipy import special

from ..arrays import Array

RISK = 0.05


def student(count: int | Array, risk: float = RISK) -> Array:
    """The point of Student's t that a mean of `count` samples passes, on either side, with chance `risk`."""
    return special.stdtrit(count - 1, 1 - risk / 2)


def mean_and_error(samples: Array) -> tuple[Array, Array, Array]:
    """Over the first axis: the mean, its standard error, and the number of samples.

    NaN stands for a missing sample, and for what cannot be had from those that are left.
    """
    count = (~np.isnan(samples)).sum(axis=0)
    mean = np.nansum(samples, axis=0) / np.where(count > 0, count, np.nan)
    size = np.abs(np.nan_to_num(samples)).max(axis=0) + np.finfo(float).tiny  # squares of huge rewards would overflow
    scatter = np.nansum(((samples - mean) / size) ** 2, axis=0)
    error = size * np.sqrt(scatter / np.where(count > 1, count * (count - 1.0), np.nan))
    return mean, error, count


def mean_interval(samples: Array) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its 95% interval, which is NaN for one sample."""
    mean, error, count = mean_and_error(samples)
    return mean, student(count) * error


class RunningInterval:
    """`mean_interval` for samples that arrive in blocks. It sums their deviations from the first one."""

    def __init__(self, block: Array) -> None:
        self.base = block[0].copy()
        self.size = np.abs(block).max() or 1.0
        self.count = 0
        self.sums = np.zeros(self.base.shape)
        self.squares = np.zeros(self.base.shape)
        self.add(block)

    def add(self, block: Array) -> None:
        deviations = (block - self.base) / self.size
        self.count += len(block)
        self.sums += deviations.sum(axis=0)
        self.squares += (deviations**2).sum(axis=0)

    def interval(self) -> tuple[Array, Array]:
        mean = self.base + self.size * self.sums / self.count
        scatter = np.maximum(self.squares - self.sums**2 / self.count, 0)
        error = self.size * np.sqrt(scatter / self.count / max(1, self.count - 1))
        return mean, student(self.count) * error
