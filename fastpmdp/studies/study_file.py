"""Reading a study's TOML, with errors that show the line and what is wrong with it."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from ..inputs import checks
from ..inputs.checks import InputError

MAX_BYTES = 2**24
_MAX_DOTS = 100  # in one key: tomllib's work grows as their square
_DOTTED = re.compile(rf"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{_MAX_DOTS}}}""", re.M)
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'[^']*+')|#.*""")


def _cause(line: str, column: int, message: str) -> str:
    """What a person did to this line, if that can be told, and else the parser's own words."""
    found = line[column : column + 1]
    if found and found in "“”„‘’‚«»":
        return "it has curly quotes; type straight ones"
    if found and not found.isascii() and unicodedata.category(found) in ("Zs", "Cf", "Pd", "Sm", "Po"):
        return f"it has a {unicodedata.name(found).lower()} (U+{ord(found):04X}); type it again in plain characters"
    if "\\" in line and re.search(r"Unescaped '\\'|hex value|Escaped character", message):
        return "a backslash in double quotes starts an escape; put a Windows path in single quotes, or write it with /"
    if found == "," and re.match(r"\d,\d", line[column - 1 :]):
        return "a number takes no comma; write 1000000 or 0.05"
    if message == "Invalid value" and (word := re.match(r"[^\W\d]\w*", line[column:])):
        return "true and false are in lower case" if word[0].lower() in ("true", "false") else "text needs quotes"
    return message


def _check_paths(text: str) -> None:
    r"""In double quotes, "data\new.csv" is valid TOML for a name with a line break in it."""
    for number, line in enumerate(text.split("\n"), 1):
        for quoted in _QUOTED.findall(line) if "\\" in line else ():
            if re.fullmatch(r'".*\.(csv|npz|txt)"', quoted, re.I) and re.search(
                r"\\[btnfr]", quoted.replace("\\\\", "")
            ):
                cause = _cause(line, 0, "Escaped character")
                raise InputError(f"line {number}: {cause}: {checks.printable(line.strip(), 100)}")


def load(path: Path) -> dict[str, Any]:
    checks.whole("the file's size in bytes", path.stat().st_size, 0, MAX_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from error
    if _DOTTED.search(text):
        raise InputError(f"a key has more than {_MAX_DOTS} dots")
    try:
        study = tomllib.loads(text)
    except RecursionError as error:
        raise InputError("its lists or tables are nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        if not (place := re.fullmatch(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", str(error), re.S)):
            raise InputError(f"not valid TOML: {checks.printable(error, 100)}") from error
        lines = text.split("\n") if place[2] else text.rstrip().split("\n")
        number = int(place[2] or len(lines))
        line = lines[number - 1]
        column = int(place[3]) - 1 if place[3] else len(line)
        cause, part = checks.printable(_cause(line, column, place[1]), 120), line[max(0, column - 70) :].strip(" \t")
        raise InputError(f"not valid TOML at line {number}: {cause}: {checks.printable(part, 100)}") from error
    _check_paths(text)
    return study
