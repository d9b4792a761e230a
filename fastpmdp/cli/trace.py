"""The command `trace`: one run's episodes, and on request its steps, as tables and a figure."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import models, outputs
from ..analysis import tables
from ..arrays import Array
from ..files import write_csv
from ..mdp.model import PeriodicMDP
from ..simulation.tracing import Trace, trace
from . import flags
from .results import show_notes

_SHOWN = 10  # episodes
_FILES = ["episodes.csv", "policies.csv", "result.npz", "trace.png", "trace.pdf"]
_LOG = "log.csv"


def _policy_rows(run: Trace, mdp: PeriodicMDP) -> Iterator[tuple[object, ...]]:
    """The first policy, and then only the (phase, state) that an episode changed."""
    states = mdp.names("state")
    actions = mdp.names("action")
    previous = np.empty(0)
    for episode, policy in enumerate(run.policies):
        chances = policy if policy.ndim == 3 else np.eye(mdp.n_actions)[policy]  # [M, S, A]
        listed = chances > 0
        if chances.shape == previous.shape:
            listed &= (chances != previous).any(axis=2, keepdims=True)
        phases = mdp.names("phase") if len(policy) == mdp.period else range(len(policy))
        for m, s, a in np.argwhere(listed):
            yield episode, phases[m], states[s], actions[a], float(chances[m, s, a])
        previous = chances


def _log_rows(log: dict[str, Array], mdp: PeriodicMDP) -> Iterator[tuple[object, ...]]:
    states = mdp.names("state")
    actions = mdp.names("action")
    for step, state, action, reward, next_state in zip(*log.values(), strict=True):
        yield int(step), states[state], actions[action], float(reward), states[next_state]


def _episode_rows(run: Trace) -> list[tuple[float, ...]]:
    return list(zip(*(column.tolist() for column in run.columns().values()), strict=True))


def _write(folder: Path, run: Trace, mdp: PeriodicMDP) -> None:
    from .. import plot

    write_csv(folder / "episodes.csv", list(run.columns()), _episode_rows(run))
    write_csv(folder / "policies.csv", ("episode", "phase", "state", "action", "probability"), _policy_rows(run, mdp))
    if run.log is not None:
        write_csv(folder / _LOG, list(run.log), _log_rows(run.log, mdp))
    run.result.save(folder / "result.npz")
    figure, (ax,) = plot.panels(1)
    plot.trace(run, ax)
    plot.save(figure, folder / "trace")


def _show(run: Trace) -> None:
    rows = _episode_rows(run)
    print(f"{len(rows):,} episodes; optimal gain {run.result.gain:.6g}. The last ones:")
    last = [[f"{x:,}" if isinstance(x, int) else f"{x:.6g}" for x in row] for row in rows[-_SHOWN:]]
    print(tables.aligned([list(run.columns()), *last], left=0))
    show_notes([run.result])


def run_trace(options: argparse.Namespace) -> None:
    out = Path(options.out)
    names = [*_FILES, _LOG] if options.log else _FILES
    inputs = flags.files_in(options.model, options.learner, options.history)
    outputs.check(out, names, inputs)
    mdp = models.make(options.model)
    run = trace(
        mdp,
        options.learner,
        options.horizon,
        run=options.run,
        seed=options.seed,
        checkpoints=options.checkpoints,
        engine=options.engine,
        log=options.log,
        history=flags.history(options),
    )
    _show(run)
    earlier = [_LOG] if (out / "episodes.csv").exists() else []  # an earlier trace's log must not pass for this one's
    with outputs.writing(out, names, inputs, earlier) as draft:
        _write(draft, run, mdp)
    print(f"Wrote to {out}: {', '.join(names)}")


def register(add: flags.Add) -> None:
    command = add("trace", run_trace, "look inside one run")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL)
    command.add_argument("learner", metavar="LEARNER", help=flags.LEARNER)
    flags.add_simulation(command)
    command.add_argument("--run", type=flags.value, default=0, metavar="I", help="which run, from 0 (default: 0)")
    flags.add_seed(command)
    command.add_argument("--log", action="store_true", help="also write every step; the run is then stepped")
    command.add_argument("--out", required=True, metavar="DIR", help="where to write")
