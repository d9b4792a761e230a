"""The commands `solve` and `list`."""

import argparse
import inspect
import json

import numpy as np

from .. import learners, models
from ..core import specs
from ..exact.optimum import solve
from ..reporting.tables import aligned
from ..simulation.result import model_notes
from . import flags

_MAX_SHOWN = 20_000


def show_solution(options: argparse.Namespace) -> None:
    mdp = models.make(options.model)
    best = solve(mdp)
    phases, states, actions = (mdp.names(axis) for axis in ("phase", "state", "action"))
    unreachable, transient = int((~best.reachable).sum()), int(best.transient.sum())
    if options.json:
        numbers = {"gain": best.gain, "bias_span": best.span, "unreachable": unreachable, "transient": transient}
        tables = {"policy": best.policy.tolist(), "bias": np.where(best.reachable, best.bias, None).tolist()}  # type: ignore[call-overload]
        print(json.dumps(numbers | tables | {"phases": phases, "states": states, "actions": actions}))
        return
    print(f"period {mdp.period}, {mdp.n_states} states, {mdp.n_actions} actions, start in state {states[mdp.start]}")
    print(f"gain       {best.gain:.13g}\nbias span  {best.span:.6g}\n")
    if best.policy.size > _MAX_SHOWN:
        print(f"The policy has {best.policy.size:,} entries; --json prints it.")
    else:
        names = np.where(best.reachable, np.array(actions)[best.policy], "-")
        rows = [["phase \\ state", *states], *([phase, *row] for phase, row in zip(phases, names, strict=True))]
        if mdp.n_states > max(mdp.period, 10):
            rows = [["state \\ phase", *phases], *([state, *row] for state, row in zip(states, names.T, strict=True))]
        print(f"optimal policy\n{aligned(rows)}")
    for note in model_notes(unreachable, transient):
        print(f"\nNote: {note}")


def show_registries(options: argparse.Namespace) -> None:
    for title, registry in (("Models", models.REGISTRY), ("Learners", learners.REGISTRY)):
        print(f"{title}:")
        for name, target in registry.items():
            print(f"  {name:<10} {(inspect.getdoc(target) or '').splitlines()[0]}")
            spelled = [
                f"{option} (required)" if default is inspect.Parameter.empty else f"{option}={specs.spell(default)}"
                for option, default in specs.parameters(target).items()
            ]
            if spelled:
                print(f"{'':<13}{', '.join(spelled)}")
        print()
    print("Write options after a colon, as in cosine:period=15 or pucrl2:delta=0.01,radius=phase.")
    print("A model may also be an .npz or .csv file, and your own code is named as package.module:Name.")


def register(add: flags.Add) -> None:
    command = add("solve", show_solution, "a model's optimal gain, bias span and policy")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("--json", action="store_true", help="print a JSON object")

    add("list", show_registries, "the models and learners, with their options")
