"""A short form of the table of published figures."""

import math

import pytest

from benchmarks import reference

PUBLISHED = [case for case in reference.CASES if not math.isnan(case.published)]


@pytest.mark.parametrize("case", PUBLISHED, ids=lambda case: case.learner)
def test_a_published_figure(case):
    assert reference.compare(case, 30)[1] < 3


def test_a_wrong_learner_fails_that_test():
    assert reference.compare(PUBLISHED[0]._replace(learner="ucrl2:clip=true,scale=0.85"), 30)[1] > 3
