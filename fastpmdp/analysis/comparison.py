"""`compare`: learners ranked on each problem and over all of them, as tables for a terminal, a file or a paper."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from ..io.files import as_text
from ..simulation.result import CURVES
from . import markup, ranking
from .labels import Results, one_line
from .problems import Entry, Problem, of_results, of_study
from .study import Study, chosen
from .tables import number, plus_minus

if TYPE_CHECKING:
    import pandas

_COLUMNS = ("learner", "chosen", "measure", "rank", "units", "mean", "low", "high", "scaled", "tied_with")
_PAIR_COLUMNS = ("measure", "better", "worse", "difference", "low", "high", "p", "significant")
_PARTS = ("all", "ranks", "scores")


@dataclass(frozen=True)
class _Ranked:
    """A problem's ranking. `sign` turns it back into the measure, and `scale` is uniform's regret, if it is known."""

    problem: Problem
    measure: str
    ranks: ranking.Ranking
    sign: int = 1
    scale: float = math.nan

    def order(self) -> list[int]:
        return np.argsort(self.ranks.mean, kind="stable").tolist()

    def tied(self, i: int) -> str:
        """The ranks that learner i cannot be told from, such as "1, 3–5"."""
        others = sorted({int(rank) for j, rank in enumerate(self.ranks.rank) if j != i and not self.ranks.apart[i, j]})
        spans = [[rank for _, rank in span] for _, span in itertools.groupby(enumerate(others), lambda x: x[1] - x[0])]
        return ", ".join(f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)

    def rows(self) -> list[tuple]:
        """The `_COLUMNS` of each learner, the best first."""
        entries, rows = list(self.problem.entries.items()), []
        for i in self.order():
            mean, half = self.sign * float(self.ranks.mean[i]), float(self.ranks.half[i])
            counts = (int(self.ranks.rank[i]), int(self.ranks.count[i]))
            values = (mean, mean - half, mean + half, mean / self.scale)
            rows.append((entries[i][0], entries[i][1].chosen, self.measure, *counts, *values, self.tied(i)))
        return rows

    def pairs(self) -> list[tuple]:
        """The `_PAIR_COLUMNS` of each pair."""
        names, ranks, rows = list(self.problem.entries), self.ranks, []
        for i, j in itertools.combinations(self.order(), 2):
            gap, half = float(ranks.difference[j, i]), float(ranks.margin[j, i])
            test = (float(ranks.p[j, i]), bool(ranks.apart[j, i]))
            rows.append((self.measure, names[i], names[j], gap, gap - half, gap + half, *test))
        return rows

    def table(self) -> markup.Table:
        names, options, _, ranks, counts, means, _, highs, scaled, tied = zip(*self.rows(), strict=True)
        columns = {"rank": ranks, "learner": names} | ({"chosen": options} if any(options) else {})
        columns[self.measure.replace("_", " ")] = tuple(plus_minus(m, h - m) for m, h in zip(means, highs, strict=True))
        if not math.isnan(self.scale):
            columns["of uniform's"] = tuple(number(float(f"{value:.3g}")) for value in scaled)
        if self.measure != "score":
            columns[self.problem.unit] = counts
        if any(tied):
            columns["tied with"] = tied
        left = [i for i, name in enumerate(columns) if name in ("learner", "chosen", "tied with")]
        return markup.Table(self.problem.title, [list(columns), *zip(*columns.values(), strict=True)], left)


class Comparison:
    """The result of `compare`. Printing it gives its tables and notes.

    rows: a dict for each learner on each problem, and then for each score.
    differences: a dict for each pair of learners in each of those tables.
    notes: what a reader of the numbers must know.
    """

    def __init__(self, problems: list[Problem], measure: str, notes: Iterable[str] = ()) -> None:
        self.measure, self.notes = measure, list(notes)
        sign = -1 if measure == "reward" else 1
        self._ranked = [
            _Ranked(problem, measure, ranking.rank(sign * problem.values()), sign, self._scale(problem))
            for problem in problems
        ]
        self._scores = self._score() if len(problems) > 1 else []
        if any((each.ranks.count < 2).any() for each in self._ranked):
            self.notes.append("One run or instance gives no interval, and no difference from it is beyond the noise.")
        self.notes.append(
            "Means ± 95% intervals. Learners that are not tied differ beyond the noise: paired t tests, with Holm's "
            "correction at 5% over all the pairs of a table."
            if problems
            else "There are no runs to compare."
        )

    def _scale(self, problem: Problem) -> float:
        """Uniform's mean regret, if it is clearly above 0: a ratio to anything less is noise."""
        for entry in problem.entries.values():
            if entry.uniform and self.measure != "reward":
                mean, error, count = ranking.mean_and_error(entry.values[None])
                if mean[0] > np.nan_to_num(ranking.half_width(error, count)[0]):
                    return float(mean[0])
        return math.nan

    def _score(self) -> list[_Ranked]:
        if self.measure == "reward":
            self.notes.append("There is no score over the problems, since it scales regret: use measure='gap_regret'.")
            return []
        scaled = [each.problem for each in self._ranked if not math.isnan(each.scale)]
        others = [each.problem for each in self._ranked if math.isnan(each.scale)]
        absent = [problem for problem in others if not any(entry.uniform for entry in problem.entries.values())]
        if absent:
            where = f"{len(absent)} of the {len(self._ranked)} problems"
            self.notes.append(f"For one score over all, add the learner uniform, which scales it. {where} lack it.")
            return []
        if others:
            where = _some([problem.title for problem in others])
            self.notes.append(f"Left out of the score, since uniform's regret is not clearly above 0: {where}.")
        everyone = list(dict.fromkeys(name for problem in scaled for name in problem.entries))
        names = [name for name in everyone if all(name in problem.entries for problem in scaled)]
        if partial := [name for name in everyone if name not in names]:
            self.notes.append(f"Without a score, for lack of runs on some problem: {_some(partial)}.")
        if not names:
            return []
        values, yardsticks = [], []
        for problem in scaled:
            rows = dict(zip(problem.entries, problem.values(), strict=True))
            values.append(np.array([rows[name] for name in names]))
            yardsticks.append(next(rows[name] for name, entry in problem.entries.items() if entry.uniform))
        scores = ranking.scores(values, yardsticks)
        title = f"Score: {self.measure.replace('_', ' ')} as a share of uniform's, averaged over {len(scaled)} problems"
        entries = {name: Entry(row, False) for name, row in zip(names, scores, strict=True)}
        return [_Ranked(Problem({}, title, entries=entries), "score", ranking.rank(scores))]

    def _data(self, pairs: bool) -> tuple[list[str], list[tuple]]:
        """A header and rows. The first columns name the problem, and are empty for a score."""
        keys = list(dict.fromkeys(key for each in self._ranked for key in each.problem.columns))
        header = [f"model.{key}" if key in (*_COLUMNS, *_PAIR_COLUMNS) else key for key in keys]
        rows = [
            (*map(each.problem.columns.get, keys), *row)
            for each in (*self._ranked, *self._scores)
            for row in (each.pairs() if pairs else each.rows())
        ]
        return [*header, *(_PAIR_COLUMNS if pairs else _COLUMNS)], rows

    @property
    def rows(self) -> list[dict[str, object]]:
        header, rows = self._data(False)
        return [dict(zip(header, row, strict=True)) for row in rows]

    @property
    def differences(self) -> list[dict[str, object]]:
        header, rows = self._data(True)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def _tables(self, part: str) -> list[markup.Table]:
        checks.choice("part", part, _PARTS)
        return [each.table() for each in self._ranked * (part != "scores") + self._scores * (part != "ranks")]

    def to_text(self, part: str = "all") -> str:
        """Aligned tables and the notes. `part` is "all", "ranks" (a table for each problem) or "scores"."""
        return "\n\n".join([*(table.text() for table in self._tables(part)), "\n".join(self.notes)])

    def to_markdown(self, part: str = "all") -> str:
        """The same in Markdown."""
        tables = [table.markdown() for table in self._tables(part)]
        return "\n\n".join([*tables, *map(markup.markdown, self.notes)]) + "\n"

    def to_latex(self, part: str = "all") -> str:
        """The same for LaTeX's `\\input`. It is ASCII, and needs no package."""
        notes = " ".join(map(markup.latex, self.notes))
        return "\n\n".join([*(table.latex() for table in self._tables(part)), rf"\noindent {notes}\par"]) + "\n"

    def to_csv(self) -> str:
        """The `rows` as the text of a CSV file, in which no label can be taken for a formula."""
        header, rows = self._data(False)
        text = io.StringIO()
        csv.writer(text).writerows(map(as_text, row) for row in (header, *rows))
        return text.getvalue()

    def to_pandas(self, differences: bool = False) -> "pandas.DataFrame":
        """The `rows`, or the `differences`, as a DataFrame."""
        header, rows = self._data(differences)
        return checks.extra("pandas", "pandas").DataFrame(rows, columns=header)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _some(names: list[str]) -> str:
    return "; ".join(map(one_line, names[:5])) + f"; and {len(names) - 5} more" * (len(names) > 5)


def compare(
    results: Results | Mapping[str, Results] | Study,
    measure: str = "gap_regret",
    *,
    labels: Iterable[str] | None = None,
    tune: bool = True,
    **point: object,
) -> Comparison:
    """Rank learners on each problem, which is a model at a horizon, and say which differences are beyond the noise.

    Over several problems each learner also gets a score: the mean of its regret divided by that of `uniform`.

    Parameters
    ----------
    results : list of Result, dict of such lists by the model's name, or StudyResults
    measure : "gap_regret", "regret" or "reward"
        It is taken at the horizon.
    labels : list of str, optional
        A name for the learner of each result.
    tune : bool
        Where a study's grid varies a learner's options, choose the best on half of the runs and report on the others.
        If false, each value is ranked as a learner of its own.
    **point
        For a study: keep to these grid values, as in `period=4`.

    Returns
    -------
    Comparison
        Print it, or use `to_markdown`, `to_latex`, `to_csv`, `to_pandas`, `rows`, `differences` and `notes`.

    Examples
    --------
    >>> table = fp.compare([fp.simulate("cosine", name, 1000, runs=5) for name in ("uniform", "optimal")])
    >>> [(row["rank"], row["learner"]) for row in table.rows]
    [(1, 'optimal'), (2, 'uniform')]
    >>> table.differences[0]["significant"]
    True
    """
    measure, tune = checks.choice("measure", measure, CURVES), checks.flag("tune", tune)
    if isinstance(results, Study):
        if labels is not None:
            raise InputError("labels are for a list of results; a study's learners have their own")
        problems, notes = of_study(results, chosen(results, None, point), measure, tune)
        return Comparison(problems, measure, notes)
    if point:
        raise InputError(f"compare has no option {checks.shown(next(iter(point)))}; only a study has grid values")
    return Comparison(of_results(results, measure, labels), measure)
