"""The columns that say what happened to a case, and what an expert or raters made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import FEW_CASES, as_class
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.cells import parse_cells
from clinzoo.datasets.reading.classes import (
    BINARY,
    check_classes,
    find_classes,
    position_of,
    read_classes,
)
from clinzoo.datasets.reading.grades import count_votes, find_scale
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.reading.table import Table
from clinzoo.datasets.votes import reference
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log


@dataclass(frozen=True)
class AnswerColumns:
    """The names of those columns, and the options that say which classes they hold."""

    label: str
    expert: str | None
    raters: Sequence[str]
    adjudicated: str
    classes: Sequence[str] | None
    positive: str | None

    def __post_init__(self) -> None:
        if not self.raters and not isinstance(self.adjudicated, IfPresent):
            raise InputError("--adjudicated-column needs --rater-columns. Or use --label-column.")
        if len(set(map(name_key, self.raters))) < len(self.raters):
            raise InputError("--rater-columns names a column twice. Name each once.")

    @property
    def names(self) -> list[str]:
        return [*filter(None, (self.label, self.expert)), *self._graded]

    @property
    def _graded(self) -> list[str]:
        return [*self.raters, self.adjudicated] if self.raters else []

    def read(self, table: Table, reading: Reading) -> tuple[dict[str, Any], Sequence[str]]:
        """Returns the cohort's fields of answers, and the classes as the table spells them."""
        classes = self._find_classes(table)
        check_classes(classes, table.path)
        class_names, codes = self._with_positive(table, classes)
        answers = {}
        risk = self._expert_risk(table, classes, class_names, reading)
        for name in (name for name in self.names if name in table):
            if name == self.expert and risk is not None:
                answers[name] = as_class(risk)
                continue
            positions = read_classes(table, name, classes)
            answers[name] = codes[np.nan_to_num(positions, nan=-1).astype(int)]
        label, votes = np.full(len(table), np.nan, np.float32), None
        if raters := [name for name in self.raters if name in table]:
            grades = np.concatenate([answers[name] for name in raters])
            case_of = np.tile(np.arange(len(table)), len(raters))
            votes = count_votes(case_of, grades, (len(table), len(class_names)))
            label = reference(votes, answers.get(self.adjudicated))
        if self.classes is None and self.label in answers:
            _warn_of_lone_class(table, self.label, answers[self.label], class_names)
        fields = {
            "label": answers.get(self.label, label),
            "votes": votes,
            "adjudicated": answers.get(self.adjudicated) if self.raters else None,
            "expert": answers.get(self.expert or ""),
            "expert_risk": risk,
            "class_names": class_names,
        }
        return fields, classes

    def _expert_risk(
        self, table: Table, classes: Sequence[str], class_names: Sequence[str], reading: Reading
    ) -> NDArray[np.float64] | None:
        """Returns the expert's probabilities of the positive class, if the column holds such."""
        name = self.expert
        if not name or name not in table or len(class_names) != 2:
            return None
        cells = parse_cells(table, name)
        values = np.fmin(cells.point, cells.comma)
        # A number that is no class, in a column without words, can only be meant as a probability.
        numbers = pd.to_numeric(pd.Series([0, 1, *classes]), errors="coerce")
        is_other = cells.is_number & (~np.isin(values, numbers) | (cells.unit != ""))
        if not (reading.expert_gives_risk or (is_other.any() and not cells.is_word.any())):
            return None
        reading.expert_gives_risk = True
        is_wrong = cells.is_word | cells.is_bound | (cells.unit != "") | (values < 0) | (values > 1)
        table.refuse(
            table.spread(name, is_wrong),
            name,
            f"is outside the classes {listing(classes)}, and is no probability from 0 to 1. "
            "Correct it, or divide percentages by 100 and leave out the sign",
        )
        return table.spread(name, values)

    def _find_classes(self, table: Table) -> Sequence[str]:
        if self.classes is not None:
            return self.classes
        present = [name for name in self.names if name in table]
        if any(name in table for name in self._graded):
            return find_scale(table, present)
        classes = find_classes(table, present[0]) if present else BINARY
        if classes != BINARY and len(classes) == 2 and self.positive is None:
            log.warning(
                "%s: the risk is that of %s = %r, the later class in the alphabet. To predict %r, "
                "name it with --positive.",
                *(table.path, table.header(present[0]), classes[1], classes[0]),
            )
        return classes

    def _with_positive(self, table: Table, classes: Sequence[str]) -> tuple[Sequence[str], Any]:
        """The cohort's classes, and the code of each of the table's. NaN comes last, for a gap."""
        if self.positive is None:
            return classes, np.array([*range(len(classes)), np.nan], np.float32)
        at = position_of(self.positive, classes, table.path)
        others = [name for name in classes if name != classes[at]]
        if len(others) > 1 and self.classes is None:
            log.warning("%s: %s all count as not %r.", table.path, listing(others), classes[at])
        negative = others[0] if len(others) == 1 else f"not {classes[at]}"
        codes = [float(name == classes[at]) for name in classes]
        return (negative, classes[at]), np.array([*codes, np.nan], np.float32)


def _warn_of_lone_class(
    table: Table, name: str, label: NDArray[np.float32], classes: Sequence[str]
) -> None:
    """A typing error would otherwise turn a binary label into three classes without a word."""
    if len(classes) < 3 or len(table) < FEW_CASES:
        return
    for at, spelling in enumerate(classes):
        if len(rows := table.rows[label == at]) == 1:
            log.warning(
                "%s, row %d, column %r: no other case has the class %r. Check it.",
                *(table.path, rows[0], name, spelling),
            )
