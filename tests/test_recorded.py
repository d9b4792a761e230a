"""Stepped runs stay what they were, to the last digit."""

import numpy as np
import pytest

import recorded
import support


@pytest.mark.parametrize("model", recorded.MODELS)
def test_stepped_runs_are_those_of_the_first_release(model):
    with np.load(support.TESTS / "recorded.npz") as stored:
        for row, learner in enumerate(recorded.LEARNERS):
            result = recorded.play(model, learner)
            # Regret holds the solver's last digit, which another processor's BLAS may round otherwise.
            same_solver = result.gain == stored[f"{model} gain"][row]
            for name in recorded.FIELDS:
                slack = 0 if same_solver or name not in ("regret", "gap_regret", "gain") else 1e-7
                np.testing.assert_allclose(
                    getattr(result, name), stored[f"{model} {name}"][row], 0, slack, True, learner
                )
