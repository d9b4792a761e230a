"""Each note is given once, and only where it changes how a result is read."""

import dataclasses

import numpy as np

import fastpmdp as fp
from fastpmdp.simulation.diagnostics import reach_notes
from fastpmdp.simulation.result import notes_on


def test_the_papers_results_share_their_notes():
    learners = ("pucrl2", "ucrl2", "uniform")
    results = [fp.simulate(fp.models.cosine(period), name, 300, runs=3) for period in (5, 15) for name in learners]
    notes = notes_on(results)
    assert sum("never used" in note for note in notes) == 1 and len(notes) <= 2
    assert "pucrl2" in notes[0] and "uniform" not in " ".join(notes)


def test_a_note_says_which_results_and_runs_it_concerns():
    small, large = (fp.simulate(fp.models.cosine(period), "optimal", 10, runs=4) for period in (3, 6))
    large = dataclasses.replace(large, capped=np.array([0, 5, 0, 0]))
    (note,) = notes_on([small, large])
    assert "optimal (at N = 6, in 1 of 4 runs) reached its cap" in note


def test_a_period_that_was_not_found_is_named():
    early = fp.simulate(fp.models.cosine(12), "pucrl2:period=unknown,max_period=5", 200, runs=2)
    assert early.missed_period.all() and "period was not found" in early.notes()[0]
    assert "period was not found" in str(fp.compare([early]))


def test_the_advice_on_a_start_that_is_never_entered_again_is_true():
    cosine = fp.models.cosine(2)
    transitions, rewards = np.zeros((2, 3, 2, 3)), np.zeros((2, 3, 2))
    transitions[:, 1:, :, 1:], rewards[:, 1:] = cosine.transitions, cosine.rewards
    transitions[:, 0, :, 1] = 1
    mdp = fp.PeriodicMDP(transitions, rewards)
    sampling = fp.simulate(mdp, "ppsrl:rule=geometric", 1e8, runs=3)
    assert sampling.gap_regret[:, -1].max() < 1e4
    assert not sampling.notes()
    chasing = fp.simulate(mdp, "ptucrl", 1e5, runs=2)
    assert chasing.gap_regret[:, -1].min() > 1e4
    assert "ppsrl) does not; ptucrl too chases" in chasing.notes()[-1]
    assert "(ptucrl)" in reach_notes(unreachable=2, transient=0)[0] and not reach_notes(0, 0)
