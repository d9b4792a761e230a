"""Digests of what an object holds and of its code, so that different learners never share a name in a study."""

import copyreg
import hashlib
from collections.abc import Iterator
from types import FunctionType, ModuleType

import numpy as np

from ..inputs.checks import InputError
from ..jit import sources
from ..learners import Learner


def _parts(item: object) -> object:
    """What pickle would store of an object."""
    reducer = copyreg.dispatch_table.get(type(item))
    parts = reducer(item) if reducer else item.__reduce_ex__(4)
    return parts if isinstance(parts, str) else tuple(list(x) if isinstance(x, Iterator) else x for x in parts)


def _spell(item: object, seen: dict[int, tuple[int, object]]) -> object:
    if item is None or type(item) in (bool, int, float, complex, str, bytes):
        return repr(item)
    if isinstance(item, np.generic) or (type(item) is np.ndarray and not item.dtype.hasobject):
        return item.shape, str(item.dtype), hashlib.sha256(item.tobytes()).hexdigest()
    if isinstance(item, ModuleType):
        return item.__name__
    if isinstance(item, type):
        return item.__module__, item.__qualname__
    if isinstance(function := getattr(item, "py_func", item), FunctionType):
        own = sources.is_users(function.__module__ or "")
        return function.__module__, function.__qualname__, own and sources.fingerprint(function)
    if type(item) is tuple:
        return tuple(_spell(part, seen) for part in item)
    if id(item) in seen:
        return seen[id(item)][0]
    seen[id(item)] = (len(seen), item)  # kept alive, so that its id stays its own
    if type(item) is list:
        return [_spell(part, seen) for part in item]
    if type(item) is dict:
        return {"items": [_spell(pair, seen) for pair in item.items()]}
    if type(item) is set or type(item) is frozenset:  # whose order differs between processes
        return {"members": sorted(repr(_spell(part, {id(item): (-1, item)})) for part in item)}
    return {"parts": _spell(_parts(item), seen)}


def digest(item: object) -> str:
    """The same in every process, which the bytes of a pickle are not. Classes count by their name alone."""
    try:
        return hashlib.sha256(repr(_spell(item, {})).encode()).hexdigest()[:24]
    except (TypeError, RecursionError) as error:
        raise InputError(f"its state cannot be read, and so cannot name its runs: {error}") from error


def code(learner: Learner) -> str:
    """A digest of the user's own code behind a learner, or "" for a built-in one."""
    return sources.fingerprint(*learner.code()) if learner.code() else ""
