"""Write PhysioNet 2012's set A as a hospital might export it, for the worked study.

    python docs/write_export.py data/set-a.tar.gz export

The values are the set's own, as hourly means. The dates are made up, since the set has none.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import clinzoo

cohort, folder = clinzoo.load_data(f"physionet2012:{sys.argv[1]}"), Path(sys.argv[2])
folder.mkdir()

admitted = pd.date_range("2020-01-01", periods=len(cohort), freq="5h")
stays = pd.DataFrame({"encounter": cohort.ids, "admitted": admitted})
for name in ("Age", "ICUType"):
    levels = {code: level for level, code in cohort.categories.get(name, {}).items()}
    stays[name] = pd.Series(cohort.static[:, cohort.static_names.index(name)]).replace(levels)
stays.assign(died=cohort.label.astype(int)).to_csv(folder / "encounters.csv", index=False)

stay, hour, column = np.nonzero(~np.isnan(cohort.series))
names = pd.Series(np.array(cohort.variables)[column])
chart = {
    "encounter": cohort.ids[stay],
    "charted": admitted[stay] + pd.to_timedelta(hour + 0.5, "h"),
    "item": names,
    "value": cohort.series[stay, hour, column],
    "unit": names.map(cohort.units),
}
pd.DataFrame(chart).to_csv(folder / "chart.csv", index=False, float_format="%.6g")
