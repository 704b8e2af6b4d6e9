"""When two spellings are the same name."""

import functools
import re
import unicodedata


@functools.lru_cache(10_000)
def name_key(name: str) -> str:
    """Returns what is left of a name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Returns a sort key under which "stay 9" comes before "stay 10"."""
    parts = re.split(r"([0-9]{1,100})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
