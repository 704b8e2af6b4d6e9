"""A Keras model zoo for clinical decision support.

    cohort = clinzoo.load_data("physionet2012:data/set-a.tar.gz")
    run = clinzoo.train("cbm", cohort, out="runs/cbm")
    clinzoo.load_run("runs/cbm").predict(other_cohort)

Each name is imported on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clinzoo.datasets.cohort import Cohort
    from clinzoo.datasets.errors import InputError
    from clinzoo.datasets.prepared import save_data
    from clinzoo.datasets.registry import load_data
    from clinzoo.explanation.explaining import explain
    from clinzoo.heads.em import fit_em
    from clinzoo.review.editing import edit
    from clinzoo.review.external import evaluate
    from clinzoo.review.recalibration import recalibrate
    from clinzoo.runs.run import Run, load_run
    from clinzoo.studies.sweep import sweep
    from clinzoo.training.study import train

__all__ = [
    "Cohort",
    "InputError",
    "Run",
    "edit",
    "evaluate",
    "explain",
    "fit_em",
    "load_data",
    "load_run",
    "recalibrate",
    "save_data",
    "sweep",
    "train",
]

_MODULES = {
    "Cohort": "datasets.cohort",
    "InputError": "datasets.errors",
    "Run": "runs.run",
    "edit": "review.editing",
    "evaluate": "review.external",
    "explain": "explanation.explaining",
    "recalibrate": "review.recalibration",
    "sweep": "studies.sweep",
    "fit_em": "heads.em",
    "load_data": "datasets.registry",
    "load_run": "runs.run",
    "save_data": "datasets.prepared",
    "train": "training.study",
}


def __getattr__(name: str) -> Any:
    if name == "layers":
        return importlib.import_module("clinzoo.layers")
    if name not in _MODULES:
        raise AttributeError(f"module 'clinzoo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clinzoo.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "layers"]
