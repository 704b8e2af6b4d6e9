"""PhysioNet/CinC Challenge 2019: a stay's first hours, and whether sepsis follows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.grid import Grid, check_gap, check_size
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.reading.archives import find_sets, read_sets
from clinzoo.datasets.reading.download import download
from clinzoo.datasets.variables import KNOWLEDGE, read_variables

URL = "https://archive.physionet.org/users/shared/challenge-2019/"
FILES = ["training_setA.zip", "training_setB.zip"]
# ICULOS is no feature: with it a model could tell how long a record is.
STATICS = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime")
LABEL = "SepsisLabel"


class Record(NamedTuple):
    """One stay: its first rows, its length, and its first positive row from 0.

    `onset` is infinite for a stay without sepsis, and NaN for one without labels.
    """

    window: NDArray[np.float64]
    rows: int
    onset: float


def load(
    path: Path | None = None,
    *,
    hours: float = 6,
    step_hours: float = 1,
    gap_hours: float = 0,
    variables: str | None = None,
) -> Cohort:
    """Reads one set (an archive or a folder) or a folder of sets. No path downloads both."""
    grid = Grid(hours, step_hours)
    check_gap(gap_hours)
    if step_hours % 1:
        raise InputError("physionet2019 has one row an hour. Give --step-hours a whole number.")
    known = read_variables(variables or KNOWLEDGE / "physionet2019.csv")
    columns = [*(variable.name for variable in known), *STATICS]
    sets = find_sets(
        path or download("physionet2019", URL, FILES), "training(?:[-_ ]?set[-_ ]?[a-z])?"
    )
    records = read_sets(
        sets,
        r"[^.].*\.psv",
        "p000001.psv",
        lambda text, where: _parse(text, where, columns, round(hours)),
    )
    ids = np.array(sorted(records, key=natural_key))
    rows, onset = np.array([records[name][1:] for name in ids]).T
    seen = hours + gap_hours
    negative_so_far = ~(onset < seen)
    # A shorter record would show its length as a run of empty steps.
    kept = negative_so_far & np.where(np.isnan(onset), rows >= hours, rows > seen)
    flow = {
        "stays": len(ids),
        f"not yet positive in the first {seen:g} h": int(negative_so_far.sum()),
        f"recorded beyond {seen:g} h": int(kept.sum()),
    }
    check_size(int(kept.sum()), grid.steps, len(known))
    windows = np.reshape(
        [records[name].window for name in ids[kept]], (-1, round(hours), len(columns))
    )
    case, hour, variable = places = np.nonzero(~np.isnan(windows[..., : len(known)]))
    events = pd.DataFrame(
        {"case": case, "hours": hour, "variable": variable, "value": windows[places]}
    )
    series, implausible = grid.fill(events, len(windows), known)
    return Cohort(
        ids=ids[kept],
        series=series,
        static=windows[:, 0, len(known) :].astype(np.float32),
        label=np.where(np.isnan(onset), np.nan, onset < np.inf)[kept],
        variables=columns[: len(known)],
        static_names=STATICS,
        step_hours=step_hours,
        units={variable.name: variable.unit for variable in known}
        | {"Age": "years", "HospAdmTime": "h"},
        categories={"Gender": {"female": 0, "male": 1}},
        origin=Origin(flow=flow, implausible=implausible, labels_from=f"the column {LABEL}"),
    )


def _parse(text: str, where: str, columns: Sequence[str], hours: int) -> Record:
    lines = [
        (n, line.split("|")) for n, line in enumerate(text.splitlines(), 1) if line.strip("| \t")
    ]
    header = _positions(tuple(lines[0][1])) if lines else {}
    if absent := [name for name in columns if name_key(name) not in header]:
        raise InputError(
            f"{where} lacks the columns {listing(absent, 4)}. Its first line must be the "
            "challenge's header, separated by |."
        )
    wanted, label = [header[name_key(name)] for name in columns], header.get(name_key(LABEL))
    window, onset = [], np.nan if label is None else np.inf
    for row, (number, cells) in enumerate(lines[1:]):
        try:
            if len(cells) != len(lines[0][1]):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(lines[0][1])}")
            if row < hours:
                window.append([float(cells[at] or "nan") for at in wanted])
            if label is not None and (value := float(cells[label])) != 0:
                if value != 1:
                    raise ValueError(f"{LABEL} is {value:g}, not 0 or 1")
                onset = min(onset, row)
        except ValueError as error:
            raise InputError(
                f"{where}, line {number}: {error}. Correct it, or restore the file."
            ) from None
    return Record(np.array(window), len(lines) - 1, onset)


def _positions(header: tuple[str, ...]) -> dict[str, int]:
    return {name_key(name.strip('"')): at for at, name in enumerate(header)}
