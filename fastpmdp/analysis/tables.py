"""Numbers, names and tables as text, Markdown or LaTeX. Whatever a cell contains stays text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ..files import as_text
from ..inputs import checks

DIGITS = 4  # significant ones, in text
_NAMED = 5  # names in a note
_ROWS = 40  # a tabular cannot break across pages, so a longer table becomes several
_TERMINAL, _PAGE = 120, 100  # and so does one with more characters across than these, in text and in LaTeX
_HEADING = 14  # in LaTeX, a longer heading of a column is set in several lines
_TITLE = 300  # characters
_ZEROS = 2  # a number that needs more than these before or after its digits is written with a power of ten
_PLAIN = 3  # unless it is below 10,000
_OVERHANG = 2  # characters of a mark that fit between two columns in LaTeX
_MOST_DIGITS = 15
_POWER = re.compile(r"e(-?\d+)")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# What is set as mathematics in our own titles and notes.
_SIZE = r"\d+(?:,\d{3})*(?:\.\d+)?(?:e\d+)?\b"
_FORMULA = re.compile(rf"(\b[NSATt] = {_SIZE}|(?<=from ){_SIZE}|(?<=\d to ){_SIZE}|√\(t ln t\)|√T|(?<= in )T\b)")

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
    **{"√": "surd", "†": "dagger", "‡": "ddagger"},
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


def number(value: float) -> str:
    """A mean count, such as "2.25" or "12,345"."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def short(size: float) -> str:
    """A size in full, such as "0.01", "50,000", "1e9" or "2.5e11"."""
    if size >= 10**6 and float(f"{size:.2e}") == size:
        mantissa, _, power = f"{size:.2e}".partition("e")
        return f"{float(mantissa):g}e{int(power)}"
    return f"{size:,}"


def checked_digits(digits: object) -> int:
    return checks.whole("digits", digits, 1, _MOST_DIGITS)


def _power(value: float, digits: int) -> int:
    """The power of ten of a value's first digit, once it is rounded."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def _shift(power: int, digits: int) -> int:
    """The power of ten that is written out, or 0."""
    return 0 if -_ZEROS - 1 <= power <= max(digits - 1 + _ZEROS, _PLAIN) else power


def _digits(value: float, last: int, shift: int) -> str:
    """A value that is rounded at the power of ten `last`, over 10^shift."""
    whole = round(Decimal(value).scaleb(-last))
    return f"{Decimal(whole).scaleb(last - shift):,f}"


def with_margin(value: float, margin: float, digits: int) -> str:
    """Such as "156 ± 26" or "(4.42 ± 0.01)e9". The margin ends at the value's last digit, and is 0 only if it is 0."""
    if math.isnan(margin) or margin == 0:
        return with_ends(value, math.nan, math.nan, digits) + ("" if math.isnan(margin) else " ± 0")
    power = _power(max(abs(value), margin), digits)
    last = power - digits + 1
    shift = _shift(power, digits)
    text = f"{_digits(value, last, shift)} ± {_digits(max(margin, 10.0**last), last, shift)}"
    return f"({text})e{shift}" if shift else text


def with_ends(value: float, low: float, high: float, digits: int) -> str:
    """Such as "156 [140, 1,900]" or "4.42 [4.40, 4.51]e9". An end that is NaN is "?", and two such are left out."""
    known = [number for number in (value, low, high) if not math.isnan(number)]
    if not known:
        return ""
    power = _power(value or max(map(abs, known)), digits)
    shift = _shift(power, digits)

    def text(number: float) -> str:
        if math.isnan(number):
            return "?"
        return _digits(number, max(power, _power(number, digits)) - digits + 1, shift) if number else "0"

    interval = f" [{text(low)}, {text(high)}]" if len(known) > 1 else ""
    return text(value) + interval + (f"e{shift}" if shift else "")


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


@dataclass(frozen=True)
class Numeric:
    """A cell of numbers, as `with_margin` and `with_ends` write them. `marks` refer to notes."""

    text: str
    marks: str = ""
    bold: bool = False


def _mathematics(text: str) -> str:
    """Our own numbers and formulas, for LaTeX's math mode."""
    text = re.sub(r"(?:^|(?<== ))1e(\d+)", r"10^{\1}", text)
    text = _POWER.sub(r"\\times10^{\1}", re.sub(r",(?=\d)", "{,}", text))
    for ours, theirs in {
        "±": r"\pm",
        " [": r"\ [",
        ", ": r",\ ",
        "√(t ln t)": r"\sqrt{t\ln t}",
        "√T": r"\sqrt{T}",
    }.items():
        text = text.replace(ours, theirs)
    return text


def _latex_prose(text: str) -> str:
    """A title, a heading or a note, in which such as "T = 1e9" is set as mathematics."""
    pieces = _FORMULA.split(text)
    return "".join(f"${_mathematics(piece)}$" if i % 2 else latex(piece) for i, piece in enumerate(pieces))


def _text_cell(cell: object) -> str:
    if isinstance(cell, Numeric):
        return f"{'*' if cell.bold else ''} {cell.text} {cell.marks}".strip()
    return one_line(cell)


def _markdown_cell(cell: object) -> str:
    if isinstance(cell, Numeric):
        text = markdown(_POWER.sub(lambda power: "×10" + power[1].translate(_SUPERSCRIPTS), cell.text))
        return f"{f'**{text}**' if cell.bold else text} {cell.marks}".strip()
    text = markdown(one_line(cell))
    return f"&emsp;{text.lstrip()}" if text.startswith(" ") else text


def _latex_cell(cell: object) -> str:
    if isinstance(cell, Numeric):
        text = f"${_mathematics(cell.text)}$" if cell.text else ""
        text = rf"\textbf{{\boldmath{text}}}" if cell.bold else text
        letters = cell.marks.replace(",", "")
        marks = rf"\textsuperscript{{{latex(letters)}}}" if letters else ""
        return text + (rf"\rlap{{{marks}}}" if 0 < len(letters) <= _OVERHANG else marks)
    text = latex(one_line(cell))
    return rf"\quad {text.lstrip()}" if text.startswith(" ") else text


def _latex_width(cell: object) -> int:
    """In characters."""
    return len(_POWER.sub(r" × 10\1", _text_cell(cell)) if isinstance(cell, Numeric) else one_line(cell))


def _heading_lines(header: Sequence[object]) -> list[list[str]]:
    """The lines of each heading. If one is long, all are broken at their commas and colons."""
    texts = [one_line(cell) for cell in header]
    if max(map(len, texts)) <= _HEADING:
        return [[text] for text in texts]
    return [[line.strip() for line in re.split(r"(?<=[,:])(?!\d{3}|\s*$)", text)] for text in texts]


def _latex_heading(lines: Sequence[str]) -> str:
    lines = list(map(_latex_prose, lines))
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{\strut " + r"\\".join(lines) + "}"


def headings(columns: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    """From the words that name each column: those that all share, and a heading of the others for each."""
    shared = [word for word in columns[0] if all(word in words for words in columns)]
    return shared, [", ".join(word for word in words if word not in shared) for words in columns]


@dataclass(frozen=True)
class TextTable:
    """`rows[0]` is the header. The columns in `left` are flush left, and the others flush right.

    `bold` says what a bold cell means. A cell that starts with a space is indented.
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
        if any(isinstance(cell, Numeric) and cell.bold for row in self.rows for cell in row):
            lines.append(f"{mark} {self.bold}.")
        return lines

    def _narrow(self, room: int, header: Sequence[int], width: Callable[[object], int]) -> Iterator["TextTable"]:
        """The table in even parts of at most `room` characters across, each of which repeats the first column.

        `header` has the width of each heading, and `width` gives that of a cell.
        """
        columns_widths = zip(header, *(map(width, row) for row in self.rows[1:]), strict=True)
        first, *widths = (max(column) + 2 for column in columns_widths)
        for parts in range(1, len(widths) + 1):
            size = math.ceil(len(widths) / parts)
            if all(first + sum(widths[start : start + size]) <= room for start in range(0, len(widths), size)):
                break
        if 0 not in self.left:  # no label leads its rows, so it could not be read in parts
            size = len(widths)
        for start in range(1, len(header), size):
            columns = [0, *range(start, min(start + size, len(header)))]
            rows = [[row[column] for column in columns] for row in self.rows]
            yield replace(self, rows=rows, left=[i for i, column in enumerate(columns) if column in self.left])

    def text(self) -> str:
        narrow = self._narrow(
            _TERMINAL, [len(one_line(cell)) for cell in self.rows[0]], lambda cell: len(_text_cell(cell))
        )
        parts = [aligned([list(map(_text_cell, row)) for row in part.rows], part.left) for part in narrow]
        return "\n".join([self._title(), "\n\n".join(parts), *self._legend("*")])

    def markdown(self) -> str:
        header, *body = (list(map(_markdown_cell, row)) for row in self.rows)
        lines = [f"| {' | '.join(row)} |" for row in (header, self._sides(":--", "--:"), *body)]
        return "\n\n".join([f"**{markdown(self._title())}**", "\n".join(lines), *map(markdown, self._legend("Bold:"))])

    def tabulars(self) -> Iterator[str]:
        for part in self._narrow(_PAGE, [max(map(len, lines)) for lines in _heading_lines(self.rows[0])], _latex_width):
            header = " & ".join(map(_latex_heading, _heading_lines(part.rows[0]))) + r" \\"
            body = [" & ".join(map(_latex_cell, row)) + r" \\" for row in part.rows[1:]]
            for start in range(0, len(body), _ROWS):
                begin = rf"{{\def\arraystretch{{1.2}}\begin{{tabular}}{{{''.join(part._sides('l', 'r'))}}}"
                rows = body[start : start + _ROWS]
                yield "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}}"])

    def latex(self) -> str:
        lines = [rf"\noindent\textbf{{\boldmath {_latex_prose(self._title())}}}\par\nopagebreak\smallskip"]
        lines += [rf"\noindent{tabular}\par\medskip" for tabular in self.tabulars()]
        lines += [rf"\noindent{{\footnotesize {_latex_prose(line)}\par}}" for line in self._legend("Bold:")]
        return "\n".join(lines)


@dataclass(frozen=True)
class Sheet:
    """Tables, and the notes that a reader of them needs."""

    tables: Sequence[TextTable]
    notes: Sequence[str]

    def text(self) -> str:
        return "\n\n".join([*(table.text() for table in self.tables), "\n".join(self.notes)]).rstrip()

    def markdown(self) -> str:
        return "\n\n".join([*(table.markdown() for table in self.tables), *map(markdown, self.notes)]) + "\n"

    def latex(self, bare: bool = False) -> str:
        """If it is `bare`, the titles and notes are comments, from which to write a caption."""
        if not checks.flag("bare", bare):
            notes = rf"\noindent{{\footnotesize {' '.join(map(_latex_prose, self.notes))}\par}}\bigskip"
            return "\n\n".join([*(table.latex() for table in self.tables), notes]) + "\n"
        words = [line for table in self.tables for line in (table._title(), *table._legend("Bold:"))]
        comments = [f"% {_latex_prose(line)}" for line in (*words, *self.notes)]
        tabulars = [tabular for table in self.tables for tabular in table.tabulars()]
        return "\n".join([*comments, "\\par\\medskip\n".join(tabulars)]) + "\n"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The text of a CSV file, in which no label can be taken for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in (header, *rows))
    return text.getvalue()
