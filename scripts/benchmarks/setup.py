"""What a benchmark or an experiment is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from clinzoo.architecture import Architecture
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.stays import Rows, WholeStays
from clinzoo.runtime.atomic import new_file
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.settings import Settings
from clinzoo.studies.study import Study
from clinzoo.studies.trial import Result, Stored, Trial
from clinzoo.training.request import read_data


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A study, and the flags of scripts/benchmark.py."""

    study: Study
    data: str
    test_data: str | None
    options: Mapping[str, Any]
    settings: Settings
    repeats: int
    folds: int | None
    encoder: str | None
    models: Sequence[str]
    site: str
    chart_rows: Sequence[int]
    export_rows: Sequence[int]

    @cached_property
    def cohorts(self) -> tuple[Cohort, Cohort | None]:
        cohort, test = read_data(self.data, self.test_data, self.options)
        if isinstance(cohort, WholeStays):
            cohort.refuse("Any benchmark but early-warning and rolling-time")
        return cohort, test

    @cached_property
    def splits(self) -> list[tuple[Stored, int]]:
        return self.study.splits(*self.cohorts, self.settings.seed, self.repeats, self.folds)

    def sites(self) -> dict[str, tuple[Rows, Rows]]:
        """Returns, for each level of `--site`, the rows of the other levels and then its own."""
        data, _ = self.cohorts
        if self.site not in data.categories:
            raise unknown("--site", self.site, data.categories)
        codes = data.static[:, list(data.static_names).index(self.site)]
        return {
            level: (np.flatnonzero(codes != code), np.flatnonzero(codes == code))
            for level, code in data.categories[self.site].items()
        }

    def needs_series(self) -> None:
        """Refuses data from which no concept model can be learned."""
        Architecture.choose("cbm", None, self.cohorts[0])

    def needs_table(self) -> None:
        if not self.cohorts[0].is_table:
            raise InputError("This needs a table. Give other --data, such as compas:PATH.")

    def trials(
        self, model: str, labels: Mapping[str, Any], task: str = Trial.task, **changes: Any
    ) -> list[Trial]:
        """Returns a trial for each split, which its labels number."""
        return [
            Trial(
                stored,
                model,
                self.settings.but(seed=seed, **changes),
                self.encoder,
                task,
                {**labels, "split": at},
            )
            for at, (stored, seed) in enumerate(self.splits)
        ]

    def run(self, *trials: Sequence[Trial]) -> list[Result]:
        return self.study.run([trial for group in trials for trial in group])

    def draw(self, stem: str, figure: Figure) -> None:
        """Writes a figure into the study's folder."""
        with new_file(self.study.folder / f"{stem}.png", overwrite=True) as draft:
            figure.savefig(draft, format="png", dpi=110)
