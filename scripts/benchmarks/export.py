"""Time and memory of reading a simulated hospital export, against a bare DuckDB query."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pandas as pd

from clinzoo.datasets.reading.rows import literal_path
from clinzoo.datasets.registry import load_data
from clinzoo.runtime.progress import log, stage
from clinzoo.scripts.benchmarks.isolation import in_process
from clinzoo.scripts.benchmarks.setup import Setup
from clinzoo.studies.spread import with_spread

_HOURS = 48
_ROWS_A_STAY = 400
_NAMES = ["Heart rate", "SpO2", "Temperature", *(f"Assay {number}" for number in range(17))]
_LAYOUT = """[stays]
file = "encounters.csv"
id = "encounter"
patient = "mrn"
start = "admitted"
end = "discharged"
outcome_time = "onset"
statics = ["age"]

[[measurements]]
file = "{file}"
id = "encounter"
time = "taken"
variable = "test"
value = "result"
unit = "units"
"""
_STAYS = """CREATE TABLE stays AS SELECT range AS stay, 'E' || range AS encounter,
    'P' || range // 2 AS mrn, TIMESTAMP '2020-01-01' + to_minutes(37 * range) AS admitted,
    admitted + INTERVAL 90 HOURS AS discharged,
    if(range % 10 = 0, admitted + INTERVAL 60 HOURS, NULL) AS onset, 20 + range % 70 AS age
FROM range($stays)"""
# Every row lies in the window, so that none is spared the binning. Temperatures have two units.
_MEASUREMENTS = f"""SELECT encounter,
    admitted + to_minutes((hash(stay, range, 1) % {60 * _HOURS})::BIGINT) AS taken,
    $names[range % 20 + 1] AS test,
    round(hash(stay, range, 2) % 1000 / 100 + if(range % 40 = 2, 97, if(range % 20 = 2, 33, 85)), 2)
        AS result,
    coalesce(['bpm', '%', if(range % 40 = 2, '°F', '°C')][range % 20 + 1], 'mg/dL') AS units
FROM stays, range({_ROWS_A_STAY})"""
_BARE = """SELECT count(*), sum(mean) FROM (
    SELECT encounter, test, date_trunc('hour', taken), avg(result) AS mean
    FROM {reader}(?) GROUP BY ALL)"""


def export(setup: Setup) -> pd.DataFrame:
    """Returns a row for each format, size and contender. Each run has a fresh process to itself."""
    contenders = {"bare DuckDB": _bare_query, "clinzoo": _read}
    rows = []
    for suffix in ("csv", "parquet"):
        for size in setup.export_rows:
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(scratch, f"measurements.{suffix}")
                with stage(f"Simulating {size:,} rows"):
                    in_process(_simulate, file, size)
                for repeat in range(setup.repeats):
                    for name, contender in contenders.items():
                        busy, seconds, gigabytes = in_process(_processor_time, contender, file)
                        log.info("%s: %.1f s", name, seconds)
                        rows.append((suffix, f"{size:,}", repeat, name, seconds, busy, gigabytes))
    keys = ["format", "rows", "repeat"]
    table = pd.DataFrame(rows, columns=[*keys, "reader", "seconds", "CPU seconds", "peak GB"])
    for figure, ratio in (("seconds", "time ratio"), ("CPU seconds", "CPU ratio")):
        table[ratio] = table[figure] / table.groupby(keys)[figure].transform("first")
    digits = {"seconds": 1, "CPU seconds": 1, "time ratio": 2, "CPU ratio": 2, "peak GB": 2}
    return with_spread(table.drop(columns="repeat"), digits)


def _quiet_connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect().execute("SET enable_progress_bar = false")


def _simulate(file: Path, rows: int) -> None:
    connection = _quiet_connection()
    connection.execute(_STAYS, {"stays": max(rows // _ROWS_A_STAY, 1)})
    stays = connection.sql("SELECT * EXCLUDE (stay) FROM stays")
    stays.write_csv(str(file.with_name("encounters.csv")))
    connection.execute(f"COPY ({_MEASUREMENTS}) TO $file", {"names": _NAMES, "file": str(file)})
    file.with_name("export.toml").write_text(_LAYOUT.format(file=file.name))


def _processor_time(contender: Callable[[Path], None], file: Path) -> float:
    start = time.process_time()
    contender(file)
    return time.process_time() - start


def _read(file: Path) -> None:
    load_data(f"events:{file.parent}", hours=_HOURS)


def _bare_query(file: Path) -> None:
    """The mean of each stay, variable and hour. It checks nothing, and hands over no tensor."""
    reader = "read_csv" if file.suffix == ".csv" else "read_parquet"
    connection = _quiet_connection()
    connection.execute(_BARE.format(reader=reader), [literal_path(file)]).fetchall()
    stays = literal_path(file.with_name("encounters.csv"))
    connection.execute("SELECT count(*) FROM read_csv(?)", [stays]).fetchall()
