"""The commands `estimate`, `judge` and `backtest`. They import their work when they run, since it needs pandas."""

import argparse
from pathlib import Path

from .. import files, outputs
from ..inputs.checks import InputError
from . import flags

_BACKTEST_FILES = ["backtest.txt", "backtest.png", "backtest.pdf", "policy.csv", "replay.csv"]
_LAST_FIT = "model.npz"  # only on request, since it can take 100 MB


def estimate(options: argparse.Namespace) -> None:
    from .. import plot
    from ..logs.estimation import estimate_model

    out = Path(options.out)
    if out.suffix.lower() not in (".csv", ".npz"):
        raise InputError(f"--out {out}: a model file must end in .npz or .csv")
    picture = f"{out.stem}-evidence"
    names = [out.name, f"{picture}.png", f"{picture}.pdf"]
    inputs = flags.files_in(options.log)
    outputs.check(out.parent, names, inputs)

    reading = flags.reading(options)
    found = estimate_model(options.log, options.period, options.max_period, share=options.share, **reading)
    model = found.model
    with outputs.writing(out.parent, names, inputs) as draft:
        model.save(draft / out.name)
        _, (ax,) = plot.panels(1)
        plot.save(plot.evidence(found, ax), draft / picture)

    length = f" of {found.every}" if found.every else ""
    print(f"period {model.period}, {model.n_states} states, {model.n_actions} actions", end=", ")
    print(f"from {found.visits.sum():,} steps{length}")
    print(f"Wrote the model to {out}, and the evidence for each period to {out.with_name(picture)}.png and .pdf")
    notes = found.notes()
    if found.held_out is None:
        print("\nThe log is too short to try a policy on steps that it was not fitted to.")
    else:
        print(f"\nHeld out: the best policy of the log's first half, on the second half.\n{found.held_out}")
        notes += [f"Held out: {note}" for note in found.held_out.notes()]
    for note in notes:
        print(f"\nNote: {note}")


def judge(options: argparse.Namespace) -> None:
    from ..logs import off_policy

    found = off_policy.judge(options.log, options.policy, options.period, **flags.reading(options))
    print(found)
    for note in found.notes():
        print(f"\nNote: {note}")


def backtest(options: argparse.Namespace) -> None:
    from .. import plot
    from ..backtesting import run

    folder = Path(options.out or Path("results", f"backtest-{Path(options.series).stem}"))
    inputs = flags.files_in(options.series)
    names = [*_BACKTEST_FILES, _LAST_FIT] if options.save_model else _BACKTEST_FILES
    outputs.check(folder, names, inputs)
    test = run.backtest(
        options.series,
        options.device,
        options.test_from,
        options.column,
        options.period,
        options.refit,
        **flags.reading(options),
    )
    table = "\n\n".join([str(test), *(f"Note: {note}" for note in test.notes())])
    print(table)

    first, last = test.log["time"].iloc[[0, -1]]
    heading = f"{options.device} on {options.series}, with refit={options.refit}\nTested from {first} to {last}"
    trials = f"The candidates, on the second half of the training rows\n{test.trials.to_string(index=False)}"
    with outputs.writing(folder, names, inputs, earlier=[_LAST_FIT]) as draft:
        (draft / "backtest.txt").write_text(f"{heading}\n\n{table}\n\n{trials}\n", "utf-8")
        test.save_policy(draft / "policy.csv")
        files.write_csv(draft / "replay.csv", list(test.log), test.log.itertuples(index=False))
        _, (ax,) = plot.panels(1)
        plot.save(plot.backtest(test, ax), draft / "backtest")
        if options.save_model:
            test.model.save(draft / _LAST_FIT)
    print(f"\nWrote to {folder}: {', '.join(names)}")


def register(add: flags.Add) -> None:
    command = add("estimate", estimate, "find the period of a log of steps, and count a model from it")
    command.add_argument("log", metavar="LOG", help="a CSV, Excel or Parquet file with states, actions and rewards")
    command.add_argument("--out", required=True, metavar="MODEL", help="the model to write, as .csv or .npz")
    command.add_argument("--period", type=flags.value, metavar="N", help="the period (default: found from the log)")
    command.add_argument("--max-period", type=flags.value, metavar="K", help="the longest period to consider")
    command.add_argument("--share", action="store_true", help="let phases borrow the steps of their neighbours")
    flags.add_reading(command)

    command = add("judge", judge, "say what a policy would earn, by a log that it was not fitted to")
    command.add_argument("log", metavar="LOG", help="a CSV, Excel or Parquet file with states, actions and rewards")
    command.add_argument("--policy", required=True, metavar="POLICY.csv", help="the policy file")
    period = "the period by which steps are told apart (default: from the policy and the log)"
    command.add_argument("--period", type=flags.value, metavar="N", help=period)
    flags.add_reading(command)

    command = add("backtest", backtest, "fit a policy to a series of prices or demands, and try it on later rows")
    command.add_argument("series", metavar="SERIES", help="a CSV, Excel or Parquet file of times and values")
    command.add_argument("device", metavar="DEVICE", help="a spec such as storage:capacity=4, inventory or module:name")
    command.add_argument("--test-from", metavar="DATE", help="where the test rows begin (default: the last third)")
    command.add_argument("--column", metavar="C", help="the column of values, if there are several")
    command.add_argument("--period", type=flags.value, metavar="N", help="in steps (default: a week, or 12 months)")
    refit = "after how many periods to fit again (default: 1; inf fits once)"
    command.add_argument("--refit", type=flags.value, default=1, metavar="R", help=refit)
    command.add_argument("--out", metavar="DIR", help="where to write (default: results/backtest-SERIES)")
    command.add_argument("--save-model", action="store_true", help="also write the last fit, to run learners on")
    flags.add_reading(command)
