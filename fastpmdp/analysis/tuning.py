"""Choosing a learner's options from a study's grid, on other runs than those that are reported.

each           on the even-numbered units of the problem itself. The odd-numbered ones are reported.
shared         on the even-numbered units of all problems. The odd-numbered ones are reported.
leave-one-out  on all units of the other models. All of the problem's own units are reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.tails import carried_by_one
from .intervals import mean_and_error
from .problems import Entry, Problem
from .study import is_number, with_options

NONE, EACH, SHARED, LEAVE_ONE_OUT = "none", "each", "shared", "leave-one-out"
HEADINGS = {
    NONE: "not tuned",
    EACH: "tuned on each problem",
    SHARED: "one tuning for all problems",
    LEAVE_ONE_OUT: "tuned on the other problems",
}
_EVEN, _ODD, _ALL = slice(0, None, 2), slice(1, None, 2), slice(None)


def checked(tune: object) -> str:
    """The way of tuning that `compare`'s argument asks for."""
    if isinstance(tune, str):
        return checks.choice("tune", tune, HEADINGS)
    if not isinstance(tune, bool | np.bool_):
        raise InputError(f'tune must be True, False, "shared" or "leave-one-out", not {checks.shown(tune)}')
    return EACH if tune else NONE


def grids(problems: Sequence[Problem]) -> dict[str, dict[str, Entry]]:
    """For each learner, an entry for each of its choices of options, by label."""
    found: dict[str, dict[str, Entry]] = {}
    for problem in problems:
        for label, entry in problem.entries.items():
            found.setdefault(entry.learner, {})[label] = entry
    return found


def has_choices(problems: Sequence[Problem]) -> bool:
    return any(len(grid) > 1 for grid in grids(problems).values())


def explanation(way: str, problems: Sequence[Problem]) -> str:
    units = " or ".join(sorted({problem.unit for problem in problems}))
    split = f"on the even-numbered {units}, and all is reported on the others."
    if way == EACH:
        flatters = " That flatters a learner with many options, which leave-one-out tuning does not."
        several = len({problem.model for problem in problems}) > 1
        return f"Options were chosen for each problem {split}" + (flatters if several else "")
    if way == SHARED:
        return f"One choice of options serves all problems. It was made {split}"
    return f"Each problem got the options that are best on the other models, and is reported on all its {units}."


def tuned(problems: Sequence[Problem], way: str) -> list[Problem]:
    """The problems with one entry for each learner, which has the chosen options and the units to report."""
    models = np.array([problem.model for problem in problems])
    if way == LEAVE_ONE_OUT and len(set(models)) < 2:
        raise InputError("tune='leave-one-out' chooses on the other models, so it needs at least two; there is one")
    trial, reported = (_ALL, _ALL) if way == LEAVE_ONE_OUT else (_EVEN, _ODD)

    found = [replace(problem, entries={}) for problem in problems]
    for learner, grid in grids(problems).items():
        labels = list(grid)
        edges = [_edges(entry.options, list(grid.values())) for entry in grid.values()]
        rare_runs = [_has_rare_runs(problems, label) for label in labels]
        losses = _losses(problems, labels, trial)
        shares = _shares(problems, losses, trial)
        for i, problem in enumerate(problems):
            if len(labels) == 1:
                best: int | None = 0
            elif way == EACH:
                best = _best(losses[[i]], edges, rare_runs)
            elif way == SHARED:
                best = _best(shares, edges, rare_runs)
            else:  # the same model at another horizon has the same runs, so it is left out too
                best = _best(shares[models != problem.model], edges, rare_runs)
            if best is not None and labels[best] in problem.entries:
                found[i].entries[learner] = _reported(problem.entries[labels[best]], reported, edges[best])
    return found


def _has_rare_runs(problems: Sequence[Problem], label: str) -> bool:
    return any(problem.entries[label].rare_runs for problem in problems if label in problem.entries)


def _losses(problems: Sequence[Problem], labels: Sequence[str], units: slice) -> Array:
    """[problem, choice]: a learner's mean regret on these units, NaN where it has none."""
    losses = np.full((len(problems), len(labels)), np.nan)
    for i, problem in enumerate(problems):
        for j, label in enumerate(labels):
            if label in problem.entries:
                losses[i, j] = mean_and_error(problem.entries[label].losses[units])[0]
    return losses


def _shares(problems: Sequence[Problem], losses: Array, units: slice) -> Array:
    """The losses [problem, choice] in units that can be added over problems.

    They are shares of uniform's regret, as in the score. In a study without `uniform`, they are shares of the worst
    choice's. A problem without such a yardstick, on which every policy is about as good, counts for nothing.
    """
    yardsticks = np.fmax.reduce(np.abs(losses), axis=1)
    for i, problem in enumerate(problems):
        if (label := problem.uniform()) is not None:
            uniform = problem.entries[label]
            trial = replace(problem, entries={label: replace(uniform, losses=uniform.losses[units])})
            yardsticks[i] = trial.scale()
    return losses / np.where(yardsticks > 0, yardsticks, np.inf)[:, None]


def _best(losses: Array, edges: Sequence[tuple[str, ...]], rare_runs: Sequence[bool]) -> int | None:
    """The choice with the least sum of losses [problem, choice], and of equal ones that with the fewest `edges`.

    A choice whose true mean hides in `rare_runs` would look better than it is, so it is the last resort.
    In an unfinished study only choices that have run on the same problems can be compared: those that have all
    the problems that any has. If there is no such choice, there is no best one.
    """
    losses = losses[~np.isnan(losses).all(axis=1)]
    totals = losses.sum(axis=0)
    complete = np.flatnonzero(~np.isnan(totals)).tolist()
    if len(losses) == 0 or not complete:
        return None
    return min(complete, key=lambda choice: (rare_runs[choice], totals[choice], len(edges[choice])))


def _edges(options: Mapping[str, object], grid: Sequence[Entry]) -> tuple[str, ...]:
    """The options whose value is the least or the largest number that the grid gives them."""
    edges = []
    for option, value in options.items():
        numbers = {entry.options[option] for entry in grid if is_number(entry.options.get(option))}
        if len(numbers) > 1 and value in (min(numbers), max(numbers)):
            edges.append(option)
    return tuple(edges)


def _reported(entry: Entry, units: slice, edges: tuple[str, ...]) -> Entry:
    return replace(
        entry,
        values=entry.values[units],
        losses=entry.losses[units],
        gaps=entry.gaps[units],
        regrets=entry.regrets[units],
        carried=entry.carried or carried_by_one(entry.gaps[units]),
        chosen=with_options("", entry.options).removeprefix(":"),
        edges=edges,
    )
