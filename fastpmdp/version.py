"""The package version, which every result records, and a digest of the code that bears it."""

import hashlib
from pathlib import Path

__version__ = "0.4.0"


def build(package: Path = Path(__file__).parent) -> str:
    """The version with a digest of the source, whatever its line ends. Two checkouts of one version differ in it."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py"), key=lambda path: path.parts):
        if path.stem.isidentifier() and path.is_file():  # not an editor's lock file or copy
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} (code {digest.hexdigest()[:12]})"


BUILD = build()  # read now, since the files may change while this process runs
