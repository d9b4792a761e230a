"""Ranks, the differences that are beyond the noise, a score over several problems, and the tuning of options.

The same unit of two learners, or on two models, may share random streams. Every test here is valid whether or not
they do. Values are [learner, unit], and NaN stands for a missing unit.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from ..arrays import Array
from ..inputs import checks, memory
from ..inputs.checks import InputError
from ..simulation.diagnostics import NOT_LEARNING, carried_by_one
from .finals import Entry, Problem
from .intervals import RISK, mean_and_error, quantile_interval, student
from .regimes import REGRETS
from .study import is_number, with_options
from .tables import some

SCORE = "score"
NONE, EACH, SHARED, LEAVE_ONE_OUT = "none", "each", "shared", "leave-one-out"
TUNINGS = {
    NONE: "not tuned",
    EACH: "tuned on each problem",
    SHARED: "one tuning for all problems",
    LEAVE_ONE_OUT: "tuned on the other problems",
}
_EVEN, _ODD, _ALL = (0, 2), (1, 2), (0, 1)  # units, as in `Entry.kept`
_ROUNDING = 1e-12  # a difference below this share of the means is none
LEAST_SHARE = 0.001  # of uniform's regret: a smaller share tells more of the horizon than of the learner


class Standings:
    """The ranks of a problem's entries, which are numbered in their order there.

    `values` are shown and ranked, and `losses` are the same as regrets. A mean that is `carried` [learner] by a few
    runs is not tested. The chance of any false difference is `RISK`.
    """

    # These are [learner]: the mean or the quantile, its 95% interval, and the same value as a regret.
    value: Array
    low: Array
    high: Array
    loss: Array
    # These are [learner, learner]: by how much the row is worse than the column, with its 95% interval, and the test.
    difference: Array
    least: Array
    most: Array
    ratio: Array
    p: Array
    apart: Array

    def __init__(self, problem: Problem, values: Array, losses: Array, carried: Array) -> None:
        self.problem = problem
        self.labels = list(problem.entries)
        self.entries = list(problem.entries.values())
        self.losses = losses
        self.carried = carried
        self.count = (~np.isnan(values)).sum(axis=1)
        sign = -1 if problem.measure == "reward" else 1
        if problem.quantile is None:
            self._test_means(values, sign)
        else:
            self._test_quantiles(problem.quantile, sign)
        self.rank = 1 + np.greater.outer(sign * self.value, sign * self.value).sum(axis=1)
        self.order: list[int] = np.argsort(self.rank, kind="stable").tolist()

    @classmethod
    def of(cls, problem: Problem) -> "Standings":
        entries = problem.entries.values()
        values = _stacked([entry.values(problem.measure) for entry in entries])
        losses = _stacked([entry.losses(problem.measure) for entry in entries])
        carried = [problem.quantile is None and entry.is_carried(problem.measure) for entry in entries]
        return cls(problem, values, losses, np.array(carried))

    def _test_means(self, values: Array, sign: int) -> None:
        """Paired t tests, on the units that both learners have."""
        mean, error, _ = mean_and_error(values.T)
        half = student(self.count) * error
        self.value, self.low, self.high = mean, mean - half, mean + half
        self.loss = np.nanmean(self.losses, axis=1)

        self.difference, errors, pairs = _paired(sign * values)
        margin = student(pairs) * errors
        self.least, self.most = self.difference - margin, self.difference + margin
        log_ratio, log_errors = self._log_ratios()
        self.ratio = np.exp(log_ratio)
        effect = np.where(np.isnan(log_ratio), self.difference, log_ratio)
        errors = np.where(np.isnan(log_ratio), errors, log_errors)

        tested = (pairs > 1) & ~np.logical_or.outer(self.carried, self.carried) & (effect != 0)
        tested &= self._is_real(self.difference)
        self.p = _adjusted_p(effect, errors, pairs, tested)
        # The ratios, or the units that both have, may order a pair otherwise than its means do.
        self.apart = (self.p <= RISK) & (np.sign(effect) == np.sign(np.subtract.outer(sign * mean, sign * mean)))

    def _test_quantiles(self, level: float, sign: int) -> None:
        """Two learners differ if their intervals do not meet, at a risk that lets all learners' hold at once.

        A paired test would not do: it speaks of a quantile of the differences, which can have the other sign.
        """
        runs = [entry.runs(self.problem.measure) for entry in self.entries]

        def intervals(risk: float) -> Array:
            return np.array([quantile_interval(own, level, risk) for own in runs]).T

        def differences(risk: float) -> tuple[Array, Array]:
            _, low, high = intervals(risk)
            least = np.subtract.outer(low, high)
            return (least, -least.T) if sign > 0 else (least.T, -least)

        self.value, self.low, self.high = intervals(RISK)
        self.loss = np.array([self.problem.loss(label)[0] for label in self.labels])
        self.difference = np.subtract.outer(sign * self.value, sign * self.value)
        self.least, self.most = differences(RISK / 2)
        least, most = differences(RISK / len(runs))
        self.apart = ((least > 0) | (most < 0)) & self._is_real(self.difference)
        self.p = self.ratio = np.full(self.apart.shape, np.nan)

    def _is_real(self, difference: Array) -> Array:
        return np.abs(difference) > _ROUNDING * np.maximum.outer(np.abs(self.value), np.abs(self.value))

    def _log_ratios(self) -> tuple[Array, Array]:
        """The mean logarithm of row over column, and its standard error. NaN for pairs that are tested by differences.

        Instances differ in scale, so among differences the largest one would drown the others.
        """
        by_ratios = self.problem.unit == "instances" and self.problem.measure != "reward"
        usable = by_ratios & ~(self.losses <= 0).any(axis=1, keepdims=True)
        logs, errors, _ = _paired(np.log(np.where(usable, self.losses, np.nan)))
        return logs, errors

    def tied(self, i: int) -> list[int]:
        """The ranks that learner i cannot be told from."""
        others = [j for j in self.order if j != i and not self.apart[i, j]]
        return np.unique(self.rank[others]).tolist()

    def leaders(self) -> list[int]:
        """The learners down to the first that another beats, beyond the noise or plainly. `optimal` is no rival.

        Those whose own interval does not hold are left out.
        """
        rivals = [i for i in self.order if self.entries[i].name != "optimal"]
        leaders = []
        for place, i in enumerate(rivals):
            if self.carried[i] or np.isnan(self.high[i] - self.low[i]):
                continue
            if any(self.apart[i, j] or self._is_plainly_worse(i, j) for j in rivals[:place]):
                break
            leaders.append(i)
        return leaders

    def _is_plainly_worse(self, i: int, rival: int) -> bool:
        """Whether regret is more than twice a rival's, or higher in every unit that both have.

        A few units prove nothing of others like them, so a test may fail to tell such learners apart.
        """
        excess = self.losses[i] - self.losses[rival]
        excess = excess[~np.isnan(excess)]
        always = excess.size > 0 and (excess > _ROUNDING * abs(self.loss[i])).all()
        return bool(always or self.loss[i] - self.loss[rival] > abs(self.loss[rival]))

    def shares(self) -> Array:
        """[learner]: regret as a share of uniform's, or NaN."""
        if self.problem.measure == SCORE:
            return self.value
        return self.value / (self.problem.scale() if self.problem.measure in REGRETS else math.nan)

    def has_telling_shares(self) -> bool:
        """Whether a scale from optimal to uniform can tell the learners apart. It cannot once one of them is at 0."""
        shares = self.shares()
        learning = [entry.name not in NOT_LEARNING for entry in self.entries]
        return bool(np.isfinite(shares).any() and not (np.abs(shares[learning]) < LEAST_SHARE).any())


def _stacked(rows: Sequence[Array]) -> Array:
    """[learner, unit], from rows that may differ in length."""
    units = max(map(len, rows))
    memory.require(64 * len(rows) * (units + len(rows)), f"a comparison of {len(rows):,} learners")
    return np.array([np.pad(row, (0, units - len(row)), constant_values=np.nan) for row in rows])


def _paired(values: Array) -> Array:
    """[3, learner, learner]: the mean of row minus column, its standard error, and the units that both have."""
    return np.swapaxes([mean_and_error((row - values).T) for row in values], 0, 1)


def _adjusted_p(effect: Array, errors: Array, pairs: Array, tested: Array) -> Array:
    """[learner, learner]: the p-values of Student's t test where it is `tested`, adjusted over all pairs."""
    p = np.ones(effect.shape)
    with np.errstate(divide="ignore", over="ignore"):  # an effect that is the same in every unit has no error
        p[tested] = 2 * special.stdtr(pairs[tested] - 1, -np.abs(effect[tested] / errors[tested]))
    upper = np.triu_indices(len(p), 1)
    p[upper] = p.T[upper] = _holm(p[upper])
    return p


def _holm(p: Array) -> Array:
    """p-values adjusted by Holm's step-down method, which holds under any dependence between the tests."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(p.size, 0, -1)), 1)
    return adjusted


def measure_words(problems: Iterable[Problem]) -> str:
    return " or ".join(sorted({problem.measure.replace("_", " ") for problem in problems}))


def score(problems: Sequence[Problem]) -> tuple[Standings | None, list[str]]:
    """The learners' regret as a share of `uniform`'s, averaged over the problems; and notes on what has no score."""
    if len(problems) < 2:
        return None, []
    if problems[0].measure not in REGRETS or problems[0].quantile is not None:
        return None, ["There is no score over the problems, since only mean regret has one."]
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
    if not labels or len(scaled) < 2:
        return None, notes

    values, yardsticks = [], []
    for problem in scaled:
        rows = [problem.entries[label].values(problem.measure) for label in [*labels, str(problem.uniform())]]
        *own, yardstick = _stacked(rows)
        values.append(np.array(own))
        yardsticks.append(yardstick)
    scores, shares = _scores(values, yardsticks)
    carried = [_has_rare_runs(scaled, label) or carried_by_one(row) for label, row in zip(labels, scores, strict=True)]

    title = f"Score: {measure_words(scaled)} as a share of uniform's, averaged over {len(scaled)} problems"
    widest = next((problem for problem in scaled if problem.unit == "instances"), scaled[0])
    entries = {label: replace(widest.entries[label], chosen="", edges=()) for label in labels}
    return Standings(Problem({}, [title], measure=SCORE, entries=entries), scores, shares, np.array(carried)), notes


def _scores(problems: Sequence[Array], yardsticks: Sequence[Array]) -> tuple[Array, Array]:
    """Twice [learner, unit]: values whose mean is the score and whose spread is its error, and each unit's own score.

    The score is the mean over problems of r = mean(x) / mean(u), for a learner's regret x and the yardstick's u.
    A unit moves r by (x − r·u) / mean(u), to first order. These are added over the problems unit by unit, which
    keeps what their shared streams have in common. Where problems differ in units, they are pooled to the fewest.
    """
    units = min(len(yardstick) for yardstick in yardsticks)
    ratios, moves, shares = [], [], []
    for values, yardstick in zip(problems, yardsticks, strict=True):
        scale = np.nanmean(yardstick)
        ratio = np.nanmean(values, axis=1) / scale
        move = (values - ratio[:, None] * np.where(np.isnan(yardstick), scale, yardstick)) / scale
        ratios.append(ratio)
        moves.append(_pooled(move, units))
        shares.append(_pooled(values / scale, units))
    total = np.mean(moves, axis=0)
    lone = np.isnan(total).all(axis=1)  # no unit is in every problem: a score, but no interval
    total[lone, 0] = 0
    scores = np.mean(ratios, axis=0)[:, None] + total - np.nanmean(total, axis=1, keepdims=True)
    return scores, np.where(lone[:, None], scores, np.mean(shares, axis=0))


def _pooled(values: Array, units: int) -> Array:
    """[learner, units]: the means of every `units`-th value."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % units)), constant_values=np.nan)
    groups = padded.reshape(len(values), -1, units)
    return mean_and_error(groups.swapaxes(0, 1))[0]


def checked_tuning(tune: object) -> str:
    """The way of tuning that `compare`'s argument asks for."""
    if isinstance(tune, str):
        return checks.choice("tune", tune, TUNINGS)
    if not isinstance(tune, bool | np.bool_):
        raise InputError(f'tune must be True, False, "shared" or "leave-one-out", not {checks.shown(tune)}')
    return EACH if tune else NONE


def _grids(problems: Sequence[Problem]) -> dict[str, dict[str, Entry]]:
    """For each learner, an entry for each of its choices of options, by label."""
    found: dict[str, dict[str, Entry]] = {}
    for problem in problems:
        for label, entry in problem.entries.items():
            found.setdefault(entry.learner, {})[label] = entry
    return found


def has_choices(problems: Sequence[Problem]) -> bool:
    return any(len(grid) > 1 for grid in _grids(problems).values())


def tuning_note(way: str, problems: Sequence[Problem]) -> str:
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
    """The problems with one entry for each learner, whose options are chosen on other runs than are reported.

    each           on the even-numbered units of the problem itself. The odd-numbered ones are reported.
    shared         on the even-numbered units of all problems. The odd-numbered ones are reported.
    leave-one-out  on all units of the other models. All of the problem's own units are reported.
    """
    models = np.array([problem.model for problem in problems])
    if way == LEAVE_ONE_OUT and len(set(models)) < 2:
        raise InputError("tune='leave-one-out' chooses on the other models, so it needs at least two; there is one")
    trial, reported = (_ALL, _ALL) if way == LEAVE_ONE_OUT else (_EVEN, _ODD)

    trials = [problem.keeping(trial) for problem in problems]
    found = [replace(problem, entries={}) for problem in problems]
    for learner, grid in _grids(problems).items():
        labels = list(grid)
        edges = [_edges(entry.options, list(grid.values())) for entry in grid.values()]
        rare_runs = [problems[0].quantile is None and _has_rare_runs(problems, label) for label in labels]
        losses = _losses(trials, labels)
        shares = _as_shares(trials, losses)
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
                entry = problem.entries[labels[best]]
                chosen = with_options("", entry.options).removeprefix(":")
                found[i].entries[learner] = replace(entry, kept=reported, chosen=chosen, edges=edges[best])
    return found


def _has_rare_runs(problems: Sequence[Problem], label: str) -> bool:
    return any(problem.entries[label].finals.rare_runs for problem in problems if label in problem.entries)


def _losses(problems: Sequence[Problem], labels: Sequence[str]) -> Array:
    """[problem, choice]: a learner's regret, NaN where it has none."""
    losses = np.full((len(problems), len(labels)), np.nan)
    for i, problem in enumerate(problems):
        for j, label in enumerate(labels):
            if label in problem.entries:
                losses[i, j] = problem.loss(label)[0]
    return losses


def _as_shares(problems: Sequence[Problem], losses: Array) -> Array:
    """The losses [problem, choice] in units that can be added over problems.

    They are shares of uniform's regret, as in the score. In a study without `uniform`, they are shares of the worst
    choice's. A problem without such a yardstick, on which every policy is about as good, counts for nothing.
    """
    yardsticks = np.fmax.reduce(np.abs(losses), axis=1)
    for i, problem in enumerate(problems):
        if problem.uniform() is not None:
            yardsticks[i] = problem.scale()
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
