"""Which encoding a text file has."""

import gzip
import io
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from clinzoo.datasets.options import IfPresent
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log

UTF_8 = "utf-8-sig"


def open_file(path: Path, mode: str, **how: Any) -> IO[Any]:
    """Opens a file that may be gzipped."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **how)


def find_encoding(path: Path, given: str | None) -> str:
    """Returns the encoding given, else UTF-8 if the file is that, else the one detected.

    An encoding that only the training data was given is a candidate, and does not overrule.
    """
    if given and not isinstance(given, IfPresent):
        return _checked(given)
    if _is_utf_8(path):
        return UTF_8
    # A table has too few words to tell all code pages apart: "µmol" would be taken for Chinese.
    candidates = [given or "cp1252", "utf_16", "utf_32"]
    with open_file(path, "rb") as file:
        match = charset_normalizer.from_bytes(file.read(), cp_isolation=candidates).best()
    if match is None:
        raise InputError(
            f"{path} is not UTF-8 text, and its encoding is unclear. Give it with --encoding, as "
            "in --encoding cp1251, or save the file as CSV UTF-8."
        )
    name = match.encoding.replace("_", "-")
    log.warning("%s is not UTF-8, and is read as %s. --encoding gives another.", path, name)
    return match.encoding


def _checked(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is unknown. Give one such as utf-8, cp1252 or utf-16."
        ) from None
    return encoding


def _is_utf_8(path: Path) -> bool:
    """Reads in blocks, so that a large file of the usual kind is never held in memory."""
    try:
        with open_file(path, "rt", encoding=UTF_8, newline="") as file:
            while file.read(1_000_000):
                pass
    except UnicodeDecodeError:
        return False
    return True
