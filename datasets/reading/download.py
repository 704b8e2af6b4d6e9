"""Public data, fetched once into the user's cache folder."""

import gzip
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pooch

from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import stage

RETRIES = 2
_CONNECTIONS = 8
_TIMEOUT_SECONDS = 60


def cache_folder(source: str) -> Path:
    """Returns where a source's downloads are kept."""
    return Path(pooch.os_cache("clinzoo")) / source


def check_whole(file: Path, name: str) -> None:
    """Raises a ValueError if a file is cut off, or is a web page in place of the data."""
    with file.open("rb") as content:
        if content.read(100).lstrip()[:1] in (b"", b"<"):
            raise ValueError("it is empty, or a web page")
    try:
        if name.endswith(".gz"):
            with gzip.open(file) as unpacked:
                while unpacked.read(1 << 20):
                    pass
        elif name.endswith(".npy"):
            np.load(file, allow_pickle=False)
        elif name.endswith((".txt", ".psv")):
            lines = file.read_text("utf-8").strip().splitlines()
            separator = "|" if name.endswith(".psv") else ","
            if not 0 < lines[0].count(separator) == lines[-1].count(separator):
                raise ValueError("its last line does not fit its header")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(str(error)) from None


def download(
    source: str,
    url: str,
    files: Sequence[str],
    page: str | None = None,
    *,
    checksums: Mapping[str, str] | None = None,
    addresses: Mapping[str, str] | None = None,
    check: Callable[[Path, str], None] = check_whole,
) -> Path:
    """Returns the folder that holds the files, after fetching those that it lacks.

    A file reaches the cache only after it has passed its checks, and a failure is retried.

    Args:
        source: The source's name, which is also that of its folder in the cache.
        url: What comes before each file's name in its address.
        files: The files' names, which may begin with a subfolder.
        page: Where a person can get the files; by default `url`.
        checksums: By name, the SHA-256 of a file whose content is known.
        addresses: By name, the whole address of a file that does not follow from `url`.
        check: Takes a file and its name, and raises a ValueError if the file is bad.
    """
    folder = cache_folder(source)
    pooch.get_logger().setLevel("WARNING")
    cache = pooch.Pooch(
        folder,
        url,
        registry={name: (checksums or {}).get(name) for name in files},
        urls=dict(addresses or {}),
        retry_if_failed=RETRIES,
    )

    def is_cached(name: str) -> bool:
        if not (folder / name).exists():
            return False
        try:
            check(folder / name, name)
            pooch.hashes.hash_matches(folder / name, cache.registry[name], strict=True)
        except ValueError:
            (folder / name).unlink()
            return False
        return True

    def fetch(name: str) -> None:
        def checked(address: str, scratch: str, _: pooch.Pooch) -> None:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(address, scratch, cache)
            check(Path(scratch), name)

        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cache.fetch(name, downloader=checked)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not download {cache.get_url(name)} ({_cause(error)}). Try again, or get "
                f"the files by hand from {page or url} and pass your local copy as "
                f"--data {source}:PATH."
            ) from None

    if lacking := [name for name in files if not is_cached(name)]:
        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            with stage(f"Downloading {url} to {folder}", total=len(lacking)) as advance:
                for done, _ in enumerate(pool.map(fetch, lacking), 1):
                    advance(done, f"{done:,} of {len(lacking):,} files")
        finally:
            pool.shutdown(cancel_futures=True)
    return folder


def _cause(error: OSError | ValueError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    return "what came is cut off, or is not that file"
