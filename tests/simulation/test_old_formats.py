"""Stored runs are never passed off as those of a default that has changed since."""

import pytest

import fastpmdp as fp
from fastpmdp.simulation.old_formats import former_label
from support import TESTS, assert_same

STORED = TESTS / "stored"
PSRL = {"precision": "exact", "prior": 1.0, "rule": "doubling", "period": None, "max_period": 32}


@pytest.mark.parametrize(
    "label, options, expected",
    [
        ("ppsrl", PSRL, "ppsrl:rule=doubling"),
        ("PSRL:prior=2", PSRL, "PSRL:prior=2,rule=doubling"),
        ("ppsrl: rule = doubling", PSRL, "ppsrl: rule = doubling"),
        ("ppsrl", {"period": None}, "ppsrl:rule=doubling,precision=coarse"),
        ("mine:Bold", PSRL, "mine:Bold:rule=doubling"),
        ("psrl:Mine", {}, "psrl:Mine"),
        ("ptsde", PSRL | {"rule": "dynamic"}, "ptsde"),
        ("pucrl2", {"rule": "doubling", "max_period": 32}, "pucrl2"),
        ("pucrl2:rule=vanishing", {"rule": "vanishing"}, "pucrl2:rule=vanishing,release=0.2.0"),
        ("ucrl2:period=unknown", {"period": "unknown"}, "ucrl2:period=unknown,max_period=32,release=0.2.0"),
        ("Mine:max_period=9", {"period": "unknown", "max_period": 9}, "Mine:max_period=9,release=0.2.0"),
        ("Mine", {"period": "unknown"}, "Mine:max_period=32,release=0.2.0"),
    ],
)
def test_an_old_label_says_what_it_was(label, options, expected):
    assert former_label(label, options, "0.2.0") == expected == former_label(expected, options, "0.2.0")


@pytest.mark.parametrize(
    "label, options, expected",
    [
        ("ppsrl", {"rule": "geometric", "prior": 1.0}, "ppsrl:guard=false"),
        ("sharedpsrl:audit=1", {"rule": "geometric", "audit": 1.0}, "sharedpsrl:audit=1,guard=false"),
        ("Mine", {"rule": "vanishing", "prior": 1.0}, "Mine:guard=false"),
        ("ppsrl:rule=doubling", {"rule": "doubling", "prior": 1.0}, "ppsrl:rule=doubling"),
        ("ptsde", {"rule": "dynamic", "prior": 1.0}, "ptsde"),
        ("pucrl2:period=unknown", {"rule": "geometric", "period": "unknown"}, "pucrl2:period=unknown"),
    ],
)
def test_sampling_had_no_guard(label, options, expected):
    assert former_label(label, options, "0.3.0") == expected == former_label(expected, options, "0.3.0")


def test_an_option_that_a_grid_varies_stays_out_of_the_label():
    assert former_label("ppsrl", PSRL, "0.2.0", varied=["rule"]) == "ppsrl:guard=false"


def test_a_result_of_format_1_is_relabelled_and_stays_so(tmp_path):
    old = fp.load(STORED / "format1" / "result-0.2.0.npz")
    assert (old.learner, old.version) == ("ppsrl:period=unknown,rule=doubling,max_period=32,release=0.2.0", "0.2.0")
    old.save(tmp_path / "again.npz")
    assert fp.load(tmp_path / "again.npz").settings == old.settings
    assert_same(fp.load(tmp_path / "again.npz"), old)


@pytest.mark.parametrize("version, label", [(2, "ppsrl:guard=false"), (3, "ppsrl")])
def test_a_later_result_says_whether_it_had_the_guard(version, label):
    result = fp.load(STORED / f"format{version}" / "result.npz")
    assert (result.learner, result.runs, result.horizon) == (label, 2, 100)


def test_a_folder_of_format_3_says_that_it_had_no_guard():
    labels = [cell.learner for cell in fp.load_study(STORED / "studies3" / "sampling").cells]
    assert labels == ["ppsrl:guard=false", "sharedpsrl:guard=false", "ptsde", "psrl:rule=doubling"]
