"""The one error that means "the input is wrong", and help with wording it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data or a bad setting. The message names the place and the cure."""


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Returns the first few items for a message, and how many more there are."""
    names = [repr(str(item)[:60]) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more if names else "none"


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among the choices."""
    names = list(choices)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def flag(option: str) -> str:
    """Returns a keyword argument's spelling on the command line."""
    return "--" + option.replace("_", "-")
