"""The commands `solve` and `list`."""

import argparse
import inspect
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .. import learners, models
from ..analysis.tables import aligned
from ..exact.evaluation import evaluate
from ..exact.optimum import Solution, solve
from ..inputs import specs
from ..inputs.checks import InputError
from ..io import policy_csv
from ..mdp import notes
from ..mdp.arrays import label
from ..mdp.model import LABELLED, PeriodicMDP
from ..mdp.policies import MISSING
from ..simulation.result import model_notes
from . import flags

_MAX_SHOWN = 20_000


def _policy_table(mdp: PeriodicMDP, best: Solution) -> str:
    if best.policy.size > _MAX_SHOWN:
        return f"The policy has {best.policy.size:,} entries; --out writes it, and --json prints it."
    phases, states, actions = ([label(name) for name in mdp.names(axis)] for axis in LABELLED)
    names = np.where(best.reachable, np.array(actions)[best.policy], "-")
    rows = [["phase \\ state", *states], *([phase, *row] for phase, row in zip(phases, names, strict=True))]
    if mdp.n_states > max(mdp.period, 10):
        rows = [["state \\ phase", *phases], *([state, *row] for state, row in zip(states, names.T, strict=True))]
    return f"optimal policy\n{aligned(rows)}"


def _require_other_file(out: str, sources: Iterable[str | None]) -> None:
    for source in filter(None, sources):
        for path in (source, source.rpartition(":")[0], *re.findall(r"=([^,]+)", source)):  # a spec's files
            if os.path.isfile(path) and os.path.isfile(out) and os.path.samefile(path, out):
                raise InputError(f"--out would overwrite {label(path, 200)}, which this command reads")


def show_solution(options: argparse.Namespace) -> None:
    mdp = models.make(options.model)
    given = None if options.policy is None else evaluate(mdp, options.policy).gain
    best = solve(mdp)
    if options.out is not None:
        _require_other_file(options.out, (options.model, options.policy))
        policy_csv.write(Path(options.out), mdp, np.where(best.reachable, best.policy, MISSING))
    unreachable, transient = int((~best.reachable).sum()), int(best.transient.sum())
    remarks = notes.model_notes(mdp) + model_notes(unreachable, transient)
    # A difference within the solver's own error is none.
    same = given is not None and best.gain - given <= 1e-11 * max(abs(best.gain), abs(given))
    priced = {} if given is None else {"policy_gain": given, "policy_loss": 0.0 if same else best.gain - given}
    if options.json:
        numbers = {"gain": best.gain, "bias_span": best.span, "unreachable": unreachable, "transient": transient}
        tables = {"policy": best.policy.tolist(), "bias": np.where(best.reachable, best.bias, None).tolist()}  # type: ignore[call-overload]
        names = {f"{axis}s": mdp.names(axis) for axis in LABELLED}
        forbidden = {"forbidden": int((~mdp.allowed).sum()), "notes": remarks}
        print(json.dumps(numbers | priced | tables | names | forbidden))
        return
    start = label(mdp.names("state")[mdp.start])
    print(f"period {mdp.period}, {mdp.n_states} states, {mdp.n_actions} actions, start in state {start}")
    print(f"gain       {best.gain:.13g}\nbias span  {best.span:.6g}\n")
    if priced:
        verdict = f"{priced['policy_loss']:.6g} less than the best policy" if not same else "as much as the best policy"
        print(f"{options.policy} earns {given:.13g} a step, {verdict}\n")
    print(_policy_table(mdp, best) if options.out is None else f"wrote the optimal policy to {options.out}")
    for note in remarks:
        print(f"\nNote: {note}")


def show_registries(options: argparse.Namespace) -> None:
    width = max(map(len, (*models.REGISTRY, *learners.REGISTRY)))
    for title, registry in (("Models", models.REGISTRY), ("Learners", learners.REGISTRY)):
        print(f"{title}:")
        for name, target in registry.items():
            print(f"  {name:<{width}} {(inspect.getdoc(target) or '').splitlines()[0]}")
            spelled = [
                f"{option} (required)" if default is inspect.Parameter.empty else f"{option}={specs.spell(default)}"
                for option, default in specs.parameters(target).items()
            ]
            if spelled:
                print(f"{'':<{width + 3}}{', '.join(spelled)}")
        print()
    print("Write options after a colon, as in cosine:period=15 or pucrl2:delta=0.01,radius=phase.")
    print("A model may also be an .npz or .csv file, and your own code is named as package.module:Name.")


def register(add: flags.Add) -> None:
    command = add("solve", show_solution, "a model's optimal gain, bias span and policy")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("--out", metavar="POLICY.csv", help="write the optimal policy to this file")
    command.add_argument("--policy", metavar="POLICY.csv", help="say what this policy earns, against the optimal one")
    command.add_argument("--json", action="store_true", help="print a JSON object")

    add("list", show_registries, "the models and learners, with their options")
