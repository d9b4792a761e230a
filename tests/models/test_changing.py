"""`Changing` as a model: its pieces, its families, its files, and what is refused."""

import numpy as np
import pytest

import drifting
import fastpmdp as fp
import naive
import support
from fastpmdp.cli import main
from fastpmdp.models import cosine, garnet


def test_the_times_of_the_changes():
    assert fp.Changing(["cosine"] * 3).changes(10) == (4, 7)
    assert fp.Changing(["cosine"] * 7).changes(1e15) == tuple(-(-k * 10**15 // 7) for k in range(1, 7))
    assert fp.Changing(["cosine"] * 3, at=[2e11, 7e11]).changes(5e11) == (2 * 10**11,)
    shares = []
    fp.Changing(lambda x: shares.append(x) or "cosine", pieces=4)
    assert shares == [0, 0.25, 0.5, 0.75]


def test_the_pieces_get_a_common_range_start_and_labels():
    first, second, _ = drifting.random_pieces(0)
    names = {"state": list("abcd")}
    other = fp.PeriodicMDP(second.transitions, second.outcomes(), start=2, labels=names)
    model = fp.Changing([first, other])
    assert model.reward_range == (first.reward_range[0], second.reward_range[1]) and model.labels["state"] == tuple(
        "abcd"
    )
    assert all((piece.reward_range, piece.start) == (model.reward_range, 0) for piece in model.pieces)
    assert (other.start, first.labels) == (2, {}) and other.hash != model.pieces[1].hash
    variants = [fp.Changing([first, second]), fp.Changing([second, first]), fp.Changing([first, second], [5])]
    assert len({each.hash for each in variants}) == 3 and variants[0].hash == model.hash


def test_shifting_cosine_is_the_papers_example_at_a_later_time():
    still, model = cosine(8), fp.models.shifting_cosine()
    for k, piece in enumerate(model.pieces):
        np.testing.assert_allclose(piece.rewards, np.roll(still.rewards, -3 * k, axis=0), atol=1e-14)
        np.testing.assert_allclose(piece.transitions, np.roll(still.transitions, -3 * k, axis=0), atol=1e-14)
    assert len(model.pieces) == 4 and model.pieces[0].hash == still.hash
    half = fp.models.shifting_cosine(period=4, changes=1, shift=0.5).pieces[1]
    np.testing.assert_allclose(half.rewards, still.rewards[2::2].tolist() + still.rewards[:1].tolist(), atol=1e-14)


def test_changing_garnet_mixes_new_garnets_in():
    new, mixed = (fp.models.changing_garnet(4, 2, 3, size=size).pieces for size in (1, 0.25))
    for name in ("rewards", "transitions"):
        np.testing.assert_allclose(getattr(mixed[2], name), 0.75 * getattr(mixed[1], name) + getattr(new[2], name) / 4)
    hashes = {piece.hash for seed in range(3) for piece in fp.models.changing_garnet(seed=seed).pieces}
    assert len(hashes) == 12


@pytest.mark.parametrize("at", [None, [1, 2], [7, 500]])
def test_variation_budgets_count_every_step(at):
    model, horizon = fp.Changing(drifting.random_pieces(1, masked=True), at), 23
    piece, phase = drifting.in_force(model, horizon), np.arange(horizon) % model.period
    rewards = np.array([np.where(model.allowed, each.rewards, 0) for each in model.pieces])[piece, phase]
    rows = np.array([naive.dense(each) for each in model.pieces])[piece, phase]
    expected = [
        change.max(axis=(1, 2)).sum() for change in (abs(np.diff(rewards, axis=0)), abs(np.diff(rows, axis=0)).sum(3))
    ]
    assert fp.variation_budgets(model, horizon) == pytest.approx(expected)


@pytest.mark.parametrize("at", [None, [5, 9, 10**15]])
def test_a_file_keeps_everything(at, tmp_path):
    pieces = drifting.random_pieces(2, masked=True)
    model = fp.Changing([*pieces, pieces[0]], at)
    model.save(tmp_path / "model.npz")
    again = fp.load_model(tmp_path / "model.npz")
    assert again.hash == model.hash and again.at == model.at and again.pieces[0] is again.pieces[3]
    assert fp.models.make(f"{tmp_path / 'model.npz'}:noise=bernoulli").pieces[2].noise == "bernoulli"
    with pytest.raises(fp.InputError, match=r"saved as \.npz.*model\.pieces\[k\]\.save"):
        model.save(tmp_path / "model.csv")
    with pytest.raises(fp.InputError, match="piece 0: .* holds a model that changes"):
        fp.Changing([tmp_path / "model.npz"])

    with np.load(tmp_path / "model.npz") as stored:
        np.savez(tmp_path / "cut.npz", **{name: stored[name] for name in stored if not name.startswith("1/")})
    with pytest.raises(fp.InputError, match="cut.npz: "):
        fp.load_model(tmp_path / "cut.npz")


def test_the_stored_sample_opens():
    model = fp.load_model(support.TESTS / "stored/format4/changing.npz")
    assert model.at == (5, 9) and model.pieces[0] is model.pieces[2] and model.labels["state"] == ("low", "high")
    assert [fp.solve(piece).gain for piece in model.pieces] == pytest.approx([1, 2, 1])


def test_gymnasium_plays_the_piece_in_force():
    import gymnasium

    pieces = [fp.PeriodicMDP([[[[1], [1]]]], [[[k, -np.inf]]]) for k in (1, 2, 3)]
    for model, horizon in (fp.Changing(pieces), 5), (fp.Changing(pieces, [2, 4]), None):
        spec = gymnasium.envs.registration.EnvSpec.from_json(fp.gym.PeriodicEnv(model, horizon=horizon).spec.to_json())
        env = gymnasium.make(spec)
        for _ in range(2):
            env.reset(seed=0)
            assert [env.step(0)[1] for _ in range(6)] == [1, 1, 2, 2, 3, 3]
    with pytest.raises(fp.InputError, match="horizon="):
        fp.gym.PeriodicEnv("shifting_cosine")


@pytest.mark.parametrize(
    "ask",
    [fp.solve, fp.diameter, lambda x: fp.evaluate(x, [0, 1]), lambda x: fp.regret_bound(x, 10), fp.plot.policy],
)
def test_what_has_no_meaning_is_refused_with_the_way_to_a_piece(ask):
    with pytest.raises(fp.InputError, match=r"piece k, from 0 to 3: fp.models.make\(model\).pieces\[k\]"):
        ask("shifting_cosine")


def test_a_single_piece_does_not_change():
    assert fp.solve("shifting_cosine:changes=0").gain == fp.solve(cosine(8)).gain


def test_the_command_line(capsys, tmp_path):
    assert main(["solve", "shifting_cosine"]) != 0 and "--piece k" in capsys.readouterr().err
    assert not main(["solve", "shifting_cosine", "--piece", "3"]) and "optimal policy" in capsys.readouterr().out
    common = ["changing_garnet", "pucrl2:restart=detect", "--horizon", "1e5"]
    assert not main(["run", *common, "--runs", "2", "--out", str(tmp_path / "run")])
    assert not main(["trace", *common, "--log", "--out", str(tmp_path / "trace")])
    assert fp.load(tmp_path / "trace/result.npz").changes == (25_000, 50_000, 75_000)


def named(*states):
    return fp.PeriodicMDP(cosine().transitions, cosine().rewards, labels={"state": states})


def with_dead_end(rows):
    return fp.PeriodicMDP(np.array(rows)[None, :, None], [[[0], [1], [-np.inf]]])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([["cosine", "cosine:period=6"]], {}, "piece 1 does not fit piece 0: its period is 6, not 5"),
        ([["cosine", garnet(3, 2, 5)]], {}, "its n_states is 3, not 2"),
        ([["cosine", garnet(2, 3, 5)]], {}, "its n_actions is 3, not 2"),
        ([["cosine", "cosine:noise=bernoulli"]], {}, "its noise is 'bernoulli', not 'none'"),
        (
            [[drifting.random_pieces(0, masked=x)[0] for x in (False, True)]],
            {},
            "it forbids phase 0, state 1, action 0",
        ),
        ([[named("a", "b"), "cosine", named("b", "a")]], {}, "piece 2 .* same names, in the same order"),
        (
            [[with_dead_end([[0, 1, 0], [1, 0, 0], [0] * 3]), with_dead_end([[1, 0, 0], [0, 0, 1], [0] * 3])]],
            {},
            "no action",
        ),
        ([["cosine", "cosin"]], {}, "piece 1: unknown model"),
        ([["cosine", "shifting_cosine"]], {}, "piece 1 changes itself"),
        ([["cosine", 3]], {}, "piece 1 must be a PeriodicMDP"),
        ([[]], {}, "from 1 to 100,000 pieces"),
        (["cosine"], {}, "a list of models"),
        ([{"cosine", "cosine:vp=0.8"}], {}, "a list of models"),
        ([cosine], {}, "number of pieces"),
        ([lambda x: "cosine"], {"pieces": 1e9}, "pieces must be at most"),
        ([["cosine"]], {"pieces": 3}, "goes with a function"),
        ([["cosine"] * 3, [5]], {}, "2 in all"),
        ([["cosine"] * 3, [5, 5]], {}, "must rise"),
        ([["cosine"] * 2, [0.5]], {}, "must be a whole number"),
    ],
)
def test_pieces_that_do_not_fit_are_refused(arguments, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.Changing(*arguments, **options)
