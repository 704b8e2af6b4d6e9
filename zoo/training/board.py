"""What a run writes for TensorBoard."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray
from tensorboard.plugins.hparams import api as hp

from clinzoo.datasets.images import Images
from clinzoo.encoders.base import Encoder, Step
from clinzoo.evaluation.metrics import FIGURES
from clinzoo.report.wording import text_tables

_HISTOGRAM_EPOCHS = 5
_HISTOGRAM_VALUES = 10_000
_IMAGES = 12


class Board:
    """Writes the runs "train" and "validation" under a folder, and the results beside them."""

    def __init__(self, folder: Path) -> None:
        self.followed = False
        self.writers = {
            name: tf.summary.create_file_writer(str(folder / name), max_queue=10_000)
            for name in ("", "train", "validation")
        }

    def follow(self, network: keras.Model, encoder: Encoder) -> keras.callbacks.Callback:
        """Returns a callback that logs the losses, the weights and what the encoder has learned."""

        prefix = self._next_prefix()

        def log_epoch(epoch: int, logs: dict[str, float]) -> None:
            weights = {f"weights/{w.path}": w.numpy() for w in network.trainable_weights}
            self._log(prefix, epoch, Step(logs, encoder.watched() | weights))

        return keras.callbacks.LambdaCallback(on_epoch_end=log_epoch)

    def replay(self, steps: Sequence[Step]) -> None:
        """Logs the steps of a fit that no callback could follow, as if they were epochs."""
        prefix = self._next_prefix()
        for number, step in enumerate(steps):
            self._log(prefix, number, step)

    def _next_prefix(self) -> str:
        """A head that is fitted after its encoder gets panels of its own."""
        prefix, self.followed = "head_" * self.followed, True
        return prefix

    def _log(self, prefix: str, epoch: int, step: Step) -> None:
        for key, value in step.logs.items():
            name = key.removeprefix("val_")
            tag = name if name in FIGURES else f"loss/{'total' if name == 'loss' else name}"
            with self.writers["train" if key == name else "validation"].as_default(epoch + 1):
                tf.summary.scalar(prefix + tag, value)
        with self.writers["train"].as_default(epoch + 1):
            for tag, value in step.watched.items():
                if not np.ndim(value):
                    tf.summary.scalar(tag, value)
                elif epoch % _HISTOGRAM_EPOCHS == 0 and np.isfinite(value).all():
                    tf.summary.histogram(tag, value.ravel()[:: 1 + value.size // _HISTOGRAM_VALUES])
        for writer in self.writers.values():
            writer.flush()

    def finish(
        self,
        hyperparameters: Mapping[str, Any],
        metrics: Mapping[str, Mapping[str, Any]],
        tables: Mapping[str, pd.DataFrame],
    ) -> None:
        """Logs the final model's settings, figures and tables."""
        for row in tables.get("selection", pd.DataFrame()).to_dict("records"):
            for split in ("train", "validation"):
                with self.writers[split].as_default(row["terms"]):
                    tf.summary.scalar(f"auroc_by_terms/{row['method']}", row[f"{split}_auroc"])
        figures = {
            f"final/{split}_{name}": metrics[split][name]
            for split in ("validation", "test")
            for name in FIGURES
            if metrics[split].get(name) is not None
        }
        with self.writers[""].as_default(0):
            hp.hparams_config(
                [hp.HParam(k) for k, v in hyperparameters.items() if v is not None],
                list(map(hp.Metric, figures)),
            )
            _log_row(hyperparameters, figures)
            for name, rows in text_tables(metrics["test"], tables).items():
                tf.summary.text(name, _markdown(rows))
            for row in tables.get("coverage", pd.DataFrame()).to_dict("records"):
                for name in ("kept_accuracy", "system_accuracy"):
                    if not np.isnan(row[name]):
                        step = round(100 * row["coverage"])
                        tf.summary.scalar(f"test_by_percent_kept/{name}", row[name], step)
        for row in tables.get("caught", pd.DataFrame()).dropna().to_dict("records"):
            with self.writers[""].as_default(round(100 * row["referred"])):
                tf.summary.scalar("test_by_percent_referred/caught", row["caught"])

    def show_extremes(self, images: Images, uncertainty: NDArray[Any]) -> None:
        """Logs the most and the least uncertain images, each as a sheet in reading order."""
        order = np.argsort(uncertainty)
        with self.writers[""].as_default(0):
            for name, rows in (("most", order[::-1]), ("least", order)):
                tiles = np.zeros((_IMAGES, *images.shape[1:]), np.uint8)
                tiles[: len(rows)] = np.asarray(images[rows[:_IMAGES]])
                sheet = np.vstack([np.hstack([*row]) for row in np.split(tiles, 3)])
                tf.summary.image(f"test_images/{name}_uncertain", sheet[None])

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()


def log_comparison(
    folder: Path, rows: Mapping[str, tuple[Mapping[str, Any], Mapping[str, float]]]
) -> None:
    """Writes named rows of settings and figures for the HParams view, in place of any before."""
    shutil.rmtree(folder, ignore_errors=True)
    names, figures = (dict.fromkeys(k for row in rows.values() for k in row[i]) for i in (0, 1))
    with closing(writer := tf.summary.create_file_writer(str(folder))), writer.as_default(0):
        hp.hparams_config([*map(hp.HParam, names)], [*map(hp.Metric, figures)])
    for name, row in rows.items():
        writer = tf.summary.create_file_writer(str(folder / name))
        with closing(writer), writer.as_default(0):
            _log_row(*row, name)


def _log_row(
    settings: Mapping[str, Any], figures: Mapping[str, float], name: str | None = None
) -> None:
    plain = (bool, int, float, str)
    known = {k: v if isinstance(v, plain) else str(v) for k, v in settings.items() if v is not None}
    hp.hparams(known, trial_id=name)
    for tag, value in figures.items():
        tf.summary.scalar(tag, value)


def _markdown(rows: list[list[str]]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[^\w ,.]|_", lambda match: f"&#{ord(match[0])};", text)

    header, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
