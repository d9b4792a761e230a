"""The command `paper`: the experiment of the paper's Section IV-B, and its Figure 2."""

import argparse
from pathlib import Path

from .. import models, outputs
from ..inputs import checks
from ..jit import cache
from ..learners.loop import learn
from ..simulation.parallel import count_jobs, simulate
from ..simulation.setup import MAX_RUNS
from ..simulation.warming import beside
from . import flags
from .results import RUNS, check_flags, show_notes, show_table, write_runs

PERIODS = (5, 15)
HORIZON = 6000
LEARNERS = ("pucrl2", "ucrl2", "ucrl3", "borl")
OTHERS = ("pucrlb", "pucrl3", "pklucrl", "ppsrl:rule=doubling")  # PSRL with its published rule


def _compile_side_by_side() -> None:
    """Numba compiles on one core, so on the first run ever a second process takes one of the learners."""
    if cache.is_cold(learn):
        with beside("fp.simulate('cosine', 'ucrl3', 1, runs=1)"):
            for label in ("pucrl2", "borl"):
                simulate("cosine", label, 1, runs=1)


def paper(options: argparse.Namespace) -> None:
    from .. import plot

    checks.whole("runs", options.runs, 1, MAX_RUNS)
    check_flags(options.seed, options.jobs, options.out)
    out = Path(options.out or "results/paper")
    labels = LEARNERS + OTHERS if options.all else LEARNERS
    legend = [label.partition(":")[0].upper() for label in labels]
    with outputs.writing(out, ["paper.png", "paper.pdf", RUNS]) as draft:
        if count_jobs(options.jobs) > 1:
            _compile_side_by_side()
        figure, axes = plot.panels(len(PERIODS), sharey=True)
        everything = []
        for ax, period in zip(axes, PERIODS, strict=True):
            mdp = models.cosine(period)
            results = [simulate(mdp, label, HORIZON, options.runs, options.seed, options.jobs) for label in labels]
            show_table(results)
            plot.reward(results, ax, labels=legend).set_title(f"$N = {period}$")
            everything += results
        show_notes(everything)
        write_runs(draft, everything)
        plot.save(figure, draft / "paper")
    print(f"Wrote to {out}: paper.png, paper.pdf, {RUNS}")


def register(add: flags.Add) -> None:
    command = add("paper", paper, "the paper's Figure 2")
    command.add_argument("--all", action="store_true", help="add the other learners that are told the period")
    flags.add_runs(command, "results/paper")
