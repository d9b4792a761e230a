"""`dry_run`: what a sweep would do, and how long it would take.

Each cell gets a short trial, as far as the time for trials allows. The rest of that time goes to longer trials of the
cells that seem to cost most. A cell without a trial of its own goes by that of the most similar cell that had one.

A dry run is to take at most ten seconds, or a tenth of the sweep's time. The trials' time is therefore reckoned from
what was measured, and never from the estimate, which may be far too high.
"""

import functools
import math
import random
import re
from collections import defaultdict
from dataclasses import dataclass

from ..inputs import checks, memory
from ..inputs.checks import PathLike, explain
from ..jit.stopwatch import working_seconds
from . import spec
from .folder import Store
from .grid import Series
from .pools import PROCESS_BYTES, local_jobs
from .sweeping import Backlog, Shard
from .trials import Curve, Trial, play_trial

_SERIES_BYTES = 8192  # on disk, besides the runs
# Checking and trials together take so many seconds, or this share of the sweep's least time. The rest is for starting.
_USUAL_SECONDS, _SWEEP_SHARE = 6.0, 0.05
_TRIALS_SECONDS = (2.0, 15.0)  # the least and the most of that for the trials
_MOST_TRIALS_SECONDS = 86_400  # that a user may ask for
_FIRST_CAPS = (0.005, 0.1)  # seconds, for a cell's first trial
_FIRST_SHARE = 0.6  # of the time for trials, for the first ones
_LONGER = 4  # times the cap, for the next trial of a cell
_STEADY_SECONDS, _STEADY_RATIO = 0.3, 1.3  # a stepping run is known once so long a trial agrees with the last so well
_NEGLIGIBLE = 1e-3  # a share of the time that is worth no longer trial
_COMPARISONS = 200_000  # of two cells, at most, in the search for similar ones
_FAR = 10  # a run that takes so many times its trial is extrapolated far
_SHOWN_CELLS = 3
_UNITS = (("years", 365 * 86400, 2), ("days", 86400, 100), ("h", 3600, 2), ("min", 60, 2))  # and the least of each


def duration(seconds: float) -> str:
    """To two digits, such as "35 min" or "1,200 h"."""
    unit, length = next(((unit, length) for unit, length, least in _UNITS if seconds >= least * length), ("s", 1))
    value = float(f"{seconds / length:.2g}")
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:g} {unit}"


@dataclass(eq=False)
class _Cost:
    """The runs that a cell lacks. The first of its series stands for them all."""

    series: Series
    runs: int = 0
    trial: Trial | None = None
    cap: float = 0.0
    each: float = 0.0  # the seconds of one run
    is_known: bool = False  # no longer trial is needed
    failure: str = ""

    @property
    def learner(self) -> str:
        return self.series.cell.learner

    @property
    def kind(self) -> str:
        """Its learner, whatever the options."""
        return re.sub(r":[^:]*=.*", "", self.learner)

    @property
    def horizon(self) -> int:
        return self.series.settings["horizon"]

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.series.settings[name] for name in ("period", "states", "actions"))

    @property
    def seconds(self) -> float:
        return self.runs * self.each

    @property
    def least_seconds(self) -> float:
        """What its runs take to get as far as its trial did."""
        return self.runs * self.trial.spent if self.trial else 0.0

    def distance(self, other: "_Cost") -> float:
        """How unlike two cells are."""
        ours, theirs = self.series.cell.point, other.series.cell.point
        differing = sum(ours.get(key) != theirs.get(key) for key in ours | theirs)
        return differing + abs(math.log(self.size / other.size))


class _Trials:
    """Finds the `each` of all `costs` within `seconds` of processor time, or by default in what `checking` has left."""

    def __init__(self, backlog: Backlog, jobs: int, seconds: float | None, checking: float) -> None:
        self.grid, self.jobs, self.seconds, self.checking = backlog.grid, jobs, seconds, checking
        costs: dict[object, _Cost] = {}
        for series, todo in backlog.todo.items():
            failure = series.probe.failure if series.probe else ""
            costs.setdefault(series.cell, _Cost(series, failure=failure)).runs += sum(map(len, todo))
        self.costs = list(costs.values())
        self.tried: list[_Cost] = []
        self.pilots: dict[tuple[str, int], Curve] = {}
        self.began = working_seconds()
        self._try_each()
        self._try_longer()
        self._share()

    def _allowed(self) -> float:
        least_sweep = sum(cost.least_seconds for cost in self.tried) / self.jobs
        left = max(_USUAL_SECONDS, _SWEEP_SHARE * least_sweep) - self.checking
        least, most = _TRIALS_SECONDS
        return self.seconds or min(max(least, left), most)

    def _spent(self) -> float:
        return working_seconds() - self.began

    def _try(self, cost: _Cost, cap: float) -> None:
        series, before = cost.series, cost.each
        try:
            cost.trial = play_trial(self.grid.setup(series), series.settings["seed"], cap, self.pilots)
        except (Exception, SystemExit) as error:  # a user's learner can fail in any way
            cost.failure, cost.trial, cost.each = explain(error), None, 0.0
            return
        cost.cap, cost.each = max(cap, cost.trial.spent), cost.trial.seconds_until(cost.horizon)
        agrees = before / _STEADY_RATIO < cost.each < before * _STEADY_RATIO
        is_steady = agrees and cap >= _STEADY_SECONDS and not cost.trial.leaps
        cost.is_known = is_steady or cost.trial.reached == cost.horizon

    def _try_each(self) -> None:
        """The largest cell of each kind of learner, then that of each learner, and then the others at random."""
        costs = [cost for cost in self.costs if not cost.failure]
        random.Random(0).shuffle(costs)
        by_size = sorted(costs, key=lambda cost: (cost.horizon, cost.size))
        of_kinds = {cost.kind: cost for cost in by_size}
        of_learners = {cost.learner: cost for cost in by_size}
        shortest, longest = _FIRST_CAPS
        for cost in dict.fromkeys([*of_kinds.values(), *of_learners.values(), *costs]):
            share = 1 if cost is of_kinds[cost.kind] else _FIRST_SHARE
            left = share * self._allowed() - self._spent()
            if left <= 0 and self.tried:
                break
            self._try(cost, min(max(shortest, left / (len(costs) - len(self.tried))), longest))
            self.tried.append(cost)

    def _try_longer(self) -> None:
        """Each pass at least doubles a cap, within the time that is left."""
        while True:
            left = self._allowed() - self._spent()
            negligible = _NEGLIGIBLE * sum(cost.seconds for cost in self.tried)
            in_doubt = [cost for cost in self.tried if not cost.is_known and cost.seconds > negligible]
            if not (affordable := [cost for cost in in_doubt if 2 * cost.cap < left]):
                return
            cost = max(affordable, key=lambda cost: cost.seconds / cost.cap)
            self._try(cost, min(_LONGER * cost.cap, left))

    def _share(self) -> None:
        """A cell without a trial goes by one of its learner, or else of its kind, or else by any.

        If it can, it takes one with no shorter horizon, since a run may step there and leap here.
        """
        trials = [(cost, cost.trial) for cost in self.tried if cost.trial]
        of_learners, of_kinds = defaultdict(list), defaultdict(list)
        for cost, trial in trials:
            of_learners[cost.learner].append((cost, trial))
            of_kinds[cost.kind].append((cost, trial))
        most = max(1, _COMPARISONS // max(1, len(self.costs)))
        for cost in self.costs:
            if trials and not (cost.trial or cost.failure):
                own = (of_learners[cost.learner] or of_kinds[cost.kind] or trials)[:most]
                like, trial = min(own, key=lambda pair: (pair[0].horizon < cost.horizon, cost.distance(pair[0])))
                cost.each = trial.seconds_until(cost.horizon) * (cost.size / like.size if trial.leaps else 1)


@dataclass(frozen=True, repr=False)
class DryRun:
    """What a sweep would do, from `dry_run`. Print it for a summary.

    Attributes
    ----------
    cells, runs : int
        The cells of the study, and the runs of this shard.
    todo : int
        The runs that are not stored yet.
    jobs : int
        The jobs that fit in memory.
    job_bytes, disk_bytes : int
        The memory of one job, at most, and about the size of all the runs on disk.
    cell_seconds : dict or None
        The processor time of the runs to do, for each cell that has any, the slowest first. None without trials.
    longest_run : float
        In seconds.
    extrapolated : float
        The share of the time that lies in runs of which a trial played less than a tenth.
    untried : int
        The learners for which the time allowed no trial. They go by the others.
    failures : dict
        The cause, for each cell whose trial failed. Those cells have no time.
    """

    cells: int
    runs: int
    todo: int
    jobs: int
    job_bytes: int
    disk_bytes: int
    cell_seconds: dict[str, float] | None
    longest_run: float
    extrapolated: float
    untried: int
    failures: dict[str, str]

    @property
    def seconds(self) -> float:
        """An estimate of the sum of `Result.seconds` over the runs to do. NaN without trials."""
        return math.nan if self.cell_seconds is None else sum(self.cell_seconds.values())

    def __repr__(self) -> str:
        lines = [
            f"{self.runs:,} runs in {self.cells:,} cells, of which {self.todo:,} runs are still to do",
            f"memory: up to {memory.size(self.job_bytes)} per job, with {self.jobs} jobs",
            f"disk: about {memory.size(self.disk_bytes)}",
            *self._time_lines(),
            *(f"fails: {cell}: {cause}" for cell, cause in list(self.failures.items())[:_SHOWN_CELLS]),
        ]
        if len(self.failures) > _SHOWN_CELLS:
            lines.append(f"fails: {len(self.failures) - _SHOWN_CELLS:,} more")
        return "\n".join(lines)

    def _time_lines(self) -> list[str]:
        if not self.cell_seconds:
            return []
        total = self.seconds
        lines = [f"time: about {duration(total)} on one core"]
        if self.jobs > 1:
            lines[0] += f", or {duration(max(total / self.jobs, self.longest_run))} with {self.jobs} jobs"
        if self.extrapolated > 1 / 2:
            lines.append("  This is extrapolated from the start of long runs, and may be off several times over.")
        if self.untried:
            lines.append(f"  The time for trials left out {self.untried:,} of the learners, which go by the others.")
        if len(self.cell_seconds) > 1:
            slowest = list(self.cell_seconds.items())[:_SHOWN_CELLS]
            lines += ["slowest cells:", *(f"{duration(seconds):>10}  {cell}" for cell, seconds in slowest)]
        return lines


def dry_run(
    study: spec.StudyLike,
    out: PathLike | None = None,
    n_jobs: int | None = -1,
    shard: Shard = (1, 1),
    trials: float | None = None,
) -> DryRun:
    """Check a study in full, and estimate the runs, memory, disk and time of its sweep. Nothing is written.

    Parameters
    ----------
    study, n_jobs, shard
        As for `sweep`.
    out : path, optional
        The study's folder. The runs that it holds take no time.
    trials : float, optional
        The seconds to spend on trials, beside compiling. By default up to 6, or up to 15 before a long sweep.
        With 0 the time is not estimated.

    Returns
    -------
    DryRun

    Examples
    --------
    >>> plan = {"models": ["cosine"], "learners": ["pucrl2", "pqlearning"], "horizon": 1e12}
    >>> forecast = fp.dry_run(plan, trials=0.5)
    >>> forecast.todo, list(forecast.cell_seconds)
    (60, ['pqlearning at model=cosine', 'pucrl2 at model=cosine'])
    """
    jobs = local_jobs(n_jobs)
    seconds = None if trials is None else checks.real("trials", trials, 0, _MOST_TRIALS_SECONDS)
    began = working_seconds()
    backlog = Backlog(study, None if out is None else Store(out), shard, jobs if jobs > 1 else 0)
    jobs = backlog.jobs_that_fit(jobs)
    series = backlog.grid.series
    disk = sum(len(share) * series[key].result_bytes + _SERIES_BYTES for key, share in backlog.shares.items())

    costs = [] if seconds == 0 else _Trials(backlog, jobs, seconds, working_seconds() - began).costs
    timed = sorted((cost for cost in costs if not cost.failure), key=lambda cost: -cost.seconds)
    far = sum(cost.seconds for cost in timed if cost.trial and cost.each > _FAR * cost.trial.spent)
    return DryRun(
        cells=len(backlog.grid.cells),
        runs=backlog.total,
        todo=backlog.new,
        jobs=jobs,
        job_bytes=PROCESS_BYTES + backlog.job_bytes,
        disk_bytes=disk,
        cell_seconds=None if seconds == 0 else {repr(cost.series.cell): cost.seconds for cost in timed},
        longest_run=max((cost.each for cost in timed), default=0.0),
        extrapolated=far and far / sum(cost.seconds for cost in timed),
        untried=len({cost.learner for cost in timed} - {cost.learner for cost in timed if cost.trial}),
        failures={repr(cost.series.cell): cost.failure for cost in costs if cost.failure},
    )
