"""The learners' ranks on one problem, as rows of data and as a table; and the wide table of several problems."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..inputs import specs
from . import ranking
from .markup import Bold, Table
from .problems import Entry, Problem, measure_words
from .tables import number, plus_minus, rounded

SCORE = "score"
COLUMNS = (
    *("learner", "chosen", "measure", "rank", "units", "mean", "low", "high", "scaled", "tied_with"),
    *("tuning", "edge", "carried"),
)
PAIR_COLUMNS = ("measure", "better", "worse", "difference", "low", "high", "p", "significant", "ratio")
CARRIED_MARK = "†"
EDGE_MARK = "(edge)"
_UNBEATEN = "the best of its column, or close to it and not beaten beyond the noise"


class Standings:
    """A problem's ranking by a measure, or by the score. Learners are numbered in the order of its entries."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.measure = measure = problem.measure
        self.labels = list(problem.entries)
        self.entries = list(problem.entries.values())
        self.scale = problem.scale() if measure in ("regret", "gap_regret") else math.nan
        sign = -1 if measure == "reward" else 1
        self.losses = problem.values("losses")
        sizes = self.losses if problem.unit == "instances" and measure != "reward" else None
        self.ranks = ranking.rank(sign * problem.values(), np.array([entry.carried for entry in self.entries]), sizes)
        self.means = sign * self.ranks.mean
        self.order: list[int] = np.argsort(self.ranks.mean, kind="stable").tolist()
        self.leaders = self._leaders()

    def tied(self, i: int) -> str:
        """The ranks that learner i cannot be told from, such as "1, 3–5"."""
        others = [j for j in self.order if j != i and not self.ranks.apart[i, j]]
        spans: list[list[int]] = []
        for rank in np.unique(self.ranks.rank[others]).tolist():
            if spans and spans[-1][-1] == rank - 1:
                spans[-1].append(rank)
            else:
                spans.append([rank])
        return ", ".join(f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)

    def _leaders(self) -> list[int]:
        """The learners down to the first that another beats, beyond the noise or plainly. `optimal` is no rival.

        Those whose own interval does not hold are left out.
        """
        rivals = [i for i in self.order if self.entries[i].name != "optimal"]
        leaders = []
        for place, i in enumerate(rivals):
            if self.entries[i].carried or self.ranks.count[i] < 2:
                continue
            ahead = rivals[:place]
            if any(self.ranks.apart[i, j] or ranking.is_plainly_worse(self.losses[i], self.losses[j]) for j in ahead):
                break
            leaders.append(i)
        return leaders

    def _rank_text(self, i: int) -> str:
        """A carried mean keeps its number, by which the column "tied with" names it."""
        return f"{self.ranks.rank[i]}?" if self.entries[i].carried else str(self.ranks.rank[i])

    def mean_text(self, i: int) -> str:
        text = plus_minus(self.means[i], self.ranks.half[i])
        return f"{text} {CARRIED_MARK}" if self.entries[i].carried else text

    def rows(self, tuning: str) -> list[dict[str, object]]:
        """The `COLUMNS` of each learner, the best first."""
        rows: list[dict[str, object]] = []
        for i in self.order:
            mean = float(self.means[i])
            half = float(self.ranks.half[i])
            row = {
                "learner": self.labels[i],
                "chosen": self.entries[i].chosen,
                "measure": self.measure,
                "rank": int(self.ranks.rank[i]),
                "units": int(self.ranks.count[i]),
                "mean": mean,
                "low": mean - half,
                "high": mean + half,
                "scaled": mean / self.scale,
                "tied_with": self.tied(i),
                "tuning": tuning,
                "edge": " ".join(self.entries[i].edges),
                "carried": self.entries[i].carried,
            }
            rows.append(row)
        return rows

    def pairs(self) -> list[dict[str, object]]:
        """The `PAIR_COLUMNS` of each pair."""
        rows: list[dict[str, object]] = []
        for better, worse in itertools.combinations(self.order, 2):
            difference = float(self.ranks.difference[worse, better])
            margin = float(self.ranks.margin[worse, better])
            row = {
                "measure": self.measure,
                "better": self.labels[better],
                "worse": self.labels[worse],
                "difference": difference,
                "low": difference - margin,
                "high": difference + margin,
                "p": float(self.ranks.p[worse, better]),
                "significant": bool(self.ranks.apart[worse, better]),
                "ratio": float(self.ranks.ratio[worse, better]),
            }
            rows.append(row)
        return rows

    def table(self, tuned: str) -> Table:
        """The learners by rank. `tuned` says how they were, and ends the title."""
        order = self.order
        columns: dict[str, list[object]] = {
            "rank": [self._rank_text(i) for i in order],
            "learner": [self.labels[i] for i in order],
            "chosen": [_chosen_text(self.entries[i]) for i in order],
            self.measure.replace("_", " "): [self.mean_text(i) for i in order],
        }
        if not math.isnan(self.scale):
            columns["of uniform's"] = [number(rounded(self.means[i] / self.scale, 3)) for i in order]
        if self.measure != SCORE:
            columns[self.problem.unit] = [self.ranks.count[i] for i in order]
        columns["tied with"] = [self.tied(i) for i in order]
        columns = {name: cells for name, cells in columns.items() if any(cells)}
        left = [i for i, name in enumerate(columns) if name in ("learner", "chosen", "tied with")]
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        return Table(_titled(self.problem.title, tuned), rows, left)


def _titled(title: str, tuned: str) -> str:
    return f"{title}; {tuned}" if tuned else title


def _value_text(entry: Entry, option: str) -> str:
    value = specs.spell(entry.options[option])
    return f"{value} {EDGE_MARK}" if option in entry.edges else value


def _chosen_text(entry: Entry) -> str:
    if not entry.chosen:
        return ""
    return ", ".join(f"{option}={_value_text(entry, option)}" for option in entry.options)


def wide_table(problems: Sequence[Standings], score: Standings | None, tuned: str) -> Table:
    """A row for each learner, with its chosen options under it, and a column for each problem and for the score."""
    shared = [word for word in problems[0].problem.words if all(word in each.problem.words for each in problems)]
    header = [", ".join(word for word in each.problem.words if word not in shared) for each in problems]
    measure = measure_words(each.problem for each in problems)
    if len({each.measure for each in problems}) > 1:
        header = [
            f"{name} (regret)" if each.measure == "regret" else name
            for name, each in zip(header, problems, strict=True)
        ]
    columns = list(problems)
    labels = [label for each in problems for label in each.labels]
    if score:
        header.append(SCORE)
        columns.append(score)
        labels = [score.labels[i] for i in score.order] + labels

    rows: list[list[object]] = [["learner", *(name or measure for name in header)]]
    for label in dict.fromkeys(labels):
        rows.append([label, *(_wide_cell(each, label) for each in columns)])
        entries = [each.problem.entries.get(label) for each in columns]
        tuned_entries = [entry if entry and entry.chosen else None for entry in entries]
        for option in dict.fromkeys(option for entry in tuned_entries if entry for option in entry.options):
            rows.append([f"  {option}", *(_value_text(entry, option) if entry else "" for entry in tuned_entries)])
    title = _titled(", ".join([measure.capitalize(), *shared]), tuned)
    footnote = f"{score.problem.title}." if score else ""
    return Table(title, rows, left=[0], bold=_UNBEATEN, footnote=footnote)


def _wide_cell(standings: Standings, label: str) -> str:
    if label not in standings.labels:
        return ""
    i = standings.labels.index(label)
    return Bold(standings.mean_text(i)) if i in standings.leaders else standings.mean_text(i)
