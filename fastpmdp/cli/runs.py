"""The commands `run`, `trace` and `paper`: they simulate, and give tables, figures and files."""

import argparse
import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import learners, models, outputs
from ..analysis import tables
from ..analysis.finals import RUN_COLUMNS, Finals, gap_stands_in
from ..analysis.intervals import mean_interval
from ..analysis.tables import file_name, one_line
from ..arrays import Array
from ..exact.theory import regret_bound
from ..files import check_folder, write_csv
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit import kernels
from ..learners.loop import learn
from ..models.changing import Model
from ..simulation.result import CURVES, Result, load, notes_on
from ..simulation.scheduler import count_jobs
from ..simulation.setup import MAX_RUNS, MAX_SEED
from ..simulation.simulate import beside, prepare, simulate, simulate_prepared
from ..simulation.tracing import Trace, trace
from . import flags

RUNS = "runs.csv"
_SHOWN_EPISODES = 10
_TRACE_FILES = ["episodes.csv", "policies.csv", "result.npz", "trace.png", "trace.pdf"]
_TRACE_LOG = "log.csv"

# The experiment of the paper's Section IV-B
PAPER_PERIODS = (5, 15)
PAPER_HORIZON = 6000
PAPER_LEARNERS = ("pucrl2", "ucrl2", "ucrl3", "borl")
FURTHER_LEARNERS = ("pucrlb", "pucrl3", "pklucrl", "ppsrl:rule=doubling")  # PSRL with its published rule


def _check_flags(seed: object, jobs: object, out: str | None) -> None:
    """Refuse them before any folder is made."""
    checks.whole("seed", seed, 0, MAX_SEED)
    count_jobs(jobs)
    if out and Path(out, "study.json").exists():
        raise InputError(f"{checks.printable(out, 200)} is a study's folder, whose report has its own {RUNS}")


def _write_runs(folder: Path, results: list[Result]) -> None:
    rows = (
        (result.learner, result.settings["period"], result.horizon, *row)
        for result in results
        for row in Finals.of_result(result).records(RUN_COLUMNS)
    )
    write_csv(folder / RUNS, ("learner", "period", "horizon", *RUN_COLUMNS), rows)


def _show_table(results: list[Result]) -> None:
    """Learners on one model, at the horizon."""
    first = results[0]
    optimum = tables.with_margin(first.horizon * first.gain, math.nan, tables.DIGITS)
    sizes = f"N = {first.settings['period']}, T = {tables.short(first.horizon)}"
    print(f"{sizes}, optimum T·gain = {optimum}; runs: {first.runs}, means ± 95% intervals")
    rows = [["learner", "reward", "regret", "gap regret", "episodes"]]
    for result in results:
        means = [mean_interval(result.units(name)[:, -1]) for name in CURVES]
        finals = [tables.with_margin(float(mean), float(half), tables.DIGITS) for mean, half in means]
        label = one_line(result.learner) + (" †" if result.carried else "")
        rows.append([label, *finals, f"{result.episodes.mean():,.0f}"])
    if any(result.restarts.any() for result in results):
        restarts = ["restarts", *(tables.number(result.restarts.mean()) for result in results)]
        rows = [[*row, cell] for row, cell in zip(rows, restarts, strict=True)]
    print(tables.aligned(rows))
    if not gap_stands_in(map(Finals.of_result, results)):
        print("The bias span is so large that gap regret is no stand-in for regret. Read regret.")
    print(flush=True)


def _show_notes(results: list[Result]) -> None:
    for note in notes_on(results):
        print(f"Note: {note}")


def _result_file(number: int, label: str) -> str:
    """The file for a learner's result, named for a built-in learner or for the class in "module:Class:options"."""
    first, _, rest = (part.strip() for part in label.partition(":"))
    name = first.lower() if first.lower() in learners.REGISTRY else rest.partition(":")[0]
    return f"{number}-{file_name(name)}.npz"


def _earlier_results(out: Path) -> list[str]:
    """The files that an earlier call wrote for its first learner, its second, and so on."""
    found: list[str] = []
    for number in range(1, len(list(out.glob("*.npz"))) + 1):
        for path in out.glob(f"{number}-*.npz"):
            with contextlib.suppress(InputError):  # not a result, and so the user's own
                if path.name == _result_file(number, load(path).learner):
                    found.append(path.name)
        if len(found) < number:
            break
    return found


def _new_folder() -> Path:
    check_folder("results")
    return outputs.numbered_folder(Path("results"), "run-")


def _draw(stem: Path, results: list[Result], log: bool, bound: Model | None) -> None:
    from .. import plot
    from ..plot.canvas import glyph_notes

    figure, (left, right) = plot.panels(2)
    plot.regret(results, left, log=log, bound=bound)
    plot.reward(results, right)
    with glyph_notes() as notes:
        plot.save(figure, stem)
    for note in notes:
        print(f"Note: {note}")


def run(options: argparse.Namespace) -> None:
    _check_flags(options.seed, options.jobs, options.out)
    history = flags.history(options)
    made = {label: learners.make(label) for label in options.learners}
    mdp = models.make(options.model)
    settings = (options.horizon, options.runs, options.checkpoints, options.engine, history)
    setups = {label: prepare(mdp, learner, *settings) for label, learner in made.items()}
    if options.bound:
        regret_bound(mdp, 1)  # refused now, and not after the runs, if the model has none

    out = Path(options.out) if options.out else _new_folder()
    files = {label: _result_file(number, label) for number, label in enumerate(made, 1)}
    names = [*files.values(), RUNS, "regret.png", "regret.pdf"]
    inputs = flags.files_in(options.model, options.history, *made)
    with outputs.writing(out, names, inputs, _earlier_results(out)) as draft:
        results = []
        for label, file in files.items():
            results.append(simulate_prepared(setups.pop(label), label, int(options.runs), options.seed, options.jobs))
            results[-1].save(draft / file)
            _write_runs(draft, results)
        _show_table(results)
        _show_notes(results)
        _draw(draft / "regret", results, options.log or options.bound, mdp if options.bound else None)
    print(f"Wrote to {out}: regret.png, regret.pdf, {RUNS} and one .npz per learner")


def _policy_rows(run: Trace, mdp: Model) -> Iterator[tuple[object, ...]]:
    """The first policy, and then only the (phase, state) that an episode changed."""
    states = mdp.names("state")
    actions = mdp.names("action")
    previous = np.empty(0)
    for episode, policy in enumerate(run.policies):
        chances = policy if policy.ndim == 3 else np.eye(mdp.n_actions)[policy]  # [M, S, A]
        listed = chances > 0
        if chances.shape == previous.shape:
            listed &= (chances != previous).any(axis=2, keepdims=True)
        phases = mdp.names("phase") if len(policy) == mdp.period else range(len(policy))
        for m, s, a in np.argwhere(listed):
            yield episode, phases[m], states[s], actions[a], float(chances[m, s, a])
        previous = chances


def _log_rows(log: dict[str, Array], mdp: Model) -> Iterator[tuple[object, ...]]:
    states = mdp.names("state")
    actions = mdp.names("action")
    for step, state, action, reward, next_state in zip(*log.values(), strict=True):
        yield int(step), states[state], actions[action], float(reward), states[next_state]


def _episode_rows(run: Trace) -> list[tuple[float, ...]]:
    return list(zip(*(column.tolist() for column in run.columns().values()), strict=True))


def _write_trace(folder: Path, run: Trace, mdp: Model) -> None:
    from .. import plot

    write_csv(folder / "episodes.csv", list(run.columns()), _episode_rows(run))
    write_csv(folder / "policies.csv", ("episode", "phase", "state", "action", "probability"), _policy_rows(run, mdp))
    if run.log is not None:
        write_csv(folder / _TRACE_LOG, list(run.log), _log_rows(run.log, mdp))
    run.result.save(folder / "result.npz")
    figure, (ax,) = plot.panels(1)
    plot.trace(run, ax)
    plot.save(figure, folder / "trace")


def _show_episodes(run: Trace) -> None:
    rows = _episode_rows(run)
    print(f"{len(rows):,} episodes; optimal gain {run.result.gain:.6g}. The last ones:")
    last = [[f"{x:,}" if isinstance(x, int) else f"{x:.6g}" for x in row] for row in rows[-_SHOWN_EPISODES:]]
    print(tables.aligned([list(run.columns()), *last], left=0))
    _show_notes([run.result])


def run_trace(options: argparse.Namespace) -> None:
    out = Path(options.out)
    names = [*_TRACE_FILES, _TRACE_LOG] if options.log else _TRACE_FILES
    inputs = flags.files_in(options.model, options.learner, options.history)
    outputs.check(out, names, inputs)
    mdp = models.make(options.model)
    run = trace(
        mdp,
        options.learner,
        options.horizon,
        run=options.run,
        seed=options.seed,
        checkpoints=options.checkpoints,
        engine=options.engine,
        log=options.log,
        history=flags.history(options),
    )
    _show_episodes(run)
    # An earlier trace's log must not pass for this one's.
    earlier = [_TRACE_LOG] if (out / "episodes.csv").exists() else []
    with outputs.writing(out, names, inputs, earlier) as draft:
        _write_trace(draft, run, mdp)
    print(f"Wrote to {out}: {', '.join(names)}")


def _compile_side_by_side() -> None:
    """Numba compiles on one core, so on the first run ever a second process takes one of the learners."""
    if kernels.is_cold(learn):
        with beside("fp.simulate('cosine', 'ucrl3', 1, runs=1)"):
            for label in ("pucrl2", "borl"):
                simulate("cosine", label, 1, runs=1)


def paper(options: argparse.Namespace) -> None:
    from .. import plot

    checks.whole("runs", options.runs, 1, MAX_RUNS)
    _check_flags(options.seed, options.jobs, options.out)
    out = Path(options.out or "results/paper")
    labels = PAPER_LEARNERS + FURTHER_LEARNERS if options.all else PAPER_LEARNERS
    legend = [label.partition(":")[0].upper() for label in labels]
    with outputs.writing(out, ["paper.png", "paper.pdf", RUNS]) as draft:
        if count_jobs(options.jobs) > 1:
            _compile_side_by_side()
        figure, axes = plot.panels(len(PAPER_PERIODS), sharey=True)
        everything = []
        for ax, period in zip(axes, PAPER_PERIODS, strict=True):
            mdp = models.cosine(period)
            results = [
                simulate(mdp, label, PAPER_HORIZON, options.runs, options.seed, options.jobs) for label in labels
            ]
            _show_table(results)
            plot.reward(results, ax, labels=legend).set_title(f"$N = {period}$")
            everything += results
        _show_notes(everything)
        _write_runs(draft, everything)
        plot.save(figure, draft / "paper")
    print(f"Wrote to {out}: paper.png, paper.pdf, {RUNS}")


def register(add: flags.Add) -> None:
    command = add("run", run, "compare learners on one model")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learners", metavar="LEARNER", nargs="+", help=flags.LEARNER)
    flags.add_simulation(command)
    command.add_argument("--log", action="store_true", help="draw regret on log axes")
    command.add_argument("--bound", action="store_true", help="add Theorem 1's bound, on log axes")
    flags.add_runs(command, "a new folder results/run-1, results/run-2, ...")

    command = add("trace", run_trace, "look inside one run")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learner", metavar="LEARNER", help=flags.LEARNER)
    flags.add_simulation(command)
    command.add_argument("--run", type=flags.value, default=0, metavar="I", help="which run, from 0 (default: 0)")
    flags.add_seed(command)
    command.add_argument("--log", action="store_true", help="also write every step; the run is then stepped")
    command.add_argument("--out", required=True, metavar="DIR", help="where to write")

    command = add("paper", paper, "the paper's Figure 2")
    command.add_argument("--all", action="store_true", help="add the other learners that are told the period")
    flags.add_runs(command, "results/paper")
