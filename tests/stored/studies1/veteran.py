"""The user's learners behind the stored folders."""

import dataclasses

import fastpmdp as fp


class Steady:
    def __init__(self, action=0):
        self.action = action

    def plan(self, stats, rng):
        return rng.integers(self.action, stats.shape[2], size=stats.shape[:2])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bold(fp.learners.PUCRL2):
    scale: float = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class Named(fp.learners.PUCRL2):
    name = "named"
    scale: float = 0.02
