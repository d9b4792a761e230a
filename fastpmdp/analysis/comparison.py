"""`compare`: learners ranked on each problem and over all of them, as tables for a terminal, a file or a paper."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.diagnostics import CARRIED, RARE_RUNS
from ..simulation.result import CURVES
from . import ranking
from .finals import Entry, Finals, Problem, Reading, gap_stands_in, problems_of_cells, problems_of_results
from .intervals import RISK, fewest_units
from .rank_tables import CARRIED_MARK, rank_table, spans, statistic_words, wide_table
from .ranking import SCORE, Standings
from .study import TOLD, CellLike, Labels, Learners, Names, Results, StudyLike, chosen, named_learners
from .tables import DIGITS, Sheet, checked_digits, csv_text, some

if TYPE_CHECKING:
    import pandas

MEASURES = (*CURVES, "peak", "seconds")
COLUMNS = (
    *("learner", "chosen", "measure", "rank", "units", "mean", "low", "high", "scaled", "tied_with"),
    *("tuning", "edge", "carried", "statistic", "tailored"),
)
PAIR_COLUMNS = ("measure", "better", "worse", "difference", "low", "high", "p", "significant", "ratio")
PARTS = ("all", "ranks", "scores", "wide")
_PAIRED = "paired t tests, with Holm's correction at 5% over all the pairs"
_APART = "intervals that are widened to hold for all the learners"


class Comparison:
    """The result of `compare`. Printing it gives its tables and notes.

    Attributes
    ----------
    measure : str
        What was compared.
    statistic : str or float
        "mean", or the level of the quantile.
    tuning : str
        How options were chosen: "each", "shared", "leave-one-out" or "none". It is "" if no grid varies any.
    rows : list of dict
        One for each learner on each problem, and then one for each learner's score.
    differences : list of dict
        One for each pair of learners in each of those tables.
    notes : list of str
        What a reader of the numbers must know.
    """

    def __init__(
        self, problems: list[Problem], reading: Reading, tuning: str, notes: Iterable[str], order: Sequence[str] = ()
    ) -> None:
        measures = {problem.measure for problem in problems}
        self.measure = measures.pop() if len(measures) == 1 else reading.measure or "gap_regret"
        self.statistic = reading.quantile or "mean"
        self.tuning = tuning
        self._quantile = reading.quantile
        self._order = list(order)  # of the learners' specs, if the user gave one
        self._ranked = [Standings.of(problem) for problem in problems]
        self._score, self._score_notes = ranking.score(problems)
        self._all = [*self._ranked, self._score] if self._score else self._ranked
        self._notes = [*notes, *self._score_notes, *self._cautions()]
        self.notes = [*self._notes, self._method(wide=False)]

    def _method(self, wide: bool) -> str:
        """How the numbers were made. The `wide` table has no columns for ties and for the number of runs."""
        if not self._ranked:
            return "There are no runs to compare."
        values, test = ("Means ±", _PAIRED) if self._quantile is None else ("Distribution-free", _APART)
        if not wide:
            return f"{values} 95% intervals. Learners that are not tied differ beyond the noise: {test} of a table."
        counts = np.concatenate([each.count for each in self._ranked])
        units = " or ".join(sorted({each.problem.unit for each in self._ranked}))
        if counts.max() == 1:
            return f"The values are those of single {units}."
        span = " to ".join(dict.fromkeys(f"{count:,}" for count in (counts.min(), counts.max())))
        method = f"{values} 95% intervals, from {span} {units}."
        has_rivals = any(len(each.labels) > 1 for each in self._ranked)
        return f"{method} The noise is judged by {test} of a column." if has_rivals else method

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
            yield "Instances differ in scale, so learners are tested by the ratios of their values on each."
        if names := self._learners(lambda entry: entry.finals.rows["rising"].any()):
            yield f"A peak lies at the last step, so a longer run may have a higher one: {names}."
        if self._learners(lambda entry: entry.told):
            yield TOLD
        if self._quantile is not None:
            yield from self._too_few(self._quantile)
        elif any((each.count < 2).any() for each in self._ranked):
            yield "One run or instance gives no interval, and no difference from it is beyond the noise."

    def _too_few(self, level: float) -> Iterator[str]:
        """What the runs are too few for, on the problem that lacks the most."""
        if not self._ranked:
            return
        worst = min(self._ranked, key=lambda each: each.count.min() - fewest_units(level, RISK / len(each.labels)))
        have = int(worst.count.min())
        for_interval, for_test = fewest_units(level), fewest_units(level, RISK / len(worst.labels))
        start = f"Too few {worst.problem.unit} ({have:,})"
        if have < for_interval:
            yield f"{start} for an interval of the {statistic_words(level)}: both ends need {for_interval:,}."
        if have < for_test and len(worst.labels) > 1:
            yield f"{start} to tell {len(worst.labels)} learners apart by it, which needs {for_test:,}."

    def _listed(self, standings: Standings) -> list[int]:
        """The learners in the user's order, or else the best first."""
        if not self._order:
            return standings.order
        return sorted(standings.order, key=lambda i: self._order.index(standings.entries[i].learner))

    def _data(self, pairs: bool) -> tuple[list[str], list[list[object]]]:
        """A header and rows. The first columns name the problem, and are empty for a score."""
        keys = list(dict.fromkeys(key for each in self._ranked for key in each.problem.columns))
        header = [f"model.{key}" if key in (*COLUMNS, *PAIR_COLUMNS, "quantile") else key for key in keys]
        columns = PAIR_COLUMNS if pairs else COLUMNS
        rows = []
        for each in self._all:
            problem = [each.problem.columns.get(key) for key in keys]
            for row in _pair_rows(each) if pairs else _rank_rows(each, self._listed(each), self.tuning):
                rows.append(problem + [row[column] for column in columns])
        value = "mean" if self._quantile is None else "quantile"
        return [*header, *(value if column == "mean" else column for column in columns)], rows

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

    def sheet(self, part: str, digits: int = DIGITS, problems: Iterable[int] | None = None) -> Sheet:
        """The tables of a `part` and their notes. The wide one may keep to some `problems`, by their numbers."""
        checks.choice("part", part, PARTS)
        digits = checked_digits(digits)
        tuned = ranking.TUNINGS.get(self.tuning, "")
        score = self._score
        if score and part != "scores" and not score.has_telling_shares():
            score = None
        tables = []
        leads = part == "all" and self.is_tuned and len(self._ranked) > 1
        if self._ranked and (part == "wide" or leads):
            shown = self._ranked if problems is None else [self._ranked[i] for i in problems]
            labels = [(each.entries[i].learner, each.labels[i]) for each in (score, *shown) if each for i in each.order]
            if self._order:
                labels.sort(key=lambda pair: self._order.index(pair[0]))
            tables.append(wide_table(shown, score, [label for _, label in labels], tuned, digits))
        if part in ("all", "ranks"):
            tables += [rank_table(each, self._listed(each), tuned, digits) for each in self._ranked]
        if part in ("all", "scores") and score:
            tables.append(rank_table(score, self._listed(score), tuned, digits))
        about_score = part in ("all", "scores") or (part == "wide" and score)
        notes = [note for note in self._notes if about_score or note not in self._score_notes]
        return Sheet(tables, [*notes, self._method(wide=part == "wide")])

    def to_text(self, part: str = "all", digits: int = DIGITS) -> str:
        """Aligned tables, and the notes.

        Parameters
        ----------
        part : str, default "all"
            "ranks": a table for each problem. "scores": the scores over all problems. "wide": one table of learners
            by problems. "all": the ranks and the scores, after the wide table if several problems were tuned.
            Only "scores" shows them once some learner's is below 0.001.
        digits : int, default 4
            Significant digits. An interval ends at the same place as its value.
        """
        return self.sheet(part, digits).text()

    def to_markdown(self, part: str = "all", digits: int = DIGITS) -> str:
        """The tables and notes in Markdown. The arguments are those of `to_text`."""
        return self.sheet(part, digits).markdown()

    def to_latex(self, part: str = "all", digits: int = 3, bare: bool = False) -> str:
        """The tables and notes for LaTeX's `\\input`, in ASCII that needs no package.

        `part` and `digits` are those of `to_text`. With `bare=True` the titles and notes are only comments, for a
        table that gets your own caption.
        """
        return self.sheet(part, digits).latex(bare)

    def to_csv(self) -> str:
        """The `rows` as the text of a CSV file, in which no label can be taken for a formula."""
        return csv_text(*self._data(pairs=False))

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
    labels: Labels = None,
    learners: Learners = None,
    at: float | None = None,
    statistic: str | float = "mean",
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
    measure : {"gap_regret", "regret", "reward", "peak", "seconds"}, optional
        By default gap regret, or regret where the bias span makes that no stand-in for it. "peak" is the largest gap
        regret / √(t ln t), of the mean curve or, for a quantile, of each run. "seconds" is a run's processor time.
    labels : dict or list of str, optional
        Names by spec, for learners and for a study's models. A list names each result. By default the specs.
    learners : list of str, optional
        The specs of the learners to compare, in the order in which to list them. By default all, the best first.
    at : int, optional
        The checkpoint at which to compare. By default the horizon.
    statistic : "mean", "median" or float, default "mean"
        A number such as 0.95 ranks by that quantile over the runs, with distribution-free intervals.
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
    reading = _checked_reading(measure, statistic, at)
    way = ranking.checked_tuning(tune)
    order = named_learners(learners)
    if isinstance(results, StudyLike):
        names = Names(results, labels)
        cells = chosen(results, order, point)
        finals = [Finals.of_cell(results, cell, reading) for cell in cells]
        return compare_cells(cells, finals, reading, way, names, order or ())
    if point:
        raise InputError(f"compare has no option {checks.shown(next(iter(point)))}; only a study has grid values")
    if way in (ranking.SHARED, ranking.LEAVE_ONE_OUT):
        raise InputError(f"tune={way!r} needs a study whose grid varies a learner's options, not a list of results")
    problems = problems_of_results(results, labels, order, reading)
    notes = _set_measures(problems, reading) + _drop_empty(problems)
    return Comparison(problems, reading, "", notes, order or ())


def _checked_reading(measure: str | None, statistic: object, at: object) -> Reading:
    if measure is not None:
        checks.choice("measure", measure, MEASURES)
    if measure == "seconds" and at is not None:
        raise InputError("seconds are kept only for whole runs, so they cannot be read at a checkpoint")
    if isinstance(statistic, str):
        quantile = {"mean": None, "median": 0.5}[checks.choice("statistic", statistic, ("mean", "median"))]
    else:
        quantile = checks.real("statistic, as the level of a quantile,", statistic, 0, 1, "()")
    return Reading(measure, quantile, None if at is None else checks.whole("at", at))


def compare_cells(
    cells: Sequence[CellLike],
    finals: Sequence[Finals],
    reading: Reading,
    way: str,
    names: Names,
    order: Sequence[str] = (),
) -> Comparison:
    """`compare` for a study's cells whose runs have been read. `way` is that of tuning."""
    problems = problems_of_cells(cells, finals, names, reading.at)
    notes = []
    one_unit = any(len(each.settings) == each.runs == 1 for each in finals)
    if not ranking.has_choices(problems):
        way = ""
    elif way in (ranking.EACH, ranking.SHARED) and one_unit:
        notes.append("Tuning needs two runs, one to choose on and one to report, so each option is listed.")
        way = ranking.NONE

    if way in ("", ranking.NONE):
        notes = _set_measures(problems, reading) + notes
    elif reading.measure == "seconds":  # the time that matters is that of the options with the least regret
        _set_measures(problems, Reading())
        notes.append(f"{ranking.tuning_note(way, problems)} They were chosen by mean regret.")
        problems = ranking.tuned(problems, way)
        _set_measures(problems, reading)
    else:
        notes = [*_set_measures(problems, reading), ranking.tuning_note(way, problems)]
        problems = ranking.tuned(problems, way)

    if missing := sum(each.missing for each in finals):
        notes.append(f"{missing:,} runs are missing. A learner that has none to choose on or to report is left out.")
    for problem in problems:
        entries = problem.entries.values()
        problem.entries = {names.learner(each.learner, {} if each.chosen else each.options): each for each in entries}
    notes += _drop_empty(problems)
    return Comparison(problems, reading, way, notes, order)


def _drop_empty(problems: list[Problem]) -> list[str]:
    """Take out the entries without a value, and the problems without an entry. Note runs that have no time."""
    untimed = []
    for problem in problems:
        for label, entry in list(problem.entries.items()):
            if problem.measure == "seconds" and np.isnan(entry.finals.rows["seconds"]).any():
                untimed.append(label)
            if np.isnan(entry.values(problem.measure)).all():
                del problem.entries[label]
    problems[:] = [problem for problem in problems if problem.entries]
    return [f"Runs that were stored without their time are left out: {some(untimed)}."] if untimed else []


def _set_measures(problems: list[Problem], reading: Reading) -> list[str]:
    """Judge by the measure asked for, or else by gap regret where it stands in for regret. Note where it does not."""
    asked = reading.measure
    slow = []
    for problem in problems:
        problem.measure = asked or "gap_regret"
        problem.quantile = reading.quantile
        finals = (each.finals for each in problem.entries.values())
        if problem.measure in ("gap_regret", "peak") and not gap_stands_in(finals):
            problem.measure = asked or "regret"
            slow.append(problem.title)
    if not slow:
        return []
    where = f" on {some(slow)}" if len(slow) < len(problems) else ""
    cause = f"The bias span is so large that gap regret is no stand-in for regret{where}"
    return [f"{cause}. Compare by regret." if asked else f"{cause}, so regret is shown."]


def _rank_rows(standings: Standings, order: Sequence[int], tuning: str) -> Iterator[dict[str, object]]:
    """The `COLUMNS` of each learner."""
    problem = standings.problem
    shares = standings.shares()
    for i in order:
        yield {
            "learner": standings.labels[i],
            "chosen": standings.entries[i].chosen,
            "measure": problem.measure,
            "rank": int(standings.rank[i]),
            "units": int(standings.count[i]),
            "mean": float(standings.value[i]),
            "low": float(standings.low[i]),
            "high": float(standings.high[i]),
            "scaled": math.nan if problem.measure == SCORE else float(shares[i]),
            "tied_with": spans(standings.tied(i)),
            "tuning": tuning,
            "edge": " ".join(standings.entries[i].edges),
            "carried": bool(standings.carried[i]),
            "statistic": problem.quantile or "mean",
            "tailored": standings.entries[i].told,
        }


def _pair_rows(standings: Standings) -> Iterator[dict[str, object]]:
    """The `PAIR_COLUMNS` of each pair."""
    for better, worse in itertools.combinations(standings.order, 2):
        yield {
            "measure": standings.problem.measure,
            "better": standings.labels[better],
            "worse": standings.labels[worse],
            "difference": float(standings.difference[worse, better]),
            "low": float(standings.least[worse, better]),
            "high": float(standings.most[worse, better]),
            "p": float(standings.p[worse, better]),
            "significant": bool(standings.apart[worse, better]),
            "ratio": float(standings.ratio[worse, better]),
        }
