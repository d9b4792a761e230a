"""Numbers, names and tables as text, Markdown or LaTeX. Whatever a cell contains stays text."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..arrays import Array

_NAMED = 5  # names in a note
_ROWS = 40  # a tabular cannot break across pages, so a longer table becomes several
_COLUMNS = 8  # and so does one with more columns than these beside its first, in LaTeX and in text
_HEADING = 14  # in LaTeX, a longer heading of a column is set in several lines
_TITLE = 300  # characters

_ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"},
}
_MATHEMATICS = {
    **{"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta"},
    **{"θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "π": "pi"},
    **{"ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "varphi", "χ": "chi", "ψ": "psi", "ω": "omega"},
    **{"Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Φ": "Phi"},
    **{"Ψ": "Psi", "Ω": "Omega", "±": "pm", "×": "times", "·": "cdot", "≤": "le", "≥": "ge", "∞": "infty"},
    **{"√": "surd", "†": "dagger"},
}
_COMMANDS = {
    **{"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "ł": "l", "Ł": "L", "…": "dots", "|": "textbar"},
    **{"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater"},
}
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a line break they would be its arguments
    **{character: f"$\\{name}$" for character, name in _MATHEMATICS.items()},
    **{character: f"\\{name}{{}}" for character, name in _COMMANDS.items()},
    **{'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "–": "--{}"},
}


def rounded(value: float, digits: int) -> float:
    """A value to so many significant digits."""
    return float(f"{value:.{digits}g}")


def number(value: float) -> str:
    """A value such as "0.01234", "12,345" or "1.234e+12"."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.4g}"


def plus_minus(mean: float | Array, half_width: float | Array) -> str:
    """A mean with its interval, such as "156.2 ± 26", or alone if the half-width is NaN."""
    if math.isnan(half_width):
        return number(float(mean))
    return f"{number(float(mean))} ± {number(rounded(float(half_width), 2))}"


def one_line(text: object, width: int = 120) -> str:
    """Text without control characters, and without its middle if it is very long."""
    text = str(text)
    if len(text) > width:
        half = width // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return "".join(map(_printable, text))


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else ascii(character).strip("'")


def some(names: Iterable[str]) -> str:
    """The first few distinct names, for a note."""
    names = list(dict.fromkeys(names))
    shown = [one_line(name) for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(f"and {len(names) - _NAMED} more")
    return "; ".join(shown)


def file_name(text: str) -> str:
    """A part of a file name that says `text` and is safe on any system. It is at most 160 bytes long."""
    return re.sub(r"[^\w.]+|\.{2,}", "_", text)[:40].strip("._") or "_"


def aligned(rows: Sequence[Sequence[object]], left: int | Collection[int] = 1) -> str:
    """Rows as text in columns, the first `left` of them flush left, or those that `left` lists."""
    left = range(left) if isinstance(left, int) else left
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"<{width}" if i in left else f">{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def latex(text: str) -> str:
    """ASCII that LaTeX sets as `text` with no package. A character that its fonts lack is given by its code point."""
    pieces = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # two hyphens would join into a dash
    return "{}".join("".join(map(_latex_character, piece)) for piece in pieces)


def markdown(text: str) -> str:
    """Text with Markdown's marks escaped. An underscore within a word is none."""
    return re.sub(r"[\\`*|<>\[\]$~&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


class Bold(str):
    """A cell that is to stand out."""


def _text_cell(cell: object) -> str:
    return f"* {one_line(cell)}" if isinstance(cell, Bold) else one_line(cell)


def _markdown_cell(cell: object) -> str:
    text = markdown(one_line(cell))
    if text.startswith(" "):
        return f"&emsp;{text.lstrip()}"
    return f"**{text}**" if isinstance(cell, Bold) else text


def _latex_cell(cell: object) -> str:
    text = latex(one_line(cell))
    if text.startswith(" "):
        return rf"\quad {text.lstrip()}"
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _latex_heading(cell: object) -> str:
    text = one_line(cell)
    lines = [line.strip() for line in re.findall(r"[^,:]*[,:]|[^,:]+", text)]
    if len(text) <= _HEADING or len(lines) == 1:
        return latex(text)
    return r"\shortstack[r]{" + r"\\".join(map(latex, lines)) + "}"


@dataclass(frozen=True)
class TextTable:
    """`rows[0]` is the header. The columns in `left` are flush left, and the others flush right.

    `bold` says what a `Bold` cell means. A cell that starts with a space is indented.
    """

    title: str
    rows: Sequence[Sequence[object]]
    left: Sequence[int]
    bold: str = ""
    footnote: str = ""

    def _title(self) -> str:
        return one_line(self.title, _TITLE).strip()

    def _sides(self, left: str, right: str) -> list[str]:
        return [left if i in self.left else right for i in range(len(self.rows[0]))]

    def _legend(self, mark: str) -> list[str]:
        """The lines under the table, where bold cells are known by `mark`."""
        lines = [self.footnote] if self.footnote else []
        if any(isinstance(cell, Bold) for row in self.rows for cell in row):
            lines.append(f"{mark} {self.bold}.")
        return lines

    def _narrow(self) -> Iterator["TextTable"]:
        """The table in parts that are narrow enough, each of which repeats the first column."""
        for start in range(1, len(self.rows[0]), _COLUMNS):
            columns = [0, *range(start, min(start + _COLUMNS, len(self.rows[0])))]
            rows = [[row[column] for column in columns] for row in self.rows]
            yield TextTable(self.title, rows, [i for i, column in enumerate(columns) if column in self.left])

    def text(self) -> str:
        parts = [aligned([list(map(_text_cell, row)) for row in part.rows], part.left) for part in self._narrow()]
        return "\n".join([self._title(), "\n\n".join(parts), *self._legend("*")])

    def markdown(self) -> str:
        header, *body = (list(map(_markdown_cell, row)) for row in self.rows)
        lines = [f"| {' | '.join(row)} |" for row in (header, self._sides(":--", "--:"), *body)]
        return "\n\n".join([f"**{markdown(self._title())}**", "\n".join(lines), *map(markdown, self._legend("Bold:"))])

    def latex(self) -> str:
        lines = [rf"\noindent\textbf{{{latex(self._title())}}}\par\nopagebreak\smallskip"]
        for part in self._narrow():
            header = " & ".join(map(_latex_heading, part.rows[0])) + r" \\"
            body = [" & ".join(map(_latex_cell, row)) + r" \\" for row in part.rows[1:]]
            for start in range(0, len(body), _ROWS):
                lines.append(rf"\noindent\begin{{tabular}}{{{''.join(part._sides('l', 'r'))}}}")
                lines += [r"\hline", header, r"\hline", *body[start : start + _ROWS], r"\hline"]
                lines.append(r"\end{tabular}\par\medskip")
        lines += [rf"\noindent {latex(line)}\par" for line in self._legend("Bold:")]
        return "\n".join(lines)
