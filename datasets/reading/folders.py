"""Finding a table in a folder, whatever its letter case and format."""

from collections.abc import Sequence
from pathlib import Path

from clinzoo.runtime.errors import InputError, listing


def find_file(
    folder: Path,
    stem: str,
    suffixes: Sequence[str],
    *,
    subfolders: Sequence[str] = (),
    copies: bool = False,
) -> Path:
    """Returns the one file with this stem and one of the suffixes.

    Args:
        folder: Where to look.
        stem: The file's name without its suffix, in lower case.
        suffixes: The formats that can be read.
        subfolders: Where else to look, within the folder.
        copies: Whether several formats are known to hold the same. The earliest suffix then wins.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the folder that holds the table {stem!r}.")
    places = [folder, *(f for f in folder.iterdir() if f.name.lower() in subfolders and f.is_dir())]
    files = sorted(file for place in places for file in place.iterdir() if file.is_file())
    found = [file for suffix in suffixes for file in files if file.name.lower() == stem + suffix]
    if not found:
        raise InputError(
            f"{folder} lacks the table {stem!r}. Add it as {stem}{' or '.join(suffixes)}. "
            f"The folder holds {listing(file.name for file in files)}."
        )
    if len(found) > 1 and not copies:
        raise InputError(f"{folder} holds {listing(file.name for file in found)}. Keep only one.")
    return found[0]
