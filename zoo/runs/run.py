"""A finished run, read from its folder."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from clinzoo.architecture import Architecture
from clinzoo.concepts.overrides import Overrides
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.registry import Data
from clinzoo.datasets.schema import Schema
from clinzoo.runs.applying import ASSETS, run_outputs
from clinzoo.runs.doubts import counted_doubts
from clinzoo.runs.files import read_csv
from clinzoo.runs.folder import is_draft, is_finished
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import stage
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.settings import Settings
from clinzoo.settings.terms import WITHOUT_RULES

if TYPE_CHECKING:
    import keras

    from clinzoo.scoring.base import Scorer

FORMAT_VERSION = 1
# Other results are computed from these.
_NEEDED_WHOLE = ("concepts", "split", "earlier_cases", "predictions")
# What holds for a run that does not record these settings.
_UNRECORDED = WITHOUT_RULES | {"gate_context": False, "check_folds": 0}


class Run:
    """What `train` and `load_run` return. Keras is imported only once the model is needed.

    Attributes:
        folder: Where the files are.
        config: The contents of config.json.
        schema: The model's inputs, from schema.json.
        metrics: The contents of metrics.json.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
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

    def __fspath__(self) -> str:
        return str(self._files)

    @property
    def architecture(self) -> Architecture:
        return Architecture(*(self.config[name] for name in ("model", "encoder", "head")))

    @property
    def settings(self) -> Settings:
        return Settings(**_UNRECORDED | self.config["settings"])

    @property
    def concepts(self) -> pd.DataFrame | None:
        """The rows of concepts.csv, or None for a model without terms."""
        return self.tables("concepts").get("concepts")

    @property
    def term_model(self) -> TermModel | None:
        """The same as a typed record."""
        if (table := self.concepts) is None:
            return None
        record = TermModel.from_table(table)
        try:
            header = pd.read_csv(self._files / "predictions.csv", nrows=0)
        except (OSError, ValueError) as error:
            raise self._damaged(error) from None
        outputs = len(header.filter(regex="^concept_").columns)
        return replace(record, empty_concepts=max(outputs - len(record.concepts), 0))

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
        path = kept if kept.exists() else self._files / kept.name
        try:
            table = read_csv(path)
            # An older run does not record its tables' lengths, but each ends with a whole line.
            rows = self.config.get("rows", {}).get(stem)
            if rows is None and stem == "concepts":
                rows = self._terms_in_model()
            is_whole = path.read_bytes().endswith(b"\n") and rows in (None, len(table))
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self._damaged(error) from None
        if not (is_whole and len(table)) and stem in _NEEDED_WHOLE:
            raise self._damaged(ValueError(f"{path.name} is cut off"))
        return table

    def fitted_cases(self) -> pd.DataFrame:
        """Returns the cases that the model has learned from, in this run or in an earlier one."""
        own = self.table("split").query("split != 'test'").drop(columns="split")
        return pd.concat([own, *self.tables("earlier_cases").values()], ignore_index=True)

    def tables(self, *stems: str) -> dict[str, pd.DataFrame]:
        """Returns those of these CSV files that it has."""
        return {s: self.table(s) for s in stems if (self._files / f"{s}.csv").exists()}

    @cached_property
    def model(self) -> "keras.Model":
        """The final Keras model, from a dict of raw inputs to a dict of outputs."""
        import_tensorflow()
        import keras

        import clinzoo.models  # noqa: F401  (registers the layers)

        try:
            return keras.saving.load_model(self._files / "model.keras")
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self._damaged(error) from None

    @property
    def head(self) -> "Scorer":
        """What makes columns and figures of the model's outputs."""
        return self.architecture.scorer(self.schema, self.settings)

    def predict(
        self,
        data: Data,
        *,
        concepts: Overrides | None = None,
        allow_missing: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Returns one row a case, with the columns of predictions.csv. Labels are not needed.

        A rolling model gives a row for each step. The last column, `warning`, is empty or says why
        the answer is doubtful.

        Args:
            data: A cohort, a DataFrame or a source. Its variables are matched by name.
            concepts: Values from 0 to 1 that override concepts, by name: one for all cases, one
                for each with NaN for the model's own, or some by id: `{"brain": {"17": 0.9}}`.
            allow_missing: Count a variable that the data lacks as never measured.
            **options: How to read a source, where that differs from the training data.
        """
        cohort = self.align(self.read(data, options), allow_missing)
        from clinzoo.runs.predictions import prediction_table

        with stage(f"Predicting {len(cohort):,} cases"):
            table = prediction_table(run_outputs(self, cohort, concepts), self.head, cohort)
        return table.assign(warning=counted_doubts(cohort, self.schema, self.used))

    @cached_property
    def used(self) -> set[str] | None:
        """The variables and statics that a term model reads. Any other model reads all."""
        return self.architecture.variables_used(self.concepts, self.settings)

    def read(self, data: Data, options: Mapping[str, Any]) -> Cohort:
        """Reads a source with `options`, and for the rest like the training data."""
        return self.schema.read(data, options, self.config["data"]["options"], self.used)

    def align(self, cohort: Cohort, allow_missing: bool = False) -> Cohort:
        """Returns the cohort with the model's columns, or refuses one that lacks what it reads."""
        return self.schema.align(cohort, allow_missing, used=self.used)

    def check_outside(self, folder: Path) -> None:
        """Refuses a place to write at that would change this run."""
        if folder.resolve().is_relative_to(self._files) or self._files.is_relative_to(
            folder.resolve()
        ):
            raise InputError(f"The run in {self.folder} stays as it is. Give --out another folder.")

    def _terms_in_model(self) -> int:
        """Reads the number of terms from model.keras, without Keras."""
        with zipfile.ZipFile(self._files / "model.keras") as archive:
            layers = json.loads(archive.read("config.json"))["config"]["layers"]
        (terms,) = (layer for layer in layers if layer["name"] == "terms")
        return int(terms["build_config"]["input_shape"][-1])

    def _json(self, stem: str) -> Any:
        return json.loads((self._files / f"{stem}.json").read_text("utf-8"))

    def _damaged(self, error: Exception) -> InputError:
        cause = str(error).partition("\n")[0]
        return InputError(f"The run in {self.folder} is damaged ({cause}). Copy or train it again.")


def source_record(cohort: Cohort) -> dict[str, Any]:
    """Returns what config.json says of some data."""
    return {**asdict(cohort.origin), "cases": len(cohort), "fingerprint": cohort.fingerprint()}


def all_warnings(logged: Sequence[str], *cohorts: Cohort | None) -> list[str]:
    """Returns the warnings of reading some cohorts, perhaps long ago, and those logged since."""
    earlier = [
        warning for cohort in cohorts if cohort is not None for warning in cohort.origin.warnings
    ]
    return list(dict.fromkeys([*earlier, *logged]))


def load_run(folder: str | Path | Run) -> Run:
    """Opens a finished run."""
    return folder if isinstance(folder, Run) else Run(folder)
