"""Stays, doses and measurements out of a MEDS dataset's one stream of events."""

from pathlib import Path

import numpy as np
import pandas as pd

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.icu.database import Scan, query
from clinzoo.datasets.icu.items import LANDMARKS, VASOPRESSOR, Items

# How the MEDS form of MIMIC-IV spells the item ids of each table.
_PREFIXES = {
    "chartevents": "LAB//",
    "labevents": "LAB//",
    "outputevents": "SUBJECT_FLUID_OUTPUT//",
    "inputevents": "INFUSION_START//",
    "meds": "",
}
_COLUMNS = {
    "subject_id": "BIGINT",
    "time": "TIMESTAMP",
    "code": "VARCHAR",
    "numeric_value": "DOUBLE",
    "icustay_id": "BIGINT",
}
# Where events name no stay, a dose this long before an ICU admission belongs to it.
_LEAD_HOURS = 24


def parquet_files(folder: Path) -> list[Path]:
    """Returns the shards under a folder, without those in hidden folders or with hidden names."""
    files = sorted(folder.rglob("*.parquet"))
    files = [f for f in files if not any(part[0] == "." for part in f.relative_to(folder).parts)]
    if not files:
        raise InputError(
            f"There are no Parquet files in {folder}. A MEDS dataset's folder holds data/ and "
            "metadata/, and a folder of labels holds Parquet files."
        )
    return files


class Meds:
    """The `Records` of a MEDS dataset. A listed code also stands for longer ones: A for A//B."""

    def __init__(self, folder: Path, items: Items) -> None:
        self.folder = folder
        self.scan = Scan.of(parquet_files(folder / "data"), _COLUMNS, optional=["icustay_id"])
        rows = items.rows[items.rows["table"].isin(_PREFIXES)]
        rows = rows.assign(item=rows.index, stem=rows["table"].map(_PREFIXES) + rows["code"])
        usual = [
            (n, code, -1, -1) for n, code in LANDMARKS.items() if n not in set(rows["variable"])
        ]
        rows = pd.concat(
            [rows, pd.DataFrame(usual, columns=["variable", "stem", "item", "position"])]
        )
        summary = query(
            "SELECT list(DISTINCT code), list(DISTINCT subject_id) FROM {scan}", self.scan, "codes"
        )
        codes, self.subjects = (
            pd.Series(column).explode().dropna() for _, column in summary.items()
        )
        stems = [
            (code, "//".join(code.split("//")[:length]))
            for code in codes
            for length in range(1, code.count("//") + 2)
        ]
        self.codes = pd.DataFrame(stems, columns=["code", "stem"]).merge(
            rows[["stem", "variable", "item", "position"]]
        )
        if not (self.codes["position"] >= 0).any():
            raise InputError(
                f"No code in {folder} is a variable's in the item table. Pass --items with a table "
                f"of `variable,code`. The dataset's codes include {listing(sorted(codes), 5)}."
            )
        self.landmarks = query(
            """SELECT DISTINCT subject_id AS patient, time, variable, icustay_id,
                split_part(code, '//', 2) AS detail
            FROM {scan} JOIN codes USING (code) ORDER BY ALL""",
            self.scan,
            "stays",
            codes=self.codes.loc[
                self.codes["variable"].isin(LANDMARKS), ["code", "variable"]
            ].astype(object),
        )

    def stays(self) -> pd.DataFrame:
        for needed in ("icu_admission", "icu_discharge", "birth"):
            self._require(needed)
        stays = self._events("icu_admission").rename(
            columns={"time": "start", "detail": "careunit"}
        )
        unnamed = stays["patient"].astype(str) + stays["start"].dt.strftime("@%Y-%m-%dT%H:%M:%S")
        stays["stay"] = stays["icustay_id"].astype("Int64").astype(str).fillna(unnamed)
        end = self._nearest(stays, stays["start"], "icu_discharge", "forward")["time"]
        discharge = self._nearest(stays, stays["start"], "hospital_discharge", "forward")["time"]
        # The hospital's admission is sometimes recorded a little after the ICU's.
        before = discharge.fillna(stays["start"])
        admission = self._nearest(stays, before, "hospital_admission", "backward")
        # A death's time is often only its date, so a discharge that says "died" is trusted first.
        kind = "hospital_death" if len(self._events("hospital_death")) else "death"
        death = stays["patient"].map(self._events(kind).groupby("patient")["time"].min().to_dict())
        death = pd.to_datetime(death)
        return self.with_people(stays).assign(
            length=(end - stays["start"]).dt.total_seconds() / 3600,
            admission_type=admission["detail"],
            died=(death <= discharge).astype(float).where(discharge.notna()),
            death=((death - stays["start"]).dt.total_seconds() / 3600).where(death <= discharge),
        )

    def with_people(self, cases: pd.DataFrame) -> pd.DataFrame:
        """Adds the `age` at the `start`, in whole years, and `male`."""
        births = self._events("birth").groupby("patient")["time"].min().to_dict()
        birth, start = pd.to_datetime(cases["patient"].map(births)).dt, cases["start"].dt
        birthday_ahead = start.month * 100 + start.day < birth.month * 100 + birth.day
        sexes = self.landmarks[self.landmarks["variable"].isin(("male", "female"))]
        male = (sexes["variable"] == "male").groupby(sexes["patient"]).first().astype(float)
        return cases.assign(
            age=start.year - birth.year - birthday_ahead, male=cases["patient"].map(male)
        )

    def first_vasopressor(self, stays: pd.DataFrame) -> "pd.Series[float]":
        self._require(VASOPRESSOR)
        firsts = query(
            """SELECT stay, min(hours(start, time)) AS hours
            FROM {scan} e JOIN codes USING (code) JOIN stays s ON patient = subject_id
            WHERE numeric_value > 0
                AND coalesce(
                    e.icustay_id = s.icustay_id, hours(start, time) BETWEEN -$lead AND length)
            GROUP BY stay""",
            self.scan,
            "vasopressors",
            codes=self.codes.loc[self.codes["variable"] == VASOPRESSOR, ["code"]],
            stays=stays[["stay", "patient", "start", "length", "icustay_id"]],
            lead=_LEAD_HOURS,
        )
        return firsts.set_index("stay")["hours"]

    def measurements(self, cases: pd.DataFrame, hours: float) -> pd.DataFrame:
        return query(
            """SELECT "case", hours(start, time) AS hours, item, numeric_value AS value
            FROM {scan} e JOIN codes USING (code) JOIN cases c ON patient = subject_id
            WHERE time >= start AND hours(start, time) < $hours
                AND coalesce(e.icustay_id = c.icustay_id, true)""",
            self.scan,
            "measurements",
            codes=self.codes.loc[self.codes["position"] >= 0, ["code", "item"]],
            cases=cases[["case", "patient", "start"]].assign(
                icustay_id=cases.get("icustay_id", np.nan)
            ),
            hours=hours,
        )

    def _require(self, variable: str) -> None:
        if variable not in set(self.codes["variable"]):
            raise InputError(
                f"{self.folder} has no {variable!r} events. Give their code in a table of "
                "`variable,code` with --items, or give the cases and their outcome with --labels."
            )

    def _events(self, variable: str) -> pd.DataFrame:
        events = self.landmarks[self.landmarks["variable"] == variable].dropna(subset="time")
        return events.drop(columns="variable").reset_index(drop=True)

    def _nearest(
        self, stays: pd.DataFrame, times: "pd.Series[pd.Timestamp]", variable: str, direction: str
    ) -> pd.DataFrame:
        """For each stay, its patient's first such event after the time, or last one before it."""
        asked = stays[["patient"]].assign(at=times).sort_values("at")
        events = self._events(variable).sort_values("time")
        found = pd.merge_asof(
            asked,
            events,
            left_on="at",
            right_on="time",
            by="patient",
            direction="forward" if direction == "forward" else "backward",
            allow_exact_matches=direction != "forward",
        )
        return found.set_index(asked.index).sort_index()
