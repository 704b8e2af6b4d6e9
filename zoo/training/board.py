"""What a run writes for TensorBoard."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tensorboard.plugins.hparams import api as hp

from clinzoo.encoders.base import Encoder

_HISTOGRAM_EPOCHS = 5


class Board:
    """Writes the runs "train" and "validation" under a folder, and the results beside them."""

    def __init__(self, folder: Path) -> None:
        self.writers = {
            name: tf.summary.create_file_writer(str(folder / name), max_queue=10_000)
            for name in ("", "train", "validation")
        }

    def follow(self, network: keras.Model, encoder: Encoder) -> keras.callbacks.Callback:
        """Returns a callback that logs the losses, the weights and what the encoder has learned."""

        def log_epoch(epoch: int, logs: Mapping[str, float]) -> None:
            for key, value in logs.items():
                name = key.removeprefix("val_")
                tag = name if name == "auroc" else f"loss/{'total' if name == 'loss' else name}"
                with self.writers["train" if key == name else "validation"].as_default(epoch + 1):
                    tf.summary.scalar(tag, value)
            weights = {f"weights/{w.path}": w.numpy() for w in network.trainable_weights}
            with self.writers["train"].as_default(epoch + 1):
                for tag, value in (encoder.watched() | weights).items():
                    if not np.ndim(value):
                        tf.summary.scalar(tag, value)
                    elif epoch % _HISTOGRAM_EPOCHS == 0 and np.isfinite(value).all():
                        tf.summary.histogram(tag, value)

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
            for name in ("auroc", "auprc", "brier")
            if metrics[split].get(name) is not None
        }
        settings = {name: value for name, value in hyperparameters.items() if value is not None}
        with self.writers[""].as_default(0):
            hp.hparams_config(list(map(hp.HParam, settings)), list(map(hp.Metric, figures)))
            hp.hparams(settings)
            for tag, value in figures.items():
                tf.summary.scalar(tag, value)
            if "concepts" in tables:
                tf.summary.text("concepts", _markdown(tables["concepts"]))

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()


def _markdown(concepts: pd.DataFrame) -> str:
    def plain(text: Any) -> str:
        return re.sub(r"[^\w ,.]|_", lambda match: f"&#{ord(match[0])};", str(text))

    rows = [
        f"| {plain(row.concept)} | {plain(row.description)} | {row.weight:+.2f} |"
        for row in concepts.itertuples()
    ]
    return "\n".join(["| concept | term | weight |", "| --- | --- | ---: |", *rows])
