"""The command `estimate`."""

import argparse
from pathlib import Path

from ..data.estimation import estimate_model
from ..inputs import specs
from ..inputs.checks import InputError
from . import flags


def estimate(options: argparse.Namespace) -> None:
    from ..plot import canvas, estimates

    out = Path(options.out)
    if out.suffix.lower() not in (".csv", ".npz"):
        raise InputError(f"--out {out}: a model file must end in .npz or .csv")
    if not out.parent.is_dir():
        raise InputError(f"--out {out}: there is no folder {out.parent}")
    if out.exists() and Path(options.log).exists() and out.samefile(options.log):
        raise InputError(f"--out {out} is the log itself, which would be lost; choose another name")
    found = estimate_model(options.log, options.period, options.max_period, options.every)
    model = found.model
    model.save(out)
    figure, (ax,) = canvas.panels(1)
    estimates.evidence(found, ax)
    canvas.save(figure, stem := out.with_name(f"{out.stem}-evidence"))

    length = f" of {found.every}" if found.every else ""
    print(f"period {model.period}, {model.n_states} states, {model.n_actions} actions", end=", ")
    print(f"from {found.visits.sum():,} steps{length}")
    print(f"Wrote the model to {out}, and the evidence for each period to {stem}.png and .pdf")
    for note in found.notes():
        print(f"\nNote: {note}")


def register(add: flags.Add) -> None:
    command = add("estimate", estimate, "find the period of a log of steps, and count a model from it")
    command.add_argument("log", metavar="LOG", help="a CSV file with the columns state, action and reward")
    command.add_argument("--out", required=True, metavar="MODEL", help="the model to write, as .csv or .npz")
    command.add_argument(
        "--period", type=specs.parse_value, default="unknown", metavar="N", help="the period, if known"
    )
    command.add_argument("--max-period", type=specs.parse_value, metavar="K", help="the longest period to consider")
    command.add_argument("--every", metavar="1h", help="the length of a step (default: the times' usual spacing)")
