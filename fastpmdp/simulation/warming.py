"""Halving the first wait for the compiler. Numba compiles on one core, so a second process takes another kernel."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np

from .. import models
from ..engines.chain import NO_PATH, new_chain, new_clock
from ..engines.layout import new_layout
from ..engines.leap.costs import Tuning
from ..engines.leap.leaping import PACE, leap, new_leap
from ..engines.play import play
from ..jit import kernels
from ..jit.kernels import record
from ..jit.pulse import new_pulse
from ..learners import Optimal
from ..learners.base import Planning
from ..sampling.rng import streams
from .probes import player_for
from .runs import Player
from .setup import Setup, checkpoint_times

_TIMEOUT = 300  # seconds; what is not compiled by then is compiled when it is needed


@contextlib.contextmanager
def beside(code: str) -> Iterator[None]:
    """Run `code`, with this very package as `fp`, in another process meanwhile. It only fills the cache."""
    start = "import sys; sys.path.insert(0, sys.argv[1]); import fastpmdp as fp; "
    command = [sys.executable, "-P", "-c", start + code, str(Path(__file__).parents[2])]
    process = None
    with contextlib.suppress(OSError):
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    try:
        yield
        if process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_TIMEOUT)
    finally:
        if process:
            process.kill()
            process.wait()


def compile_leap() -> None:
    layout = new_layout(models.cosine(), 1)
    chain = new_chain(layout, np.zeros(layout.states, np.int64), new_clock(0), streams(0, 0)[0], NO_PATH, new_pulse())
    leap.compile((numba.typeof(new_leap(chain, record(PACE), Tuning())), numba.int64))  # type: ignore[attr-defined]


def new_player(setup: Setup, jobs: int) -> Player:
    """On the first run ever that leaps, compile the learner here and, with `jobs` to spare, the leap beside it."""
    if jobs > 1 and setup.leaps and kernels.is_cold(leap) and kernels.is_cold(play):
        learner = setup.learner if isinstance(setup.learner, Planning) else Optimal()
        with beside(f"from {__name__} import compile_leap; compile_leap()"):
            Player(Setup(setup.mdp, learner, checkpoint_times(1, 1), "step")).play(0, [0])
    return player_for(setup)
