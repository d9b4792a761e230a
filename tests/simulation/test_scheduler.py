"""The scheduler on a pool that finishes calls in any order, runs out of time, loses workers and changes its size."""

import random

import numpy as np
import pytest

from fastpmdp.inputs.checks import InputError
from fastpmdp.simulation.scheduler import Job, Lost, Parcel, Played, Scheduler

KINDS = ["sound", "sound", "raises", "kills", "cannot be packed"]


class Erratic:
    """As with loky, a call that kills its worker takes all the running ones with it."""

    def __init__(self, rng):
        self.rng = rng
        self.size = 3
        self.calls = {}

    def workers(self):
        return self.size

    def has_room(self):
        return len(self.calls) < self.size

    def submit(self, number, call):
        self.calls[number] = call

    def finished(self):
        self.size = self.rng.randrange(5)
        if self.calls:
            number = self.rng.choice(list(self.calls))
            outcome = self.calls[number]()
            for ended in list(self.calls) if isinstance(outcome, Lost) else [number]:
                del self.calls[ended]
                yield ended, outcome


def new_job(kind, rng):
    def play(runs, seconds):
        if kind == "raises":
            return "no luck"
        if kind == "kills":
            return rng.choice(list(Lost))
        return Played({"episodes": np.array(runs[: rng.randint(1, len(runs))])}, rng.random() / 10)

    def pack():
        if kind == "cannot be packed":
            raise InputError("it holds a lock")
        return Parcel(play, seconds=1.0, most_runs=7)

    return Job(kind, [range(3, 20), range(25, 40)], pack, seconds=rng.random())


@pytest.mark.parametrize("seed", range(30))
def test_sound_jobs_get_each_run_once_and_only_the_guilty_fail(seed):
    rng = random.Random(seed)
    jobs = [new_job(kind, rng) for kind in rng.choices(KINDS, k=8)]
    played, said = {job: [] for job in jobs}, []
    for job, runs, arrays in Scheduler(jobs, Erratic(rng), said.append).finished():
        assert arrays["episodes"].tolist() == list(runs) and len(runs) <= 7
        played[job] += runs
    causes = {"raises": "no luck", "kills": "kills its worker", "cannot be packed": "holds a lock"}
    for job in jobs:
        if job.name == "sound":
            assert job.error is None and sorted(played[job]) == [*range(3, 20), *range(25, 40)]
        else:
            assert causes[job.name] in job.error
        assert job.parcel is None
    assert sum(line.startswith("Failed") for line in said) == sum(job.name != "sound" for job in jobs)
