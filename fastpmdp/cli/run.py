"""The command `run`: several learners on one model, as a table, a figure and files."""

import argparse
import contextlib
from pathlib import Path

from .. import learners, models, outputs
from ..analysis.tables import file_name
from ..exact.theory import regret_bound
from ..files import check_folder
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP
from ..simulation.parallel import prepare, simulate_prepared
from ..simulation.result import Result, load
from . import flags
from .results import RUNS, check_flags, show_notes, show_table, write_runs


def _file(number: int, label: str) -> str:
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
                if path.name == _file(number, load(path).learner):
                    found.append(path.name)
        if len(found) < number:
            break
    return found


def _new_folder() -> Path:
    check_folder("results")
    return outputs.numbered_folder(Path("results"), "run-")


def _draw(stem: Path, results: list[Result], log: bool, bound: PeriodicMDP | None) -> None:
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
    check_flags(options.seed, options.jobs, options.out)
    history = flags.history(options)
    made = {label: learners.make(label) for label in options.learners}
    mdp = models.make(options.model)
    settings = (options.horizon, options.runs, options.checkpoints, options.engine, history)
    setups = {label: prepare(mdp, learner, *settings) for label, learner in made.items()}
    if options.bound:
        regret_bound(mdp, 1)  # refused now, and not after the runs, if the model has none

    out = Path(options.out) if options.out else _new_folder()
    files = {label: _file(number, label) for number, label in enumerate(made, 1)}
    names = [*files.values(), RUNS, "regret.png", "regret.pdf"]
    inputs = flags.files_in(options.model, options.history, *made)
    with outputs.writing(out, names, inputs, _earlier_results(out)) as draft:
        results = []
        for label, file in files.items():
            results.append(simulate_prepared(setups.pop(label), label, int(options.runs), options.seed, options.jobs))
            results[-1].save(draft / file)
            write_runs(draft, results)
        show_table(results)
        show_notes(results)
        _draw(draft / "regret", results, options.log or options.bound, mdp if options.bound else None)
    print(f"Wrote to {out}: regret.png, regret.pdf, {RUNS} and one .npz per learner")


def register(add: flags.Add) -> None:
    command = add("run", run, "compare learners on one model")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learners", metavar="LEARNER", nargs="+", help=flags.LEARNER)
    flags.add_simulation(command)
    command.add_argument("--log", action="store_true", help="draw regret on log axes")
    command.add_argument("--bound", action="store_true", help="add Theorem 1's bound, on log axes")
    flags.add_runs(command, "a new folder results/run-1, results/run-2, ...")
