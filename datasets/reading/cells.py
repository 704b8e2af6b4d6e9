"""What each cell of a column is, judged by that cell alone: a gap, a number or a word."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading import units
from clinzoo.datasets.reading.record import Decimal
from clinzoo.datasets.reading.table import MISSING, Table

# Among numbers, these mean that there is no value. In a category, they are levels.
GAPS = MISSING | {"?", "??", "--", "---", "–", "—", "n.a.", "n/d", "unknown", "missing"}

_DECORATED = r"^(?P<bound>[<>=≤≥ ]*)(?P<number>[-+−]?[0-9.,'’\s]*[0-9])\s*(?P<unit>.*)$"
_COMPOUND_UNIT = r"[^\W\d_]\S*/[^\W\d_]\S*"


@dataclass(frozen=True)
class Cells:
    """The distinct cells of a column. `Table.spread` takes an array of these to the rows.

    Attributes:
        point: The number if the decimal mark is a point, else NaN.
        comma: The number if it is a comma, else NaN.
        unit: What is typed after the number, or "".
        is_bound: Whether the number follows a sign such as "<".
        is_word: Whether the cell is neither a number nor a gap.
    """

    point: NDArray[np.float64]
    comma: NDArray[np.float64]
    unit: NDArray[np.object_]
    is_bound: NDArray[np.bool_]
    is_word: NDArray[np.bool_]

    @property
    def is_number(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @property
    def is_ambiguous(self) -> NDArray[np.bool_]:
        """Says which cells are another number under each mark, such as 1,234."""
        return self.is_number & (np.fmin(self.point, self.comma) != np.fmax(self.point, self.comma))

    @property
    def mark(self) -> Decimal | None:
        """The decimal mark that the cells themselves show, if any does."""
        points = (self.is_number & np.isnan(self.comma)).sum()
        commas = (self.is_number & np.isnan(self.point)).sum()
        if not points and not commas:
            return None
        return "point" if points >= commas else "comma"


def parse_cells(table: Table, name: str, unit: str | None = "") -> Cells:
    """Parses a column's distinct cells.

    Args:
        table: The table.
        name: The column.
        unit: A word that counts as a unit after a number, besides the usual units. With None,
            that is the word which follows several numbers, if the column has no other.
    """
    text = table.distinct(name)
    stored = np.zeros(len(text), bool)
    stored[table[name].codes[table.is_stored_number(name)]] = True
    point, comma = np.full((2, len(text)), np.nan)
    point[stored] = comma[stored] = text[stored].astype(float)
    typed_units = np.full(len(text), "", object)
    is_bound, is_word = np.zeros((2, len(text)), bool)
    rest = text[~stored]
    rest = rest[~rest.str.lower().isin(GAPS)]
    # No measurement has a colon, and a column of timestamps would be slow to take apart.
    has_colon = rest.str.contains(":", regex=False)
    is_clock = np.zeros(len(text), bool)
    is_clock[rest.index[has_colon]] = True
    rest = rest[~has_colon]
    if len(rest):
        point[rest.index], comma[rest.index] = _parse(rest, "point"), _parse(rest, "comma")
        is_word[rest.index] = (np.isnan(point) & np.isnan(comma))[rest.index]
    if is_word.any():
        parts = text[is_word].str.extract(_DECORATED).dropna()
        parts = parts[_are_units(parts["unit"], unit)]
        at = parts.index.to_numpy(int)
        point[at], comma[at] = _parse(parts["number"], "point"), _parse(parts["number"], "comma")
        is_word &= np.isnan(point) & np.isnan(comma)
        typed_units[at] = parts["unit"]
        is_bound[at] = parts["bound"] != ""
    return Cells(point, comma, typed_units, is_bound & ~is_word, is_word | is_clock)


def _are_units(suffixes: "pd.Series[str]", unit: str | None) -> NDArray[np.bool_]:
    words = suffixes[suffixes != ""].map(name_key)
    if unit is None:
        # A single letter is more often part of a code, as in stage 3a.
        is_sole = len(words) > 2 and words.nunique() == 1 and len(words.iloc[0]) > 1
        unit = words.iloc[0] if is_sole and words.iloc[0].isalpha() else ""
    accepted = [
        suffix
        for suffix in suffixes.unique()
        if name_key(suffix) in ("", name_key(unit))
        or units.is_known(suffix)
        or re.fullmatch(_COMPOUND_UNIT, suffix)
    ]
    return suffixes.isin(accepted).to_numpy()


def _parse(cells: "pd.Series[str]", decimal: Decimal) -> NDArray[np.float64]:
    mark, group = (r"\.", ",") if decimal == "point" else (",", r"\.")
    group = f"[{group} \u00a0\u202f'’]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    pattern = f"[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    valid = cells.where(cells.str.fullmatch(pattern)).str.replace(group, "", regex=True)
    return np.asarray(valid.str.replace(",", ".").str.replace("−", "-").astype(float), np.float64)
