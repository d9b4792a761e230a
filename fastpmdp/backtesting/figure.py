"""The figure of a backtest."""

from matplotlib import dates
from matplotlib.axes import Axes

from ..inputs.checks import InputError
from ..plot.canvas import frame, legend, new_axes
from ..plot.lines import BLUE, GREY, GUIDE
from .result import Backtest


def backtest(test: Backtest, ax: Axes | None = None) -> Axes:
    """What the policy and perfect foresight have earned beyond the fixed schedule, as the test rows go by.

    The legend gives each one's own mean reward a step.

    Parameters
    ----------
    test : Backtest
        From `backtest`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> test = fp.backtest([10, 50] * 30, "storage", period=2)
    >>> fp.plot.backtest(test).get_ylabel()
    'total reward beyond the fixed schedule'
    """
    if not isinstance(test, Backtest):
        raise InputError(f"this plot needs the result of backtest, not {type(test).__name__}")
    log = test.log
    ax = frame(ax or new_axes(), "time" if test.every else "step", "total reward beyond the fixed schedule")
    time = log["time"].to_numpy()
    foresight = (log["foresight"] - log["fixed"]).cumsum()
    policy = (log["reward"] - log["fixed"]).cumsum()
    ax.plot(time, foresight, color=GREY, linestyle="--", label=f"perfect foresight: {test.foresight:.4g} a step")
    ax.plot(time, policy, color=BLUE, label=f"policy: {test.reward:.4g}")
    ax.axhline(0, **GUIDE, label=f"fixed schedule: {test.fixed:.4g}")
    if test.every:
        ticks = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    legend(ax, "upper left" if foresight.iloc[-1] > -policy.min() else "below")
    return ax
