"""The files of an archive or a folder, read in memory. Nothing is unpacked to disk."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import counted

Record = TypeVar("Record")

ARCHIVE_SUFFIX = r"\.(?:zip|tgz|tar(?:\.(?:gz|xz|bz2))?)"
MAX_RECORD_BYTES = 10_000_000


def read_sets(
    sets: Sequence[Path], pattern: str, example: str, parse: Callable[[str, str], Record]
) -> dict[str, Record]:
    """Returns each record of the archives or folders, by its file's stem.

    Args:
        sets: The archives or folders.
        pattern: What a record's file is named like, in any letter case.
        example: Such a name, for the message that there is none.
        parse: Makes a record of a file's text and its place, for messages.
    """
    records: dict[str, Record] = {}
    for path in sets:
        for name, text in counted(_read_files(path, pattern), f"Reading {path}", "stays"):
            if name.stem in records:
                raise InputError(f"{path}: record {name.stem} is there twice. Remove one copy.")
            records[name.stem] = parse(text, f"{path}: {name}")
    if not records:
        raise InputError(
            f"There are no cases in {sets[0]}: it has no record files, such as {example}. "
            "Give the path of a set's archive or folder."
        )
    return records


def _read_files(path: Path, pattern: str) -> Iterator[tuple[PurePosixPath, str]]:
    """Yields the name and text of each file whose base name matches `pattern` in any case."""
    wanted = re.compile(pattern, re.IGNORECASE)

    def is_record(name: str, size: int) -> bool:
        if not wanted.fullmatch(PurePosixPath(name).name):
            return False
        if size > MAX_RECORD_BYTES:
            raise InputError(
                f"{path}: {name} has {size:,} bytes, and the limit for one stay is "
                f"{MAX_RECORD_BYTES:,}. Remove it."
            )
        return True

    def files() -> Iterator[tuple[str, bytes]]:
        if path.is_dir():
            for file in sorted(path.rglob("*")):
                name = file.relative_to(path).as_posix()
                if file.is_file() and is_record(name, file.stat().st_size):
                    yield name, file.read_bytes()
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                for entry in zipped.infolist():
                    if not entry.is_dir() and is_record(entry.filename, entry.file_size):
                        yield entry.filename, zipped.read(entry)
        else:
            yield from tar_files()

    def tar_files() -> Iterator[tuple[str, bytes]]:
        with tarfile.open(path) as tar:
            for member in tar:
                counts = member.isfile() and is_record(member.name, member.size)
                if counts and (file := tar.extractfile(member)):
                    yield member.name, file.read()
            # tarfile stops quietly at a cut between two members, and before the checksum. A whole
            # archive goes on with a block of zeros.
            if not any([*iter(lambda: bool(tar.fileobj.read(1 << 20)), False)]):
                raise EOFError("it has no end marker")

    try:
        for name, content in files():
            yield PurePosixPath(name), content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: {name} is not UTF-8 text. Save it as UTF-8.") from None
    except (
        OSError,
        EOFError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as e:
        cause = str(e).splitlines()[0].rstrip(":")
        raise InputError(
            f"{path} is cut off, damaged or no archive ({cause}). Download or copy it again."
        ) from None


def find_sets(path: Path, pattern: str) -> list[Path]:
    """Returns the archives and folders in `path` that are named like `pattern`, or else `path`.

    A set that is there both packed and unpacked counts once.
    """
    named = re.compile(f"({pattern})(?:{ARCHIVE_SUFFIX})?", re.IGNORECASE)
    children = sorted(path.iterdir()) if path.is_dir() else []
    sets = {m[1].lower(): child for child in children if (m := named.fullmatch(child.name))}
    return list(sets.values()) or [path]
