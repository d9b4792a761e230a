"""`report`: a study's tables and figures, and what a reader must know about them."""

import contextlib
import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ..analysis import summary, tables
from ..analysis.comparison import Comparison, compare_cells
from ..analysis.finals import RUN_COLUMNS
from ..analysis.ranking import checked_tuning
from ..analysis.regimes import FLAGS, OF_EXPONENTS
from ..analysis.study import spelled
from ..analysis.summary import ScalingLaw, Summary, Theory
from ..analysis.tables import one_line
from ..files import atomic, write_csv
from ..inputs import checks
from ..inputs.checks import PathLike
from ..plot import canvas
from ..plot.pages import report_pages
from ..simulation.diagnostics import who_does_not_chase
from . import report_files
from .progress import Progress
from .results import StudyResults

_SHOWN = 40  # rows of a table that suit a terminal
_WIDEST = 23  # problems in a wide table that do: with the score, it is printed in three parts
_THEORY_NOTES = 5

Item = TypeVar("Item")


def report(
    folder: PathLike | StudyResults,
    *,
    bound: bool = False,
    fit: str | Iterable[str] = (),
    tune: bool | str = True,
    progress: bool = True,
) -> str:
    """Write a study's tables and figures into its folder.

    Parameters
    ----------
    folder : path or StudyResults
        The folder of a sweep, or what `sweep` returned.
    bound : bool, default False
        Draw Theorem 1's bound in the figures.
    fit : str or list of str, default ()
        Grid keys that are a learner's options, such as "learner.delta", and are to get an exponent too.
    tune : {True, "shared", "leave-one-out", False}, default True
        How to choose a learner's options where the grid varies them: on each problem, once for all, on the other
        problems, or not at all. See `compare`.
    progress : bool, default True
        Show how far the work has got, on the standard error.

    Returns
    -------
    str
        A digest: the ranks, the exponents, and what can mislead about them. That of a tuning study has the table of
        learners by problems, and only the exponents that `fit` asks for.

    Examples
    --------
    >>> plan = {"learners": ["uniform"], "horizon": 999, "model": {"name": "cosine"}}
    >>> "linear" in fp.report(fp.sweep(plan, "report", n_jobs=1, progress=False), progress=False)
    True
    """
    study = folder if isinstance(folder, StudyResults) else StudyResults(folder)
    bound = checks.flag("bound", bound)
    progress = checks.flag("progress", progress)
    asked = [summary.checked_key(study, key) for key in ([fit] if isinstance(fit, str) else fit)]
    way = checked_tuning(tune)
    study.damaged.clear()  # a sweep may have replaced those files since

    theory = Theory(study)
    summaries = []
    for cell in _counted(study.cells, "cells", progress):
        summaries.append(Summary(study, cell, theory))
        theory.of(cell)  # a diameter can take seconds, which the progress should show
    summary.relate(summaries)
    laws = summary.all_laws(study, summaries, asked)
    comparison = compare_cells(study.cells, [each.finals for each in summaries], None, way)

    folder = study.folder
    with report_files.drafting(folder) as out:
        written = _write_tables(out, study, summaries, laws) + _write_comparison(out, comparison)
        with canvas.glyph_notes() as boxes, _collector_paused():
            for page in _counted(report_pages(study, summaries, laws, bound), "figures", progress):
                written.append(page.write(out))
                gc.collect(0)  # only what this page has left
        kept = report_files.publish(out, folder)

    if comparison.is_tuned:
        laws = [law for law in laws if law.key in asked]
    parts = [_ranks(comparison), _exponents(laws), _flags(summaries, laws), _missing(study, summaries)]
    parts += [*theory.notes[:_THEORY_NOTES], *boxes, f"Wrote to {folder}: {', '.join(written)}", "\n".join(kept)]
    return "\n\n".join(part for part in parts if part)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A figure is made of very many objects. Searching them for garbage meanwhile would take a fifth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _counted(items: Sequence[Item], unit: str, shown: bool) -> Iterator[Item]:
    progress = Progress(len(items), shown, unit)
    try:
        for item in items:
            yield item
            progress.add(1)
    finally:
        progress.close()


def _write_tables(out: Path, study: StudyResults, summaries: list[Summary], laws: list[ScalingLaw]) -> list[str]:
    naming = study.cell_columns()
    per_run = ("instance", *RUN_COLUMNS)
    names = [study.cell_values(cell) for cell in study.cells]
    runs = ((*name, *row) for name, each in zip(names, summaries, strict=True) for row in each.finals.records(per_run))
    write_csv(out / "runs.csv", [*naming, *per_run], runs)
    write_csv(out / "summary.csv", [*naming, *summary.COLUMNS], (each.values() for each in summaries))
    write_csv(out / "scaling.csv", [*naming, *summary.LAW_COLUMNS], (row for law in laws for row in law.rows(study)))
    return ["runs.csv", "summary.csv", "scaling.csv"]


def _write_comparison(out: Path, comparison: Comparison) -> list[str]:
    texts = {
        "compare.csv": comparison.to_csv(),
        "compare.md": comparison.to_markdown(),
        "compare.tex": comparison.to_latex(),
        "compare-wide.md": comparison.to_markdown("wide"),
        "compare-wide.tex": comparison.to_latex("wide"),
    }
    for name, text in texts.items():
        with atomic(out / name) as file:
            file.write(text.encode(errors="replace"))
    return list(texts)


def _ranks(comparison: Comparison) -> str:
    """As much of the comparison as suits a terminal."""
    rows = comparison.rows
    problems = len(comparison.problems)
    if not comparison.is_tuned and len({row["learner"] for row in rows}) < 2:
        return ""
    if comparison.is_tuned and 1 < problems <= _WIDEST:
        return comparison.to_text("wide")
    if problems == 1 or len(rows) <= _SHOWN / 2:
        return comparison.to_text()
    scored = any(row["measure"] == "score" for row in rows)
    part = "wide" if not scored and problems <= _WIDEST else "scores"
    return f"{comparison.to_text(part).lstrip()}\nThe ranks on each problem are in compare.md."


def _more(count: int, where: str) -> list[str]:
    return [f"and {count - _SHOWN:,} more in {where}"] if count > _SHOWN else []


def _exponents(laws: list[ScalingLaw]) -> str:
    """A row for each fit, but along a cell's own curve only for the better of the two regrets."""
    fits = [(law, measure) for law in laws for measure in reversed(law.fits)]
    fits = [(law, measure) for law, measure in fits if len(law.cells) > 1 or measure == law.cells[0].regret]
    if not fits:
        return ""
    rows = [["learner", "in", "at", "of", "exponent [95%]", "range", "flags"]]
    footnote = []
    for law, measure in fits[:_SHOWN]:
        fit = law.fits[measure]
        exponent = str(fit)
        if fit.note:
            exponent += " *"
            footnote = ["* see the column note in scaling.csv"]
        span = f"{fit.start:.3g} to {fit.stop:.3g}" if fit.points > 1 else ""
        naming = map(one_line, (law.learner, law.key, spelled(law.fixed), measure.replace("_", " ")))
        rows.append([*naming, exponent, span, " ".join(law.flags(measure))])
    return "\n".join([tables.aligned(rows, left=len(rows[0])), *_more(len(fits), "scaling.csv"), *footnote])


def _flags(summaries: list[Summary], laws: list[ScalingLaw]) -> str:
    """What each flag that was raised means. Those that concern only exponents are left out if none is shown."""
    raised = Counter(flag for each in summaries for flag in each.flags())
    counts = {flag: f"{count} of {len(summaries)} cells" for flag, count in raised.items()}
    fits = [fit for law in laws for fit in law.fits.values()]
    if curved := sum(fit.curved for fit in fits):
        counts["curved"] = f"{curved} of {len(fits)} fits"
    counts.pop("incomplete", None)  # `_missing` says more
    transient = any(settings["transient"] for each in summaries for settings in each.cell.settings)
    meanings = FLAGS | {"unreachable": f"{FLAGS['unreachable']}. {who_does_not_chase(transient)}"}
    shown = [flag for flag in FLAGS if flag in counts and (fits or flag not in OF_EXPONENTS)]
    if not shown:
        return ""
    lines = [f"{flag}, {counts[flag]}: {meanings[flag]}" for flag in shown]
    return "\n  ".join(["Flagged numbers can mislead (summary.csv names the cells):", *lines])


def _missing(study: StudyResults, summaries: list[Summary]) -> str:
    damaged = [f"{path} is damaged: {cause}" for path, cause in study.damaged.items()]
    short = [f"{each.cell}: {each.finals.missing:,} runs missing" for each in summaries if each.finals.missing]
    if not damaged and not short:
        return ""
    missing = sum(each.finals.missing for each in summaries)
    heading = f"The study is unfinished: {missing:,} runs are missing. A sweep fills them in, or names what fails."
    return "\n  ".join([heading, *damaged, *short[:_SHOWN], *_more(len(short), "summary.csv")])
