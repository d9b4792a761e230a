"""Small logs and files for the tests of reading."""

import numpy as np

from support import TESTS

CASES = TESTS / "stored" / "cases"


def written(folder, text, name="t.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def plain(size, **columns):
    """A log of one state and one action whose reward is the row's number, so that only the given columns matter."""
    return {"state": ["s"] * size, "action": ["a"] * size, "reward": np.arange(size)} | columns


def clocked(times, **columns):
    return plain(len(times), time=times, **columns)
