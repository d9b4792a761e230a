"""The sweep's own probe of each cell that has a user's learner, which becomes part of the cell's key."""

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..inputs import memory
from ..inputs.checks import explain, printable
from ..simulation.outside import Inputs
from ..simulation.probes import Probe, ProbedRunner, outdated_inputs
from ..simulation.scheduler import Job, Parcel, Played, Scheduler
from ..simulation.setup import Setup
from . import identity, shipping
from .pools import PROCESS_BYTES, local_pool
from .store import Store


def _play(sent: Setup | bytes, runs: range, seconds: float) -> Played | str:
    """A probe, in the form of a block of one run."""
    try:
        probe = ProbedRunner(shipping.unpack(sent) if isinstance(sent, bytes) else sent).probe
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way
        return explain(error)
    return Played({"episodes": np.fromiter([probe], object)}, seconds)


def probe_all(setups: Mapping[str, Callable[[], Setup]], jobs: int, run_bytes: int) -> dict[str, Probe]:
    """The probes by name. A learner may kill its process, so they are played apart if the runs are, by `jobs` > 0."""
    if not setups:
        return {}
    fitting = memory.jobs_that_fit(max(1, min(jobs, len(setups))), run_bytes, 0, "the largest cell", PROCESS_BYTES)
    with contextlib.closing(local_pool(fitting, apart=jobs > 0)) as pool:

        def pack(name: str) -> Parcel:
            setup = setups[name]()
            return Parcel(functools.partial(_play, shipping.pack(setup) if pool.remote else setup), 1, 1)

        names = {Job(name, [range(1)], functools.partial(pack, name)): name for name in setups}
        finished = Scheduler(list(names), pool, say=bool).finished()  # a worker will tell of a failure, in its turn
        probes = {names[job]: arrays["episodes"][0] for job, _, arrays in finished}
    return probes | {name: Probe("", {}, Path.cwd(), job.error) for job, name in names.items() if job.error}


def key_of(draft: str, probe: Probe, store: Store | None) -> tuple[str, list[object]]:
    """A series' key, and what that adds to the `draft` that its settings and code give.

    Stored runs may have read more than the probe did. If that has changed, its new content leads to the next key.
    """
    marks: list[object] = [probe.digest()]
    while True:  # each pass but the last meets another stored key
        key = identity.digest([draft, marks])
        outdated: Inputs = {}
        for block in store.blocks(key, range(sys.maxsize), {}) if store else ():
            outdated |= outdated_inputs(block.records)
        if not outdated:
            return key, marks
        marks.append(outdated)


def foreign_inputs(records: Array) -> str | None:
    """Why a worker's runs must not be stored, if they have read something else than they would have here."""
    names = printable(", ".join(outdated_inputs(records)), 200)
    return f"its runs found something else in {names} than the sweep finds now" if names else None
