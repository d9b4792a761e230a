"""The commands `run` and `paper`: several learners on a model, as a table, figures and files."""

import argparse
import tempfile
from pathlib import Path

from .. import learners, models
from ..core import checks
from ..core.checks import InputError
from ..core.files import write_csv
from ..core.specs import parse_value
from ..exact.theory import regret_bound
from ..reporting import tables
from ..reporting.intervals import mean_interval
from ..simulation.parallel import count_jobs, prepare, simulate
from ..simulation.result import CURVES, Result
from ..simulation.runs import MAX_SEED
from . import flags

PAPER = ("pucrl2", "ucrl2", "ucrl3", "borl")
PERIODIC = ("pucrlb", "pucrl3", "pklucrl", "ppsrl")


def _folder(options: argparse.Namespace, default: Path) -> Path:
    """Check the remaining flags, and that the output can be written, before any work is done."""
    checks.whole("seed", options.seed, 0, MAX_SEED)
    count_jobs(options.jobs)
    out = Path(options.out) if options.out else default
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"cannot write to the folder {out}: {error.strerror}") from error
    return out


def _write_runs(out: Path, results: list[Result]) -> None:
    rows = (
        (result.learner, result.settings["period"], result.horizon, *row)
        for result in results
        for row in tables.run_rows(vars(result), range(result.runs))
    )
    write_csv(out / "runs.csv", ("learner", "period", "horizon", *tables.RUN_COLUMNS), rows)


def _show(results: list[Result]) -> None:
    first = results[0]
    print(
        f"N = {first.settings['period']}, T = {first.horizon:,}, optimum T·gain = "
        f"{tables.number(first.horizon * first.gain)}; runs: {first.runs}, means ± 95% intervals"
    )
    rows = [["learner", "reward", "regret", "gap regret", "episodes"]]
    for result in results:
        finals = [tables.plus_minus(*mean_interval(getattr(result, name)[:, -1])) for name in CURVES]
        rows.append([result.learner, *finals, f"{result.episodes.mean():,.0f}"])
    print(tables.aligned(rows))
    for note in dict.fromkeys(note for result in results for note in result.notes()):
        print(f"Note: {note}")
    print(flush=True)


def run(options: argparse.Namespace) -> None:
    from .. import plot  # brings in Matplotlib, which other commands do not need

    for label in options.learners:
        learners.make(label)
    mdp = models.make(options.model)
    setups = {
        label: prepare(mdp, label, options.horizon, options.runs, options.checkpoints, options.engine)
        for label in options.learners
    }
    if options.bound:
        regret_bound(mdp, 1)
    taken = [checks.as_whole(path.name.removeprefix("run-")) or 0 for path in Path("results").glob("run-*")]
    out = _folder(options, Path("results", f"run-{max(taken, default=0) + 1}"))

    results = []
    for number, (label, setup) in enumerate(setups.items(), 1):
        arguments = (options.runs, options.seed, options.jobs, options.checkpoints, options.engine)
        results.append(simulate(mdp, label, options.horizon, *arguments))
        results[-1].save(out / f"{number}-{getattr(setup.learner, 'name', 'custom')}.npz")
        _write_runs(out, results)
    _show(results)
    figure, (left, right) = plot.panels(2)
    plot.regret(results, left, log=options.log or options.bound, bound=mdp if options.bound else None)
    plot.reward(results, right)
    plot.save(figure, out / "regret")
    print(f"Wrote to {out}: regret.png, regret.pdf, runs.csv and one .npz per learner")


def paper(options: argparse.Namespace) -> None:
    """Section IV-B: N = 5 and 15, T = 6000, δ = 0.05."""
    from .. import plot

    prepare("cosine", "pucrl2", 6000, options.runs, 200, "auto")
    out = _folder(options, Path("results", "paper"))
    figure, axes = plot.panels(2, sharey=True)
    everything = []
    for ax, period in zip(axes, (5, 15), strict=True):
        mdp = models.cosine(period)
        labels = PAPER + PERIODIC * options.all
        results = [simulate(mdp, label, 6000, options.runs, options.seed, options.jobs) for label in labels]
        _show(results)
        plot.reward(results, ax, labels=[label.upper() for label in labels]).set_title(f"$N = {period}$")
        everything += results
    _write_runs(out, everything)
    plot.save(figure, out / "paper")
    print(f"Wrote to {out}: paper.png, paper.pdf, runs.csv")


def register(add: flags.Add) -> None:
    command = add("paper", paper, "the paper's Figure 2")
    command.add_argument("--all", action="store_true", help="add the other learners that are told the period")
    flags.add_runs(command, "results/paper")

    command = add("run", run, "compare learners on one model")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learners", metavar="LEARNER", nargs="+", help="a spec such as pucrl2:delta=0.01")
    command.add_argument("--horizon", type=parse_value, required=True, metavar="T", help="steps per run, such as 1e7")
    command.add_argument("--engine", default="auto", metavar="E", help="auto (default), step or leap")
    command.add_argument("--checkpoints", type=flags.times, default=200, metavar="C", help="a count, or times: 1e3,1e4")
    command.add_argument("--log", action="store_true", help="draw regret on log axes")
    command.add_argument("--bound", action="store_true", help="add Theorem 1's bound, on log axes")
    flags.add_runs(command, "a new folder results/run-1, results/run-2, ...")
