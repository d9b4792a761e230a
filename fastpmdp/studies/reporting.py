"""`report`: a study's tables and figures, and what a reader must know about them."""

import contextlib
import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..analysis import summary
from ..analysis.comparison import Comparison, compare_cells
from ..analysis.finals import AT_HORIZON, RUN_COLUMNS, problem_of
from ..analysis.ranking import checked_tuning
from ..analysis.regimes import FLAGS, OF_EXPONENTS
from ..analysis.scaling import Exponents
from ..analysis.study import LENGTHS, Names, Point, is_number, learning, split
from ..analysis.summary import ScalingLaw, Summary, Theory
from ..analysis.tables import number, one_line
from ..files import atomic, write_csv
from ..inputs import checks
from ..inputs.checks import PathLike
from ..simulation.diagnostics import who_does_not_chase
from . import report_files
from .progress import Progress
from .results import StudyResults

_SHOWN = 10  # cells that the digest names
_WIDEST = 4  # with more columns than these, a table of the digest keeps to the largest size of each model
_THEORY_NOTES = 5

Item = TypeVar("Item")


def report(
    folder: PathLike | StudyResults,
    *,
    bound: bool = False,
    fit: str | Iterable[str] = (),
    tune: bool | str = True,
    figures: bool = True,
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
    figures : bool, default True
        False writes the tables alone, which is much quicker. An earlier report's figures are then removed.
    progress : bool, default True
        Show how far the work has got, on the standard error.

    Returns
    -------
    str
        A digest: a table of learners by models, one of exponents for each size in the grid, and what can mislead
        about them. That of a tuning study has only the exponents that `fit` asks for.

    Examples
    --------
    >>> plan = {"learners": ["uniform"], "horizon": 999, "model": {"name": "cosine"}}
    >>> "linear" in fp.report(fp.sweep(plan, "report", n_jobs=1, progress=False), progress=False)
    True
    """
    study = folder if isinstance(folder, StudyResults) else StudyResults(folder)
    bound = checks.flag("bound", bound)
    figures = checks.flag("figures", figures)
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
    names = Names(study)
    comparison = compare_cells(study.cells, [each.finals for each in summaries], AT_HORIZON, way, names)
    by_key = _fitted_by_key(laws)

    folder = study.folder
    boxes: list[str] = []
    with report_files.drafting(folder) as out:
        written = _write_tables(out, study, summaries, laws)
        written += _write_texts(out, comparison, [_exponents(along, names) for along in by_key.values()])
        if figures:
            pages, boxes = _write_figures(out, study, summaries, laws, bound, progress)
            written += pages
        kept = report_files.publish(out, folder)

    if comparison.is_tuned:
        by_key = {key: along for key, along in by_key.items() if key in asked}
    elif len(by_key) > 1 or len({cell.learner for cell in study.cells}) > 1:
        by_key.pop("T", None)
    parts = [_ranks(study, comparison, names), *(_brief_exponents(along, names) for along in by_key.values())]
    parts += [_restarts(summaries, names), _flags(study, summaries, bool(by_key)), _missing(study, summaries)]
    parts += [*theory.notes[:_THEORY_NOTES], *boxes, f"Wrote to {folder}: {', '.join(written)}", "\n".join(kept)]
    return "\n\n".join(part for part in parts if part)


def _write_figures(
    out: Path, study: StudyResults, summaries: list[Summary], laws: list[ScalingLaw], bound: bool, progress: bool
) -> tuple[list[str], list[str]]:
    """Return what was written, and a note if the font lacked characters."""
    from ..plot import canvas, pages  # tables alone need no Matplotlib

    written = []
    with canvas.glyph_notes() as boxes, _collector_paused():
        for page in _counted(pages.report_pages(study, summaries, laws, bound), "figures", progress):
            written.append(page.write(out))
            gc.collect(0)  # only what this page has left
    return written, boxes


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


def _write_texts(out: Path, comparison: Comparison, exponents: list[Exponents]) -> list[str]:
    texts = {
        "compare.csv": comparison.to_csv(),
        "compare.md": comparison.to_markdown(),
        "compare.tex": comparison.to_latex(),
        "compare-wide.md": comparison.to_markdown("wide"),
        "compare-wide.tex": comparison.to_latex("wide"),
    }
    if exponents:
        texts["scaling.md"] = "\n".join(table.to_markdown() for table in exponents)
        texts["scaling.tex"] = "\n".join(table.to_latex() for table in exponents)
    for name, text in texts.items():
        with atomic(out / name) as file:
            file.write(text.encode(errors="replace"))
    return list(texts)


def _fitted_by_key(laws: list[ScalingLaw]) -> dict[str, list[ScalingLaw]]:
    found: dict[str, list[ScalingLaw]] = {}
    for law in laws:
        if law.fits and any(each.runs for each in law.cells):
            found.setdefault(law.key, []).append(law)
    return found


def _exponents(laws: list[ScalingLaw], names: Names) -> Exponents:
    """Those of the peak in a size of the problem, where it has a meaning, and else those of regret."""
    if any(each.slow_mixing for law in laws for each in law.cells):
        return Exponents(laws, "regret", names)
    of_peak = laws[0].key not in LENGTHS and all("peak" in law.fits for law in laws)
    return Exponents(laws, "peak" if of_peak else "gap_regret", names)


def _leading(points: Iterable[Point]) -> list[Point]:
    """Of some problems, those that the digest shows: all if they are few, and else the largest of each model."""
    points = list({repr(point): point for point in points}.values())
    if len(points) <= _WIDEST:
        return points
    rising = sorted(points, key=lambda point: [value for value in point.values() if is_number(value)])
    largest = {point.get("model"): point for point in rising}
    return list(largest.values()) if len(largest) > 1 else rising[-_WIDEST:]


def _ranks(study: StudyResults, comparison: Comparison, names: Names) -> str:
    """The ranks on the only problem, or else the table of learners by models."""
    titles = comparison.problems
    if len(titles) < 2:
        return comparison.to_text()
    points = {problem_of(cell, names).title: split(cell.point)[0] for cell in study.cells}
    leading = _leading(points[title] for title in titles)
    shown = [i for i, title in enumerate(titles) if points[title] in leading]
    sheet = comparison.sheet("wide", problems=shown)
    rest = f"\nThese are {len(shown)} of {len(titles)} problems. compare-wide.md has all."
    return sheet.text() + (rest if len(shown) < len(titles) else "")


def _brief_exponents(laws: list[ScalingLaw], names: Names) -> str:
    """The table without its notes. `_flags` explains the flags."""
    leading = _leading(split(law.fixed)[0] for law in laws)
    shown = [law for law in laws if split(law.fixed)[0] in leading]
    exponents = _exponents(shown, names)
    legend = [f"{letter}: {flag}" for flag, letter in exponents.letters.items()]
    if len(shown) < len(laws) or any(law.fits[exponents.measure].note for law in shown):
        legend.append("more in scaling.md")
    return replace(exponents.table(), footnote="; ".join(legend)).text()


def _restarts(summaries: list[Summary], names: Names) -> str:
    """Each restarting learner's mean, from its least to its largest over the problems."""
    means: dict[str, list[float]] = {}
    for each in summaries:
        if each.runs:
            label = names.learner(each.cell.learner, split(each.cell.point)[1])
            means.setdefault(label, []).append(each.finals.mean("restarts"))
    lines = []
    for label, own in means.items():
        if max(own) > 0:
            ends = dict.fromkeys(number(end) for end in (min(own), max(own)))
            lines.append(f"{one_line(label)}: {' to '.join(ends)}")
    return "\n  ".join(["Mean restarts of a run:", *lines[:_SHOWN], *_more(len(lines), "summary.csv")]) if lines else ""


def _more(count: int, where: str) -> list[str]:
    return [f"and {count - _SHOWN:,} more in {where}"] if count > _SHOWN else []


def _flags(study: StudyResults, summaries: list[Summary], with_exponents: bool) -> str:
    """What each flag that was raised means. Those that concern only exponents count only where one is shown."""
    fitted = learning(study) if with_exponents else []
    raised = Counter(
        flag for each in summaries for flag in each.flags() if each.cell.learner in fitted or flag not in OF_EXPONENTS
    )
    counts = {flag: f"{count} of {len(summaries)} cells" for flag, count in raised.items()}
    counts.pop("incomplete", None)  # `_missing` says more
    transient = any(settings["transient"] for each in summaries for settings in each.cell.settings)
    meanings = FLAGS | {"unreachable": f"{FLAGS['unreachable']}. {who_does_not_chase(transient)}"}
    shown = [flag for flag in FLAGS if flag in counts]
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
