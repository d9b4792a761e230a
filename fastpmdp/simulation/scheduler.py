"""The scheduler of `simulate` and `sweep`: it cuts runs into blocks, and keeps a pool of workers supplied with them.

No worker idles while runs remain, and a job that fails does not stop the others. Time decides only how runs are
grouped, never their numbers.
"""

import enum
import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import joblib

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, explain
from .runs import Runner

TRIES = 3  # at a block whose worker dies. The last is made alone, so that no other block can be to blame
_MAX_JOBS = 4096
_LEAST_SECONDS = 1e-9  # that a run is taken to last, however coarse the clock


class Played(NamedTuple):
    """arrays: the per-run arrays of a `Result`, for the first runs of a block. seconds: how long they took."""

    arrays: dict[str, Array]
    seconds: float


class Lost(enum.Enum):
    """A block's worker died."""

    ONCE = enum.auto()
    REPEATEDLY = enum.auto()  # the pool has itself tried it again


Outcome = Played | Lost | str  # text is the cause of a failure
Call = Callable[[], Played | str]


def play_block(runner: Runner, seed: int, watch: Callable[[int], object], runs: range, seconds: float) -> Played:
    """What every worker does: play runs until they are done or `seconds` have passed."""
    start = time.monotonic()
    arrays = runner.play(seed, runs, watch, enough=lambda: time.monotonic() - start > seconds)
    return Played(arrays, time.monotonic() - start)


class Parcel(NamedTuple):
    """How a job's blocks are played: a worker calls `play(runs, seconds)`, with at most `most_runs` runs."""

    play: Callable[[range, float], Played | str]
    seconds: float
    most_runs: float


class Job:
    """The runs to make of one set-up. Its parcel is made when its turn comes, and dropped when it is over.

    todo: the runs that nobody is playing. left: how many are not finished. error: why it failed, if it did.
    seconds: of one run, first as guessed and then as measured.
    """

    def __init__(self, name: str, todo: list[range], pack: Callable[[], Parcel], seconds: float = 1.0) -> None:
        self.name = name
        self.todo = deque(todo)
        self.left = sum(map(len, todo))
        self.pack = pack
        self.parcel: Parcel | None = None
        self.seconds = seconds
        self.lost_a_worker = False
        self.error: str | None = None

    def take(self, share: float) -> "Assignment":
        """The next block: at least one run, and no more than suit its parcel and `share`."""
        parcel = self.parcel = self.parcel or self.pack()
        size = max(1, int(min(parcel.seconds / self.seconds, parcel.most_runs, share)))
        runs = self.todo.popleft()
        if runs[size:]:
            self.todo.appendleft(runs[size:])
        return Assignment(self, runs[:size], functools.partial(parcel.play, runs[:size], parcel.seconds))


class Assignment(NamedTuple):
    """A block of one job's runs, which one worker plays by `call`."""

    job: Job
    runs: range
    call: Call
    attempt: int = 1


class Pool(Protocol):
    """Workers. It knows a call by the number that it was submitted with."""

    remote: bool  # whether calls are pickled

    def workers(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, number: int, call: Call) -> None: ...

    def finished(self) -> Iterable[tuple[int, Outcome]]:
        """Wait for calls to end. There may be none yet."""

    def close(self) -> None: ...


class Scheduler:
    """Plays jobs on a pool, in the order given. `say` is told of failures and of dead workers."""

    def __init__(self, jobs: list[Job], pool: Pool, say: Callable[[str], object] = print) -> None:
        self.pool = pool
        self.say = say
        self.waiting = deque(jobs)
        self.undealt = sum(job.left for job in jobs)
        self.retries: deque[Assignment] = deque()
        self.running: dict[int, Assignment] = {}
        self.submitted = 0

    def finished(self) -> Iterator[tuple[Job, range, dict[str, Array]]]:
        """Each block's runs and their arrays, as it is finished. A job that fails gets an `error`."""
        while self.waiting or self.retries or self.running:  # each pass finishes runs, spends a try, or waits
            self._deal()
            for number, outcome in self.pool.finished():
                block = self.running.pop(number)
                if isinstance(outcome, Lost):
                    self._retry(block, outcome)
                elif isinstance(outcome, str):
                    self.fail(block.job, outcome)
                else:
                    runs = self._book(block, outcome)
                    if self.running:
                        self._deal()  # so that the worker plays on while its block is saved
                    yield block.job, runs, outcome.arrays

    def _deal(self) -> None:
        while self.pool.has_room() and (block := self._next()):
            self.submitted += 1
            self.running[self.submitted] = block
            self.pool.submit(self.submitted, block.call)

    def _next(self) -> Assignment | None:
        if len(self.running) == 1 and next(iter(self.running.values())).attempt == TRIES:
            return None
        if self.retries:
            must_wait = self.retries[0].attempt == TRIES and self.running
            return None if must_wait else self.retries.popleft()
        while self.waiting:
            job = self.waiting[0]
            share = self.undealt / self.pool.workers()
            try:
                block = job.take(share)
            except InputError as error:
                self.fail(job, explain(error))
                continue
            self.undealt -= len(block.runs)
            if not job.todo:
                self.waiting.popleft()
            return block
        return None

    def _book(self, block: Assignment, played: Played) -> range:
        """Return the runs that were played. If the worker's time was up, the others wait again."""
        job = block.job
        count = len(played.arrays["episodes"])
        rest = block.runs[count:]
        job.seconds = max(played.seconds / count, _LEAST_SECONDS)
        job.left -= count
        if rest and job.error is None:
            if not job.todo:
                self.waiting.appendleft(job)
            job.todo.appendleft(rest)
            self.undealt += len(rest)
        if not job.left:
            job.parcel = None
        return block.runs[:count]

    def _retry(self, block: Assignment, lost: Lost) -> None:
        job = block.job
        if block.attempt == TRIES:
            self.fail(job, "it kills its worker, by a crash or for lack of memory")
        elif job.error is None:
            if not job.lost_a_worker:
                self.say(f"A worker died while {job.name} was being played; trying again.")
            job.lost_a_worker = True
            self.retries.append(block._replace(attempt=block.attempt + 1 if lost is Lost.ONCE else TRIES))

    def fail(self, job: Job, error: str) -> None:
        """Give up a job. Its blocks that are being played still come back."""
        if job.error is not None:
            return
        self.say(f"Failed: {job.name}: {error}")
        job.error = error
        job.parcel = None
        self.retries = deque(block for block in self.retries if block.job is not job)
        if job.todo:
            self.waiting.remove(job)
            self.undealt -= sum(map(len, job.todo))


def active_backend() -> tuple[Any, int]:
    """The joblib backend and number of jobs that the user has configured. Unless they say otherwise, threads."""
    with joblib.parallel_config() as config:
        prefer = "processes" if config["prefer"] == "processes" else "threads"
        jobs = config["n_jobs"]
    return joblib.parallel.get_active_backend(prefer=prefer)[0], jobs if isinstance(jobs, int) else 1


def count_jobs(n_jobs: Any) -> int:
    """joblib's reading of `n_jobs`: -1 is every core, and None is what `joblib.parallel_config` says."""
    if n_jobs is not None and (n_jobs := checks.whole("jobs", n_jobs, -_MAX_JOBS, _MAX_JOBS)) == 0:
        raise InputError("jobs must not be 0; use 1 for one core, or -1 for all")
    backend, configured = active_backend()
    return backend.effective_n_jobs(n_jobs or configured)


def _numbered(number: int, call: Call) -> tuple[int, Played | str]:
    return number, call()


class JoblibPool:
    """The workers of any joblib backend. What a call raises, or a worker's death, ends them all and is raised here.

    `joblib.Parallel` takes no further call once it has begun, so several workers get all the blocks at once.
    """

    def __init__(self, jobs: int, backend: Any) -> None:
        self.jobs = jobs
        self.backend = backend
        self.remote = not getattr(backend, "uses_threads", False)
        self.calls: list[Any] = []

    def workers(self) -> int:
        return self.jobs

    def has_room(self) -> bool:
        return self.jobs > 1 or not self.calls

    def submit(self, number: int, call: Call) -> None:
        self.calls.append(joblib.delayed(_numbered)(number, call))

    def finished(self) -> Iterable[tuple[int, Outcome]]:
        calls, self.calls = self.calls, []
        mode = "generator_unordered" if self.backend.supports_return_generator else "list"
        return joblib.Parallel(self.jobs, self.backend, return_as=mode)(calls)

    def close(self) -> None:
        """The workers are joblib's, which keeps them for its next call."""
