"""What `run` and `paper` print and write about their results."""

from pathlib import Path

from ..analysis import tables
from ..analysis.finals import RUN_COLUMNS, Finals, gap_stands_in
from ..analysis.intervals import mean_interval
from ..analysis.tables import one_line
from ..files import write_csv
from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.notes import notes_on
from ..simulation.parallel import count_jobs
from ..simulation.result import CURVES, Result
from ..simulation.setup import MAX_SEED

RUNS = "runs.csv"


def check_flags(seed: object, jobs: object, out: str | None) -> None:
    """Refuse them before any folder is made."""
    checks.whole("seed", seed, 0, MAX_SEED)
    count_jobs(jobs)
    if out and Path(out, "study.json").exists():
        raise InputError(f"{checks.printable(out, 200)} is a study's folder, whose report would replace {RUNS}")


def write_runs(folder: Path, results: list[Result]) -> None:
    rows = (
        (result.learner, result.settings["period"], result.horizon, *row)
        for result in results
        for row in Finals.of_result(result).records(RUN_COLUMNS)
    )
    write_csv(folder / RUNS, ("learner", "period", "horizon", *RUN_COLUMNS), rows)


def show_table(results: list[Result]) -> None:
    """Learners on one model, at the horizon."""
    first = results[0]
    print(
        f"N = {first.settings['period']}, T = {first.horizon:,}, optimum T·gain = "
        f"{tables.number(first.horizon * first.gain)}; runs: {first.runs}, means ± 95% intervals"
    )
    rows = [["learner", "reward", "regret", "gap regret", "episodes"]]
    for result in results:
        finals = [tables.plus_minus(*mean_interval(result.units(name)[:, -1])) for name in CURVES]
        label = one_line(result.learner) + (" †" if result.carried else "")
        rows.append([label, *finals, f"{result.episodes.mean():,.0f}"])
    print(tables.aligned(rows))
    if not gap_stands_in(map(Finals.of_result, results)):
        print("The bias span is so large that gap regret is no stand-in for regret. Read regret.")
    print(flush=True)


def show_notes(results: list[Result]) -> None:
    for note in notes_on(results):
        print(f"Note: {note}")
