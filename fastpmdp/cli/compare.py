"""The commands `run` and `paper`: several learners on a model, as a table, figures and files."""

import argparse
import contextlib
import csv
import tempfile
from pathlib import Path

from .. import learners, models
from ..analysis import tables
from ..analysis.intervals import mean_interval
from ..analysis.labels import file_name, one_line
from ..exact.theory import regret_bound
from ..inputs import checks
from ..inputs.checks import InputError
from ..inputs.specs import parse_value
from ..io.files import as_text, write_csv
from ..jit import cache
from ..learners.base import learn
from ..simulation.parallel import count_jobs, prepare, simulate
from ..simulation.result import CURVES, Result, load
from ..simulation.runs import MAX_SEED
from ..simulation.warming import beside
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


def _file(number: int, label: str) -> str:
    """The file for a learner's result, named for a built-in learner or for the class in "module:Class:options"."""
    first, _, rest = (part.strip() for part in label.partition(":"))
    return f"{number}-{file_name(first.lower() if first.lower() in learners.REGISTRY else rest.partition(':')[0])}.npz"


def _earlier(out: Path) -> list[Path]:
    """What the last call wrote into `out`. A result counts only if `runs.csv` lists its learner under its number."""
    labels: dict[str, None] = {}
    with (
        contextlib.suppress(OSError, ValueError, csv.Error),
        open(out / "runs.csv", encoding="utf-8-sig", newline="") as file,
    ):
        labels = dict.fromkeys(row.get("learner") or "" for row in csv.DictReader(file))
    found = []
    for number, label in enumerate(labels, 1):
        for path in {out / _file(number, label), out / f"{number}-custom.npz"}:  # the name that 0.1.0 gave users' own
            with contextlib.suppress(InputError, OSError):
                if as_text(load(path).learner) == label:
                    found.append(path)
    return [*found, out / "regret.png", out / "regret.pdf"] if found else []


def _show(results: list[Result]) -> None:
    first = results[0]
    print(
        f"N = {first.settings['period']}, T = {first.horizon:,}, optimum T·gain = "
        f"{tables.number(first.horizon * first.gain)}; runs: {first.runs}, means ± 95% intervals"
    )
    rows = [["learner", "reward", "regret", "gap regret", "episodes"]]
    for result in results:
        finals = [tables.plus_minus(*mean_interval(getattr(result, name)[:, -1])) for name in CURVES]
        rows.append([one_line(result.learner), *finals, f"{result.episodes.mean():,.0f}"])
    print(tables.aligned(rows))
    for note in dict.fromkeys(note for result in results for note in result.notes()):
        print(f"Note: {note}")
    print(flush=True)


def run(options: argparse.Namespace) -> None:
    from .. import plot
    from ..plot.canvas import glyph_notes

    for label in options.learners:
        learners.make(label)
    mdp = models.make(options.model)
    labels = list(dict.fromkeys(options.learners))
    for label in labels:
        prepare(mdp, label, options.horizon, options.runs, options.checkpoints, options.engine, options.history)
    if options.bound:
        regret_bound(mdp, 1)
    taken = [checks.as_whole(path.name.removeprefix("run-")) or 0 for path in Path("results").glob("run-*")]
    out = _folder(options, Path("results", f"run-{max(taken, default=0) + 1}"))

    results, stale = [], set(_earlier(out))
    for number, label in enumerate(labels, 1):
        arguments = (options.runs, options.seed, options.jobs, options.checkpoints, options.engine)
        results.append(simulate(mdp, label, options.horizon, *arguments, history=options.history))
        results[-1].save(path := out / _file(number, label))
        for old in stale:  # only now that there is something in their place
            if old.exists() and not old.samefile(path):
                old.unlink()
        stale.clear()
        _write_runs(out, results)
    _show(results)
    figure, (left, right) = plot.panels(2)
    plot.regret(results, left, log=options.log or options.bound, bound=mdp if options.bound else None)
    plot.reward(results, right)
    with glyph_notes() as notes:
        plot.save(figure, out / "regret")
    for note in notes:
        print(f"Note: {note}")
    print(f"Wrote to {out}: regret.png, regret.pdf, runs.csv and one .npz per learner")


def paper(options: argparse.Namespace) -> None:
    """Section IV-B: N = 5 and 15, T = 6000, δ = 0.05."""
    from .. import plot

    prepare("cosine", "pucrl2", 6000, options.runs, 200, "auto")
    out = _folder(options, Path("results", "paper"))
    if count_jobs(options.jobs) > 1 and cache.is_cold(learn):
        with beside("fp.simulate('cosine', 'ucrl3', 1, runs=1)"):
            for label in ("pucrl2", "borl"):
                simulate("cosine", label, 1, runs=1)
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
    command.add_argument("--history", metavar="LOG", help="a CSV log of steps, from whose counts the learners start")
    command.add_argument("--log", action="store_true", help="draw regret on log axes")
    command.add_argument("--bound", action="store_true", help="add Theorem 1's bound, on log axes")
    flags.add_runs(command, "a new folder results/run-1, results/run-2, ...")
