"""`report`: a study's tables and figures, and what a reader must know about them."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from ..analysis import scaling, summary, tables
from ..analysis.comparison import Comparison, compare
from ..analysis.labels import one_line
from ..analysis.study import spelled
from ..analysis.summary import FLAGS, Summary, Theory
from ..inputs import checks
from ..inputs.checks import PathLike
from ..io.files import atomic, write_csv
from ..plot import canvas
from . import figures
from .results import StudyResults

_SHOWN = 40
_TABLES = ("runs.csv", "summary.csv", "scaling.csv", "compare.csv", "compare.md", "compare.tex")


def report(folder: PathLike | StudyResults, *, bound: bool = False, fit: str | Iterable[str] = ()) -> str:
    """Write a study's tables and figures into its folder.

    Parameters
    ----------
    folder : the folder of a sweep, or what `sweep` returned
    bound : bool
        Draw Theorem 1's bound in the figures.
    fit : grid keys
        Learners' options, such as "learner.delta", that are to get an exponent too.

    Returns
    -------
    str
        A digest: the ranks, the exponents, and what can mislead about them.

    Examples
    --------
    >>> plan = {"learners": ["uniform"], "horizon": 999, "model": {"name": "cosine"}}
    >>> "linear" in fp.report(fp.sweep(plan, "report", n_jobs=1, progress=False))
    True
    """
    study = StudyResults(folder.store.folder if isinstance(folder, StudyResults) else folder)
    bound = checks.flag("bound", bound)
    asked = [scaling.checked_key(study, key) for key in ([fit] if isinstance(fit, str) else fit)]
    out, naming, theory = study.store.folder, study.cell_columns(), Theory(study)

    summaries = [Summary(study, cell, theory) for cell in study.cells]
    runs = itertools.chain.from_iterable(each.rows() for each in summaries)
    write_csv(out / "runs.csv", [*naming, "instance", *tables.RUN_COLUMNS], runs)
    for path in figures.earlier(out):
        path.unlink()
    write_csv(out / "summary.csv", [*naming, *summary.COLUMNS], (each.values() for each in summaries))
    laws = scaling.laws(study, summaries, asked)
    write_csv(out / "scaling.csv", [*naming, *scaling.COLUMNS], (row for law in laws for row in law.rows(study)))
    ranks = _ranks(out, compare(study))
    with canvas.glyph_notes() as boxes:
        drawn = figures.draw(out, study, summaries, laws, bound)

    parts = [ranks, _exponents(laws), _flags(summaries, laws), _missing(study, summaries), *theory.notes[:5], *boxes]
    return "\n\n".join([*filter(None, parts), f"Wrote to {out}: {', '.join([*_TABLES, *drawn])}"])


def _ranks(out: Path, table: Comparison) -> str:
    """Write the comparison, and return as much of it as suits a terminal."""
    for kind, text in {"csv": table.to_csv(), "md": table.to_markdown(), "tex": table.to_latex()}.items():
        with atomic(out / f"compare.{kind}") as file:
            file.write(text.encode(errors="replace"))
    rows = table.rows
    if len({row["learner"] for row in rows}) < 2 and not any(row["chosen"] for row in rows):
        return ""
    if len(rows) <= _SHOWN / 2 or all(row["measure"] != "score" for row in rows) and len(rows) <= _SHOWN:
        return table.to_text()
    return f"{table.to_text('scores')}\nThe ranks on each problem are in compare.md."


def _more(count: int, where: str) -> list[str]:
    return [f"and {count - _SHOWN:,} more in {where}"] if count > _SHOWN else []


def _exponents(laws: list[scaling.Law]) -> str:
    """A row for each fit, but for regret along a cell's own curve, where gap regret says the same with less noise."""
    fits = [(law, measure) for law in laws for measure in reversed(law.fits) if measure != "regret" or law.cells[1:]]
    rows = [["learner", "in", "at", "of", "exponent [95%]", "range", "flags"]]
    for law, measure in fits[:_SHOWN]:
        fit = law.fits[measure]
        span = f"{fit.start:.3g} to {fit.stop:.3g}" if fit.points > 1 else ""
        naming = map(one_line, (law.learner, law.key, spelled(law.fixed), measure.replace("_", " ")))
        rows.append([*naming, f"{fit}{' *' * bool(fit.note)}", span, " ".join(law.flags(measure))])
    starred = ["* see the column note in scaling.csv"] * any(law.fits[name].note for law, name in fits[:_SHOWN])
    return "\n".join([tables.aligned(rows, left=len(rows[0])), *_more(len(fits), "scaling.csv"), *starred])


def _flags(summaries: list[Summary], laws: list[scaling.Law]) -> str:
    raised = [flag for each in summaries for flag in each.flags()]
    fits = [fit for law in laws for fit in law.fits.values()]
    counts = {flag: f"{raised.count(flag)} of {len(summaries)} cells" for flag in FLAGS if flag in raised}
    if curved := sum(fit.curved for fit in fits):
        counts["curved"] = f"{curved} of {len(fits)} fits"
    lines = [f"{flag}, {counts[flag]}: {why}" for flag, why in FLAGS.items() if flag in counts]
    return "\n  ".join(["Flagged exponents can mislead:", *lines]) if lines else ""


def _missing(study: StudyResults, summaries: list[Summary]) -> str:
    lines = [f"{path} is damaged: {cause}" for path, cause in study.damaged.items()]
    short = [f"{each.cell}: {each.missing:,} runs missing" for each in summaries if each.missing]
    lines += short[:_SHOWN] + _more(len(short), "summary.csv")
    missing = sum(each.missing for each in summaries)
    heading = f"The study is unfinished: {missing:,} runs are missing. A sweep fills them in, or names what fails."
    return "\n  ".join([heading, *lines]) if lines else ""
