"""Reading a concepts.csv that someone has edited, and saying what they changed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.concepts.derived import derivable, formulas_of, with_derived
from clinzoo.concepts.vocabulary import (
    KEYS,
    SHARES,
    SHARP,
    STATIC_THRESHOLDED,
    STRICT,
    THRESHOLDED,
    WINDOWED,
    WORDS,
    in_words,
)
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.numbers import read_numbers
from clinzoo.datasets.reading.table import Table, read_table
from clinzoo.datasets.schema import Schema
from clinzoo.runs.files import unescaped
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.runtime.progress import log

_REQUIRED = ("concept", "variable", "summary", "window_hours", "threshold")
_MOST_TERMS = 1000
# A spreadsheet may save a number as it shows it, with two decimals.
_ROUNDING = 0.00501


@dataclass(frozen=True)
class Edits:
    """An edited table beside the one it came from.

    Attributes:
        terms: Its `concept`, `KEYS` and `description`; the `weight` that was typed over a term's
            own, else NaN; and the position of the `old` row that it stands for, else -1.
        said: Each change in words.
        renames_only: Whether the model is the same function as before.
    """

    terms: pd.DataFrame
    said: list[str]
    renames_only: bool


def read_edits(path: Path, old: pd.DataFrame, schema: Schema, plausible: bool = True) -> Edits:
    """Reads the table, or refuses it with the row and the cure.

    `plausible` says how a derived variable is worked out, and how sharp a share's edge is, where
    the old table does not.
    """
    table = read_table(path, _REQUIRED, ["weight"])
    if len(table) > _MOST_TERMS:
        raise InputError(f"{path} has over {_MOST_TERMS:,} terms, the limit. Keep fewer.")
    formulas = derivable(schema, plausible) | formulas_of(old)
    schema = with_derived(schema, formulas)
    table.refuse(table.text("concept") == "", "concept", "is empty. Name the term's concept")
    terms = read_terms(table, schema)
    terms["formula"] = terms["variable"].map(formulas)
    if "concept_bias" not in old:
        terms["concept"] = old["concept"].iloc[0]
    terms["old"] = _matches(terms, old)
    before = old.reindex(terms["old"]).reset_index(drop=True)
    # A table without the column leaves each edge as it was.
    edges = terms["softness"].fillna(before["softness"]).fillna(STRICT if plausible else SHARP)
    terms["softness"] = edges.where(terms["summary"].isin(SHARES))
    terms["unit"] = [schema.units.get(name, "") for name in terms["variable"]]
    terms["description"] = [in_words(term, schema.step_hours) for term in terms.itertuples()]
    repeats = terms.duplicated(["concept", *KEYS]).to_numpy()
    table.refuse(repeats, "variable", "repeats a term of the same concept. Keep one row of it")
    terms["weight"] = terms["weight"].mask((terms["weight"] - before["weight"]).abs() <= _ROUNDING)
    if "concept_weight" in table and "concept_weight" in old:
        typed = pd.Series(read_numbers(table, "concept_weight")).dropna().to_numpy()
        if (
            np.abs(typed[:, None] - old["concept_weight"].to_numpy()).min(axis=1) > _ROUNDING
        ).any():
            log.warning("%s: concept_weight is always fitted, so its new value is not used.", path)
    terms = terms[terms["weight"] != 0].reset_index(drop=True)
    if not len(terms):
        raise InputError(f"{path}: every weight is 0. Keep at least one term.")
    renames, changes = _differences(terms, old)
    return Edits(terms, renames + changes, not changes)


def read_terms(table: Table, schema: Schema) -> pd.DataFrame:
    """Returns the rows with their names as the schema spells them, or refuses one."""

    def text(name: str) -> list[str]:
        return [*map(unescaped, table.text(name))] if name in table else [""] * len(table)

    concepts = pd.Series(text("concept"))
    numbers = {
        name: read_numbers(table, name) if name in table else np.nan
        for name in ("window_hours", "threshold", "softness", "weight")
    }
    cells = pd.DataFrame({**{n: text(n) for n in ("variable", "summary", "category")}, **numbers})
    rows = []
    for number, row in zip(table.rows, cells.to_dict("records"), strict=True):
        try:
            rows.append(row | _checked(row, schema))
        except InputError as error:
            raise InputError(f"{table.path}, row {number}: {error}") from None
    return pd.DataFrame(rows).assign(
        concept=concepts.groupby(concepts.map(name_key)).transform("first")
    )


def _checked(row: dict[Any, Any], schema: Schema) -> dict[str, Any]:
    """The row's names as the schema spells them, and its window in whole steps."""
    name = _spelt(
        "variable", row["variable"], dict.fromkeys([*schema.variables, *schema.static_names])
    )
    of_numbers = ["value", "known", *STATIC_THRESHOLDED]
    statics = ["category", "known"] if name in schema.categories else of_numbers
    statics *= name in schema.static_names
    summaries = [*WORDS] * (name in schema.variables) + statics
    summary = _spelt(f"summary of {name}", row["summary"] or "".join(statics[:1]), summaries)
    thresholded = (*THRESHOLDED, *STATIC_THRESHOLDED)
    for column, takers in (("window_hours", WINDOWED), ("threshold", thresholded)):
        if np.isnan(row[column]) == (summary in takers):
            cure = "needs a {}. Fill it in" if summary in takers else "takes no {}. Empty that cell"
            raise InputError(f"{summary} {cure.format(column)}.")
    steps = row["window_hours"] / schema.step_hours
    if summary in WINDOWED and not (
        1 <= np.round(steps) <= schema.steps and abs(steps - round(steps)) < 0.02
    ):
        raise InputError(
            f"window_hours is {row['window_hours']:g}. Give a multiple of {schema.step_hours:g}, "
            f"up to {schema.steps * schema.step_hours:g}."
        )
    if row["softness"] < 0 or np.isinf([row["threshold"], row["softness"], row["weight"]]).any():
        raise InputError("its numbers must be finite, and its softness at least 0. Correct them.")
    level = (
        _spelt(f"category of {name}", row["category"], schema.categories[name])
        if summary == "category"
        else None
    )
    return {
        "variable": name,
        "summary": summary,
        "category": level,
        "window_hours": np.round(steps) * schema.step_hours,
    }


def _spelt(kind: str, given: str, choices: Iterable[str]) -> str:
    names = {name_key(choice): choice for choice in choices}
    if name_key(given) not in names:
        raise unknown(kind, given, names.values())
    return names[name_key(given)]


def _matches(terms: pd.DataFrame, old: pd.DataFrame) -> list[int]:
    """The old row of each: the same term in the same concept, else in any, else a retuned one."""

    def keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[str, ...]]:
        cells = table[columns].astype(object).to_numpy()
        return [
            tuple("" if pd.isna(c) else c if isinstance(c, str) else f"{c:.6g}" for c in row)
            for row in cells
        ]

    kind, found = ["variable", "summary", "category"], [-1] * len(terms)
    window, threshold = [*kind, "window_hours"], [*kind, "threshold"]
    exact = [*window, "threshold"]
    for columns in (
        [*exact, "softness", "concept"],
        [*exact, "softness"],
        exact,
        threshold,
        window,
        kind,
    ):
        theirs = keys(old, columns)
        for row, key in enumerate(keys(terms, columns)):
            if found[row] < 0:
                free = (at for at, other in enumerate(theirs) if other == key and at not in found)
                found[row] = next(free, -1)
    return found


def _differences(terms: pd.DataFrame, old: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The concepts that were renamed, and the other changes."""
    kept = terms[terms["old"] >= 0]
    pairs = Counter(zip(old["concept"].iloc[kept["old"]], kept["concept"], strict=True))
    now: dict[str, str] = {}
    for (was, name), _ in pairs.most_common():
        if was not in now and name not in now.values():
            now[was] = name
    changes = [f"Deleted “{words}”." for words in old["description"].drop(kept["old"])]
    for new in terms.to_dict("records"):
        words = f"“{new['description']}”"
        if new["old"] < 0:
            changes.append(f"Added {words} to {new['concept']}.")
            continue
        before = old.iloc[new["old"]]
        if not all(np.isclose(before[k], new[k], 1e-6, 0, True) for k in KEYS[2:5]):
            changes.append(f"Changed “{before['description']}” to {words}.")
        if now.get(before["concept"]) != new["concept"]:
            changes.append(f"Moved {words} from {before['concept']} to {new['concept']}.")
        if not np.isnan(new["weight"]):
            changes.append(f"Fixed the weight of {words} at {new['weight']:+g}.")
    return [f"Renamed {was} to {name}." for was, name in now.items() if was != name], changes
