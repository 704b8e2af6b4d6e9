"""Whether the image pipeline keeps ahead of the model, and whether memory grows with the images."""

import time

import keras
import numpy as np
import pandas as pd

from clinzoo.benchmarks.isolation import in_process
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.images import Images
from clinzoo.datasets.pipeline import batches
from clinzoo.datasets.registry import load_data
from clinzoo.datasets.schema import Schema
from clinzoo.encoders.conv import Conv
from clinzoo.registry import Architecture
from clinzoo.settings import Settings
from clinzoo.studies.setup import Setup
from clinzoo.studies.spread import with_spread

_TIMED_STEPS = 50


def pipeline(setup: Setup) -> pd.DataFrame:
    """Trains `conv` on the source's images, and on ten copies of them, each in a fresh process."""
    rows = []
    for copies in (1, 10):
        rates, _, peak = in_process(_measure, setup.data, copies, setup.repeats)
        rows += [(*row, peak) for row in rates]
    digits = {"delivered a second": 0, "consumed a second": 0, "ratio": 1, "peak GB": 2}
    return with_spread(pd.DataFrame(rows, columns=["images", *digits]), digits)


def _measure(source: str, copies: int, repeats: int) -> list[tuple[float, ...]]:
    if (given := load_data(source).images) is None:
        raise InputError("This benchmark needs images. Give other --data, such as cifar10:PATH.")
    images = Images(image for _ in range(copies) for image in given)
    numbers = np.arange(len(images))
    cohort = Cohort(ids=numbers.astype(str), images=images, label=numbers.astype(np.float32) % 2)
    settings = Architecture.choose("classifier", "conv", cohort).completed(Settings())
    encoder = Conv(Schema.of(cohort), settings)
    encoder.build(cohort)
    risk = keras.layers.Dense(1, "sigmoid")(encoder.network.output["encoding"])
    model = keras.Model(encoder.network.input, {"label": risk})
    model.compile("adam", {"label": "binary_crossentropy"})
    assert settings.batch_size
    data = batches(cohort.inputs, {"label": cohort.label}, settings.batch_size, seed=0)
    in_memory = data.take(1).cache().repeat(_TIMED_STEPS)
    model.fit(in_memory, shuffle=False, verbose=0)
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        delivered = sum(len(targets["label"]) for _, targets in data)
        middle = time.perf_counter()
        model.fit(in_memory, shuffle=False, verbose=0)
        consumed = _TIMED_STEPS * min(settings.batch_size, len(images))
        rates.append((delivered / (middle - start), consumed / (time.perf_counter() - middle)))
    return [(len(images), ours, theirs, ours / theirs) for ours, theirs in rates]
