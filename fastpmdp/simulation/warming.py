"""Halving the first wait for the compiler. Numba compiles on one core, so a second process takes another kernel."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..engines.chain import NEVER
from ..engines.leap.leaping import leap
from ..engines.leap.rough import LONG_ROW
from ..jit import cache
from ..learners import Optimal
from ..learners.base import Planning, learn
from ..mdp.model import PeriodicMDP
from .runs import Game, Player, Setup, checkpoint_times

_TIMEOUT = 300  # seconds; what is not compiled by then is compiled when it is needed


@contextlib.contextmanager
def beside(code: str) -> Iterator[None]:
    """Run `code`, with this very package as `fp`, in another process meanwhile. It only fills the cache."""
    start = "import sys; sys.path.insert(0, sys.argv[1]); import fastpmdp as fp; "
    command, process = [sys.executable, "-P", "-c", start + code, str(Path(__file__).parents[2])], None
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


def compile_leap(mdp: PeriodicMDP) -> None:
    Game(Player(Setup(mdp, Optimal(), checkpoint_times(1, 1), "leap")), 0, 0).engine.leap()


def new_player(setup: Setup, jobs: int) -> Player:
    """On the first run ever that leaps, compile the learner here and, with `jobs` to spare, the leap beside it."""
    if (
        jobs == 1
        or setup.leap_from == NEVER
        or not (isinstance(setup.learner, Planning) and cache.is_cold(leap) and cache.is_cold(learn))
    ):
        return Player(setup)
    states = 2 + LONG_ROW * (
        setup.mdp.matrix.nnz >= LONG_ROW * setup.mdp.rewards.size
    )  # long rows have their own kernel
    with beside(f"from {__name__} import compile_leap; compile_leap(fp.models.garnet({states}, 1, 1))"):
        game = Game(Player(setup), 0, 0)
        game.engine.clock["work"] = float("inf")  # so that it returns at once
        game.actor.advance()
    return game.player
