"""`compare`: learners ranked on each problem and over all of them, as tables for a terminal, a file or a paper."""

import csv
import io
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..files import as_text
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..simulation.diagnostics import CARRIED, RARE_RUNS
from ..simulation.result import CURVES
from . import ranking
from .finals import Entry, Finals, Problem, gap_stands_in, problems_of_cells, problems_of_results
from .ranking import SCORE, Standings, measure_words
from .study import CellLike, Results, StudyLike, chosen
from .tables import Bold, TextTable, latex, markdown, number, plus_minus, rounded, some

if TYPE_CHECKING:
    import pandas

COLUMNS = (
    *("learner", "chosen", "measure", "rank", "units", "mean", "low", "high", "scaled", "tied_with"),
    *("tuning", "edge", "carried"),
)
PAIR_COLUMNS = ("measure", "better", "worse", "difference", "low", "high", "p", "significant", "ratio")
CARRIED_MARK = "†"
EDGE_MARK = "(edge)"
_UNBEATEN = "the best of its column, or close to it and not beaten beyond the noise"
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

    def __init__(self, problems: list[Problem], tuning: str = "", notes: Iterable[str] = ()) -> None:
        measures = {problem.measure for problem in problems}
        self.measure = measures.pop() if len(measures) == 1 else "gap_regret"
        self.tuning = tuning
        self._ranked = [Standings.of(problem) for problem in problems]
        self._score, score_notes = ranking.score(problems)
        self._all = [*self._ranked, self._score] if self._score else self._ranked
        self.notes = [*notes, *score_notes, *self._cautions(), _METHOD if problems else "There are no runs to compare."]

    def _learners(self, concerns: Callable[[Entry], object]) -> str:
        """The learners that a note concerns on some problem."""
        entries = [item for each in self._ranked for item in each.problem.entries.items()]
        return some([label for label, entry in entries if concerns(entry)])

    def _cautions(self) -> Iterator[str]:
        if names := self._learners(lambda entry: entry.edges):
            yield f"A chosen value lies on the edge of its grid, so a better one may lie beyond it: {names}."
        if names := some(each.labels[i] for each in self._all for i in np.flatnonzero(each.carried)):
            cause = f" {RARE_RUNS}" if self._learners(lambda entry: entry.finals.rare_runs) else ""
            yield f"{CARRIED_MARK} A few runs carry this mean of {names}: {CARRIED}. It is not tested.{cause}"
        if names := self._learners(lambda entry: entry.finals.rows["missed_period"].any()):
            yield f"The period was not found in some runs of {names}."
        if any(np.isfinite(each.ratio).sum() > len(each.labels) for each in self._all):
            yield "Instances differ in scale, so learners are tested by the ratios of their regrets on each."
        if any((each.count < 2).any() for each in self._ranked):
            yield "One run or instance gives no interval, and no difference from it is beyond the noise."

    def _data(self, pairs: bool) -> tuple[list[str], list[list[object]]]:
        """A header and rows. The first columns name the problem, and are empty for a score."""
        keys = list(dict.fromkeys(key for each in self._ranked for key in each.problem.columns))
        header = [f"model.{key}" if key in (*COLUMNS, *PAIR_COLUMNS) else key for key in keys]
        columns = PAIR_COLUMNS if pairs else COLUMNS
        rows = []
        for each in self._all:
            problem = [each.problem.columns.get(key) for key in keys]
            for row in _pair_rows(each) if pairs else _rank_rows(each, self.tuning):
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
        return self.tuning not in ("", ranking.NONE)

    def _tables(self, part: str) -> list[TextTable]:
        checks.choice("part", part, PARTS)
        tuned = ranking.TUNINGS.get(self.tuning, "")
        tables = []
        leads = part == "all" and self.is_tuned and len(self._ranked) > 1
        if self._ranked and (part == "wide" or leads):
            tables.append(_wide_table(self._ranked, self._score, tuned))
        if part in ("all", "ranks"):
            tables += [_rank_table(each, tuned) for each in self._ranked]
        if part in ("all", "scores") and self._score:
            tables.append(_rank_table(self._score, tuned))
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
        return "\n\n".join([*tables, *map(markdown, self.notes)]) + "\n"

    def to_latex(self, part: str = "all") -> str:
        """The tables and notes for LaTeX's `\\input`, in ASCII that needs no package.

        `part` is "all" (the default), "ranks", "scores" or "wide".
        """
        tables = [table.latex() for table in self._tables(part)]
        notes = " ".join(map(latex, self.notes))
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
    results: Results | Mapping[str, Results] | StudyLike,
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
    way = ranking.checked_tuning(tune)
    if isinstance(results, StudyLike):
        if labels is not None:
            raise InputError("labels are for a list of results; a study's learners have their own")
        cells = chosen(results, None, point)
        return compare_cells(cells, [Finals.of_cell(results, cell) for cell in cells], measure, way)
    if point:
        raise InputError(f"compare has no option {checks.shown(next(iter(point)))}; only a study has grid values")
    if way in (ranking.SHARED, ranking.LEAVE_ONE_OUT):
        raise InputError(f"tune={way!r} needs a study whose grid varies a learner's options, not a list of results")
    problems = problems_of_results(results, labels)
    return Comparison(problems, notes=_set_measures(problems, measure))


def compare_cells(cells: Sequence[CellLike], finals: Sequence[Finals], measure: str | None, way: str) -> Comparison:
    """`compare` for a study's cells whose runs have been read. `way` is that of tuning."""
    problems = problems_of_cells(cells, finals)
    notes = _set_measures(problems, measure)
    one_unit = any(len(each.settings) == each.runs == 1 for each in finals)
    if not ranking.has_choices(problems):
        way = ""
    elif way in (ranking.EACH, ranking.SHARED) and one_unit:
        notes.append("Tuning needs two runs, one to choose on and one to report, so each option is listed.")
        way = ranking.NONE
    elif way != ranking.NONE:
        notes.append(ranking.tuning_note(way, problems))
        problems = ranking.tuned(problems, way)
    if missing := sum(each.missing for each in finals):
        notes.append(f"{missing:,} runs are missing. A learner that has none to choose on or to report is left out.")
    for problem in problems:
        entries = problem.entries.items()
        problem.entries = {label: each for label, each in entries if not np.isnan(each.values("regret")).all()}
    return Comparison([problem for problem in problems if problem.entries], way, notes)


def _set_measures(problems: list[Problem], asked: str | None) -> list[str]:
    """Judge by the measure asked for, or else by gap regret where it stands in for regret. Note where it does not."""
    slow = []
    for problem in problems:
        problem.measure = asked or "gap_regret"
        if problem.measure == "gap_regret" and not gap_stands_in(each.finals for each in problem.entries.values()):
            problem.measure = asked or "regret"
            slow.append(problem.title)
    if not slow:
        return []
    where = f" on {some(slow)}" if len(slow) < len(problems) else ""
    cause = f"The bias span is so large that gap regret is no stand-in for regret{where}"
    return [f"{cause}. Compare by regret." if asked else f"{cause}, so regret is shown."]


def _scaled(standings: Standings) -> Array:
    """[learner]: mean regret as a share of uniform's, or NaN."""
    problem = standings.problem
    return standings.mean / (problem.scale() if problem.measure in ("regret", "gap_regret") else math.nan)


def _rank_rows(standings: Standings, tuning: str) -> Iterator[dict[str, object]]:
    """The `COLUMNS` of each learner, the best first."""
    scaled = _scaled(standings)
    for i in standings.order:
        mean = float(standings.mean[i])
        half = float(standings.half[i])
        yield {
            "learner": standings.labels[i],
            "chosen": standings.entries[i].chosen,
            "measure": standings.problem.measure,
            "rank": int(standings.rank[i]),
            "units": int(standings.count[i]),
            "mean": mean,
            "low": mean - half,
            "high": mean + half,
            "scaled": float(scaled[i]),
            "tied_with": _spans(standings.tied(i)),
            "tuning": tuning,
            "edge": " ".join(standings.entries[i].edges),
            "carried": bool(standings.carried[i]),
        }


def _pair_rows(standings: Standings) -> Iterator[dict[str, object]]:
    """The `PAIR_COLUMNS` of each pair."""
    for better, worse in itertools.combinations(standings.order, 2):
        difference = float(standings.difference[worse, better])
        margin = float(standings.margin[worse, better])
        yield {
            "measure": standings.problem.measure,
            "better": standings.labels[better],
            "worse": standings.labels[worse],
            "difference": difference,
            "low": difference - margin,
            "high": difference + margin,
            "p": float(standings.p[worse, better]),
            "significant": bool(standings.apart[worse, better]),
            "ratio": float(standings.ratio[worse, better]),
        }


def _rank_table(standings: Standings, tuned: str) -> TextTable:
    """The learners by rank. `tuned` says how they were, and ends the title."""
    problem, order = standings.problem, standings.order
    columns: dict[str, list[object]] = {
        # A carried mean keeps its number, by which the column "tied with" names it.
        "rank": [f"{standings.rank[i]}?" if standings.carried[i] else standings.rank[i] for i in order],
        "learner": [standings.labels[i] for i in order],
        "chosen": [_chosen_text(standings.entries[i]) for i in order],
        measure_words([problem]): [_mean_text(standings, i) for i in order],
    }
    scaled = _scaled(standings)
    if not np.isnan(scaled).all():
        columns["of uniform's"] = [number(rounded(scaled[i], 3)) for i in order]
    if problem.measure != SCORE:
        columns[problem.unit] = [standings.count[i] for i in order]
    columns["tied with"] = [_spans(standings.tied(i)) for i in order]
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    left = [i for i, name in enumerate(columns) if name in ("learner", "chosen", "tied with")]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return TextTable(_titled(problem.title, tuned), rows, left)


def _wide_table(problems: Sequence[Standings], score: Standings | None, tuned: str) -> TextTable:
    """A row for each learner, with its chosen options under it, and a column for each problem and for the score."""
    shared = [word for word in problems[0].problem.words if all(word in each.problem.words for each in problems)]
    header = [", ".join(word for word in each.problem.words if word not in shared) for each in problems]
    measure = measure_words(each.problem for each in problems)
    if len({each.problem.measure for each in problems}) > 1:
        header = [
            f"{name} (regret)" if each.problem.measure == "regret" else name
            for name, each in zip(header, problems, strict=True)
        ]
    columns = list(problems)
    labels = [label for each in problems for label in each.labels]
    if score:
        header.append(SCORE)
        columns.append(score)
        labels = [score.labels[i] for i in score.order] + labels

    rows: list[list[object]] = [["learner", *(name or measure for name in header)]]
    cells = [_wide_cells(each) for each in columns]
    for label in dict.fromkeys(labels):
        rows.append([label, *(column.get(label, "") for column in cells)])
        entries = [each.problem.entries.get(label) for each in columns]
        tuned_entries = [entry if entry and entry.chosen else None for entry in entries]
        for option in dict.fromkeys(option for entry in tuned_entries if entry for option in entry.options):
            rows.append([f"  {option}", *(_value_text(entry, option) if entry else "" for entry in tuned_entries)])
    title = _titled(", ".join([measure.capitalize(), *shared]), tuned)
    footnote = f"{score.problem.title}." if score else ""
    return TextTable(title, rows, left=[0], bold=_UNBEATEN, footnote=footnote)


def _wide_cells(standings: Standings) -> dict[str, str]:
    """A column of the wide table, by label."""
    texts = [_mean_text(standings, i) for i in range(len(standings.labels))]
    for i in standings.leaders():
        texts[i] = Bold(texts[i])
    return dict(zip(standings.labels, texts, strict=True))


def _mean_text(standings: Standings, i: int) -> str:
    text = plus_minus(standings.mean[i], standings.half[i])
    return f"{text} {CARRIED_MARK}" if standings.carried[i] else text


def _spans(ranks: list[int]) -> str:
    """Rising ranks, such as "1, 3–5"."""
    spans: list[list[int]] = []
    for rank in ranks:
        if spans and spans[-1][-1] == rank - 1:
            spans[-1].append(rank)
        else:
            spans.append([rank])
    return ", ".join(f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _titled(title: str, tuned: str) -> str:
    return f"{title}; {tuned}" if tuned else title


def _value_text(entry: Entry, option: str) -> str:
    value = specs.spell(entry.options[option])
    return f"{value} {EDGE_MARK}" if option in entry.edges else value


def _chosen_text(entry: Entry) -> str:
    if not entry.chosen:
        return ""
    return ", ".join(f"{option}={_value_text(entry, option)}" for option in entry.options)
