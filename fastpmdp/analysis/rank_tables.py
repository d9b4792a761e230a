"""The two layouts of a comparison: one problem's learners with their ranks, and learners by problems."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .finals import Entry, Problem
from .ranking import SCORE, Standings, measure_words
from .regimes import IN_WORDS
from .study import TOLD_MARK, spelled_value
from .tables import Numeric, TextTable, headings, with_ends, with_margin

CARRIED_MARK = "†"
EDGE_MARK = "(edge)"
_UNBEATEN = "the best of its column, or close to it and not beaten beyond the noise"
_SHARE_DIGITS = 3


def statistic_words(level: float) -> str:
    return "median" if level == 0.5 else f"{level} quantile"


def _value_words(problems: Sequence[Problem]) -> str:
    """What a table's numbers are, such as "median of gap regret"."""
    words = measure_words(problems)
    words = IN_WORDS.get(words, words)
    level = problems[0].quantile
    return words if level is None else f"{statistic_words(level)} of {words}"


def rank_table(standings: Standings, order: Sequence[int], tuned: str, digits: int) -> TextTable:
    """The learners with their ranks. `tuned` says how they were, and ends the title."""
    problem = standings.problem
    columns: dict[str, list[object]] = {
        # A carried mean keeps its number, by which the column "tied with" names it.
        "rank": [f"{standings.rank[i]}?" if standings.carried[i] else standings.rank[i] for i in order],
        "learner": [_marked(standings.labels[i], [standings]) for i in order],
        "chosen": [_chosen_text(standings.entries[i]) for i in order],
        _value_words([problem]): [_value_cell(standings, i, digits) for i in order],
    }
    if problem.measure != SCORE:
        if standings.has_telling_shares():
            shares = standings.shares()[order]
            columns["of uniform's"] = [Numeric(with_margin(share, math.nan, _SHARE_DIGITS)) for share in shares]
        columns[problem.unit] = [standings.count[i] for i in order]
    columns["tied with"] = [spans(standings.tied(i)) for i in order]
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    left = [i for i, name in enumerate(columns) if name in ("learner", "chosen", "tied with")]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return TextTable(_titled(problem.title, tuned), rows, left)


def wide_table(
    problems: Sequence[Standings], score: Standings | None, labels: Iterable[str], tuned: str, digits: int
) -> TextTable:
    """A row for each learner, with its chosen options under it, and a column for each problem and for the score."""
    shared, header = headings([each.problem.words for each in problems])
    words = _value_words([each.problem for each in problems])
    if len({each.problem.measure for each in problems}) > 1:
        header = [
            f"{name} (regret)" if each.problem.measure == "regret" else name
            for name, each in zip(header, problems, strict=True)
        ]
    columns = list(problems)
    if score:
        header.append(SCORE)
        columns.append(score)

    rows: list[list[object]] = [["learner", *(name or words for name in header)]]
    cells = [_wide_cells(each, digits) for each in columns]
    for label in dict.fromkeys(labels):
        rows.append([_marked(label, columns), *(column.get(label, "") for column in cells)])
        entries = [each.problem.entries.get(label) for each in columns]
        tuned_entries = [entry if entry and entry.chosen else None for entry in entries]
        for option in dict.fromkeys(option for entry in tuned_entries if entry for option in entry.options):
            rows.append([f"  {option}", *(_value_text(entry, option) if entry else "" for entry in tuned_entries)])
    title = _titled(", ".join([words.capitalize(), *shared]), tuned)
    footnote = f"{score.problem.title}." if score else ""
    return TextTable(title, rows, left=[0], bold=_UNBEATEN, footnote=footnote)


def _wide_cells(standings: Standings, digits: int) -> dict[str, Numeric]:
    """A column of the wide table, by label. Alone, a learner is not the best."""
    leaders = standings.leaders() if len(standings.labels) > 1 else []
    labels = enumerate(standings.labels)
    return {label: replace(_value_cell(standings, i, digits), bold=i in leaders) for i, label in labels}


def _value_cell(standings: Standings, i: int, digits: int) -> Numeric:
    value, low, high = standings.value[i], standings.low[i], standings.high[i]
    if standings.problem.quantile is not None:
        return Numeric(with_ends(value, low, high, digits))
    return Numeric(with_margin(value, high - value, digits), CARRIED_MARK if standings.carried[i] else "")


def _marked(label: str, tables: Iterable[Standings]) -> str:
    told = any(each.problem.entries[label].told for each in tables if label in each.problem.entries)
    return f"{label} {TOLD_MARK}" if told else label


def spans(ranks: list[int]) -> str:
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
    value = spelled_value(entry.options[option])
    return f"{value} {EDGE_MARK}" if option in entry.edges else value


def _chosen_text(entry: Entry) -> str:
    if not entry.chosen:
        return ""
    return ", ".join(f"{option}={_value_text(entry, option)}" for option in entry.options)
