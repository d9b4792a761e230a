"""Arrays as other tools keep them, rounded probabilities, and .npz files of any content."""

import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

import chains
import fastpmdp as fp
from fastpmdp.mdp.model import as_arrays
from support import TESTS

P, R = np.array([[[0.9, 0.1], [0.6, 0.4]], [[0.1, 0.9], [1, 0]]]), np.array([[0, 0], [3, 0]])
ONE = fp.models.garnet(4, 3, 1)
BY_ACTION = ONE.transitions[0].swapaxes(0, 1)


def cells(matrices):
    array = np.empty((1, len(matrices)), object)
    for a, matrix in enumerate(matrices):
        array[0, a] = sparse.csc_matrix(matrix)
    return array


FORMS = [np.array, np.ndarray.tolist, cells, lambda x: list(map(sparse.csr_array, x)), lambda x: np.moveaxis(x, 0, 2)]


def test_the_message_for_a_toolboxs_arrays_names_the_way_in():
    assert fp.solve(fp.PeriodicMDP.from_toolbox(P, R)).gain == pytest.approx(1.8)
    each = list(map(sparse.csr_array, P))
    for transitions, rewards in ((P, R), (each, R), (sparse.vstack(each), R), (BY_ACTION[None], ONE.rewards)):
        with pytest.raises(fp.InputError, match="from_toolbox"):
            fp.PeriodicMDP(transitions, rewards)
    with pytest.raises(fp.InputError) as caught:
        fp.PeriodicMDP(BY_ACTION, ONE.rewards[0])
    assert "first axis" not in str(caught.value)


@pytest.mark.parametrize("form", FORMS)
def test_from_toolbox(form):
    assert fp.PeriodicMDP.from_toolbox(form(BY_ACTION), ONE.rewards[0]).hash == ONE.hash
    assert (fp.PeriodicMDP.from_toolbox(form(BY_ACTION), [1, 2, 3, 4]).rewards[0].T == [1, 2, 3, 4]).all()
    paid = np.random.default_rng(0).normal(size=BY_ACTION.shape)
    mdp = fp.PeriodicMDP.from_toolbox(form(BY_ACTION), form(paid), start=2)
    np.testing.assert_allclose(mdp.rewards[0], (paid * BY_ACTION).sum(axis=2).T)
    assert mdp.start == 2 and np.array_equal(mdp.transition_rewards, paid.swapaxes(0, 1).ravel())


def test_a_solvers_own_arrays_go_by_action():
    assert fp.solve(fp.PeriodicMDP.from_toolbox(tuple(P), tuple(R.T))).gain == pytest.approx(1.8)
    assert fp.PeriodicMDP.from_toolbox(BY_ACTION, list(ONE.rewards[0].T)).hash == ONE.hash
    assert fp.PeriodicMDP.from_toolbox(BY_ACTION, list(ONE.rewards[0])).hash == ONE.hash
    for transitions, rewards in ((P, tuple(R.T)), (list(P), list(R))):
        with pytest.raises(fp.InputError, match="np.vstack.* np.column_stack"):
            fp.PeriodicMDP.from_toolbox(transitions, rewards)


def test_matlabs_layout_is_recognised_or_refused_when_s_equals_a():
    paid = np.arange(8).reshape(P.shape)
    matlab = fp.PeriodicMDP.from_toolbox(np.moveaxis(P, 0, 2), np.moveaxis(paid, 0, 2))
    assert matlab.hash == fp.PeriodicMDP.from_toolbox(P, paid).hash
    turns = np.array([np.roll(np.eye(3), a, axis=1) for a in range(3)])  # it sums to 1 along every axis
    with pytest.raises(fp.InputError, match="both as"):
        fp.PeriodicMDP.from_toolbox(np.asfortranarray(np.moveaxis(turns, 0, 2)), np.eye(3))


def test_a_reward_on_an_impossible_transition_is_not_read():
    paid = np.where(P > 0, 1, -np.inf)
    paid[0, 0] = -np.inf
    assert fp.PeriodicMDP.from_toolbox(P, paid).rewards.tolist() == [[[-np.inf, 1], [1, 1]]]


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix])
def test_from_pairs(mdp, form):
    allowed = chains.random_mask(mdp.rewards.shape, 1)
    n, s, a = np.random.default_rng(0).permutation(np.argwhere(allowed)).T
    found = fp.PeriodicMDP.from_pairs(s, a, form(mdp.transitions[n, s, a]), mdp.rewards[n, s, a], phases=n)
    assert found.hash == fp.PeriodicMDP(mdp.transitions, mdp.rewards, allowed=allowed).hash
    paid = np.random.default_rng(1).integers(-1, 2, mdp.transitions.shape)
    found = fp.PeriodicMDP.from_pairs(s, a, form(mdp.transitions[n, s, a]), form(paid[n, s, a]), phases=n)
    assert found.hash == fp.PeriodicMDP(mdp.transitions, paid, allowed=allowed).hash


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: fp.PeriodicMDP.from_toolbox(BY_ACTION, ONE.rewards[0].T), r"\[S, A\] = \(4, 3\)"),
        (lambda: fp.PeriodicMDP.from_toolbox(ONE.transitions[0], ONE.rewards[0]), r"shape \(4, 3, 4\)"),
        (lambda: fp.PeriodicMDP.from_toolbox([sparse.eye(2), sparse.eye(3)], R), r"P\[1\]"),
        (lambda: fp.PeriodicMDP.from_toolbox(P, BY_ACTION), "P's shape"),
        (lambda: fp.PeriodicMDP.from_toolbox(P * [1, 2], R), "state 0, action 0 sum to 1.1"),
        (lambda: fp.PeriodicMDP.from_pairs([0, 0], [0, 0], np.eye(2), [1, 2]), "rows 0 and 1 both"),
        (lambda: fp.PeriodicMDP.from_pairs([1, 2], [0, 0], np.eye(2), [1, 2]), r"states\[1\] is 2"),
        (lambda: fp.PeriodicMDP.from_pairs([0, 1], [0, 0], np.eye(2), [1]), "rewards must have one entry"),
        (lambda: fp.PeriodicMDP.from_pairs([0, 1], [0, 1e11], np.eye(2), [1, 2]), "too large"),
    ],
)
def test_bad_layouts(build, message):
    with pytest.raises(fp.InputError, match=message):
        build()


@pytest.mark.parametrize("spelling", [".4f", ".6f", ".7f", ".6g"])
@pytest.mark.parametrize("states", [3, 40])
def test_rounded_probabilities_are_renormalised(spelling, states):
    exact = fp.models.garnet(states, 2, 5)
    rounded = np.vectorize(lambda p: float(format(p, spelling)))(exact.transitions)
    np.testing.assert_allclose(fp.PeriodicMDP(rounded, exact.rewards).transitions.sum(-1), 1, rtol=0, atol=1e-14)


def test_thirds():
    assert fp.solve(fp.PeriodicMDP(np.full((1, 3, 1, 3), 0.333333), [[[0], [1], [2]]])).gain == pytest.approx(1)
    for row in ([0.33] * 3, [0.5, 0.4999, 0], [0.333323] * 3):
        with pytest.raises(fp.InputError, match="more digits$"):
            fp.PeriodicMDP(np.tile(row, (1, 3, 1, 1)), [[[0], [1], [2]]])


@pytest.mark.parametrize("states, branching", [(12, 12), (40, 25), (1500, 30)])
def test_renormalised_rows_have_one_hash_in_both_forms(states, branching, tmp_path):
    exact = fp.models.garnet(states, 2, 1, branching)
    rough = exact.matrix.astype(np.float32)
    thin = fp.PeriodicMDP(rough, exact.rewards)
    assert thin.hash == fp.PeriodicMDP(rough.toarray().reshape(1, states, 2, states), exact.rewards).hash
    thin.save(tmp_path / "thin.npz")
    assert fp.load_model(tmp_path / "thin.npz").hash == thin.hash


def test_only_masks_need_format_2(tmp_path):
    thin = fp.PeriodicMDP(chains.climb().matrix, chains.climb().rewards)
    for mdp, version in ((chains.climb(), 2), (thin, 2), (chains.climb(0), 1)):
        mdp.save(tmp_path / "m.npz")
        with np.load(tmp_path / "m.npz") as archive:
            assert archive["format_version"] == version
        assert fp.load_model(tmp_path / "m.npz").hash == mdp.hash
    stored = fp.load_model(TESTS / "stored" / "format2" / "model.npz")
    assert stored.hash == thin.hash and stored.labels == chains.climb().labels


def test_a_stored_model_of_format_3_opens():
    stored = fp.load_model(TESTS / "stored" / "format3" / "model.npz")
    assert stored.outcomes().reward.tolist() == [-10, 11, 3, 2, 0] and stored.reward_range == (-10, 11)
    np.testing.assert_allclose(stored.outcomes().probability, [0.3, 0.2, 0.5, 1, 1])
    assert stored.allowed.tolist() == [[[True, True], [False, True]]]


def test_a_stored_model_keeps_the_range_that_it_had():
    stored = fp.load_model(TESTS / "stored" / "format1" / "small-rewards.npz")
    assert stored.rewards.max() == 0.01 and stored.reward_range == (0, 1)


def test_an_npz_may_have_rewards_by_transition(tmp_path):
    paid = np.random.default_rng(0).normal(size=ONE.transitions.shape)
    np.savez(tmp_path / "m.npz", transitions=ONE.transitions, rewards=paid, action_labels=list("abc"))
    loaded = fp.load_model(tmp_path / "m.npz")
    assert loaded.hash == fp.PeriodicMDP(ONE.transitions, paid).hash and loaded.names("action") == tuple("abc")


def test_an_npz_may_have_a_mask(tmp_path):
    plain = chains.climb(0)
    np.savez(tmp_path / "m.npz", transitions=plain.transitions, rewards=plain.rewards, allowed=[[1, 1], [1, 0]])
    assert fp.load_model(tmp_path / "m.npz").hash == chains.climb().hash


@pytest.mark.parametrize(
    "name, descr, shape",
    [("state_labels", "<U0", (10**10,)), ("start", "|S0", (10**10,)), ("rewards", "<f8", (0, 10**30, 1))],
)
def test_absurd_declarations(tmp_path, name, descr, shape):
    np.savez(tmp_path / "m.npz", **{k: v for k, v in as_arrays(ONE).items() if k != name})
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "m.npz", "a") as archive:
        archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(fp.InputError, match="m.npz"):
        fp.load_model(tmp_path / "m.npz")


@pytest.mark.parametrize("name", ["\x1b[2J\n", "x" * 100_000], ids=["control", "long"])
def test_labels_are_never_echoed_whole(name):
    transitions, rewards = np.full((1, 2, 1, 2), 0.5), np.zeros((1, 2, 1))
    for scale, states, start in ((2, [name, "b"], 0), (1, [name, name], 0), (1, [name, "b"], name + "?")):
        with pytest.raises(fp.InputError) as caught:
            fp.PeriodicMDP(scale * transitions, rewards, start=start, labels={"state": states})
        assert len(str(caught.value)) < 250 and str(caught.value).isprintable()


SAMPLES = [as_arrays(mdp) for mdp in (chains.climb(), fp.models.garnet(3, 2, 2, branching=2))]
SAMPLES.append(as_arrays(fp.load_model(TESTS / "stored" / "format3" / "model.npz")))
NAMES = sorted({"allowed", "phase_labels", "format_version"}.union(*SAMPLES))
DTYPES = arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.byte_string_dtypes() | arrays.array_dtypes()


@pytest.mark.filterwarnings("ignore:Stored array in format")
@settings(max_examples=400)
@given(st.sampled_from(SAMPLES), st.sampled_from(NAMES), st.data())
def test_any_npz_gives_a_model_or_a_short_refusal(tmp_path_factory, sample, name, data):
    usual = sample.get(name, np.zeros((2, 2)))
    shapes = st.just(usual.shape) | arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)
    path = tmp_path_factory.getbasetemp() / "any.npz"
    np.savez(path, **sample | {name: data.draw(arrays.arrays(st.just(usual.dtype) | DTYPES, shapes))})
    try:
        mdp = fp.load_model(path)
    except fp.InputError as error:
        assert len(str(error)) < len(str(path)) + 400 and str(error).isprintable()
    else:
        np.testing.assert_allclose(mdp.matrix.sum(axis=1), mdp.allowed.ravel())
