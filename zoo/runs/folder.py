"""Making a run folder so that it is whole or absent."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clinzoo.datasets.atomic import sibling
from clinzoo.datasets.errors import InputError

_MARKS = ("config.json", "schema.json", "model.keras")


def is_run(folder: Path) -> bool:
    """Says whether a folder holds a finished run."""
    return all((folder / name).is_file() for name in _MARKS) and not is_draft(folder)


def is_draft(folder: Path) -> bool:
    """Says whether a folder belongs to a run that is going on, or was killed."""
    return bool(re.search(r"\.partial-[0-9a-f]{8}$", folder.name))


def next_folder(model: str) -> Path:
    """Returns a fresh numbered folder under runs/, such as runs/003-cbm."""
    numbers = [re.match(r"([0-9]+)-", path.name) for path in Path("runs").glob("*")]
    last = max((int(number[1]) for number in numbers if number), default=0)
    return Path("runs", f"{last + 1:03}-{model}")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuses a place where a run would destroy something. Only a run is ever overwritten."""
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise InputError(f"{folder} holds the working folder. Give --out a new folder inside it.")
    if is_run(folder):
        if not overwrite:
            raise InputError(
                f"{folder} already holds a finished run. Choose another --out, or pass --overwrite "
                "to replace it."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a clinzoo run. Choose another --out.")


@contextmanager
def new_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a draft folder, which becomes `folder` if the block ends without an error."""
    check_folder(folder, overwrite)
    folder = folder.resolve()
    draft = sibling(folder, "partial")
    draft.mkdir(parents=True)
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        check_folder(folder, overwrite)
    except InputError:
        kept = draft.rename(sibling(folder, "other"))
        raise InputError(f"{folder} was filled during training. This run is in {kept}.") from None
    old = folder.rename(sibling(folder, "replaced")) if folder.exists() else None
    draft.rename(folder)
    if old:
        shutil.rmtree(old)
