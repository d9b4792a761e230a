"""All that touches the compiler: kernels, their cache, and users' compiled classes.

It rests on private parts of Numba, and so runs only with the releases that setup.cfg admits.
"""

import importlib
import re

import numba

OLDEST, NEWEST = (0, 60), (0, 68)


def _unfit() -> ImportError:
    releases = "numba>={}.{},<{}.{}".format(*OLDEST, NEWEST[0], NEWEST[1] + 1)
    return ImportError(f'fastpmdp cannot run with this Numba {numba.__version__}; run pip install "{releases}"')


if not OLDEST <= tuple(map(int, re.findall(r"\d+", numba.__version__)[:2])) <= NEWEST:
    raise _unfit()
try:
    importlib.import_module(".classes", __name__)  # and with it every private part that is used
except ImportError as error:
    if str(error.name).startswith(("numba", "llvmlite")):
        raise _unfit() from None
    raise
