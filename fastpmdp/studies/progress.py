"""A sweep's messages: a bar on a terminal, and plain lines in a log."""

import sys
import time
import warnings

from tqdm import tqdm

from ..inputs.checks import one_line

_LINE_SECONDS = 10
_THINNING = 0.05  # lines lie at least this share of the time so far apart, so that a long sweep's log stays short


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr, nolock=True)  # a worker that is killed would leak the lock
    sys.stderr.flush()


def warnings_as_notes() -> None:
    """Show each distinct warning as one line, without the source code that Python would quote."""
    said = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = one_line(message)
        if text not in said:
            said.add(text)
            say(f"Note: {text}")

    warnings.showwarning = show


class Progress:
    """How many of `total` things are done. Unless it is `shown`, it says nothing."""

    def __init__(self, total: int, shown: bool, unit: str = "runs") -> None:
        self.total = total
        self.shown = shown
        self.unit = unit
        self.done = 0
        self.told: int | None = None  # what the last line said was done
        self.bar = tqdm(total=total, unit=f" {unit}", leave=False, disable=None if shown else True)
        self.start = time.monotonic()
        self.last_line = self.start

    def add(self, count: int) -> None:
        self.done += count
        self.bar.update(count)
        pause = max(_LINE_SECONDS, _THINNING * (self.last_line - self.start))
        if self.bar.disable and time.monotonic() - self.last_line > pause:
            self._line()

    def _line(self) -> None:
        self.last_line = time.monotonic()
        if self.shown and self.done != self.told:
            self.told = self.done
            elapsed = tqdm.format_interval(self.last_line - self.start)
            say(f"{self.done:,} of {self.total:,} {self.unit} done in {elapsed}")

    def close(self) -> None:
        self.bar.close()
        if self.total:
            self._line()
