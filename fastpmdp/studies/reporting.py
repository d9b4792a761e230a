"""`report`: a study's tables and figures, and what a reader must know about them."""

import functools
import itertools
import math

from ..core.checks import InputError
from ..core.files import PathLike, write_csv
from ..exact.hitting import diameter
from ..exact.theory import bound_factor
from ..models.mdp import load_model
from ..reporting import tables
from . import figures, scaling, summary
from .cells import spelled
from .results import StudyResults
from .summary import FLAGS, Summary

_SHOWN = 40


def report(folder: PathLike | StudyResults) -> str:
    """Write runs.csv, summary.csv, scaling.csv and the figures into a sweep's folder, and return a digest in words."""
    study = StudyResults(folder.store.folder if isinstance(folder, StudyResults) else folder)
    out = study.store.folder

    @functools.cache
    def theory(model_hash: str) -> tuple[float, float]:
        if (path := study.store.model_path(model_hash)).exists():
            try:
                d_aug = diameter(mdp := load_model(path))
                return d_aug, bound_factor(mdp, d_aug)
            except InputError as error:
                unknown.append(f"A diameter is left empty: {error}")
        return math.nan, math.nan

    unknown: list[str] = []
    summaries = [Summary(study, cell, theory) for cell in study.cells]
    naming = study.cell_columns()
    runs = itertools.chain.from_iterable(each.rows() for each in summaries)
    write_csv(out / "runs.csv", [*naming, "instance", *tables.RUN_COLUMNS], runs)
    cells = ([*study.cell_values(each.cell), *each.values()] for each in summaries)
    write_csv(out / "summary.csv", [*naming, *summary.COLUMNS], cells)
    laws = scaling.laws(study, summaries)
    write_csv(out / "scaling.csv", [*naming, *scaling.COLUMNS], (row for law in laws for row in law.rows(study)))
    drawn = figures.draw(out, study.keys, summaries, laws)

    written = ", ".join(["runs.csv", "summary.csv", "scaling.csv", *drawn])
    parts = [_exponents(laws), _flags(summaries), _missing(study, summaries), "\n".join(unknown)]
    return "\n\n".join([*filter(None, parts), f"Wrote to {out}: {written}"])


def _more(count: int, where: str) -> list[str]:
    return [f"and {count - _SHOWN:,} more in {where}"] if count > _SHOWN else []


def _exponents(laws: list[scaling.Law]) -> str:
    rows = [["learner", "in", "at", "exponent of regret [95%]", "of gap regret", "range", "flags"]]
    for law in laws[:_SHOWN]:
        widest = max(law.fits.values(), key=lambda fit: fit.points)
        span = f"{widest.start:.3g} to {widest.stop:.3g}" if widest.points > 1 else ""
        slopes = [f"{fit}{' *' * bool(fit.note)}" for fit in law.fits.values()]
        rows.append([law.cells[0].cell.learner, law.key, spelled(law.fixed), *slopes, span, " ".join(law.flags())])
    starred = ["* see the column note in scaling.csv"] * any(fit.note for law in laws for fit in law.fits.values())
    return "\n".join([tables.aligned(rows, left=len(rows[0])), *_more(len(laws), "scaling.csv"), *starred])


def _flags(summaries: list[Summary]) -> str:
    raised = [flag for each in summaries for flag in each.flags()]
    lines = [
        f"{flag}, {raised.count(flag)} of {len(summaries)} cells: {why}"
        for flag, why in FLAGS.items()
        if flag in raised
    ]
    return "\n  ".join(["Exponents through flagged cells can mislead:", *lines]) if lines else ""


def _missing(study: StudyResults, summaries: list[Summary]) -> str:
    lines = [f"{path} is damaged: {cause}" for path, cause in study.damaged.items()]
    short = [f"{each.cell}: {each.missing:,} runs missing" for each in summaries if each.missing]
    lines += short[:_SHOWN] + _more(len(short), "summary.csv")
    missing = sum(each.missing for each in summaries)
    heading = f"The study is unfinished: {missing:,} runs are missing. A sweep fills them in, or names what fails."
    return "\n  ".join([heading, *lines]) if lines else ""
