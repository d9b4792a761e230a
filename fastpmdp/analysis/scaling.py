"""`exponents`: how each learner's regret grows with a size of the problem, as a table of learners by models."""

import math
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..inputs import checks
from ..inputs.checks import InputError
from .finals import Problem, problem_of
from .intervals import Fit
from .regimes import FLAGS, IN_WORDS, refuse_changes
from .study import TOLD, TOLD_MARK, Labels, Learners, Names, StudyLike, chosen, is_told, learning, named_learners, split
from .summary import LAW_COLUMNS, MEASURES, ScalingLaw, checked_key, laws_along, laws_in_time, summaries_of
from .tables import Numeric, Sheet, TextTable, checked_digits, csv_text, headings, short, with_ends

if TYPE_CHECKING:
    import pandas

_WORDS = {"peak": f"the {IN_WORDS['peak']}", "gap_regret": "gap regret"}
_NO_INTERVAL = (
    "There is no interval from one run or instance, nor if a few runs carry a mean, or it is not clearly above 0."
)
_METHOD = "Least-squares slopes of the logarithm of the mean, with 95% bootstrap intervals."


class Exponents:
    """The result of `exponents`. Printing it gives its table and notes.

    Attributes
    ----------
    key, measure : str
        The exponents are those of the measure in the key.
    rows : list of dict
        One for each learner on each model, with the columns of a report's `scaling.csv`.
    notes : list of str
        What a reader of the numbers must know.
    """

    def __init__(self, laws: Sequence[ScalingLaw], measure: str, names: Names) -> None:
        self.key = laws[0].key
        self.measure = measure
        self._laws = list(laws)
        self._labels = [names.learner(law.learner, split(law.fixed)[1]) for law in laws]
        self._models = [_model_of(law, names) for law in laws]
        raised = {flag for law in laws for flag in law.flags(measure)}
        self.letters = dict(zip((flag for flag in FLAGS if flag in raised), string.ascii_lowercase, strict=False))

        self.notes = [f"({letter}) {FLAGS[flag][0].upper()}{FLAGS[flag][1:]}." for flag, letter in self.letters.items()]
        fits = [law.fits[measure] for law in laws]
        if any(math.isnan(fit.exponent) for fit in fits):
            self.notes.append("(?) Fewer than two points have a positive size and a positive mean.")
        if any(1 < law.fits[measure].points < len(law.cells) for law in laws):
            self.notes.append("Points without a positive size and mean are left out.")
        if any(math.isnan(fit.low) and not math.isnan(fit.exponent) for fit in fits):
            self.notes.append(_NO_INTERVAL)
        if self.key == "T" and any(law.cells[0].across_horizons for law in laws):
            self.notes.append("Where the learner or the model depends on the horizon, the slope is across horizons.")
        if any(map(_is_told, laws)):
            self.notes.append(TOLD)
        self.notes.append(_METHOD)

    def _data(self) -> tuple[list[str], list[list[object]]]:
        keys = list(dict.fromkeys(key for model in self._models for key in model.columns))
        own = ("learner", *LAW_COLUMNS, "tailored")
        rows = []
        for law, label, model in zip(self._laws, self._labels, self._models, strict=True):
            rows.append([*map(model.columns.get, keys), label, *law.values(self.measure), _is_told(law)])
        return [*(f"model.{key}" if key in own else key for key in keys), *own], rows

    @property
    def rows(self) -> list[dict[str, object]]:
        """A dict for each learner on each model."""
        header, rows = self._data()
        return [dict(zip(header, row, strict=True)) for row in rows]

    def table(self, digits: int | None = None) -> TextTable:
        """A row for each learner, and a column for each model and each value of the other keys."""
        digits = None if digits is None else checked_digits(digits)
        columns = list(dict.fromkeys(tuple(model.words) for model in self._models))
        cells: dict[str, dict[tuple[str, ...], Numeric]] = {}
        for law, label, model in zip(self._laws, self._labels, self._models, strict=True):
            marks = ",".join(self.letters[flag] for flag in law.flags(self.measure))
            row = cells.setdefault(f"{label} {TOLD_MARK}" if _is_told(law) else label, {})
            row[tuple(model.words)] = Numeric(_fit_text(law.fits[self.measure], digits), marks)

        shared, header = headings(columns)
        rows: list[list[object]] = [["learner", *(name or "exponent" for name in header)]]
        rows += [[label, *(row.get(column, "") for column in columns)] for label, row in cells.items()]
        title = f"Exponent of {_WORDS.get(self.measure, self.measure)} in {self._range()}"
        return TextTable(", ".join([title, *shared]), rows, left=[0])

    def _range(self) -> str:
        if self.key == "T":
            return "T, over the last decade"
        sizes = [each.cell.point[self.key] for law in self._laws for each in law.cells]
        return f"{self.key}, from {short(min(sizes))} to {short(max(sizes))}"

    def to_text(self, digits: int | None = None) -> str:
        """An aligned table, and the notes. `digits` are significant ones. By default there are two decimals."""
        return Sheet([self.table(digits)], self.notes).text()

    def to_markdown(self, digits: int | None = None) -> str:
        """The table and notes in Markdown. `digits` is as for `to_text`."""
        return Sheet([self.table(digits)], self.notes).markdown()

    def to_latex(self, digits: int | None = None, bare: bool = False) -> str:
        """The table and notes for LaTeX's `\\input`, in ASCII that needs no package.

        `digits` is as for `to_text`. With `bare=True` the title and notes are only comments, for a table that gets
        your own caption.
        """
        return Sheet([self.table(digits)], self.notes).latex(bare)

    def to_csv(self) -> str:
        """The `rows` as the text of a CSV file, in which no label can be taken for a formula."""
        return csv_text(*self._data())

    def to_pandas(self) -> "pandas.DataFrame":
        """The `rows` as a DataFrame."""
        import pandas

        header, rows = self._data()
        return pandas.DataFrame(rows, columns=header)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _is_told(law: ScalingLaw) -> bool:
    return is_told(law.cells[0].cell.settings[0])


def _model_of(law: ScalingLaw, names: Names) -> Problem:
    """What the problems along a law have in common."""
    first, last = (problem_of(law.cells[end].cell, names) for end in (0, -1))
    columns = {key: value for key, value in first.columns.items() if last.columns[key] == value}
    return Problem(columns, [word for word in first.words if word in last.words])


def _fit_text(fit: Fit, digits: int | None) -> str:
    if math.isnan(fit.exponent):
        return "?"
    return str(fit) if digits is None else with_ends(fit.exponent, fit.low, fit.high, digits)


def exponents(
    study: StudyLike, key: str, of: str = "peak", *, labels: Labels = None, learners: Learners = None, **point: object
) -> Exponents:
    """The exponent of each learner's regret in a size of the problem, on each model.

    An exponent that can mislead has a letter, which a note explains.

    Parameters
    ----------
    study : StudyResults
        From `sweep` or `load_study`.
    key : str
        A grid key that takes several numbers, such as "period". Or "T", for the last decade of each curve.
    of : {"peak", "gap_regret", "regret"}, default "peak"
        The peak of mean gap regret / √(t ln t), or a mean regret at the horizon.
    labels : dict, optional
        Names by spec, for learners and models. By default the specs.
    learners : list of str, optional
        The specs of the learners, in the order in which to list them. By default all that learn, so not `uniform`.
    **point
        Keep to these grid values, as in `states=4`.

    Returns
    -------
    Exponents
        Print it, or use `to_text`, `to_markdown`, `to_latex`, `to_csv`, `to_pandas` and `rows`.

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> study = fp.sweep(plan, "exponents", n_jobs=1, progress=False)
    >>> [(row["learner"], row["points"]) for row in fp.exponents(study, "period", labels={"pucrl2": "Ours"}).rows]
    [('Ours', 2)]
    """
    measure = checks.choice("measure", of, MEASURES)
    learners = named_learners(learners)
    chosen(study, learners, point)
    names = Names(study, labels)
    in_time = key == "T" and key not in study.keys
    if in_time and measure == "peak":
        raise InputError('a curve has one peak value, so that has no exponent in T; use of="gap_regret"')
    if not in_time:
        checked_key(study, key)

    summaries = summaries_of(study, learners or learning(study), point)
    laws = laws_in_time(summaries) if in_time else laws_along(key, summaries, [measure])
    if not laws:
        raise InputError(f"none of the chosen learners has two values of {checks.shown(key)}")
    for law in laws:
        if measure not in law.fits:
            for summary in law.cells:
                refuse_changes(summary.cell.settings[0], "an exponent along one curve" if in_time else "a peak")
    return Exponents(laws, measure, names)
