"""Public data, fetched once into the user's cache folder."""

from collections.abc import Sequence
from pathlib import Path

import pooch

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import stage


def download(source: str, url: str, files: Sequence[str]) -> Path:
    """Returns the folder that holds the files, after fetching those that it lacks.

    No checksums are pinned: archives carry their own, which `read_sets` verifies.
    """
    folder = Path(pooch.os_cache("clinzoo")) / source
    pooch.get_logger().setLevel("WARNING")
    for name in files:
        if (folder / name).exists():
            continue
        with stage(f"Downloading {url}{name} to {folder}"):
            try:
                pooch.retrieve(url + name, known_hash=None, fname=name, path=folder)
            except OSError as error:
                raise InputError(
                    f"Could not download {url}{name} ({type(error).__name__}). Fetch the files "
                    f"yourself, and pass --data {source}:PATH."
                ) from None
    return folder
