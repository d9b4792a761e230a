"""statisticalRL and QuantEcon on our models, in an environment of their own, since statisticalRL pins NumPy 1.24.

They know nothing of periods, so they get the augmented model on (phase, state).
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fastpmdp as fp
from tests import naive

from .measure import ROOT, Row, best, draw, simulation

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


def rows(tiny: bool) -> Iterator[Row]:
    _install()
    river, horizon = fp.models.riverswim(), 100 if tiny else 10**6
    theirs = _peer("ucrl2", river, horizon)["seconds"]
    ours = best(simulation(river, "ucrl2:clip=true", horizon, 10))[0] / 10
    detail = f"{theirs / horizon / draw():,.0f} draws/step"
    yield Row("statisticalRL UCRL2, RiverSwim, T = 1e6", theirs / ours, "x our time", detail=detail)

    garnet, horizon = (fp.models.garnet(3, 2, 4), 100) if tiny else (fp.models.garnet(20, 4, 16), 10**5)
    theirs = _peer("ucrl2", garnet, horizon)["seconds"]
    ours = best(simulation(garnet, "pucrl2:clip=true", horizon, 10))[0] / 10
    detail = f"{theirs / draw():.2g} draws/run"
    yield Row("statisticalRL UCRL2, garnet 20/4/16, T = 1e5", theirs / ours, "x our time", detail=detail)

    garnet = fp.models.garnet(5 if tiny else 100, 4, 24)
    answer, ours = _peer("solve", garnet), best(lambda: fp.solve(garnet), repeats=50)[0]
    detail = f"the gains differ by {abs(answer['gain'] - fp.solve(garnet).gain):.1g}"
    yield Row("QuantEcon policy iteration, garnet 100/4/24", answer["seconds"] / ours, "x our time", detail=detail)
