"""Forgetting, for every learner that plans in episodes: its options, and when and what one run forgets."""

import math
from typing import NamedTuple

from ..engines.engine import Engine
from ..engines.play import NEVER
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.links import KernelLink
from . import detection, window

JAKSCH, DETECT = "jaksch", "detect"


def check_restart(name: str, value: object) -> int | str:
    """A number of steps, or the name of a way to restart."""
    if isinstance(value, str) and value not in (JAKSCH, DETECT):
        raise InputError(f"{name} must be a number of steps, {JAKSCH} or {DETECT}, not {checks.shown(value)}")
    return value if isinstance(value, str) else checks.whole(name, value)


def check_changes(name: str, value: object) -> int:
    return checks.whole(name, value, 0)


class Forgetting(NamedTuple):
    """The options `restart`, `changes` and `window`. The default is never to forget."""

    restart: int | str | None = None
    changes: int | None = None
    window: int | None = None

    def given(self) -> dict[str, int | str]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def require_sense(self, seeks_period: bool, counts_only: bool) -> None:
        """Refuse what cannot work together, or with a learner that does not plan from `counts_only`."""
        if self.restart == JAKSCH and self.changes is None:
            raise InputError("restart=jaksch needs the number of changes, as in restart=jaksch,changes=3")
        if self.restart != JAKSCH and self.changes is not None:
            raise InputError("changes goes with restart=jaksch alone")
        if self.restart == DETECT and self.window:
            raise InputError(
                "restart=detect cannot go with window: its test needs all the steps since the last restart"
            )
        if seeks_period and self.given():
            raise InputError(
                f"period=unknown cannot go with {' or '.join(self.given())}: the search for a period needs all the "
                "steps, and a model that stays. Give the period"
            )
        if not counts_only and (self.window or self.restart == DETECT):
            raise InputError(
                f"{'window' if self.window else 'restart=detect'} needs a learner that plans from counts alone; "
                "this one can restart after a number of steps, or by restart=jaksch. "
                "The exact window of a sliding learner is its own option, as in swucrl2:window=1000"
            )

    def confidence(self, delta: float) -> float:
        """Theorem 6 of Jaksch, Ortner and Auer (2010) has δ/ℓ², with ℓ = changes + 1."""
        return delta if self.changes is None else delta / (self.changes + 1) ** 2

    def next_restart(self, t: int) -> int:
        """The steps after which the first restart on schedule comes, once t have been made."""
        if isinstance(self.restart, int):
            return (t // self.restart + 1) * self.restart
        if self.changes is None:
            return NEVER
        # It starts afresh with the steps ⌈i³/ℓ²⌉. The next is that of the least i with i³ > (t + 1)ℓ².
        square = (self.changes + 1) ** 2
        near = round(math.cbrt((t + 1) * square))
        i = next(i for i in range(near - 2, near + 3) if i**3 > (t + 1) * square)
        return -(-(i**3) // square) - 1

    def bytes(self, pairs: int, entries: int, horizon: int) -> int:
        """The memory of the copies that a run keeps of its statistics."""
        copies = detection.most_marks(horizon) if self.restart == DETECT else window.BLOCKS if self.window else 0
        return 8 * copies * (3 * pairs + entries)


class Memory:
    """What one run forgets. Stop the engine at `due`. At every stop, call `restart` and then `slide`."""

    def __init__(self, how: Forgetting, engine: Engine, delta: float) -> None:
        self.how, self.engine = how, engine
        self.restarts = 0
        self.blocks = window.new_blocks(engine.stats, engine.found) if how.window else None
        self.detector = None
        if how.restart == DETECT:
            detector = self.detector = detection.new_detector(engine.stats, delta, engine.horizon)
            engine.pause = KernelLink(detection.pause, lambda: detector)
        self._begin()

    def _begin(self) -> None:
        t = self.engine.t
        self.next_restart = self.how.next_restart(t)
        self._begin_block()
        if self.detector is not None:
            self.engine.clock["pause"] = detection.begin(self.detector, t)

    def _begin_block(self) -> None:
        self.next_block = self.engine.t - (-self.how.window // window.BLOCKS) if self.how.window else NEVER
        self.due = min(self.next_restart, self.next_block)

    def restart(self) -> bool:
        """Forget everything, if the schedule or the detector says so now."""
        engine = self.engine
        if engine.t not in (self.next_restart, engine.clock["pause"]):
            return False
        self.restarts += 1
        engine.restart()
        if self.blocks is not None:
            window.empty(self.blocks)
        self._begin()
        return True

    def slide(self) -> bool:
        """Forget the oldest block of the window, if the present one has ended now. So does the episode then."""
        if self.blocks is None or self.engine.t != self.next_block:
            return False
        window.slide(self.blocks)
        self.engine.end_episode()
        self._begin_block()
        return True
