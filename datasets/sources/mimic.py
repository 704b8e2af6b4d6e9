"""MIMIC-III and MIMIC-IV, read in place from the folder as downloaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.icu.database import Scan, query
from clinzoo.datasets.icu.items import MEASURED_IN, VASOPRESSOR, Items
from clinzoo.datasets.icu.task import Task
from clinzoo.datasets.reading.folders import find_file

_SUFFIXES = (".parquet", ".csv", ".csv.gz")  # of one table's copies, the fastest is read
_ID, _NUMBER, _TEXT, _TIME = "BIGINT", "DOUBLE", "VARCHAR", "TIMESTAMP"


@dataclass(frozen=True)
class Version:
    """Where the two databases differ."""

    stay: str  # the column of the stay's id
    birth: str  # SQL for the date of birth
    birth_columns: Mapping[str, str]
    infusions: Mapping[str, str]  # each table, with its column for the time
    errors: Mapping[str, str]  # each table that marks wrong rows, with the column that does


MIMIC3 = Version(
    stay="icustay_id",
    birth="dob",
    birth_columns={"dob": _TIME},
    infusions={"inputevents_cv": "charttime", "inputevents_mv": "starttime"},
    errors={"chartevents": "error", "outputevents": "iserror"},
)
MIMIC4 = Version(
    stay="stay_id",
    birth="make_date(anchor_year - anchor_age, 1, 1)",
    birth_columns={"anchor_age": _ID, "anchor_year": _ID},
    infusions={"inputevents": "starttime"},
    errors={},
)


def load(
    version: Version,
    path: Path,
    *,
    task: str = "vasopressor",
    hours: float = 6,
    step_hours: float = 1,
    gap_hours: float = 0,
    first_stays: bool = False,
    stored_in_window: bool = False,
    items: str | None = None,
    variables: str | None = None,
) -> Cohort:
    """Extracts a task's cohort."""
    chosen = Task(task, Grid(hours, step_hours), gap_hours, first_stays)
    table = Items.read(items, variables)
    return chosen.cohort(Mimic(version, path, table, stored_in_window), table)


load_mimic3, load_mimic4 = partial(load, MIMIC3), partial(load, MIMIC4)


class Mimic:
    """The `Records` of a MIMIC folder."""

    def __init__(
        self, version: Version, folder: Path, items: Items, stored_in_window: bool
    ) -> None:
        self.version, self.folder, self.stored_in_window = version, folder, stored_in_window
        rows = items.rows[items.rows["table"].isin((*MEASURED_IN, "inputevents"))]
        self.items = rows.assign(item=rows.index, itemid=rows["code"].astype(int))
        self.stay_table = self._scan(
            "icustays",
            {version.stay: _ID, "subject_id": _ID, "hadm_id": _ID, "first_careunit": _TEXT}
            | {"intime": _TIME, "outtime": _TIME},
        )
        # Every large table is opened now, so that a fault shows before minutes of reading.
        wanted = set(self.items.loc[self.items["position"] >= 0, "table"])
        if not wanted:
            raise InputError(
                f"The item table has no rows whose `table` is one of {', '.join(MEASURED_IN)}."
            )
        self.measured = {name: self._measured(name) for name in MEASURED_IN if name in wanted}

    def stays(self) -> pd.DataFrame:
        version = self.version
        people = self._scan(
            "patients", {"subject_id": _ID, "gender": _TEXT, **version.birth_columns}
        )
        admissions = self._scan(
            "admissions",
            {
                "hadm_id": _ID,
                "admission_type": _TEXT,
                "deathtime": _TIME,
                "hospital_expire_flag": _ID,
            },
        )
        return query(
            f"""SELECT {version.stay} AS stay, subject_id AS patient, intime AS start,
                hours(intime, outtime) AS length,
                date_sub('year', {version.birth}::TIMESTAMP, intime)::DOUBLE AS age,
                CASE upper(gender) WHEN 'M' THEN 1.0 WHEN 'F' THEN 0.0 END::DOUBLE AS male,
                first_careunit AS careunit, admission_type,
                hospital_expire_flag::DOUBLE AS died, hours(intime, deathtime) AS death
            FROM {{scan}} LEFT JOIN people USING (subject_id) LEFT JOIN admissions USING (hadm_id)
            WHERE {version.stay} IS NOT NULL ORDER BY stay""",
            self.stay_table,
            people=query("FROM {scan}", people),
            admissions=query("FROM {scan}", admissions),
        )

    def first_vasopressor(self, stays: pd.DataFrame) -> "pd.Series[float]":
        stay = self.version.stay
        drugs = self.items[self.items["variable"] == VASOPRESSOR]
        if drugs.empty:
            raise InputError(
                "The item table has no `vasopressor` rows. Add them, or pick another --task."
            )
        firsts = []
        for table, time in self.version.infusions.items():
            columns = {stay: _ID, "itemid": _ID, time: _TIME, "rate": _NUMBER, "amount": _NUMBER}
            # CareVue, which has only a charttime, has no orders that could be rewritten.
            optional = ["statusdescription"] if time == "charttime" else []
            firsts.append(
                query(
                    f"""SELECT stay, min(hours(start, {time})) AS hours
                    FROM {{scan}} JOIN drugs USING (itemid) JOIN stays ON stay = {stay}
                    WHERE (rate > 0 OR in_amount AND amount > 0)
                        AND lower(statusdescription) IS DISTINCT FROM 'rewritten'
                    GROUP BY stay""",
                    self._scan(table, columns | {"statusdescription": _TEXT}, optional),
                    drugs=drugs[["itemid"]].assign(in_amount=drugs["convert"] == "amount"),
                    stays=stays[["stay", "start"]],
                )
            )
        return pd.concat(firsts).groupby("stay")["hours"].min()

    def measurements(self, cases: pd.DataFrame, hours: float) -> pd.DataFrame:
        found = []
        for table, scan in self.measured.items():
            # A laboratory result has no stay, so it goes by its patient and time.
            owner = (
                "patient = subject_id" if table == "labevents" else f"stay = {self.version.stay}"
            )
            conditions = ["charttime >= start", "hours(start, charttime) < $hours"]
            if error := self.version.errors.get(table):
                conditions.append(f"{error} IS DISTINCT FROM 1")
            if self.stored_in_window:
                conditions.append("coalesce(hours(start, storetime), 0) < $hours")
            items = self.items[(self.items["table"] == table) & (self.items["position"] >= 0)]
            found.append(
                query(
                    f"""SELECT "case"::INTEGER AS "case", hours(start, charttime) AS hours,
                        item::INTEGER AS item, {_value(table)} AS value
                    FROM {{scan}} JOIN items USING (itemid) JOIN cases ON {owner}
                    WHERE {" AND ".join(conditions)}""",
                    scan,
                    items=items[["item", "itemid"]],
                    cases=cases[["case", "stay", "patient", "start"]],
                    hours=hours,
                )
            )
        return pd.concat(found, ignore_index=True)

    def _measured(self, table: str) -> Scan:
        owner = "subject_id" if table == "labevents" else self.version.stay
        columns = {owner: _ID, "itemid": _ID, "charttime": _TIME, _value(table): _NUMBER}
        if error := self.version.errors.get(table):
            columns[error] = _NUMBER
        if self.stored_in_window:
            columns["storetime"] = _TIME
        return self._scan(table, columns, optional=["storetime"])

    def _scan(self, table: str, columns: Mapping[str, str], optional: Sequence[str] = ()) -> Scan:
        file = find_file(
            self.folder, table, _SUFFIXES, subfolders=("icu", "hosp", "core"), copies=True
        )
        return Scan.of([file], columns, optional)


def _value(table: str) -> str:
    return "value" if table == "outputevents" else "valuenum"
