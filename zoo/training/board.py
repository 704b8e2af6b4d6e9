"""What a run writes for TensorBoard."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from clinzoo.evaluation.comparison import Answers
from clinzoo.evaluation.metrics import FIGURES
from clinzoo.recipes.job import Journal
from clinzoo.report.wording import text_tables
from clinzoo.runs.folder import CHECKPOINTS
from clinzoo.training.hparams import declare_columns, log_row

_HISTOGRAM_EPOCHS = 5
_HISTOGRAM_VALUES = 10_000
_IMAGES = 12

# How TensorFlow says that the disk is full, a file is too large, or the folder is closed.
_NO_ROOM = (
    tf.errors.ResourceExhaustedError,
    tf.errors.OutOfRangeError,
    tf.errors.PermissionDeniedError,
)


@contextmanager
def open_board(folder: Path) -> Iterator["Board"]:
    """Yields the journal of a run's folder. TensorFlow's failure to write there is an OSError."""
    try:
        with closing(Board(folder)) as board:
            yield board
    except _NO_ROOM as error:
        if folder.name not in error.message:  # such as a device out of memory
            raise
        cause = error.message.splitlines()[0].rpartition("; ")[2]
        raise OSError(f"{folder} could not be written ({cause})") from None


class Board(Journal):
    """Writes the runs "train" and "validation" under logs/, and the results beside them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.writers = {
            name: tf.summary.create_file_writer(str(folder / "logs" / name), max_queue=10_000)
            for name in ("", "train", "validation")
        }
        self._last_histograms: dict[str, int] = {}

    def checkpoint(self, name: str) -> Path:
        return self.folder / CHECKPOINTS / f"{name}.npz"

    def log(self, step: int, logs: Mapping[str, float], prefix: str = "") -> None:
        for key, value in logs.items():
            name = key.removeprefix("val_")
            tag = name if name in FIGURES else f"loss/{'total' if name == 'loss' else name}"
            with self.writers["train" if key == name else "validation"].as_default(step):
                tf.summary.scalar(prefix + tag, value)
        for writer in self.writers.values():
            writer.flush()

    def watch(self, step: int, values: Mapping[str, Any]) -> None:
        with self.writers["train"].as_default(step):
            for tag, value in values.items():
                array = np.asarray(value)
                if not array.ndim:
                    tf.summary.scalar(tag, array)
                elif step >= self._last_histograms.get(tag, -np.inf) + _HISTOGRAM_EPOCHS:
                    self._last_histograms[tag] = step
                    sample = array.ravel()[:: 1 + array.size // _HISTOGRAM_VALUES]
                    tf.summary.histogram(tag, sample[np.isfinite(sample)])

    def finish(
        self,
        settings: Mapping[str, Any],
        metrics: Mapping[str, Mapping[str, Any]],
        tables: Mapping[str, pd.DataFrame],
    ) -> None:
        """Logs the final model's settings, figures and tables."""
        # A trial fit is not the saved model, so its curves are set apart.
        prefix = "trial_fit/" if "trial_history" in tables else ""
        for row in tables.get("trial_history", pd.DataFrame()).to_dict("records"):
            known = {name: row[name] for name in ("auroc", "val_auroc") if pd.notna(row.get(name))}
            self.log(row["epoch"], known, prefix)
        for row in tables.get("selection", pd.DataFrame()).to_dict("records"):
            for split in ("train", "validation"):
                with self.writers[split].as_default(row["terms"]):
                    tag = f"{prefix}auroc_by_terms/{row['method']}"
                    tf.summary.scalar(tag, row[f"{split}_auroc"])
        figures = {
            f"final/{split}_{name}": metrics[split].get(name)
            for name in FIGURES
            for split in ("validation", "test")
        }
        with self.writers[""].as_default(0):
            declare_columns(figures)
            log_row(settings, {tag: value for tag, value in figures.items() if value is not None})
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

    def show_extremes(self, tested: Answers) -> None:
        """Logs the most and the least uncertain images, if there are any, each as one sheet."""
        images = tested.cohort.images
        if images is None or "uncertainty" not in tested.outputs:
            return
        order = np.argsort(tested.outputs["uncertainty"])
        with self.writers[""].as_default(0):
            for name, rows in (("most", order[::-1]), ("least", order)):
                tiles = np.zeros((_IMAGES, *images.shape[1:]), np.uint8)
                tiles[: len(rows)] = np.asarray(images[rows[:_IMAGES]])
                sheet = np.vstack([np.hstack([*row]) for row in np.split(tiles, 3)])
                tf.summary.image(f"test_images/{name}_uncertain", sheet[None])

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()


def _markdown(rows: list[list[str]]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[^\w ,.]|_", lambda match: f"&#{ord(match[0])};", text)

    header, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
