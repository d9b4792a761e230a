"""Handing out blocks of runs, so that no worker idles while runs remain and no failure stops the others."""

import queue
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..arrays import Array
from ..inputs.checks import InputError, explain
from ..simulation.runs import Setup
from .cells import Grid, Place, Series
from .pools import Pool, Ticket
from .worker import BLOCK_SECONDS, Outcome

BLOCK_BYTES = 2**22


@dataclass(eq=False)
class Work:
    """The runs of one series that nobody is playing yet."""

    series: Series
    todo: deque[range]
    left: int = field(init=False)  # runs that are not finished
    seconds: float = field(init=False)  # per run: first the guess, then as measured
    setup: Setup | None = None
    error: str = ""
    # Names the tables that a worker keeps. A cluster outlives a sweep, and a learner may be edited between two.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        self.left, self.seconds = sum(map(len, self.todo)), self.series.seconds


class _Block(NamedTuple):
    work: Work
    runs: range
    deaths: int = 0


class Scheduler:
    """Time decides only how runs are grouped, never their numbers."""

    def __init__(self, grid: Grid, work: list[Work], pool: Pool, say: Callable[[str], None]) -> None:
        self.grid, self.pool, self.say = grid, pool, say
        # The costliest models go first, so that short blocks fill the end. A model's series stay together.
        cost: dict[Place, float] = {}
        for item in work:
            cost[item.series.model] = max(cost.get(item.series.model, 0), item.seconds)
        self.waiting = deque(sorted(work, key=lambda x: (-cost[x.series.model], x.series.model, -x.seconds)))
        self.unassigned = sum(item.left for item in work)
        self.retries: deque[_Block] = deque()
        self.flying: dict[Ticket, _Block] = {}
        self.landed: queue.SimpleQueue[Ticket] = queue.SimpleQueue()

    def _next(self, slots: int) -> _Block | None:
        if not self.pool.isolated and self.flying and (self.retries or any(b.deaths for b in self.flying.values())):
            return None  # a suspect runs alone, so that it takes no other block down with it
        if self.retries:
            return self.retries.popleft()
        if not self.waiting:
            return None
        work = self.waiting[0]
        runs = work.todo.popleft()
        limits = (BLOCK_SECONDS / work.seconds, BLOCK_BYTES / work.series.result_bytes, self.unassigned / slots)
        size = len(runs) if work.error else max(1, int(min(limits)))
        if runs[size:]:
            work.todo.appendleft(runs[size:])
        if not work.todo:
            self.waiting.popleft()
        self.unassigned -= len(runs[:size])
        return _Block(work, runs[:size])

    def _fill(self) -> None:
        slots = self.pool.slots()
        while len(self.flying) < slots and (block := self._next(slots)):
            work = block.work
            if work.error:
                continue
            try:
                work.setup = work.setup or self.grid.setup(work.series)
                future = self.pool.submit(work.token, work.setup, work.series.settings["seed"], block.runs)
            except InputError as error:
                self._fail(work, explain(error))
            else:
                self.flying[future] = block
                future.add_done_callback(self.landed.put)

    def _fail(self, work: Work, error: str) -> None:
        if not work.error:
            work.error, work.setup = error, None
            self.pool.forget(work.token)
            self.say(f"Failed: {work.series.cell}: {error}")

    def _land(self, block: _Block, outcome: Outcome | None) -> Array | None:
        work = block.work
        if outcome is None and block.deaths + 1 < self.pool.lives:
            self.say(f"A worker died while playing {work.series.cell}; trying again.")
            self.retries.append(block._replace(deaths=block.deaths + 1))
        elif outcome is None or outcome.block is None:
            self._fail(work, outcome.error if outcome else "it kills its worker, by a crash or for lack of memory")
        else:
            work.seconds = max(outcome.seconds / len(outcome.block), 1e-6)
            work.left -= len(outcome.block)
            if rest := block.runs[len(outcome.block) :]:
                if not work.todo:
                    self.waiting.appendleft(work)
                work.todo.appendleft(rest)
                self.unassigned += len(rest)
            elif not work.left:
                work.setup = None
                self.pool.forget(work.token)
            return outcome.block
        return None

    def finished(self) -> Iterator[tuple[Work, int, Array] | None]:
        """Each finished block with its first run, and None whenever a moment passes without one."""
        while self.waiting or self.retries or self.flying:  # each pass finishes runs, spends a life, or waits
            self._fill()
            try:
                future = self.landed.get(timeout=0.2)
            except queue.Empty:
                yield None
                continue
            block = self.flying.pop(future)
            records = self._land(block, self.pool.outcome(future))
            if self.flying:
                self._fill()  # so that the worker plays on while its block is saved
            yield None if records is None else (block.work, block.runs.start, records)
