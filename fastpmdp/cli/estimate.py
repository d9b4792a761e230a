"""The command `estimate`."""

import argparse
from pathlib import Path

from .. import outputs
from ..inputs.checks import InputError
from ..logs.estimation import estimate_model
from . import flags


def estimate(options: argparse.Namespace) -> None:
    from .. import plot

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


def register(add: flags.Add) -> None:
    command = add("estimate", estimate, "find the period of a log of steps, and count a model from it")
    command.add_argument("log", metavar="LOG", help="a CSV, Excel or Parquet file with states, actions and rewards")
    command.add_argument("--out", required=True, metavar="MODEL", help="the model to write, as .csv or .npz")
    command.add_argument("--period", type=flags.value, metavar="N", help="the period (default: found from the log)")
    command.add_argument("--max-period", type=flags.value, metavar="K", help="the longest period to consider")
    command.add_argument("--share", action="store_true", help="let phases borrow the steps of their neighbours")
    flags.add_reading(command)
