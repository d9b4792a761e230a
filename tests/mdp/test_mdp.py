import pickle

import numpy as np
import pytest
from scipy import sparse

import fastpmdp as fp


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda p, r: (changed(p, (2, 3, 1), 0.2), r), "phase 2, state 3, action 1 sum to 0.8"),
        (lambda p, r: (changed(p, (1, 2, 0, 3), np.nan), r), "phase 1, state 2, action 0, next state 3 is nan"),
        (lambda p, r: (changed(p, (0, 1, 1), [1.5, -0.5, 0, 0]), r), "next state 1 is -0.5"),
        (lambda p, r: (p, changed(r, (1, 3, 0), np.inf)), "phase 1, state 3, action 0 is inf"),
        (lambda p, r: (p.swapaxes(1, 2), r), "swapped"),
        (lambda p, r: (p.swapaxes(1, 3), r), "swapped"),
        (lambda p, r: (p, r.swapaxes(1, 2)), r"\(3, 4, 2\)"),
        (lambda p, r: (p[0], r[0]), "stationary"),
        (lambda p, r: (p[:0], r[:0]), "at least one"),
        (lambda p, r: (p, np.ma.masked_less(r, 0.5)), "masked entries"),
        (lambda p, r: (p + 0j, r), "real numbers"),
        (lambda p, r: (p, changed(r, (2, 0, 1), 7), (0, 1)), "phase 2, state 0, action 1 is 7"),
        (lambda p, r: (p, r, (1, 0)), "reward_range"),
        (lambda p, r: (p, r, None, "bernouli"), "did you mean 'bernoulli'"),
        (lambda p, r: (p, r, None, "none", 4), "start"),
        (lambda p, r: (sparse.csr_array(p.reshape(-1, 4)[1:]), r), r"\(24, 4\)"),
        (lambda p, r: (sparse.csr_array(changed(p, (1, 0, 1), 0).reshape(-1, 4)), r), "phase 1, state 0, action 1"),
    ],
)
def test_bad_input_names_the_place(mdp, spoil, message):
    with pytest.raises(ValueError, match=message):
        fp.PeriodicMDP(*spoil(mdp.transitions, mdp.rewards))


def test_a_model_too_large_for_memory_is_refused():
    size = 10**6
    with pytest.raises(ValueError, match="too large"):
        fp.PeriodicMDP(np.broadcast_to(1 / size, (3, size, 2, size)), np.broadcast_to(0.0, (3, size, 2)))
    with pytest.raises(ValueError, match="too large"):
        fp.models.garnet(size, 4, 100)


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asfortranarray, lambda x: x.astype(">f8"), lambda x: x])
def test_every_form_of_an_array_is_one_model(mdp, form):
    assert fp.PeriodicMDP(form(mdp.transitions), form(mdp.rewards)).hash == mdp.hash


def test_float32_rows_are_renormalised(mdp):
    rough = fp.PeriodicMDP(mdp.transitions.astype(np.float32), mdp.rewards)
    np.testing.assert_allclose(rough.transitions.sum(-1), 1, rtol=0, atol=1e-14)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_sparse_input_stays_sparse_and_shares_the_hash(mdp, form):
    thin = fp.PeriodicMDP(form(mdp.transitions.reshape(-1, 4)), mdp.rewards)
    assert thin.transitions.format == "csr" and thin.hash == mdp.hash


def test_a_model_cannot_change(mdp):
    rewards = mdp.rewards.copy()
    model = fp.PeriodicMDP(mdp.transitions, rewards)
    rewards[:] = 0
    assert model.hash == mdp.hash != fp.PeriodicMDP(mdp.transitions, mdp.rewards, start=1).hash
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(model)).transitions[0] = 0


def test_default_reward_range(mdp):
    assert mdp.reward_range == (0, 1)
    wide = fp.PeriodicMDP(mdp.transitions, 10 * mdp.rewards - 3)
    assert wide.reward_range == (wide.rewards.min(), wide.rewards.max())


def test_from_functions(mdp):
    def transitions_at(t):
        return mdp.transitions[(t - 1) % 3]

    assert fp.PeriodicMDP.from_functions(transitions_at, lambda t: mdp.rewards[(t - 1) % 3], 3).hash == mdp.hash
    with pytest.raises(ValueError, match="rewards are not periodic"):
        fp.PeriodicMDP.from_functions(transitions_at, lambda t: mdp.rewards[t % 2], 3)
