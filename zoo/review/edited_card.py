"""Reading a card.csv that someone has edited, and saying what they changed."""

from pathlib import Path

import numpy as np
import pandas as pd

from clinzoo.concepts.card import CARD_COLUMNS, CARD_SUMMARIES, LINE, lines_of
from clinzoo.concepts.vocabulary import in_words
from clinzoo.datasets.reading.numbers import read_numbers
from clinzoo.datasets.reading.table import Table, read_table
from clinzoo.datasets.schema import Schema
from clinzoo.review.edited_terms import Edits, read_terms
from clinzoo.runtime.errors import InputError

_MOST_POINTS = 100


def read_card(path: Path, old: pd.DataFrame, schema: Schema) -> Edits:
    """Reads the bands, or refuses them with the row and the cure. A gap between bands gives 0."""
    table = read_table(path, [*LINE, "low", "high", "points"], ["category"])
    bands = read_terms(table, schema)
    for name in ("low", "high", "points"):
        bands[name] = read_numbers(table, name)
    _check(bands, table)
    bands = bands.loc[bands["points"] != 0, CARD_COLUMNS].reset_index(drop=True)
    if not len(bands):
        raise InputError(f"{path}: every band has 0 points. Give some band a point.")
    before, after = (_points_by_band(own, schema) for own in (old, bands))
    said = [
        f"Changed the points of “{band}” from {before.get(band, 0):g} to {after.get(band, 0):g}."
        for band in {**before, **after}
        if before.get(band) != after.get(band)
    ]
    return Edits(bands, said, renames_only=False)


def _check(bands: pd.DataFrame, table: Table) -> None:
    def refuse(is_wrong: "pd.Series[bool]", column: str, problem: str) -> None:
        table.refuse(is_wrong.to_numpy(), column, problem)

    is_category, ends = bands["summary"] == "category", bands[["low", "high"]]
    is_plain = bands["summary"].isin([*CARD_SUMMARIES, "value", "category"])
    refuse(~is_plain, "summary", f"is not on a card. Use {', '.join(CARD_SUMMARIES)}")
    is_whole = (bands["points"] % 1 == 0) & (bands["points"].abs() <= _MOST_POINTS)
    refuse(~is_whole, "points", f"must be a whole number up to {_MOST_POINTS}. Correct it")
    refuse(is_category & ends.notna().any(axis=1), "low", "has no place with a category. Empty it")
    refuse(
        ends.abs().eq(np.inf).any(axis=1), "low", "or `high` is infinite. Leave an open end empty"
    )
    refuse(bands["low"] >= bands["high"], "low", "must be below `high`. Correct one")
    overlaps = is_category & bands.duplicated([*LINE, "category"])
    for line in lines_of(bands[~is_category].fillna({"low": -np.inf, "high": np.inf})):
        ordered = line.sort_values("low")
        overlaps[ordered.index] = ordered["low"] < ordered["high"].shift()
    refuse(overlaps, "variable", "has two bands that overlap. End one where the other begins")


def _points_by_band(bands: pd.DataFrame, schema: Schema) -> dict[str, float]:
    rows = bands.assign(unit=[schema.units.get(name, "") for name in bands["variable"]])
    words = [in_words(band, schema.step_hours) for band in rows.itertuples()]
    return dict(zip(words, bands["points"], strict=True))
