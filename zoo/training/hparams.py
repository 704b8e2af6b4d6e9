"""TensorBoard's HParams view, in which runs are compared by their settings."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorboard.plugins.hparams import api as hp
from tensorboard.plugins.hparams import api_pb2

from clinzoo.registry import ENCODERS, HEADS, MODELS
from clinzoo.settings.flat import DECLARATIONS
from clinzoo.settings.part import Declaration


def declare_columns(metrics: Iterable[str]) -> None:
    """Declares a column for every setting of every model, with the values that it can have.

    TensorBoard takes its columns from the first run that it finds, so each run declares them
    all. It can filter a column only by a declared type.
    """
    names = {"model": list(MODELS), "encoder": list(ENCODERS), "head": list(HEADS)}
    columns = [hp.HParam(name, hp.Discrete(choices)) for name, choices in names.items()]
    columns += [hp.HParam(name, _domain(declared)) for name, declared in DECLARATIONS.items()]
    hp.hparams_config(columns, [hp.Metric(tag) for tag in metrics])


def log_row(
    settings: Mapping[str, Any], figures: Mapping[str, float], name: str | None = None
) -> None:
    """Logs one row of the view."""
    known = {key: value for key, value in settings.items() if value is not None}
    plain = {k: " ".join(map(str, v)) if isinstance(v, tuple) else v for k, v in known.items()}
    hp.hparams(plain, trial_id=name)
    for tag, value in figures.items():
        tf.summary.scalar(tag, value)


def log_comparison(
    folder: Path,
    rows: Mapping[str, tuple[Mapping[str, Any], Mapping[str, float]]],
    metrics: Iterable[str],
) -> None:
    """Writes named rows of settings and figures, in place of any before."""
    shutil.rmtree(folder, ignore_errors=True)
    with closing(writer := tf.summary.create_file_writer(str(folder))), writer.as_default(0):
        declare_columns(metrics)
    for name, row in rows.items():
        writer = tf.summary.create_file_writer(str(folder / name))
        with closing(writer), writer.as_default(0):
            log_row(*row, f"{folder.resolve().parent.name}/{name}")


def _domain(declared: Declaration) -> Any:
    if declared.kind in (int, float):
        return hp.RealInterval(float(declared.low), float(declared.high))
    if declared.kind is bool:
        return hp.Discrete([False, True])
    return hp.Discrete(declared.choices) if declared.choices else _AnyText()


class _AnyText(hp.Domain):
    """A column of free text, which TensorBoard filters by a regular expression."""

    dtype = str

    def sample_uniform(self, rng: Any = None) -> str:
        raise NotImplementedError("Free text has no values to draw.")

    def update_hparam_info(self, hparam_info: Any) -> None:
        hparam_info.type = api_pb2.DATA_TYPE_STRING
