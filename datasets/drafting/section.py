"""A section of a draft as TOML, with its comments and doubts."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from clinzoo.datasets.drafting.survey import Column
from clinzoo.runtime.errors import listing

DOUBT = "CHECK:"
_WIDTH = 100

Value = str | list[str] | dict[str, str]


@dataclass
class Section:
    """Lines of TOML in the making.

    Attributes:
        heading: Its heading, or "" for comments that stand alone.
        is_off: Whether the heading and the keys are comments, so that the table is not read.
        doubts: What the user should check.
    """

    heading: str = ""
    is_off: bool = False
    doubts: list[str] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)

    def set(self, key: str, value: Value, doubt: str = "", is_off: bool = False) -> None:
        """Adds a key, below its doubt if there is one. A key that `is_off` is only offered."""
        if doubt:
            self.doubt(doubt)
        if isinstance(value, dict):
            lines = [f"{key}.{_toml(name)} = {_toml(own)}" for name, own in value.items()]
        else:
            lines = f"{key} = {_toml(value)}".split("\n")
        self._lines += ["# " * is_off + line for line in lines]

    def choose(self, key: str, columns: Sequence[Column], doubt: str = "") -> Column | None:
        """Sets a key to the first of the columns, if there is one, and names the others."""
        if not columns:
            return None
        if len(columns) > 1:
            doubt = f"{doubt} `{key}` could also be {names(columns[1:])}.".strip()
        self.set(key, columns[0].name, doubt)
        return columns[0]

    def doubt(self, text: str) -> None:
        self.doubts.append(text)
        self.note(f"{DOUBT} {text}")

    def note(self, text: str) -> None:
        # A line break in a file's name would otherwise end the comment.
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        self._lines += [f"# {line}" for line in textwrap.wrap(printable, _WIDTH - 2)]

    def text(self) -> str:
        lines = filter(None, [self.heading, *self._lines])
        return "".join(f"{'# ' * (self.is_off and line[0] != '#')}{line}\n" for line in lines)


def names(columns: Sequence[Column]) -> str:
    """Returns the columns' names for a comment."""
    return listing((column.name for column in columns), 60)


def _toml(value: str | list[str]) -> str:
    if isinstance(value, str):
        # A string of JSON is one of TOML, except that TOML forbids the character DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    items = [_toml(item) for item in value]
    if sum(map(len, items)) + 2 * len(items) < _WIDTH - 12:
        return f"[{', '.join(items)}]"
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
