"""What a run writes for TensorBoard."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray
from tensorboard.plugins.hparams import api as hp

from clinzoo.datasets.images import Images
from clinzoo.encoders.base import Encoder
from clinzoo.report.wording import text_tables

_HISTOGRAM_EPOCHS = 5
_HISTOGRAM_VALUES = 10_000
_IMAGES = 12
_FIGURES = (
    *("auroc", "auprc", "brier", "accuracy", "system_accuracy", "model_accuracy"),
    *("expert_accuracy", "kept_accuracy", "deferral_rate", "disparate_impact"),
)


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

        # A head that is fitted after its encoder gets panels of its own.
        prefix, self.followed = "head_" * self.followed, True

        def log_epoch(epoch: int, logs: Mapping[str, float]) -> None:
            for key, value in logs.items():
                name = key.removeprefix("val_")
                tag = name if name in _FIGURES else f"loss/{'total' if name == 'loss' else name}"
                with self.writers["train" if key == name else "validation"].as_default(epoch + 1):
                    tf.summary.scalar(prefix + tag, value)
            weights = {f"weights/{w.path}": w.numpy() for w in network.trainable_weights}
            with self.writers["train"].as_default(epoch + 1):
                for tag, value in (encoder.watched() | weights).items():
                    if not np.ndim(value):
                        tf.summary.scalar(tag, value)
                    elif epoch % _HISTOGRAM_EPOCHS == 0 and np.isfinite(value).all():
                        tf.summary.histogram(
                            tag, value.ravel()[:: 1 + value.size // _HISTOGRAM_VALUES]
                        )

        return keras.callbacks.LambdaCallback(on_epoch_end=log_epoch)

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
            for name in _FIGURES
            if metrics[split].get(name) is not None
        }
        settings = {
            k: str(v) if isinstance(v, tuple) else v
            for k, v in hyperparameters.items()
            if v is not None
        }
        with self.writers[""].as_default(0):
            hp.hparams_config(list(map(hp.HParam, settings)), list(map(hp.Metric, figures)))
            hp.hparams(settings)
            for tag, value in figures.items():
                tf.summary.scalar(tag, value)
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
        if "val_loss" not in (solved := tables["history"]):  # no callback has followed it
            with self.writers["train"].as_default():
                for epoch, loss in zip(solved["epoch"], solved["loss"], strict=True):
                    tf.summary.scalar("head_loss/total", loss, epoch)

    def show_extremes(self, images: Images, uncertainty: NDArray[Any]) -> None:
        """Logs the most and the least uncertain images, each as a sheet in reading order."""
        order = np.argsort(uncertainty)
        with self.writers[""].as_default(0):
            for name, rows in (("most", order[::-1]), ("least", order)):
                tiles = np.zeros((_IMAGES, *images.shape[1:]), np.uint8)
                tiles[: len(rows)] = np.asarray(images[rows[:_IMAGES]])
                sheet = np.vstack([np.hstack(row) for row in np.split(tiles, 3)])
                tf.summary.image(f"test_images/{name}_uncertain", sheet[None])

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()


def _markdown(rows: list[list[str]]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[^\w ,.]|_", lambda match: f"&#{ord(match[0])};", text)

    header, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
