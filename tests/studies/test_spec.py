"""A study's keys and its file: each slip is named before anything is written."""

import pytest

import fastpmdp as fp
from fastpmdp.studies import spec

STUDY = {
    "learners": ["pucrl2", "uniform"],
    "horizon": 500,
    "model": {"name": "garnet", "states": 4, "actions": 2},
    "grid": {"period": [2, 3]},
}


@pytest.mark.parametrize(
    "change, message",
    [
        ({"horizen": 5}, "'horizen'; did you mean 'horizon'"),
        ({"runs": "30"}, "runs must be a whole number"),
        ({"learners": []}, "Expected `array`.* at `learners`"),
        ({"learners": "pucrl2"}, "Expected `array`.* at `learners`"),
        ({"learners": ["pucrl2", "ppsrll"]}, "did you mean 'ppsrl'"),
        ({"learners": ["borl"], "engine": "leap"}, "cannot leap"),
        ({"grid": [2]}, "Expected `object`.* at `grid`"),
        ({"cycles": 5}, "not both"),
        ({"model": "cosine"}, "model must be a table"),
        ({"model": {"name": "garnet", "states": 4, "actons": 2}}, "did you mean 'actions'"),
        ({"model": {"file": "nothing.csv"}}, "model.file: unknown file"),
        ({"model": {"name": "cosine"}, "instances": 2}, "random model"),
        ({"grid": {"periods": [2]}}, "did you mean 'period'"),
        ({"grid": {"period": []}}, "grid.period must be a list"),
        ({"grid": {"period": [2, 2.0]}}, "twice"),
        ({"grid": {"period": [2, 0]}}, "period=0"),
        ({"grid": {"period": [2], "learner.detla": [0.1]}}, "did you mean 'learner.delta'"),
        ({"grid": {"period": [2], "learner.delta": [0.1, 7]}}, "learner.delta=7"),
        ({"grid": {"period": [2], "learner.delta": [0.1]}, "learners": ["pucrl2:delta=0.2"]}, "fixes delta"),
        ({"grid": dict.fromkeys(("period", "states", "actions"), list(range(1, 1000)))}, "10,000,000"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        fp.sweep(STUDY | change, tmp_path / "out", 1)
    assert not (tmp_path / "out").exists()


def test_tuples_and_ranges_count_as_lists():
    study = spec.read(STUDY | {"learners": ("uniform",), "grid": {"period": range(2, 5)}, "checkpoints": (3, 9)})
    assert study.grid == {"period": [2, 3, 4]} and study.checkpoints == [3, 9]
