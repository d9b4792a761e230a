"""The command line: parse it, run the command, and turn a failure into one line and an exit code."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from ..inputs.checks import InputError, explain, one_line
from ..studies.progress import warnings_as_notes
from ..studies.sweeping import SweepError
from .arguments import parser


def _fail(message: object, code: int) -> int:
    print(f"fastpmdp: {one_line(message)}", file=sys.stderr)
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 2 for bad input, 1 for a failure of the work itself, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label must not crash a console that cannot show it
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for specs that name users' modules
    try:
        with warnings.catch_warnings():
            warnings_as_notes()
            options = parser().parse_args(arguments)
            options.command(options)
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {explain(error)}", 2)
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (SweepError, OSError) as error:
        return _fail(f"error: {error}", 1)
    except Exception as error:
        if not hasattr(error, "__notes__"):  # not from the user's code, so a bug of ours that deserves its traceback
            raise
        return _fail(f"error: {explain(error)}", 1)
    except KeyboardInterrupt:
        return _fail("interrupted; what was finished is saved", 130)
    return 0


def script() -> int:
    """`main` as a whole process, which need not spend a tenth of its time searching Numba's objects for garbage."""
    gc.freeze()
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()
