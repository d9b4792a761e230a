"""The commands `run` and `paper`: several learners on a model, as a table, figures and files."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import checks, learners, models, plot, tables
from ..checks import InputError
from ..formats.files import write_csv
from ..intervals import mean_interval
from ..jit import awaits_cache
from ..learners.base import learn
from ..planning.theory import regret_bound
from ..result import CURVES, Result
from ..runs import MAX_SEED
from ..simulation import count_jobs, prepare, simulate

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


def _compile_side_by_side() -> None:
    """Numba compiles on one core, so on the first run ever a second process fills the cache with one learner."""
    code = "import fastpmdp; fastpmdp.simulate('cosine', 'ucrl3', 1, runs=1)"
    with subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL):
        for label in ("pucrl2", "borl"):
            simulate("cosine", label, 1, runs=1)


def paper(options: argparse.Namespace) -> None:
    """Section IV-B: N = 5 and 15, T = 6000, δ = 0.05."""
    prepare("cosine", "pucrl2", 6000, options.runs, 200, "auto")
    out = _folder(options, Path("results", "paper"))
    if count_jobs(options.jobs) > 1 and awaits_cache(learn):
        _compile_side_by_side()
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
