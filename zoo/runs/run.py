"""A finished run, read from its folder."""

import json
import zipfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import stage
from clinzoo.datasets.registry import Source
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.registry import HEADS, Architecture
from clinzoo.runs.files import read_csv
from clinzoo.runs.folder import is_draft, is_finished
from clinzoo.settings import Settings

if TYPE_CHECKING:
    import keras

    from clinzoo.concepts.overrides import Overrides
    from clinzoo.heads.base import Head

FORMAT_VERSION = 1
# Where a copy of concepts.csv travels with the model, safe from being edited in place.
ASSETS = "saved_model/assets.extra"


class Run:
    """What `train` and `load_run` return. Keras is imported only once the model is needed.

    Attributes:
        folder: Where the files are.
        config: The contents of config.json.
        schema: The model's inputs, from schema.json.
        metrics: The contents of metrics.json.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not is_finished(self.folder):
            state = "is a run that did not finish" if is_draft(self.folder) else "is not a run"
            state = state if self.folder.exists() else "does not exist"
            raise InputError(f"{folder} {state}. Give the folder that training named at its end.")
        self._files = self.folder.resolve()
        try:
            self.config: dict[str, Any] = self._json("config")
            if (version := self.config["format_version"]) <= FORMAT_VERSION:
                self.schema = Schema(**self._json("schema"))
                self.metrics: dict[str, Any] = self._json("metrics")
                return
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged(error) from None
        raise InputError(
            f"{folder} has format version {version}, and this clinzoo reads up to "
            f"{FORMAT_VERSION}. Upgrade clinzoo."
        )

    def __repr__(self) -> str:
        return f"<Run of {self.config['model']} in {self.folder}>"

    @property
    def architecture(self) -> Architecture:
        return Architecture(*(self.config[name] for name in ("model", "encoder", "head")))

    @property
    def settings(self) -> Settings:
        return Settings(**self.config["settings"])

    @property
    def concepts(self) -> pd.DataFrame | None:
        """The rows of concepts.csv, or None for a model without terms."""
        return self.tables("concepts").get("concepts")

    @property
    def concept_names(self) -> list[str]:
        """The names of concept_1, concept_2, ..."""
        terms = self.concepts
        return [] if terms is None or "concept_bias" not in terms else [*terms["concept"].unique()]

    @property
    def predictions(self) -> pd.DataFrame:
        """The rows of predictions.csv: one for each test case."""
        return self.table("predictions")

    def table(self, stem: str) -> pd.DataFrame:
        """Returns one of its CSV files."""
        kept = self._files / ASSETS / f"{stem}.csv"
        try:
            return read_csv(kept if kept.exists() else self._files / kept.name)
        except (OSError, ValueError) as error:
            raise self._damaged(error) from None

    def tables(self, *stems: str) -> dict[str, pd.DataFrame]:
        """Returns those of these CSV files that it has."""
        return {s: self.table(s) for s in stems if (self._files / f"{s}.csv").exists()}

    @cached_property
    def model(self) -> "keras.Model":
        """The final Keras model, from a dict of raw inputs to a dict of outputs."""
        import_tensorflow()
        import keras

        import clinzoo.layers  # noqa: F401  (registers the layers)

        try:
            return keras.saving.load_model(self._files / "model.keras")
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self._damaged(error) from None

    @property
    def head(self) -> "Head":
        """What makes columns and figures of the model's outputs."""
        import_tensorflow()
        return HEADS[self.config["head"]](self.schema, self.settings)

    def predict(
        self,
        data: Cohort | str | Path,
        *,
        concepts: "Overrides | None" = None,
        allow_missing: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Returns one row a case, with the columns of predictions.csv. Labels are not needed.

        Args:
            data: A cohort or a source. Its variables are matched by name.
            concepts: Values from 0 to 1 that override concepts, by name: one for all cases, one
                for each with NaN for the model's own, or some by id: `{"brain": {"17": 0.9}}`.
            allow_missing: Count a variable that the data lacks as never measured.
            **options: How to read a source, where that differs from the training data.
        """
        cohort = self.schema.align(self.read(data, options), allow_missing)
        if concepts and not self.concept_names:
            raise InputError(f"{self.folder} has no concepts to override. Use a cbm run.")
        model = self.model
        from clinzoo.concepts.overrides import OVERRIDES, overridable, override_array
        from clinzoo.inputs import apply
        from clinzoo.runs.predictions import prediction_table

        with stage(f"Predicting {len(cohort):,} cases"):
            further = {}
            if concepts:
                count, ids = model.output["concepts"].shape[1], cohort.ids.tolist()
                further[OVERRIDES] = override_array(concepts, self.concept_names, count, ids)
                model = overridable(model)
            return prediction_table(apply(model, cohort, **further), self.head, cohort)

    def read(self, data: Cohort | str | Path, options: Mapping[str, Any]) -> Cohort:
        """Reads a source with `options`, and for the rest like the training data."""
        if not isinstance(data, Cohort):
            return Source.parse(data).load(
                options, self.config["data"]["options"] | self.schema.window
            )
        if options:
            raise InputError(f"{', '.join(options)}: options are for a source, not for a Cohort.")
        return data

    def check_outside(self, folder: Path) -> None:
        """Refuses a place to write at that would change this run."""
        if folder.resolve().is_relative_to(self._files) or self._files.is_relative_to(
            folder.resolve()
        ):
            raise InputError(f"The run in {self.folder} stays as it is. Give --out another folder.")

    def _json(self, stem: str) -> Any:
        return json.loads((self._files / f"{stem}.json").read_text("utf-8"))

    def _damaged(self, error: Exception) -> InputError:
        cause = str(error).splitlines()[0]
        return InputError(f"The run in {self.folder} is damaged ({cause}). Copy or train it again.")


def load_run(folder: str | Path | Run) -> Run:
    """Opens a finished run."""
    return folder if isinstance(folder, Run) else Run(folder)
