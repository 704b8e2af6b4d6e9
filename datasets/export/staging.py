"""The second pass over a table of measurements, which keeps each entry as a few numbers.

The database's table `staged0`, `staged1`… has each entry's `stay`, its `kind` as the census found
it, the `amount` of its value, and its time. The kinds and the times' spellings are then read by
the rules for cells.
"""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pandas as pd

from clinzoo.datasets.export import stand_ins
from clinzoo.datasets.export.clock import Clock, TimeColumn
from clinzoo.datasets.export.entries import Entries, Tally
from clinzoo.datasets.reading.cells import parse_cells
from clinzoo.datasets.reading.database import fetch, store
from clinzoo.datasets.reading.decimals import DecimalMarks
from clinzoo.datasets.reading.numbers import TextValues, report_text, text_rows
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.reading.rows import explained
from clinzoo.datasets.reading.table import Table
from clinzoo.runtime.progress import stage

KEYS = ["name", "unit", "spelling"]
_LEVELS_CURE = " If a variable's values are levels, name it with --categorical."

_STAGE = """CREATE TABLE staged{number} AS
SELECT stay, kind, if(is_stand_in, number_amount(text, number), 1) AS amount,
    time_spelling, time_amount, further
FROM {{entries}} JOIN ids USING (id) JOIN kinds USING (name, unit, spelling)"""
_TIMES = """SELECT time_spelling, count(*) AS copies,
    max(time_amount - 86400 * floor(time_amount / 86400)) AS later
FROM staged{number} GROUP BY ALL ORDER BY ALL"""


@dataclass(frozen=True)
class Staged:
    """One table after the second pass.

    Attributes:
        entries: Its queries.
        values: For each of its kinds that is no level, the `factor` that makes an amount a value,
            the unit that is `typed` after the value, and whether the value `is_text`.
        times: Its column of times, with a row for each spelling.
        spellings: Those spellings.
    """

    entries: Entries
    values: pd.DataFrame
    times: TimeColumn
    spellings: "pd.Series[str]"

    @classmethod
    def of(
        cls,
        entries: Entries,
        kinds: pd.DataFrame,
        clock: Clock,
        text_values: TextValues,
        reading: Reading,
    ) -> "Staged":
        """Keeps the entries of the kinds, whose index numbers them, and reads their cells."""
        layout, name = entries.layout, entries.value_name
        found = _stage(entries, kinds)
        spellings = found["time_spelling"].astype(str)
        times = Tally.of(
            entries,
            layout.time,
            stand_ins.time_cells(spellings, layout.date_format),
            spellings.to_frame(),
            found["copies"],
        )
        numeric = kinds[~kinds["is_level"]]
        values = Tally.of(entries, name, numeric["spelling"], numeric[KEYS], numeric["copies"])
        cells = {layout.time: parse_cells(times, layout.time), name: parse_cells(values, name)}

        # Each table has its own entries in the record, and those of events.* keep their old names.
        role = PurePath(layout.file).name.partition(".")[0].lower()
        time_role = "time" if role == "events" else f"time of {role}"

        def marks(table: Table) -> DecimalMarks:
            return DecimalMarks(table, role, cells, layout.decimal, reading)

        later = found["later"].to_numpy(float, na_value=0)
        column = clock.add(marks(times), layout.time, time_role, layout, later)
        is_text = text_rows(values, name, cells[name], text_values)
        cure = "" if reading.stored or text_values != "refuse" else _LEVELS_CURE
        report_text(values, name, is_text & numeric["is_used"].to_numpy(bool), text_values, cure)
        read = {
            "factor": marks(values).numbers(name),
            "typed": values.spread(name, cells[name].unit),
            "is_text": is_text,
        }
        return cls(entries, pd.DataFrame(read, numeric.index), column, spellings)

    def timed_entries(self, clock: Clock) -> str:
        """Returns a query for a `Binner`: the entries with their `hours` and case's `rank`."""
        seconds, number = clock.seconds(self.times), self.entries.number
        # A number's amount is multiplied by its stand-in, and any other amount is added.
        is_number = self.spellings.isin(stand_ins.NUMBERS).to_numpy()
        times = {
            "time_spelling": self.spellings,
            "base": np.where(is_number, 0, seconds),
            "scale": np.where(is_number, seconds, 1),
        }
        types = {"time_spelling": "VARCHAR", "base": "DOUBLE", "scale": "DOUBLE"}
        store(self.entries.connection, f"times{number}", pd.DataFrame(times), **types)
        start = "0" if self.times.moments is None else "start"
        # Most tables have one spelling, and then need no join by text.
        join = f"JOIN times{number} USING (time_spelling)"
        if len(self.spellings) == 1:
            join = f"CROSS JOIN times{number}"
        return f"""SELECT stay, rank, kind, amount, further,
                (base + scale * time_amount - {start}) / 3600 AS hours
            FROM staged{number} {join} JOIN cases USING (stay)"""


def _stage(entries: Entries, kinds: pd.DataFrame) -> pd.DataFrame:
    """Makes the staged table, and returns the spellings of its times."""
    connection, path = entries.connection, entries.relation.path
    wanted = kinds.assign(kind=kinds.index, is_stand_in=kinds["spelling"].isin(stand_ins.NUMBERS))
    types = dict.fromkeys(KEYS, "VARCHAR")
    store(connection, "kinds", wanted, kind="INT", is_stand_in="BOOLEAN", **types)
    with stage(f"Reading the values of {path}", total=10) as advance, explained(path):
        entries.query(_STAGE.format(number=entries.number), advance, timed=True)
    return fetch(connection, _TIMES.format(number=entries.number))
