"""How much memory is free, so that work which cannot fit is refused rather than killed."""

import contextlib
import sys
from pathlib import Path

import psutil

from .checks import InputError

_TRIVIAL = 2**24  # bytes that are not worth a look at what is free
_LIMIT_FILES = {"memory": "memory.limit_in_bytes", "": "memory.max"}  # by controller, in cgroups 1 and 2
_USABLE = 0.8  # the share of the free memory that jobs may fill, as their needs are estimates


def _cgroup_limits() -> list[int]:
    """Limits that a container or a batch scheduler puts on this process."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    limits = []
    for line in lines:
        _, controller, group = line.split(":", 2)
        if controller not in _LIMIT_FILES:
            continue
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # the file is absent, or says "max"
                limits.append(int(Path(f"/sys/fs/cgroup/{controller}/{folder}/{_LIMIT_FILES[controller]}").read_text()))
    return limits


def available(shared: bool = False, at_a_pinch: bool = False) -> int:
    """Bytes that this process can still use or, if `shared`, it and others: each has an address space of its own.

    macOS keeps little memory free. `at_a_pinch` it makes room by compressing whatever is not wired.
    """
    process, machine = psutil.Process(), psutil.virtual_memory()
    used = process.memory_info()
    free = machine.available
    if at_a_pinch and sys.platform == "darwin":
        free = max(free, machine.total - machine.wired - used.rss)
    room = [free, *(limit - used.rss for limit in _cgroup_limits())]
    if sys.platform == "linux" and not shared:
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    return max(0, min(room))


def size(count: float) -> str:
    """A number of bytes, in words."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 2**10:.1f} KiB"


def require(needed: float, what: str) -> None:
    """Refuse `what` unless so many bytes are free."""
    if needed > _TRIVIAL and needed > (free := available(at_a_pinch=True)):
        raise InputError(f"{what} is too large: it needs about {size(needed)} of memory, and {size(free)} is free")


def jobs_that_fit(jobs: int, each: float, shared: float, what: str, process: float = 0) -> int:
    """The largest number of jobs, up to `jobs`, that fit in memory side by side.

    process: the further bytes of a job that is a process of its own, or 0 for a thread.
    """
    require(each + shared, what)
    if jobs * (each + process) + shared <= _TRIVIAL:
        return jobs
    room = available(shared=True) if process else available()
    return max(1, min(jobs, int((_USABLE * room - shared) // (each + process))))
