"""The command `trace`: one run's episodes, and on request its steps, as tables and a figure."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import models
from ..analysis import tables
from ..inputs.specs import parse_value
from ..io.files import check_folder, write_csv
from ..mdp.model import PeriodicMDP
from ..simulation.parallel import prepare
from ..simulation.tracing import Trace, trace
from . import flags

_SHOWN = 10


def _policy_rows(run: Trace, mdp: PeriodicMDP) -> Iterator[tuple[object, ...]]:
    """The first policy, and then only the (phase, state) that an episode changed."""
    states, actions, last = mdp.names("state"), mdp.names("action"), np.empty(0)
    for k, policy in enumerate(run.policies):
        weights = policy if policy.ndim == 3 else 1.0 * (policy[..., None] == np.arange(mdp.n_actions))
        changed = (weights != last).any(axis=2, keepdims=True) if last.shape == weights.shape else True
        phases, last = mdp.names("phase") if len(policy) == mdp.period else range(len(policy)), weights
        for m, s, a in np.argwhere(changed & (weights > 0)):
            yield k, phases[m], states[s], actions[a], float(weights[m, s, a])


def _log_rows(log: dict[str, np.ndarray], mdp: PeriodicMDP) -> Iterator[tuple[object, ...]]:
    states, actions = mdp.names("state"), mdp.names("action")
    for step, state, action, reward, following in zip(*log.values(), strict=True):
        yield int(step), states[state], actions[action], float(reward), states[following]


def run_trace(options: argparse.Namespace) -> None:
    from .. import plot

    mdp = models.make(options.model)
    prepare(mdp, options.learner, options.horizon, 1, options.checkpoints, options.engine, options.history)
    check_folder(out := Path(options.out))
    chosen = (options.run, options.seed, options.checkpoints, options.engine, options.log, options.history)
    run = trace(mdp, options.learner, options.horizon, *chosen)
    out.mkdir(parents=True, exist_ok=True)
    columns = run.columns()
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    write_csv(out / "episodes.csv", list(columns), rows)
    write_csv(out / "policies.csv", ("episode", "phase", "state", "action", "probability"), _policy_rows(run, mdp))
    if run.log is not None:
        write_csv(out / "log.csv", list(run.log), _log_rows(run.log, mdp))
    elif (out / "log.csv").exists():
        print(f"Note: {out / 'log.csv'} was there before, and is not of this run.")
    run.result.save(out / "result.npz")
    figure, (ax,) = plot.panels(1)
    plot.trace(run, ax)
    plot.save(figure, out / "trace")

    print(f"{len(rows):,} episodes; optimal gain {run.result.gain:.6g}. The last ones:")
    last = [[f"{x:,}" if isinstance(x, int) else f"{x:.6g}" for x in row] for row in rows[-_SHOWN:]]
    print(tables.aligned([list(columns), *last], left=0))
    for note in run.result.notes():
        print(f"Note: {note}")
    print(f"Wrote to {out}: episodes.csv, policies.csv, {'log.csv, ' * options.log}result.npz, trace.png, trace.pdf")


def register(add: flags.Add) -> None:
    command = add("trace", run_trace, "look inside one run")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learner", metavar="LEARNER", help="a spec such as pucrl2:delta=0.01")
    command.add_argument("--horizon", type=parse_value, required=True, metavar="T", help="steps, such as 1e7")
    command.add_argument("--run", type=parse_value, default=0, metavar="I", help="which run, from 0 (default: 0)")
    command.add_argument("--seed", type=parse_value, default=0, help="(default: 0)")
    command.add_argument("--engine", default="auto", metavar="E", help="auto (default), step or leap")
    command.add_argument("--checkpoints", type=flags.times, default=200, metavar="C", help="a count, or times: 1e3,1e4")
    command.add_argument("--history", metavar="LOG", help="start the learner from this log's counts")
    command.add_argument("--log", action="store_true", help="also write every step; the run is then stepped")
    command.add_argument("--out", required=True, metavar="DIR", help="where to write")
