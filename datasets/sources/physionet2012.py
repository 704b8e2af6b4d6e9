"""PhysioNet/CinC Challenge 2012: the first 48 hours of an ICU stay, and death in hospital."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.reading.archives import find_sets, read_sets
from clinzoo.datasets.reading.classes import read_labels
from clinzoo.datasets.reading.download import download
from clinzoo.datasets.reading.table import read_table
from clinzoo.datasets.sources.physionet2012_record import RecordParser
from clinzoo.datasets.variables import Variable, read_variables, source_meanings, source_variables
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

URL = "https://physionet.org/files/challenge-2012/1.0.0/"
PAGE = "https://physionet.org/content/challenge-2012/1.0.0/"
FILES = [name for s in "abc" for name in (f"set-{s}.tar.gz", f"Outcomes-{s}.txt")]
RECORDED_HOURS = 48
STATICS = ("Age", "Gender", "Height", "ICUType", "Weight")
CATEGORIES = {
    "Gender": {"female": 0, "male": 1},
    "ICUType": {"coronary care": 1, "cardiac surgery recovery": 2, "medical": 3, "surgical": 4},
}


def load(
    path: Path | None = None,
    *,
    hours: float = RECORDED_HOURS,
    step_hours: float = 1,
    variables: str | None = None,
) -> Cohort:
    """Reads one set (an archive or a folder) or a folder of sets. No path downloads all three."""
    grid = Grid(hours, step_hours)
    if hours > RECORDED_HOURS:
        raise InputError(f"physionet2012 records {RECORDED_HOURS} hours. Lower --hours to that.")
    listed = read_variables(variables) if variables else source_variables("physionet2012")
    known = {name_key(variable.name): variable for variable in listed}
    sets = find_sets(path or download("physionet2012", URL, FILES, PAGE), "set[-_ ]?[a-z]")
    ids, rows = _read_rows(sets)
    unnamed, missing = rows["parameter"] == "", rows["value"].isna()
    rows = rows[~(unnamed | missing) & (rows["parameter"] != "recordid")]

    statics = {name_key(name): known.get(name_key(name), Variable(name)) for name in STATICS}
    # Weight alone is a static at 00:00 and a series afterwards.
    measured = {key: v for key, v in known.items() if key == "weight" or key not in statics}
    is_static = rows["parameter"].isin(statics) & (
        (rows["parameter"] != "weight") | (rows["hours"] == 0)
    )
    unlisted = rows.loc[~is_static & ~rows["parameter"].isin(measured), "parameter"]
    if len(unlisted) and not variables:
        log.warning("Unknown parameters are left out: %s.", listing(unlisted.unique()))

    def fill(grid: Grid, part: pd.DataFrame, columns: dict[str, Variable]) -> NDArray[np.float32]:
        position = part["parameter"].cat.set_categories(list(columns)).cat.codes
        events = part.assign(variable=position)[position >= 0]
        tensor, dropped = grid.fill(events, len(ids), list(columns.values()))
        implausible.update(dropped)
        return tensor

    implausible: Counter[str] = Counter()
    in_series = ~is_static & rows["parameter"].isin(measured)
    late = grid.step_of(rows["hours"].to_numpy()) >= grid.steps
    ignored = {
        "without a parameter name": int(unnamed.sum()),
        "marked as missing": int((missing & ~unnamed).sum()),
        "of parameters that the variable table lacks": len(unlisted),
        f"at or after {hours:g} h": int((in_series & late).sum()),
    }
    return Cohort(
        ids=np.array(ids),
        series=fill(grid, rows[~is_static], measured),
        static=fill(Grid(1, 1), rows[is_static].assign(hours=0.0), statics)[:, 0],
        label=_labels(ids, sets),
        variables=[variable.name for variable in measured.values()],
        static_names=STATICS,
        step_hours=step_hours,
        units={variable.name: variable.unit for variable in known.values()},
        categories=CATEGORIES,
        meanings=source_meanings("physionet2012"),
        origin=Origin(
            outcome="death in hospital",
            flow={"stays": len(ids)},
            implausible=dict(implausible),
            ignored=ignored,
            labels_from="the outcomes file beside the set, such as Outcomes-a.txt beside set-a",
        ),
    )


def _read_rows(sets: Sequence[Path]) -> tuple[list[str], pd.DataFrame]:
    """Returns the record ids in order, and all rows as case, hours, parameter and value."""
    parser = RecordParser()
    records = read_sets(sets, r"[0-9]+\.txt", "132539.txt", parser.parse)
    ids = sorted(records, key=natural_key)
    hours, parameter, value = np.concatenate([records[name] for name in ids]).T
    rows = {
        "case": np.repeat(np.arange(len(ids)), [len(records[name]) for name in ids]),
        # The records include the window's last minute, 48:00.
        "hours": np.where(hours == RECORDED_HOURS, hours - 1e-3, hours),
        "parameter": pd.Categorical.from_codes(parameter.astype(int), pd.Index(parser.parameters)),
        "value": value,
    }
    return ids, pd.DataFrame(rows)


def _labels(ids: Sequence[str], sets: Sequence[Path]) -> NDArray[np.float32]:
    """Looks each id up in the outcome files beside or in the sets; NaN where none has it."""
    labels: dict[str, float] = {}
    for file in _outcome_files(sets):
        table = read_table(file, ["RecordID", "In-hospital_death"])
        table.check_unique("RecordID")
        records, deaths = table.text("RecordID"), read_labels(table, "In-hospital_death")
        earlier = np.array([labels.get(record, np.nan) for record in records])
        table.refuse(
            np.abs(earlier - deaths) > 0,
            "RecordID",
            "has another outcome in a file beside it. Remove one",
        )
        labels |= dict(zip(records, deaths, strict=True))
    return np.array([labels.get(name, np.nan) for name in ids], np.float32)


def _outcome_files(sets: Sequence[Path]) -> list[Path]:
    """Each set's own outcome file, or where a set's name has no letter, all that lie there."""
    found = set()
    for path in sets:
        named = re.match(r"set[-_ ]?([a-z])\b", path.absolute().name, re.IGNORECASE)
        pattern = re.compile(rf"outcomes[-_ ]?{named[1] if named else '[a-z]?'}\.(txt|csv)", re.I)
        folders = [path.absolute().parent, *([path.absolute()] if path.is_dir() else [])]
        found |= {f for folder in folders for f in folder.iterdir() if pattern.fullmatch(f.name)}
    return sorted(found)
