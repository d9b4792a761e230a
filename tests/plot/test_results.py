import dataclasses
import subprocess
import sys
import warnings

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import fastpmdp as fp
import support


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_mean_and_its_interval(mdp):
    result = fp.simulate(mdp, "pucrl2", 2000, runs=7)
    ax = fp.plot.regret([result], bound=mdp)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.regret.mean(0))
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(fp.regret_bound(mdp, 2000))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.unique(y[x == 2000]) == pytest.approx(stats.ttest_1samp(result.regret[:, -1], 0).confidence_interval())
    assert fp.plot.reward(result, ax=(own := pyplot.subplots()[1])) is own
    assert own.lines[1].get_ydata()[-1] == pytest.approx(2000 * result.gain)


def test_each_learner_keeps_its_own_style(mdp):
    labels = [*fp.learners.REGISTRY, "pucrl2:radius=phase", "mine:Mine"]
    styles = fp.plot.styles(labels)
    assert len({style["color"] for style in styles.values()}) == len(labels)
    assert fp.plot.styles(["borl", "ucrl3"])["ucrl3"] == styles["ucrl3"]
    result = fp.simulate(mdp, "optimal", 100, runs=1)
    ax = fp.plot.regret(result, fp.plot.regret([result, result], log=True))
    assert len({line.get_color() for line in ax.lines}) == 3 and ax.get_xscale() == ax.get_yscale() == "log"


def test_labels_are_not_markup(mdp):
    labels = [r"$\nosuchcommand$", "_mine"]
    ax = fp.plot.regret([fp.simulate(mdp, "uniform", 10)] * 2, labels=labels)
    ax.figure.canvas.draw()
    assert [text.get_text().replace(r"\$", "$").strip() for text in ax.get_legend().get_texts()] == labels


def test_the_policy_plot():
    shop = fp.models.inventory()
    ax = fp.plot.policy(shop)
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(ax.images[0].get_array(), fp.solve(shop).policy.T)
    assert "Sat" in [label.get_text() for label in ax.get_xticklabels()]
    with pytest.raises(ValueError, match="shape"):
        fp.plot.policy(shop, np.zeros((9, 7)))


def legend(ax):
    return [text.get_text().replace("\n", " ") for text in ax.get_legend().get_texts()]


def test_colours_quartiles_and_single_runs(mdp):
    results = [fp.simulate(mdp, name, 500, runs=7) for name in ("uniform", "pucrl2")]
    ax = fp.plot.regret(results, colors={"pucrl2": "teal"}, spread="quartiles")
    assert [line.get_color() for line in ax.lines] == [fp.plot.styles(["uniform"])["uniform"]["color"], "teal"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(results[0].regret, axis=0))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.unique(y[x == 500]) == pytest.approx(np.percentile(results[0].regret[:, -1], [25, 75]))
    ax = fp.plot.reward(results[0], colors=[(0, 0, 1)], spread="runs", optimum=False)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines[1:]], results[0].reward)
    assert legend(ax) == ["uniform"] and not ax.collections
    for options in ({"colors": ["red"]}, {"colors": {"pucrl": "red"}}, {"colors": ["red", "reed"]}, {"spread": "iqr"}):
        with pytest.raises(fp.InputError):
            fp.plot.regret(results, **options)


def test_an_interval_that_reaches_zero_does_not_flood_a_log_axis():
    ax = fp.plot.frame(pyplot.subplots()[1], "", "", "y")
    fp.plot.band(ax, np.arange(3), np.full(3, 100.0), np.array([50, 99.999, 300]), "", {"color": "red"})
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (50, 400) and ax.get_ylim()[0] > 40


@pytest.mark.parametrize("count", [2, 30])
def test_a_legend_covers_nothing_and_stays_on_the_page(mdp, count):
    figure, ax = fp.plot.subplots()
    labels = ["a label that is much too long for one line of one column of a paper", *map(str, range(1, count))]
    fp.plot.regret([fp.simulate(mdp, "uniform", 99, runs=2)] * count, ax, labels=labels)
    figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert legend(ax) == labels and box.y1 <= ax.xaxis.label.get_window_extent().y0
    assert figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1)
    assert figure.get_figwidth() == 3.3 and ax.bbox.height / figure.dpi > 1.4


def test_labels_tell_results_apart_and_mixed_models_are_warned_of(mdp):
    own = [fp.simulate(mdp, support.Random(period), 50, runs=2) for period in (1, 3)]
    assert legend(fp.plot.regret(own)) == ["Random:period=1", "Random:period=3"]
    seeds = [fp.simulate(mdp, "uniform", 50, runs=2, seed=seed) for seed in (0, 1)]
    assert legend(fp.plot.regret(seeds)) == ["uniform (seed 0)", "uniform (seed 1)"]
    other = fp.simulate("cosine", "uniform", 50, runs=2)
    with pytest.warns(UserWarning, match="2 different models"):
        assert legend(fp.plot.regret([seeds[0], other])) == ["uniform (N = 3)", "uniform (N = 5)"]
    with pytest.warns(UserWarning, match="2 different models"):
        fp.plot.regret(other, fp.plot.regret(own))
    with warnings.catch_warnings(action="error"):
        fp.plot.regret([seeds[0], other], labels=["garnet", "cosine"])


def test_saved_figures_have_proper_fonts(mdp, tmp_path):
    result = fp.simulate(mdp, "uniform", 50, runs=2)
    fp.plot.regret(result).figure.savefig(tmp_path / "ours.pdf")
    theirs = fp.plot.regret(result, pyplot.subplots()[1])
    theirs.figure.savefig(tmp_path / "plain.pdf")
    fp.plot.save(theirs, str(tmp_path / "saved.pdf"))
    assert {path.stem: b"Type3" in path.read_bytes() for path in tmp_path.iterdir()} == {
        "ours": False,
        "saved": False,
        "plain": True,
    }


def test_missing_characters_give_one_note(mdp, tmp_path):
    ax = fp.plot.regret(fp.simulate(mdp, "uniform", 50, runs=2), labels=["学習者のラベル"])
    with pytest.warns(UserWarning, match="boxes") as caught:
        fp.plot.save(ax, tmp_path / "figure")
    assert sum(not issubclass(note.category, DeprecationWarning) for note in caught) == 1


def test_the_labels_of_a_long_period_do_not_touch():
    week = fp.models.cosine(168)
    hours = [f"day {hour // 24} {hour % 24:02}:00" for hour in range(168)]
    figure, ax = fp.plot.subplots()
    fp.plot.policy(fp.PeriodicMDP(week.transitions, week.rewards, labels={"phase": hours}), ax=ax)
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels() if label.get_text()]
    assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in zip(boxes, boxes[1:], strict=False))


def test_random_policies_and_forbidden_actions(mdp):
    chances = np.broadcast_to([0.2, 0.8], mdp.rewards.shape).copy()
    chances[1, 2] = [0.6, 0.4]
    picture = fp.plot.policy(mdp, chances).images[0].get_array().T.reshape(3, 4, -1)
    np.testing.assert_allclose(picture.mean(axis=2), chances[..., 1])

    stay = np.broadcast_to(np.eye(2)[:, None], (1, 2, 3, 2))
    apart = fp.PeriodicMDP(stay, np.zeros((1, 2, 3)), allowed=[[False, True, True]] * 2)
    assert fp.plot.policy(apart, [[2, 0]]).images[0].get_array().T.tolist() == [[2, None]]
    assert fp.plot.policy(apart, [[2, 1]]).images[0].get_array().T.tolist() == [[2, 1]]
    with pytest.raises(fp.InputError, match="not allowed"):
        fp.plot.policy(apart, [[0, 1]])


def test_a_studys_figures_on_ones_own_axes(tmp_path):
    plan = {"learners": ["pucrl2", "uniform"], "horizon": 3000, "runs": 3, "model": {"name": "cosine"}}
    study = fp.sweep(plan | {"grid": {"period": [3, 6, 12]}}, tmp_path, n_jobs=1)
    figure, axes = fp.plot.subplots(1, 3, width="page")
    finals = np.array([study.result("pucrl2", period=period).gap_regret[:, -1] for period in (3, 6, 12)])

    assert fp.plot.scaling(study, "period", "gap_regret", axes[0], learners="pucrl2") is axes[0]
    np.testing.assert_allclose(axes[0].collections[1].get_offsets(), np.column_stack([[3, 6, 12], finals.mean(1)]))
    assert legend(axes[0])[0].startswith(f"pucrl2: {fp.fit_exponent([3, 6, 12], finals.T)}")
    assert legend(fp.plot.curves(study, ax=axes[1], period=6)) == ["pucrl2", "uniform"]
    assert axes[1].lines[0].get_ydata()[-1] == pytest.approx(finals[1].mean())
    assert "Theorem 1" in legend(fp.plot.curves(study, period=6, bound=True))
    assert legend(fp.plot.regimes(study, axes[2], learners="uniform")) == ["period=3", "period=6", "period=12", "peak"]
    assert axes[2].lines[0].get_ydata()[-1] == pytest.approx(1, abs=0.1)
    with pytest.raises(fp.InputError, match="did you mean 'period'"):
        fp.plot.scaling(study, "perod")


def test_the_same_figure_gives_the_same_files(mdp, tmp_path):
    result = fp.simulate(mdp, "uniform", 50, runs=2)
    for name in ("one", "other"):
        fp.plot.save(fp.plot.regret(result), tmp_path / f"{name}.pdf")
    assert (tmp_path / "one.pdf").read_bytes() == (tmp_path / "other.pdf").read_bytes()


@pytest.mark.parametrize("rows, columns, width", [(1, 3, "page"), (2, 4, "page"), (1, 2, "column")])
def test_a_long_label_stays_whole_beside_its_own_axes(rows, columns, width, tmp_path):
    label = "peak of gap regret / $\\sqrt{t \\ln t}$ at the horizon"
    figure, axes = fp.plot.subplots(rows, columns, width=width)
    for ax in axes.flat:
        fp.plot.frame(ax, "period", label)
    fp.plot.save(figure, tmp_path / "figure.pdf")
    figure.canvas.draw()
    for ax in axes.flat:
        box = ax.yaxis.label.get_window_extent()
        assert ax.get_ylabel().replace("\n", " ") == label and box.height < ax.bbox.height + 0.1 * figure.dpi
        assert figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1)


def test_figures_and_tables_of_results_import_nothing_of_data():
    program = """
import sys, fastpmdp as fp
fp.plot.regret, fp.compare, fp.fit_exponent
wing = ("fastpmdp.tables", "fastpmdp.logs", "fastpmdp.backtesting", "pandas")
assert not [name for name in sys.modules if name.startswith(wing)]
assert fp.plot.evidence.__module__.startswith(wing) and fp.plot.backtest.__module__.startswith(wing)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_band_between_two_quantiles_is_drawn_whole_on_a_log_axis(mdp):
    result = fp.simulate(mdp, "uniform", 500, runs=9)
    result = dataclasses.replace(result, regret=result.times * 100.0 ** np.arange(9)[:, None])
    ax = fp.plot.regret(result, log=True, spread=(0.05, 0.95))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(result.regret, axis=0))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.unique(y[x == 500]) == pytest.approx(np.quantile(result.regret[:, -1], [0.05, 0.95]))
    for spread in ((5, 95), (0.9, 0.1), 0.95, (0.1, 0.5, 0.9)):
        with pytest.raises(fp.InputError, match="spread"):
            fp.plot.regret(result, spread=spread)


def test_a_renamed_learner_keeps_its_look_and_panels_can_share_a_legend(tmp_path):
    plan = {"learners": ["pucrl2", "uniform"], "horizon": 300, "runs": 2, "model": {"name": "cosine"}}
    study = fp.sweep(plan | {"grid": {"period": [3, 6]}}, tmp_path, n_jobs=1)
    figure, axes = fp.plot.subplots(2, 2, width="page")
    options = {"labels": {"pucrl2": "_$ours$"}, "legend": "shared"}
    fp.plot.curves(study, ax=axes[0, 0], period=3, **options)
    fp.plot.regimes(study, axes[0, 1], period=3, **options)
    fp.plot.scaling(study, "period", ax=axes[1, 0], **options)
    fp.plot.regret(study.result("pucrl2", period=3), axes[1, 1], **options)
    figure.canvas.draw()
    (shared,) = figure.legends
    assert [text.get_text() for text in shared.get_texts()][:3] == [r" _\$ours\$", "uniform", "peak"]
    assert {ax.lines[0].get_color() for ax in axes.flat} == {fp.plot.styles(["pucrl2"])["pucrl2"]["color"]}
    assert 0 <= shared.get_window_extent().y0 < shared.get_window_extent().y1 <= axes[1, 0].get_tightbbox().y0
