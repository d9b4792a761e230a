"""statisticalRL and QuantEcon on our models, in an environment of their own, since statisticalRL pins NumPy 1.24.

They know nothing of periods, so they get the augmented model on (phase, state).
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import fastpmdp as fp
from tests import naive

from .measure import ROOT, Row, best, simulation, timed, turns

PACKAGES = ("statisticalRL-learners==2.2507", "quantecon")
HOME = ROOT / ".venv-peers"
PYTHON = HOME / "bin" / "python"


def _install() -> None:
    if not (HOME / "ready").exists():
        if sys.version_info[:2] != (3, 11):
            raise SystemExit("NumPy 1.24, which statisticalRL pins, needs Python 3.11; use that, or --skip peers")
        print(f"Installing the peers in {HOME.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        (HOME / "ready").touch()


def _peer(task: str, mdp: fp.PeriodicMDP, horizon: int = 0) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        np.savez(path, transitions=naive.augmented(naive.dense(mdp)), rewards=mdp.rewards.reshape(-1, mdp.n_actions))
        command = [PYTHON, Path(__file__).with_name("peer_side.py"), task, path, str(horizon)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def stepping(mdp: fp.PeriodicMDP, horizon: int) -> Callable[[], float]:
    """The side of statisticalRL's UCRL2."""
    _install()
    return lambda: _peer("ucrl2", mdp, horizon)["seconds"]


def rows(tiny: bool) -> Iterator[Row]:
    garnet = fp.models.garnet(3, 2, 4) if tiny else fp.models.garnet(20, 4, 16)
    for name, mdp, horizon in (
        ("RiverSwim, T = 1e6", fp.models.riverswim(), 10**6),
        ("garnet 20/4/16, T = 1e5", garnet, 10**5),
    ):
        horizon = 100 if tiny else horizon
        theirs, ours = turns(stepping(mdp, horizon), timed(simulation(mdp, "pucrl2:clip=true", horizon)), repeats=3)
        yield Row(f"statisticalRL UCRL2, {name}", theirs / ours, "x our time", detail=f"{horizon / theirs:.2g} steps/s")

    garnet, answers = fp.models.garnet(5 if tiny else 100, 4, 24), []

    def quantecon() -> float:
        answers.append(_peer("solve", garnet))
        return answers[-1]["seconds"]

    theirs, ours = turns(
        quantecon, lambda: best(lambda: fp.solve(garnet), repeats=3)[0], repeats=2
    )  # each the best of 3
    detail = f"the gains differ by {abs(answers[0]['gain'] - fp.solve(garnet).gain):.1g}"
    yield Row("QuantEcon policy iteration, garnet 100/4/24", theirs / ours, "x our time", detail=detail)
