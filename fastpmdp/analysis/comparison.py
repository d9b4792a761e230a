"""`compare`: learners ranked on each problem and over all of them, as tables for a terminal, a file or a paper."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..files import as_text
from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.notes import CARRIED, RARE_RUNS
from ..simulation.result import CURVES
from . import markup, tuning
from .labels import Results, some
from .problems import Entry, Problem, of_results, of_study, with_runs
from .scoring import score
from .standings import CARRIED_MARK, COLUMNS, PAIR_COLUMNS, Standings, wide_table
from .study import Cell, Study, chosen

if TYPE_CHECKING:
    import pandas

PARTS = ("all", "ranks", "scores", "wide")
_METHOD = (
    "Means ± 95% intervals. Learners that are not tied differ beyond the noise: paired t tests, with Holm's "
    "correction at 5% over all the pairs of a table."
)


class Comparison:
    """The result of `compare`. Printing it gives its tables and notes.

    Attributes
    ----------
    measure : str
        What was compared.
    tuning : str
        How options were chosen: "each", "shared", "leave-one-out" or "none". It is "" if no grid varies any.
    rows : list of dict
        One for each learner on each problem, and then one for each learner's score.
    differences : list of dict
        One for each pair of learners in each of those tables.
    notes : list of str
        What a reader of the numbers must know.
    """

    def __init__(self, problems: list[Problem], measure: str, tuning: str = "", notes: Iterable[str] = ()) -> None:
        measures = {problem.measure for problem in problems}
        self.measure = measures.pop() if len(measures) == 1 else measure
        self.tuning = tuning
        self._ranked = [Standings(problem) for problem in problems]
        scores, score_notes = score(problems, measure)
        self._score = Standings(scores) if scores else None
        self._all = [*self._ranked, self._score] if self._score else self._ranked
        self.notes = [*notes, *score_notes, *self._cautions(), _METHOD if problems else "There are no runs to compare."]

    def _learners(self, concerns: Callable[[Entry], object]) -> str:
        """The learners that a note concerns on some problem."""
        entries = [item for each in self._all for item in each.problem.entries.items()]
        return some([label for label, entry in entries if concerns(entry)])

    def _cautions(self) -> Iterator[str]:
        if names := self._learners(lambda entry: entry.edges):
            yield f"A chosen value lies on the edge of its grid, so a better one may lie beyond it: {names}."
        if names := self._learners(lambda entry: entry.carried):
            cause = f" {RARE_RUNS}" if self._learners(lambda entry: entry.rare_runs) else ""
            yield f"{CARRIED_MARK} A few runs carry this mean of {names}: {CARRIED}. It is not tested.{cause}"
        if names := self._learners(lambda entry: entry.missed_period):
            yield f"The period was not found in some runs of {names}."
        if any(np.isfinite(each.ranks.ratio).sum() > len(each.labels) for each in self._all):
            yield "Instances differ in scale, so learners are tested by the ratios of their regrets on each."
        if any((each.ranks.count < 2).any() for each in self._ranked):
            yield "One run or instance gives no interval, and no difference from it is beyond the noise."

    def _data(self, pairs: bool) -> tuple[list[str], list[list[object]]]:
        """A header and rows. The first columns name the problem, and are empty for a score."""
        keys = list(dict.fromkeys(key for each in self._ranked for key in each.problem.columns))
        header = [f"model.{key}" if key in (*COLUMNS, *PAIR_COLUMNS) else key for key in keys]
        columns = PAIR_COLUMNS if pairs else COLUMNS
        rows = []
        for each in self._all:
            problem = [each.problem.columns.get(key) for key in keys]
            for row in each.pairs() if pairs else each.rows(self.tuning):
                rows.append(problem + [row[column] for column in columns])
        return [*header, *columns], rows

    @property
    def rows(self) -> list[dict[str, object]]:
        """A dict for each learner on each problem, and then one for each learner's score."""
        header, rows = self._data(pairs=False)
        return [dict(zip(header, row, strict=True)) for row in rows]

    @property
    def differences(self) -> list[dict[str, object]]:
        """A dict for each pair of learners in each table."""
        header, rows = self._data(pairs=True)
        return [dict(zip(header, row, strict=True)) for row in rows]

    @property
    def problems(self) -> list[str]:
        """The title of each problem."""
        return [each.problem.title for each in self._ranked]

    @property
    def is_tuned(self) -> bool:
        """Whether options were chosen from a grid."""
        return self.tuning not in ("", tuning.NONE)

    def _tables(self, part: str) -> list[markup.Table]:
        checks.choice("part", part, PARTS)
        tuned = tuning.HEADINGS.get(self.tuning, "")
        tables = []
        leads = part == "all" and self.is_tuned and len(self._ranked) > 1
        if self._ranked and (part == "wide" or leads):
            tables.append(wide_table(self._ranked, self._score, tuned))
        if part in ("all", "ranks"):
            tables += [each.table(tuned) for each in self._ranked]
        if part in ("all", "scores") and self._score:
            tables.append(self._score.table(tuned))
        return tables

    def to_text(self, part: str = "all") -> str:
        """Aligned tables, and the notes.

        Parameters
        ----------
        part : str, default "all"
            "ranks": a table for each problem. "scores": the scores over all problems. "wide": one table of learners
            by problems. "all": the ranks and the scores, after the wide table if several problems were tuned.
        """
        tables = [table.text() for table in self._tables(part)]
        return "\n\n".join([*tables, "\n".join(self.notes)])

    def to_markdown(self, part: str = "all") -> str:
        """The tables and notes in Markdown. `part` is "all" (the default), "ranks", "scores" or "wide"."""
        tables = [table.markdown() for table in self._tables(part)]
        return "\n\n".join([*tables, *map(markup.markdown, self.notes)]) + "\n"

    def to_latex(self, part: str = "all") -> str:
        """The tables and notes for LaTeX's `\\input`, in ASCII that needs no package.

        `part` is "all" (the default), "ranks", "scores" or "wide".
        """
        tables = [table.latex() for table in self._tables(part)]
        notes = " ".join(map(markup.latex, self.notes))
        return "\n\n".join([*tables, rf"\noindent {notes}\par"]) + "\n"

    def to_csv(self) -> str:
        """The `rows` as the text of a CSV file, in which no label can be taken for a formula."""
        header, rows = self._data(pairs=False)
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
        return text.getvalue()

    def to_pandas(self, differences: bool = False) -> "pandas.DataFrame":
        """The `rows` as a DataFrame by default or, with `differences=True`, the `differences`."""
        import pandas

        header, rows = self._data(pairs=differences)
        return pandas.DataFrame(rows, columns=header)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def compare(
    results: Results | Mapping[str, Results] | Study,
    measure: str | None = None,
    *,
    labels: Iterable[str] | None = None,
    tune: bool | str = True,
    **point: object,
) -> Comparison:
    """Rank learners on each problem, which is a model at a horizon, and say which differences are beyond the noise.

    Over several problems each learner also gets a score: the mean of its regret divided by that of `uniform`.
    A mean that a few runs carry is marked, and is told from no other.

    Parameters
    ----------
    results : list of Result, dict of such lists by the model's name, or StudyResults
        What to compare.
    measure : {"gap_regret", "regret", "reward"}, optional
        It is taken at the horizon. By default gap regret, or regret where the bias span makes that no stand-in for it.
    labels : list of str, optional
        A name for the learner of each result. By default its spec.
    tune : {True, "shared", "leave-one-out", False}, default True
        How to choose a learner's options, where a study's grid varies them.
        True: the best on each problem. "shared": one choice for all problems. Both choose on half of the runs, and
        report on the others. "leave-one-out": each problem gets the choice that is best on the other models.
        False: each choice is ranked as a learner of its own.
    **point
        For a study: keep to these grid values, as in `period=4`.

    Returns
    -------
    Comparison
        Print it, or use `to_text`, `to_markdown`, `to_latex`, `to_csv`, `to_pandas`, `rows` and `differences`.

    Examples
    --------
    >>> table = fp.compare([fp.simulate("cosine", name, 1000, runs=5) for name in ("uniform", "optimal")])
    >>> [(row["rank"], row["learner"]) for row in table.rows]
    [(1, 'optimal'), (2, 'uniform')]
    >>> table.differences[0]["significant"]
    True
    """
    if measure is not None:
        measure = checks.choice("measure", measure, CURVES)
    way = tuning.checked(tune)
    if isinstance(results, Study):
        if labels is not None:
            raise InputError("labels are for a list of results; a study's learners have their own")
        return _of_study(results, chosen(results, None, point), measure, way)
    if point:
        raise InputError(f"compare has no option {checks.shown(next(iter(point)))}; only a study has grid values")
    if way in (tuning.SHARED, tuning.LEAVE_ONE_OUT):
        raise InputError(f"tune={way!r} needs a study whose grid varies a learner's options, not a list of results")
    problems = of_results(results, measure or "gap_regret", labels)
    return Comparison(problems, measure or "gap_regret", notes=_settle_measures(problems, measure))


def _settle_measures(problems: list[Problem], asked: str | None) -> list[str]:
    """Turn to regret where gap regret is no stand-in for it, unless a measure was asked for. Return a note on that."""
    slow = [problem for problem in problems if problem.measure == "gap_regret" and not problem.gap_stands_in()]
    if not slow:
        return []
    where = f" on {some(problem.title for problem in slow)}" if len(slow) < len(problems) else ""
    cause = f"The bias span is so large that gap regret is no stand-in for regret{where}"
    if asked:
        return [f"{cause}. Compare by regret."]
    for problem in slow:
        problem.use_regret()
    return [f"{cause}, so regret is shown."]


def _of_study(study: Study, cells: list[Cell], asked: str | None, way: str) -> Comparison:
    measure = asked or "gap_regret"
    problems, missing = of_study(study, cells, measure)
    notes = _settle_measures(problems, asked)
    one_unit = any(len(cell.settings) == study.runs == 1 for cell in cells)
    if not tuning.has_choices(problems):
        way = ""
    elif way in (tuning.EACH, tuning.SHARED) and one_unit:
        notes.append("Tuning needs two runs, one to choose on and one to report, so each option is listed.")
        way = tuning.NONE
    elif way != tuning.NONE:
        problems = tuning.tuned(problems, way)
        notes.append(tuning.explanation(way, problems))
    if missing:
        notes.append(f"{missing:,} runs are missing. A learner that has none to choose on or to report is left out.")
    return Comparison(with_runs(problems), measure, way, notes)
