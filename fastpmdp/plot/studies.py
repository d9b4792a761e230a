"""A report's figures, each on axes of one's own: curves, their regimes, and scaling laws."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes

from ..analysis.study import LEARNER, LENGTHS, Point, Results, StudyLike, chosen, listed, spelled, split, with_options
from ..analysis.summary import MEASURES, REGRETS, Summary, Theory, checked_key, laws_along, relate
from ..inputs import checks
from ..inputs.checks import InputError
from . import canvas
from .canvas import new_axes
from .drawing import draw_curves, draw_laws, draw_regimes
from .looks import Colours, Style, recoloured, shades, styles
from .results import named_lines

Names = str | Iterable[str] | None
_MOST_LINES = 64


def _summaries(study: StudyLike, learners: Names, point: Point) -> list[Summary]:
    theory = Theory(study)
    cells = chosen(study, learners, point)
    any_length = {key: value for key, value in point.items() if key not in LENGTHS}
    related = {id(cell): Summary(study, cell, theory) for cell in chosen(study, learners, any_length)}
    relate(list(related.values()))
    found = [related[id(cell)] for cell in cells]
    if not any(each.runs for each in found):
        raise InputError("no run of these cells is stored yet")
    return found


def _named(lines: Sequence[tuple[str, Point]], colors: Colours) -> dict[str, Style]:
    """The label and look of each line, given as a learner at a point. A label has what the lines do not share."""
    if len(lines) > _MOST_LINES:
        raise InputError(f"that would be {len(lines):,} lines: name some learners, or grid values such as period=4")
    names = [with_options(learner, split(point)[1]) for learner, point in lines]
    points = [split(point)[0] for _, point in lines]
    keys = {key for own in points for key in own if any(other.get(key) != own[key] for other in points)}
    varied = [spelled({key: value for key, value in own.items() if key in keys}) for own in points]
    if len(set(names)) == 1 and len(lines) > 1:
        labels = varied
        looks = shades(labels)
    else:
        labels = [f"{name} ({where})" if where else name for name, where in zip(names, varied, strict=True)]
        looks = styles(labels)
    specs = [learner for learner, _ in lines]
    return dict(zip(labels, recoloured(list(looks.values()), labels, specs, colors), strict=True))


def curves(
    study: StudyLike,
    measure: str = "gap_regret",
    ax: Axes | None = None,
    *,
    learners: Names = None,
    bound: bool = False,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """A study's mean regret against time, with its 95% interval, on log axes.

    Parameters
    ----------
    study : StudyResults
        From `sweep` or `load_study`.
    measure : {"gap_regret", "regret"}, default "gap_regret"
        What to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    bound : bool, default False
        Add Theorem 1's bound for the first line.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> ax = fp.plot.curves(fp.sweep(plan, "curves", n_jobs=1, progress=False))
    >>> [line.get_label() for line in ax.lines]
    ['period=3', 'period=6']
    """
    measure = checks.choice("measure", measure, REGRETS)
    bound = checks.flag("bound", bound)
    found = [each for each in _summaries(study, learners, point) if each.runs]
    looks = _named([(each.cell.learner, each.cell.point) for each in found], colors)
    ax = ax or new_axes()
    draw_curves(ax, dict(zip(looks, found, strict=True)), looks, measure, bound)
    canvas.legend(ax, legend)
    return ax


def regimes(
    results: Results | StudyLike,
    ax: Axes | None = None,
    *,
    learners: Names = None,
    labels: Sequence[str] | None = None,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """The local exponent of mean gap regret in t, over the decade around each checkpoint, with a dot at the peak.

    It is near 1 while regret is linear, passes ½, and falls towards 0 as regret becomes logarithmic.

    Parameters
    ----------
    results : Result, list of Result, or StudyResults
        What to draw. `learners` and `point` are for a study, and `labels` for results.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    labels : list of str, optional
        A name for each result. By default its learner, with whatever else tells it from the others.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = fp.plot.regimes(fp.simulate("cosine", "uniform", 1e5))
    >>> round(float(ax.lines[0].get_ydata()[-1]), 1)
    1.0
    """
    if isinstance(results, StudyLike):
        if labels is not None:
            raise InputError("labels are for a list of results; a study's lines have their own")
        found = [each for each in _summaries(results, learners, point) if each.runs]
        looks = _named([(each.cell.learner, each.cell.point) for each in found], colors)
        pairs = zip(looks, found, strict=True)
        lines = [(label, each.times, each.curve["gap_regret"], looks[label]) for label, each in pairs]
    elif point or learners is not None:
        raise InputError(f"{checks.shown(next(iter(point), 'learners'))} chooses from a study, but these are results")
    else:
        given = listed(results, "a plot")
        ax = ax or new_axes()
        named = named_lines(ax, given, labels, colors)
        lines = [(label, each.times, each.gap_regret.mean(axis=0), look) for each, label, look in named]
    ax = ax or new_axes()
    draw_regimes(ax, lines)
    canvas.legend(ax, legend)
    return ax


def scaling(
    study: StudyLike,
    key: str,
    measure: str = "peak",
    ax: Axes | None = None,
    *,
    learners: Names = None,
    fit: bool | None = None,
    bound: bool = False,
    colors: Colours = None,
    legend: str | bool = "below",
    **point: object,
) -> Axes:
    """A measure against a numeric grid key, with its power law. Hollow points are flagged.

    Parameters
    ----------
    study : StudyResults
        From `sweep` or `load_study`.
    key : str
        A grid key that takes several numbers, such as "period".
    measure : {"peak", "gap_regret", "regret"}, default "peak"
        The peak of mean gap regret / √(t ln t), or a regret at the horizon.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    learners : str or list of str, optional
        The specs of the learners to draw. By default, all of the study's.
    fit : bool, optional
        Draw the power law, with its exponent in the legend. By default yes, unless the key is a learner's option.
    bound : bool, default False
        Add Theorem 1's bound for the first line.
    colors : list or dict, optional
        A colour for each line, or some by label or spec. By default a built-in learner has the same one everywhere.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.
    **point
        Keep to these grid values, as in `period=4`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plan = {"learners": ["pucrl2"], "horizon": 999, "model": {"name": "cosine"}, "grid": {"period": [3, 6]}}
    >>> fp.plot.scaling(fp.sweep(plan, "scaling", n_jobs=1, progress=False), "period").get_xlabel()
    'period'
    """
    measure = checks.choice("measure", measure, MEASURES)
    bound = checks.flag("bound", bound)
    chosen(study, learners, point)
    key = checked_key(study, key)
    fitted = not key.startswith(LEARNER) if fit is None else checks.flag("fit", fit)
    laws = laws_along(key, _summaries(study, learners, point), fitted)
    if not laws:
        raise InputError(f"none of the chosen learners has two values of {checks.shown(key)}")
    looks = _named([(law.learner, law.fixed) for law in laws], colors)
    ax = ax or new_axes()
    draw_laws(ax, dict(zip(looks, laws, strict=True)), looks, measure, bound)
    canvas.legend(ax, legend, "exponent [95%]" if fitted else None)
    return ax
