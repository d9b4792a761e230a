"""Telling users' code from ours and from libraries'."""

import functools
import hashlib
import sys
import sysconfig
from pathlib import Path
from types import FunctionType

_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FOUNDATIONS = {*sys.stdlib_module_names, "fastpmdp", "numba", "numpy", "scipy"}


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_ours(code: type | FunctionType) -> bool:
    return package_of(code.__module__) == package_of(__name__)


def is_foundation(module: str | None) -> bool:
    """Whether a module belongs to Python, to this package, or to a library that no run can do without."""
    package = package_of(module)
    if package.startswith("_cython_"):  # where the types of NumPy's compiled functions live, without a file
        return True
    return package in _FOUNDATIONS and not _hides_the_standard_library(package)


def _hides_the_standard_library(package: str) -> bool:
    """Whether a name such as `code` or `queue` stands for a file of the user's."""
    file = _file_of(package)
    if file is None or package not in sys.stdlib_module_names:
        return False
    return not file.startswith((sys.base_prefix, sys.base_exec_prefix, sys.prefix))


def is_users(module: str | None) -> bool:
    """Whether a loaded module is a script, a notebook or a file of the user's, and not an installed library."""
    return not is_foundation(module) and not _is_installed(_file_of(module))


def _file_of(module: str | None) -> str | None:
    return getattr(sys.modules.get(module or ""), "__file__", None)


@functools.lru_cache(maxsize=4096)
def _is_installed(file: str | None) -> bool:
    return file is not None and not _INSTALLED.isdisjoint(Path(file).parts)


def is_librarys_file(path: str, own_package: str | None) -> bool:
    """Whether a file lies among Python's own, or among those of an installed package other than this one."""
    if _is_installed(path):
        return own_package not in Path(path).parts
    return path.startswith(_STANDARD_LIBRARY)


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def edition(module: str | None) -> tuple[object, ...]:
    """What stands for a module whose code is not looked into: its name, its package's version, and its file's text."""
    if is_foundation(module):
        return (package_of(module),)  # their inner modules come and go between releases
    version = getattr(sys.modules.get(package_of(module)), "__version__", None)
    file = _file_of(module)
    return module, str(version), file_digest(file) if file and Path(file).is_file() else None
