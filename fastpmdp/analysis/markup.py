"""A table as text, Markdown or LaTeX. Whatever a cell contains stays text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from .labels import one_line
from .tables import aligned

_ROWS = 40  # a tabular cannot break across pages, so a longer table becomes several
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega pm times cdot le ge infty surd"
)
_LATEX = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # after a line break they would be its arguments
    **{c: f"$\\{name}$" for c, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ±×·≤≥∞√", _GREEK.split(), strict=True)},
    **{c: f"\\{name}{{}}" for c, name in zip("ßøØæÆłŁ…", ("ss", "o", "O", "ae", "AE", "l", "L", "dots"), strict=True)},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "–": "--{}"},
}


def latex(text: str) -> str:
    """ASCII that LaTeX sets as `text` with no package. A character that its fonts lack is given by its code point."""

    def character(c: str) -> str:
        base, *marks = list(unicodedata.normalize("NFD", c))
        if c in _LATEX or c.isascii():
            return _LATEX.get(c, c)
        if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        return f"{{[}}U+{ord(c):04X}{{]}}"

    pieces = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # two hyphens would join into a dash
    return "{}".join("".join(map(character, piece)) for piece in pieces)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]$~&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


@dataclass(frozen=True)
class Table:
    """`rows[0]` is the header. The columns in `left` are flush left, and the others flush right."""

    title: str
    rows: Sequence[Sequence[object]]
    left: Sequence[int]

    def _cells(self) -> list[list[str]]:
        return [[one_line(cell) for cell in row] for row in self.rows]

    def _sides(self, left: str, right: str) -> list[str]:
        return [left if i in self.left else right for i in range(len(self.rows[0]))]

    def text(self) -> str:
        return f"{one_line(self.title, 300)}\n{aligned(self._cells(), self.left)}"

    def markdown(self) -> str:
        header, *body = ([markdown(cell) for cell in row] for row in self._cells())
        lines = [f"| {' | '.join(row)} |" for row in (header, self._sides(":--", "--:"), *body)]
        return "\n".join([f"**{markdown(one_line(self.title, 300).strip())}**", "", *lines])

    def latex(self) -> str:
        header, *body = (" & ".join(map(latex, row)) + r" \\" for row in self._cells())
        lines = [rf"\noindent\textbf{{{latex(one_line(self.title, 300))}}}\par\nopagebreak\smallskip"]
        for start in range(0, len(body), _ROWS):
            lines += [rf"\noindent\begin{{tabular}}{{{''.join(self._sides('l', 'r'))}}}", r"\hline", header, r"\hline"]
            lines += [*body[start : start + _ROWS], r"\hline", r"\end{tabular}\par\medskip"]
        return "\n".join(lines)
