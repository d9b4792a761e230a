"""The command `backtest`."""

import argparse
from pathlib import Path

from .. import files, outputs
from ..backtesting import run
from ..backtesting.result import Backtest
from . import flags

FILES = ["backtest.txt", "backtest.png", "backtest.pdf", "policy.csv", "replay.csv"]
MODEL = "model.npz"  # only on request, since it can take 100 MB


def backtest(options: argparse.Namespace) -> None:
    from .. import plot

    folder = Path(options.out or Path("results", f"backtest-{Path(options.series).stem}"))
    inputs = flags.files_in(options.series)
    names = [*FILES, MODEL] if options.save_model else FILES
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

    with outputs.writing(folder, names, inputs, earlier=[MODEL]) as draft:
        (draft / "backtest.txt").write_text(f"{_heading(options, test)}\n\n{table}\n\n{_trials(test)}\n", "utf-8")
        test.save_policy(draft / "policy.csv")
        files.write_csv(draft / "replay.csv", list(test.log), test.log.itertuples(index=False))
        _, (ax,) = plot.panels(1)
        plot.save(plot.backtest(test, ax), draft / "backtest")
        if options.save_model:
            test.model.save(draft / MODEL)
    print(f"\nWrote to {folder}: {', '.join(names)}")


def _heading(options: argparse.Namespace, test: Backtest) -> str:
    time = test.log["time"]
    return (
        f"{options.device} on {options.series}, with refit={options.refit}\n"
        f"Tested from {time.iloc[0]} to {time.iloc[-1]}"
    )


def _trials(test: Backtest) -> str:
    return f"The candidates, on the second half of the training rows\n{test.trials.to_string(index=False)}"


def register(add: flags.Add) -> None:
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
