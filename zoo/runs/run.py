"""A finished run, read from its folder."""

import json
import zipfile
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
from clinzoo.registry import HEADS
from clinzoo.runs.csv_files import read_csv
from clinzoo.runs.folder import is_draft, is_run
from clinzoo.settings import Settings

if TYPE_CHECKING:
    import keras

FORMAT_VERSION = 1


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
        if not is_run(self.folder):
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
    def concepts(self) -> pd.DataFrame | None:
        """The rows of concepts.csv, or None for a model without terms."""
        path = self._files / "concepts.csv"
        return read_csv(path) if path.exists() else None

    @property
    def predictions(self) -> pd.DataFrame:
        """The rows of predictions.csv: one for each test case."""
        return read_csv(self._files / "predictions.csv")

    @cached_property
    def model(self) -> "keras.Model":
        """The final Keras model, from a dict of raw inputs to a dict of outputs."""
        import keras

        import clinzoo.layers  # noqa: F401  (registers the layers)

        try:
            return keras.saving.load_model(self._files / "model.keras")
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self._damaged(error) from None

    def predict(
        self, data: Cohort | str | Path, *, allow_missing: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Returns one row a case, with the columns of predictions.csv. Labels are not needed.

        Args:
            data: A cohort or a source. Its variables are matched by name.
            allow_missing: Count a variable that the data lacks as never measured.
            **options: How to read a source, where that differs from the training data.
        """
        if not isinstance(data, Cohort):
            like = self.config["data"]["options"] | self.schema.window
            data = Source.parse(data).load(options, like)
        elif options:
            raise InputError(f"{', '.join(options)}: options are for a source, not for a Cohort.")
        cohort = self.schema.align(data, allow_missing)
        import_tensorflow()
        with stage(f"Predicting {len(cohort):,} cases"):
            from clinzoo.inputs import apply
            from clinzoo.runs.predictions import prediction_table

            head = HEADS[self.config["head"]](self.schema, Settings(**self.config["settings"]))
            return prediction_table(apply(self.model, cohort), head, cohort)

    def _json(self, stem: str) -> Any:
        return json.loads((self._files / f"{stem}.json").read_text("utf-8"))

    def _damaged(self, error: Exception) -> InputError:
        cause = str(error).splitlines()[0]
        return InputError(f"The run in {self.folder} is damaged ({cause}). Copy or train it again.")


def load_run(folder: str | Path) -> Run:
    """Opens a finished run."""
    return Run(folder)
