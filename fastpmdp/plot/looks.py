"""The colour and line style of each learner."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.colors import is_color_like
from matplotlib.typing import ColorType

from .. import learners
from ..inputs import checks
from ..inputs.checks import InputError

Style = dict[str, Any]
"""Keywords for Matplotlib's `plot`."""
Colours = Mapping[str, ColorType] | Sequence[ColorType] | None

BLUE, VERMILION, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "0.65"  # for lines that are not learners

# In the order of the registry. The first are Okabe and Ito's and Tol's colours for colour-blind readers. No thirty
# colours can be told apart by everyone, so the line style differs too.
_BUILT_IN = (
    *("#0072B2", "#D55E00", "#332288", "#CC6677", "#117733", "#E69F00", "#AA4499", "#999933"),
    *("#44AA99", "#882255", "#56B4E9", "#CC79A7", "#000000", "#888888", "#6699CC", "#B2182B"),
    *("#5D3A9B", "#8C6D31", "#1B9E3E", "#F0599C", "#225555", "#C9B400", "#9D7FE3", "#A0522D"),
    *("#00B7C7", "#556B00", "#4D4D4D", "#FF8C69", "#3D5AFE", "#7CB342", "#B000E0", "#5F7F8F"),
)
_OTHERS = ("#EE3377", "#661100", "#EE7733", "#004488", "#009E73", "#7B3294", "#B8860B", "#33BBEE", "#CC3311", "#66A61E")
_DASHES = ("-", "--", (0, (8, 2)), (0, (2, 2)), (0, (6, 1.5, 1, 1.5, 1, 1.5)), "-.", (0, (1, 1)))
GUIDE: Style = {"color": "0.2", "linestyle": ":", "linewidth": 1.2}


def _style(place: int) -> Style:
    other = place - len(_BUILT_IN)
    if other < 0:
        return {"color": _BUILT_IN[place], "linestyle": _DASHES[place % len(_DASHES)]}
    return {"color": _OTHERS[other % len(_OTHERS)], "linestyle": _DASHES[(other + 1) % len(_DASHES)]}


def styles(labels: Iterable[str], taken: Iterable[ColorType] = ()) -> dict[str, Style]:
    """A colour and a line style for each learner.

    Parameters
    ----------
    labels : learners' specs
        A built-in learner has the same look in every figure. Its variants and users' learners get unused ones.
    taken : colours that are in use already

    Returns
    -------
    dict
        For each label, the keywords `color` and `linestyle`.

    Examples
    --------
    >>> fp.plot.styles(["pucrl2"])
    {'pucrl2': {'color': '#0072B2', 'linestyle': '-'}}
    """
    names, labels, colours = list(learners.REGISTRY), list(dict.fromkeys(labels)), (*_BUILT_IN, *_OTHERS)
    used = {colours.index(colour) for colour in taken if isinstance(colour, str) and colour in colours}
    spare = (place for place in itertools.count(max(len(_BUILT_IN), len(names))) if place not in used)
    places = {}
    for label in sorted(labels, key=lambda label: label not in names):
        name = label.partition(":")[0]
        places[label] = names.index(name) if name in names and names.index(name) not in used else next(spare)
        used.add(places[label])
    return {label: _style(places[label]) for label in labels}


def recoloured(looks: list[Style], labels: Sequence[str], specs: Sequence[str], colors: Colours) -> list[Style]:
    """The looks of some lines with a user's colours: one for each line, or some by label or spec."""
    if colors is None:
        return looks
    if isinstance(colors, Mapping):
        for name in colors:
            checks.choice("line in colors", name, dict.fromkeys([*labels, *specs]))
        lines = zip(looks, labels, specs, strict=True)
        wanted = [colors.get(label, colors.get(spec, look["color"])) for look, label, spec in lines]
    else:
        wanted = [colors] * len(looks) if isinstance(colors, str) else list(colors)
    if len(wanted) < len(looks):
        raise InputError(f"there are {len(looks)} lines but {len(wanted)} colors")
    for colour in wanted:
        if not is_color_like(colour):
            raise InputError(f"{checks.shown(colour)} is not a colour that Matplotlib knows")
    return [look | {"color": colour} for look, colour in zip(looks, wanted, strict=False)]
