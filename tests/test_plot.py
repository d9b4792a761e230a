import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import fastpmdp as fp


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
