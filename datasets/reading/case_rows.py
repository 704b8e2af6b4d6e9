"""A table with one row a case: the source `table`, and the stays of the source `events`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.answers import AnswerColumns
from clinzoo.datasets.reading.cases import read_groups, read_patients, read_split, without_totals
from clinzoo.datasets.reading.frames import open_table
from clinzoo.datasets.reading.numbers import NumberFormat
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.reading.rows import FileFormat
from clinzoo.datasets.reading.statics import read_statics
from clinzoo.datasets.reading.table import Table


@dataclass(frozen=True, kw_only=True)
class CaseColumns:
    """The role of each column. Every column that has none is a static.

    Attributes:
        id: The case's id. Without it, the rows are numbered from 1.
        patient: The patient's id. Without it, each case is its own patient.
        group: The group across which fairness is measured.
        answers: The label, and the answers of an expert or of raters.
        categorical: The statics whose numbers are categories.
        others: Further columns that are no statics.
    """

    id: str
    patient: str
    group: str | None
    answers: AnswerColumns
    categorical: Sequence[str]
    others: Sequence[str]

    @property
    def roles(self) -> list[str]:
        names = (self.id, self.patient, self.group, *self.answers.names, *self.others)
        return [*filter(None, names), IfPresent("split")]

    def open(
        self, data: Path | pd.DataFrame, place: str, form: FileFormat, reading: Reading
    ) -> Table:
        """Reads the rows of a file, or of a DataFrame that messages call `place`."""
        named = (*self.roles, *self.categorical)
        required = [name for name in named if not isinstance(name, IfPresent)]
        table = open_table(data, place, required, [*self.roles, *reading.kinds], form)
        return without_totals(table, self.id)

    def read(self, table: Table, form: NumberFormat, reading: Reading) -> Cohort:
        """Returns the cases, in the order of the rows and without any series."""
        headers = table.others(self._roles_besides(reading))
        statics = read_statics(table, headers, self.categorical, form, reading)
        rest = replace(table, columns={n: table.columns[n] for n in table.others(headers)})
        ids = np.arange(1, len(rest) + 1).astype(str)
        if self.id in rest:
            rest.check_unique(self.id)
            ids = rest.text(self.id)
        patients = ids
        if self.patient in rest:
            # New cases are not split, so they need not say whose they are.
            patients = read_patients(rest, self.patient, ids if reading.stored else None)
        answers, classes = self.answers.read(rest, reading)
        label = self.answers.label
        return Cohort(
            ids=ids,
            patients=patients,
            split=read_split(rest),
            static=statics.values,
            static_names=statics.names,
            categories=statics.categories,
            units=statics.units,
            groups=read_groups(rest, self.group) if self.group else {},
            **answers,
            origin=Origin(
                source=str(table.path),
                options={"classes": list(classes)},
                ignored=table.skipped,
                labels_from=f"the column {label!r}, or pass --label-column",
                outcome=rest.header(label) if label in rest else "",
                unread={"static": statics.unread} if statics.unread else {},
            ),
        )

    def _roles_besides(self, reading: Reading) -> list[str]:
        """The roles, less any default name that a static of the training data has."""
        statics = set(map(name_key, reading.kinds))
        return [n for n in self.roles if not (isinstance(n, IfPresent) and name_key(n) in statics)]
