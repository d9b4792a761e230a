"""The commands `solve` and `list`."""

import argparse
import inspect
import json
from pathlib import Path

import numpy as np

from .. import learners, models, outputs
from ..analysis.tables import aligned
from ..exact.evaluation import evaluate
from ..exact.optimum import Solution, solve
from ..inputs import checks, specs
from ..mdp.arrays import LABELLED, MISSING, label
from ..mdp.model import PeriodicMDP, model_notes, names_of
from ..models.changing import pieces_of
from ..simulation.diagnostics import reach_notes
from . import flags

_MAX_SHOWN = 20_000  # entries of a policy
_MAX_COLUMNS = 10  # with more states, and fewer phases than states, the table is turned
_SOLVER_ERROR = 1e-11  # a smaller relative difference in gain is none


def _policy_table(mdp: PeriodicMDP, best: Solution) -> str:
    if best.policy.size > _MAX_SHOWN:
        return f"The policy has {best.policy.size:,} entries; --out writes it, and --json prints it."
    phases, states, actions = ([label(name) for name in mdp.names(axis)] for axis in LABELLED)
    names = np.where(best.reachable, np.array(actions)[best.policy], "-")
    rows = [["phase \\ state", *states], *([phase, *row] for phase, row in zip(phases, names, strict=True))]
    if mdp.n_states > max(mdp.period, _MAX_COLUMNS):
        rows = [["state \\ phase", *phases], *([state, *row] for state, row in zip(states, names.T, strict=True))]
    return f"optimal policy\n{aligned(rows)}"


def _price(mdp: PeriodicMDP, policy: str, best: Solution) -> dict[str, float]:
    """What a policy file earns a step, and how much less that is than the best."""
    gain = evaluate(mdp, policy).gain
    loss = best.gain - gain
    if loss <= _SOLVER_ERROR * max(abs(best.gain), abs(gain)):
        loss = 0.0
    return {"policy_gain": gain, "policy_loss": loss}


def _notes(mdp: PeriodicMDP, best: Solution) -> list[str]:
    return model_notes(mdp) + reach_notes(int((~best.reachable).sum()), int(best.transient.sum()))


def _as_json(mdp: PeriodicMDP, best: Solution, price: dict[str, float]) -> str:
    bias = best.bias.astype(object)
    bias[~best.reachable] = None
    return json.dumps(
        {
            "gain": best.gain,
            "bias_span": best.span,
            "unreachable": int((~best.reachable).sum()),
            "transient": int(best.transient.sum()),
            **price,
            "policy": best.policy.tolist(),
            "bias": bias.tolist(),
            **{f"{axis}s": mdp.names(axis) for axis in LABELLED},
            "forbidden": int((~mdp.allowed).sum()),
            "notes": _notes(mdp, best),
        }
    )


def show_solution(options: argparse.Namespace) -> None:
    model = models.make(options.model)
    if options.piece is not None:
        pieces = pieces_of(model)
        model = pieces[checks.whole("--piece", options.piece, 0, len(pieces) - 1)]
    mdp = models.unchanging(model, "optimal policy", "fastpmdp solve MODEL --piece k")
    best = solve(mdp)
    price = {} if options.policy is None else _price(mdp, options.policy, best)
    if options.out is not None:
        from ..tables import policy_csv

        out = Path(options.out)
        with outputs.writing(out.parent, [out.name], flags.files_in(options.model, options.policy)) as draft:
            policy_csv.write(draft / out.name, names_of(mdp), np.where(best.reachable, best.policy, MISSING))
    if options.json:
        print(_as_json(mdp, best, price))
        return
    start = label(mdp.names("state")[mdp.start])
    print(f"period {mdp.period}, {mdp.n_states} states, {mdp.n_actions} actions, start in state {start}")
    print(f"gain       {best.gain:.13g}\nbias span  {best.span:.6g}\n")
    if price:
        verdict = f"{price['policy_loss']:.6g} less than" if price["policy_loss"] else "as much as"
        print(f"{options.policy} earns {price['policy_gain']:.13g} a step, {verdict} the best policy\n")
    print(_policy_table(mdp, best) if options.out is None else f"wrote the optimal policy to {options.out}")
    for note in _notes(mdp, best):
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
    command.add_argument("--piece", type=flags.value, metavar="K", help="of a model that changes, counted from 0")
    command.add_argument("--out", metavar="POLICY.csv", help="write the optimal policy to this file")
    command.add_argument("--policy", metavar="POLICY.csv", help="say what this policy earns, against the optimal one")
    command.add_argument("--json", action="store_true", help="print a JSON object")

    add("list", show_registries, "the models and learners, with their options")
