"""Stored runs are never passed off as those of a default that has changed since."""

import pytest

import fastpmdp as fp
from fastpmdp.simulation.former import former_label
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
    assert former_label(label, options) == expected == former_label(expected, options)


def test_an_option_that_a_grid_varies_stays_out_of_the_label():
    assert former_label("ppsrl", PSRL, varied=["rule"]) == "ppsrl"


def test_a_result_of_format_1_is_relabelled_and_stays_so(tmp_path):
    old = fp.load(STORED / "format1" / "result-0.2.0.npz")
    assert (old.learner, old.version) == ("ppsrl:period=unknown,rule=doubling,max_period=32,release=0.2.0", "0.2.0")
    old.save(tmp_path / "again.npz")
    assert fp.load(tmp_path / "again.npz").settings == old.settings
    assert_same(fp.load(tmp_path / "again.npz"), old)


def test_a_result_of_format_2_keeps_its_label():
    result = fp.load(STORED / "format2" / "result.npz")
    assert (result.learner, result.runs, result.horizon) == ("ppsrl", 2, 100)
