"""From the stays of a database and their measurements to a cohort."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.icu.items import Items
from clinzoo.datasets.icu.windows import OUTSIDE, Windows
from clinzoo.datasets.names import natural_key

# MIMIC-III moves the birth of anyone over 89 back by 300 years. MIMIC-IV writes 91 for them.
OLDEST = 91


def _split_columns(cases: pd.DataFrame) -> dict[str, NDArray[np.str_]]:
    """What --split-by may name. Each patient's dates are shifted, so a split by time is not."""
    names = [name for name in ("careunit", "admission_type") if name in cases]
    return {name: cases[name].astype(object).fillna("").to_numpy(str) for name in names}


def assemble(
    cases: pd.DataFrame,
    windows: Windows,
    items: Items,
    grid: Grid,
    flow: Mapping[str, int],
    ignored: Counter[str],
    outcome: str,
) -> Cohort:
    """Returns the cohort of `cases`: rows like those of `Records.stays`, with a `label`."""
    cases, events, unused = in_order(cases, windows, items)
    series, implausible = grid.fill(events, len(cases), items.variables)
    origin = Origin(
        flow=dict(flow), implausible=implausible, ignored=dict(ignored + unused), outcome=outcome
    )
    names = [variable.name for variable in items.variables]
    return replace(
        described(cases, items, origin), series=series, variables=names, step_hours=grid.step_hours
    )


def in_order(
    cases: pd.DataFrame, windows: Windows, items: Items, as_charted: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame, Counter[str]]:
    """Returns the cases sorted by id, their events, and by reason the rows that gave none."""
    ids = cases["stay"].astype(str).tolist()
    cases = cases.iloc[sorted(range(len(ids)), key=lambda at: natural_key(ids[at]))]
    positions = cases.index.get_indexer(pd.Index(windows.rows["case"]))
    of_cases = positions >= 0
    events, unusable = items.events(windows.rows.assign(case=positions)[of_cases], as_charted)
    return cases, events, windows.ignored + Counter({OUTSIDE: int((~of_cases).sum())}) + unusable


def described(cases: pd.DataFrame, items: Items, origin: Origin) -> Cohort:
    """Returns the cases with all but their measurements."""
    static = pd.DataFrame({"age": cases["age"].clip(upper=OLDEST), "gender": cases["male"]})
    static = static.join(items.statics(cases))
    return Cohort(
        ids=cases["stay"].to_numpy(str),
        patients=cases["patient"].to_numpy(str),
        static=static.to_numpy(np.float32, na_value=np.nan),
        label=cases["label"].to_numpy(np.float32, na_value=np.nan),
        split_columns=_split_columns(cases),
        static_names=list(static.columns),
        units={variable.name: variable.unit for variable in items.variables} | {"age": "years"},
        categories={"gender": {"female": 0, "male": 1}},
        origin=origin,
    )
