"""A sweep's messages: a bar on a terminal, and plain lines in a log."""

import sys
import time
import warnings

from tqdm import tqdm

from ..inputs.checks import one_line

COMPILING = "Compiling kernels, which takes some seconds each. They are cached for next time."
_LINE_SECONDS = 10


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
    sys.stderr.flush()


def warnings_as_notes() -> None:
    """Show each distinct warning as one line, without the source code that Python would quote."""
    said = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := one_line(message)) not in said:
            said.add(text)
            say(f"Note: {text}")

    warnings.showwarning = show


class Progress:
    def __init__(self, total: int, shown: bool) -> None:
        self.total, self.done, self.shown = total, 0, shown
        self.bar = tqdm(total=total, unit=" runs", leave=False, disable=None if shown else True)
        self.start = self.last = time.monotonic()

    def add(self, runs: int) -> None:
        self.done += runs
        self.bar.update(runs)
        # Lines thin out as the hours pass, so that the log of a long sweep stays short.
        if self.bar.disable and time.monotonic() - self.last > max(_LINE_SECONDS, (self.last - self.start) / 20):
            self._line()

    def _line(self) -> None:
        self.last = time.monotonic()
        if self.shown:
            say(f"{self.done:,} of {self.total:,} runs done in {tqdm.format_interval(self.last - self.start)}")

    def close(self) -> None:
        self.bar.close()
        self._line()
