"""Playing a stored run again: finding its model and its learner, and checking that it comes out as stored.

A user's code is imported only if the caller names it. What a folder says is never enough for that.
"""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from .. import learners, models
from ..analysis.study import LENGTHS, split
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..models.changing import Model
from ..simulation.diagnostics import built_in_name, played
from ..simulation.result import CURVES, PER_RUN, Result
from ..simulation.tracing import Trace, trace
from ..version import __version__
from . import spec
from .folder import Block, Cell, Store

_ROUNDING = 1e-12  # of a step's reward, by which two processors may differ


def label_among(learner: object, labels: list[str]) -> str:
    """The label under which a study holds this class or object, whether it listed that or its "module:name"."""
    (entry,) = spec.listed_learners([learner], Path())
    if entry.label in labels:
        return entry.label
    if any(label.startswith(f"{entry.label} #") for label in labels):
        return spec.marked(entry).label
    return next((label for label in labels if label.partition(":")[2] == entry.label), entry.label)


def learner_of(cell: Cell, instance: int, given: object) -> object:
    """The cell's learner, with its options from the grid. `given` is the caller's label or object, or None."""
    settings = cell.settings[instance]
    name = built_in_name(played(settings))
    if given is None or isinstance(given, str):
        if "tailored" in settings and name in learners.REGISTRY:
            with contextlib.suppress(InputError):  # no spec says all of a fixed policy, or of `fp.forgetting`
                return learners.make(settings["tailored"])
        if given is None and built_in_name(cell.learner) not in learners.REGISTRY:
            raise InputError(f"the folder lacks the learner of {cell}; give its spec, class or object first")
    try:
        (entry,) = spec.listed_learners([cell.learner if given is None else given], Path())
        return entry.make(split(cell.point)[1])
    except InputError as error:
        raise InputError(
            f"the folder lacks the learner of {cell}, and it could not be made ({error}). Give the class or object "
            "in place of its label"
        ) from error


def build(entry: spec.ModelEntry, cell: Cell, instance: int) -> Model:
    """The model at a cell's point of the grid."""
    point = {key: value for key, value in split(cell.point)[0].items() if key not in ("model", *LENGTHS)}
    point = {key: value for key, value in point.items() if specs.accepts(entry.function, key)}
    is_drawn = len(cell.keys) > 1 and specs.accepts(entry.function, "seed")
    return entry.make(point, instance if is_drawn else None)


def model_of(store: Store, study: dict[str, Any], cell: Cell, instance: int, is_named: bool) -> Model:
    """The folder's copy of a model. A large one has none, and is built again if it is built in or `is_named`."""
    wanted = cell.settings[instance]["model_hash"]
    with contextlib.suppress(InputError):
        return store.model(wanted)
    table = study.get("model")
    name = str(table.get("name") if isinstance(table, dict) else cell.point.get("model"))
    with contextlib.suppress(InputError):
        if is_named or built_in_name(name) in models.REGISTRY:
            entry = spec.only_model(table, Path()) if table else spec.listed_model(name, Path())
            if (mdp := build(entry, cell, instance)).hash == wanted:
                return mdp
    raise InputError(f"the folder lacks the model of {cell}; give it, or its spec, function or file, as model=")


def _differences(result: Result, stored: Any) -> list[str]:
    """The arrays of a run that are not as in the record `stored` [1]. Counts must be equal."""
    slack = _ROUNDING * result.horizon * (abs(result.gain) + result.settings["bias_span"])
    found = []
    for name in (name for name in PER_RUN if name in stored.dtype.names):
        ours, theirs = getattr(result, name), stored[name]
        if name in CURVES:
            is_same = np.allclose(ours, theirs, rtol=_ROUNDING, atol=slack)
        else:
            is_same = np.array_equal(ours, theirs, equal_nan=True)
        if not is_same:
            found.append(name)
    return found


def replay(mdp: Model, learner: object, settings: dict[str, Any], stored: Block, log: bool, stats: bool) -> Trace:
    """The trace of the one run in `stored`, whose result had these `settings`."""
    run, release = stored.runs.start, stored.header["version"]
    arguments = {name: settings[name] for name in ("horizon", "seed", "engine")}
    traced = trace(mdp, learner, run=run, checkpoints=stored.header["times"], log=log, stats=stats, **arguments)
    if differences := _differences(traced.result, stored.records):
        if release != __version__:
            cause = f"It was made by fastpmdp {release}, whose random draws may differ from this release's"
        elif log and settings["engine"] != "step":
            cause = "A log needs steps, and the stored run may have leapt; leave out log=True"
        else:
            cause = "Its learner has changed since, or another kind of processor has rounded otherwise"
        raise InputError(
            f"run {run} of {checks.printable(settings['learner'], 100)} does not come out as stored, in "
            f"{', '.join(differences)}. {cause}"
        )
    result = dataclasses.replace(traced.result, settings=settings | {"runs": 1, "version": __version__})
    return dataclasses.replace(traced, result=result)
