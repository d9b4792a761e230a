"""One score over several problems: a learner's regret as a share of `uniform`'s, averaged over them."""

import math
from collections.abc import Sequence

import numpy as np

from ..simulation.tails import carried_by_one
from . import ranking
from .labels import some
from .problems import Entry, Problem, measure_words


def score(problems: Sequence[Problem], measure: str) -> tuple[Problem | None, list[str]]:
    """The scores as a problem of their own, or None if there are none; and notes on what has no score."""
    if len(problems) < 2:
        return None, []
    if measure == "reward":
        return None, ["There is no score over the problems, since it scales regret: use measure='gap_regret'."]
    if lacking := sum(problem.uniform() is None for problem in problems):
        where = f"{lacking} of the {len(problems)} problems"
        return None, [f"For one score over all, add the learner uniform, which scales it. {where} lack it."]

    notes = []
    scaled = [problem for problem in problems if not math.isnan(problem.scale())]
    if unscaled := [problem.title for problem in problems if math.isnan(problem.scale())]:
        notes.append(f"Left out of the score, since uniform's regret is not clearly above 0: {some(unscaled)}.")
    everyone = list(dict.fromkeys(label for problem in scaled for label in problem.entries))
    labels = [label for label in everyone if all(label in problem.entries for problem in scaled)]
    if partial := [label for label in everyone if label not in labels]:
        notes.append(f"Without a score, for lack of runs on some problem: {some(partial)}.")
    if not labels:
        return None, notes

    values, yardsticks = [], []
    for problem in scaled:
        rows: dict[str | None, np.ndarray] = dict(zip(problem.entries, problem.values(), strict=True))
        values.append(np.array([rows[label] for label in labels]))
        yardsticks.append(rows[problem.uniform()])
    entries = {}
    scores, shares = ranking.scores(values, yardsticks), ranking.shares(values, yardsticks)
    for label, units, losses in zip(labels, scores, shares, strict=True):
        own = [problem.entries[label] for problem in scaled]
        rare_runs = any(entry.rare_runs for entry in own)
        carried = rare_runs or carried_by_one(units)
        entries[label] = Entry(own[0].learner, units, losses, units, units, carried=carried, rare_runs=rare_runs)
    title = f"Score: {measure_words(scaled)} as a share of uniform's, averaged over {len(scaled)} problems"
    unit = "instances" if any(problem.unit == "instances" for problem in scaled) else "runs"
    return Problem({}, [title], unit=unit, entries=entries, measure="score"), notes
