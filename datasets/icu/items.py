"""The item table: which of a database's codes make up each variable, and how they convert."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.table import read_table
from clinzoo.datasets.variables import KNOWLEDGE, Variable, read_variables

MEASURED_IN = ("chartevents", "labevents", "outputevents")
STATICS_IN = ("careunit", "admission_type")
VASOPRESSOR = "vasopressor"
# Not variables: the events by which a MEDS dataset tells of a patient and a stay.
LANDMARKS = {
    "birth": "MEDS_BIRTH",
    "death": "MEDS_DEATH",
    "male": "GENDER//M",
    "female": "GENDER//F",
    "icu_admission": "ICU_ADMISSION",
    "icu_discharge": "ICU_DISCHARGE",
    "hospital_admission": "HOSPITAL_ADMISSION",
    "hospital_discharge": "HOSPITAL_DISCHARGE",
    "hospital_death": "HOSPITAL_DISCHARGE//DIED",
}
_TABLES = (*MEASURED_IN, "inputevents", *STATICS_IN, "meds")
_CONVERSIONS = ("", "fahrenheit", "percent", "subtract", "amount")


@dataclass(frozen=True)
class Items:
    """The table's rows, and the variables that they make.

    Attributes:
        rows: `variable`, `table`, `code`, `convert` and `part` as text, and `position`: the
            variable's place in `variables`, or -1 for a row of another kind.
        variables: In the order of the variable table, then of the item table.
    """

    rows: pd.DataFrame
    variables: list[Variable]

    @classmethod
    def read(cls, items: str | None, variables: str | None) -> "Items":
        """Reads the user's tables or the built-in ones. A user's variable table also selects."""
        table = read_table(Path(items or KNOWLEDGE / "icu_items.csv"), ["variable", "code"])
        for column in ("variable", "code"):
            table.refuse(table.text(column) == "", column, "is empty. Fill it in")
        rows = pd.DataFrame({"variable": table.text("variable"), "code": table.text("code")})
        rows["table"] = (
            table.choose("table", {t: t for t in _TABLES}) if "table" in table else "meds"
        )
        conversions = {name: name for name in _CONVERSIONS}
        rows["convert"] = table.choose("convert", conversions) if "convert" in table else ""
        rows["part"] = list(map(name_key, table.text("part"))) if "part" in table else ""
        numbered = rows["table"].isin((*MEASURED_IN, "inputevents"))
        is_id = rows["code"].str.fullmatch("[0-9]{1,18}")
        table.refuse((numbered & ~is_id).to_numpy(), "code", "is no item id. Write its digits only")
        keys = rows["variable"].map(name_key)
        twice = rows.assign(variable=keys).duplicated(["variable", "table", "code"])
        table.refuse(twice.to_numpy(), "code", "is listed twice for its variable. Keep one row")

        special = {name_key(name): name for name in (VASOPRESSOR, *LANDMARKS)}
        rows["variable"] = keys.map(special).fillna(rows["variable"])
        measured = rows["table"].isin((*MEASURED_IN, "meds")) & ~keys.isin(special)
        known = {
            name_key(v.name): v
            for v in read_variables(variables or KNOWLEDGE / "icu_variables.csv")
        }
        chosen = {key: v for key, v in known.items() if key in set(keys[measured])}
        for key, name in zip(keys[measured], rows["variable"][measured], strict=True):
            if not variables:
                chosen.setdefault(key, Variable(name))
        if not chosen:
            raise InputError(f"{table.path} gives no code for any variable. Add rows for them.")
        positions = keys.map({key: at for at, key in enumerate(chosen)})
        rows["position"] = positions.where(measured).fillna(-1).astype(int)
        return cls(rows, list(chosen.values()))

    def statics(self, stays: pd.DataFrame) -> pd.DataFrame:
        """Returns, for each static of the table, 1 for the stays that have one of its codes."""
        columns = {}
        for name, rows in self.rows[self.rows["table"].isin(STATICS_IN)].groupby(
            "variable", sort=False
        ):
            if (field := rows["table"].iloc[0]) in stays:
                found = stays[field].dropna().map(name_key).isin(rows["code"].map(name_key))
                columns[name] = found.astype(float)
        return pd.DataFrame(columns, index=stays.index)

    def events(self, found: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str]]:
        """Returns the events for `Grid.fill`, and by reason how many rows gave none.

        Args:
            found: A database's rows as `case`, `hours`, `value` and `item`, a position in `rows`.
        """
        item = found["item"].to_numpy(int)
        value = found["value"].to_numpy(float, na_value=np.nan)

        def converted(name: str) -> np.ndarray:
            return (self.rows["convert"] == name).to_numpy()[item]

        value = np.where(converted("fahrenheit"), (value - 32) / 1.8, value)
        value = np.where(converted("percent") & (value > 1), value / 100, value)
        events = found[["case", "hours"]].assign(
            variable=self.rows["position"].to_numpy()[item],
            value=value,
            sign=np.where(converted("subtract"), -1.0, 1.0),
            part=pd.Categorical(self.rows["part"])[item],
        )
        events = events[~np.isnan(value)]
        whole = events[events["part"] == ""].drop(columns="part")
        sums, incomplete = self._sum_parts(events[events["part"] != ""], whole)
        ignored = {
            "without a number": int(np.isnan(value).sum()),
            "of incomplete scores": incomplete,
        }
        return pd.concat([whole, sums], ignore_index=True), Counter(ignored)

    def _sum_parts(self, parts: pd.DataFrame, whole: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """A score, such as GCS, for each moment that has all its parts and no total."""
        moment = ["case", "hours", "variable"]
        needed = self.rows[self.rows["part"] != ""].groupby("position")["part"].nunique()
        each = parts.groupby([*moment, "part"], observed=True)["value"].mean()
        sums = each.groupby(moment).agg(value="sum", parts="count").reset_index()
        complete = sums["parts"] == sums["variable"].map(needed)
        totals = pd.MultiIndex.from_frame(whole.loc[whole["variable"].isin(needed.index), moment])
        kept = complete & ~pd.MultiIndex.from_frame(sums[moment]).isin(totals)
        return sums[kept].drop(columns="parts").assign(sign=1.0), int(
            sums["parts"][~complete].sum()
        )
