"""Studies of several models, and of objects given from Python."""

import collections
import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import fastpmdp as fp
import support

STUDY = {"learners": ["uniform"], "horizon": 300, "runs": 2, "checkpoints": 3}


@pytest.fixture
def sweep(tmp_path, capsys):
    """Sweep into one folder, and return the results and the number of runs that were new."""

    def sweep(**change):
        study = fp.sweep(STUDY | change, tmp_path / "out", n_jobs=1)
        return study, int(capsys.readouterr().err.split(" are to do")[0].split()[-1])

    return sweep


def test_the_grid_applies_to_the_models_that_have_its_keys(sweep, tmp_path, mdp):
    mdp.save(path := tmp_path / "mine.csv")
    study, new = sweep(models=["cosine", "riverswim:states=4", path], grid={"period": [2, 5]})
    assert new == 10 and study.keys == ["model", "period"] and study.cell_columns()[3:] == ["model"]
    assert [cell.point for cell in study.select(model=str(path))] == [{"model": str(path)}]
    direct = fp.simulate("riverswim:states=4,period=5", "uniform", 300, 2, checkpoints=3)
    support.assert_same(study.result(model="riverswim:states=4", period=5), direct)
    assert list(study.to_pandas()["model"].unique()) == ["cosine", "riverswim:states=4", str(path)]
    with pytest.raises(ValueError, match="did you mean 'cosine'"):
        study.select(model="cosin")


def test_models_come_and_go(sweep, tmp_path, mdp):
    mdp.save(path := tmp_path / "mine.npz")
    assert sweep(model={"name": "cosine"})[1] == 2
    assert sweep(models=["cosine", path, "riverswim", "riverswim:states=3"])[1] == 6
    assert sweep(models=["riverswim:states=3", mdp])[1] == sweep(model={"name": "riverswim"})[1] == 0
    fp.models.cosine(2).save(path)
    with pytest.raises(ValueError, match="mine.npz, whose transitions"):
        sweep(models=[path])


def test_only_random_models_have_instances(sweep):
    study, _ = sweep(models=["cosine", "garnet:states=4,actions=2,period=3"], instances=3)
    assert [len(cell.keys) for cell in study.cells] == [1, 3]


def test_model_objects_and_functions(sweep, mdp):
    other = fp.PeriodicMDP(mdp.transitions, mdp.rewards / 2)
    labels = sweep(models=[mdp, other])[0].study["models"]
    again, new = sweep(models=[other, mdp])
    assert new == 0 and again.study["models"] == labels[::-1]
    named, new = sweep(models={"a": mdp, "b": lambda: fp.models.cosine(2), "c": lambda: fp.models.cosine(3)})
    assert new == 4 and named.result(model="a").model_hash == mdp.hash
    assert sweep(models=["cosine:period=2"])[1] == sweep(model=mdp)[1] == 0


class Holder:
    __slots__ = ("held",)

    def __init__(self, held=0):
        self.held = held

    def plan(self, stats, rng):
        return np.zeros(stats.shape[:2], int)


def held():
    middle = np.zeros(5000)
    middle[2500] = 1e-300
    arrays = [np.zeros(5000), middle, np.random.default_rng(1)]
    return [*arrays, [], {}, {"a", "b", "c"}, collections.deque([1]), collections.deque([2]), lambda: 1, lambda: 2]


def test_objects_that_differ_anywhere_get_their_own_label_and_key(sweep):
    study, new = sweep(learners=[Holder(x) for x in held()], models=["cosine"])
    assert new == 2 * len(held()) and len({cell.learner for cell in study.cells}) == len(held())
    again, new = sweep(learners=[Holder(x) for x in held()[::-1]], models=["cosine"])
    assert new == 0 and again.study["learners"] == study.study["learners"][::-1]


def test_an_objects_digest_is_the_same_in_every_process():
    code = (
        "import test_entries as t; from fastpmdp.studies import spec; "
        "study = t.STUDY | {'models': ['cosine'], 'learners': [*map(t.Holder, t.held())]}; "
        "print(spec.read(study).definition['learners'])"
    )
    envs = [support.ENV | {"PYTHONHASHSEED": seed} for seed in "12"]
    assert (
        len(
            {
                subprocess.check_output([sys.executable, "-c", code], env=env, cwd=support.TESTS / "studies")
                for env in envs
            }
        )
        == 1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bold(fp.learners.PUCRL2):
    scale: float = 0.01


def test_a_subclass_never_shares_its_parents_key(sweep):
    study, new = sweep(
        learners=["pucrl2", "test_entries:Bold", Bold(delta=0.2), "pucrl2:delta=0.2"], model={"name": "cosine"}
    )
    assert new == 8
    support.assert_same(study.result(study.cells[1]), fp.simulate("cosine", "pucrl2:scale=0.01", 300, 2, checkpoints=3))


def test_built_in_objects_and_classes_take_grid_options(sweep):
    grid = {"learner.delta": [0.1, 0.2], "learner.held": [1, 2, 3]}
    study, new = sweep(learners=[fp.learners.PUCRL2(scale=0.5), Holder], models=["cosine"], grid=grid)
    assert new == 10 and study.study["learners"] == ["pucrl2:scale=0.5", "Holder"]
    assert sweep(learners=["pucrl2:delta=0.2,scale=0.5"], models=["cosine"])[1] == 0


@pytest.mark.parametrize(
    "change, message",
    [
        ({"models": ["cosine"], "model": {"name": "cosine"}}, "not both"),
        ({"models": "cosine"}, "got `str` - at `models`"),
        ({"models": ["cosine", "cosine"]}, "twice"),
        ({"models": ["cosin"]}, "did you mean 'cosine'"),
        ({"models": ["cosine"], "grid": {"period": range(1, 10**10)}}, "grid.period has more than 100,000 values"),
        ({"models": ["cosine"], "grid": {"learner": {"delta": range(10**30)}}}, "learner.delta has more than"),
        ({"models": ["cosine"], "grid": {"period": [range(10**10)]}}, "too long for a study"),
        ({"models": ["cosine"], "checkpoints": range(1, 10**10)}, "too long for a study"),
        ({"models": [3]}, "a model is a spec"),
        ({"models": ["nothing.csv"]}, "unknown file"),
        ({"models": ["cosine:period=2"], "grid": {"period": [3]}}, "fixes 'period'"),
        ({"models": ["cosine", "riverswim"], "grid": {"state": [3]}}, "did you mean 'states'"),
        ({"models": ["cosine"], "grid": {"model": ["riverswim"]}}, "in the key models"),
        ({"models": ["cosine"], "learners": [Holder(1), Holder(1)]}, "twice"),
    ],
)
def test_refusals(sweep, change, message):
    with pytest.raises(ValueError, match=message):
        sweep(**change)
