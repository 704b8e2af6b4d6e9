"""CIFAR-10, its human votes and SVHN, from local .npz files or through tensorflow-datasets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from clinzoo.datasets.blur import blurred
from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing, require
from clinzoo.datasets.images import Images, Pixels
from clinzoo.datasets.progress import counted, stage
from clinzoo.datasets.reading.arrays import read_arrays, read_images
from clinzoo.datasets.reading.download import download
from clinzoo.datasets.startup import import_tensorflow

CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
DIGITS = tuple("0123456789")
VOTES_URL = "https://raw.githubusercontent.com/jcpeterson/cifar-10h/master/data/"


def load_cifar10(path: Path | None = None, *, blur: bool = False, draw: int = 0) -> Cohort:
    """Reads the photographs of Krizhevsky (2009)."""
    cohort = _local(path, CIFAR_CLASSES) if path else _fetched("cifar10", CIFAR_CLASSES)
    return blurred(cohort, draw) if blur else cohort


def load_svhn(path: Path | None = None, *, blur: bool = False, draw: int = 0) -> Cohort:
    """Reads the house numbers of Netzer et al. (2011)."""
    cohort = _local(path, DIGITS) if path else _fetched("svhn_cropped", DIGITS)
    return blurred(cohort, draw) if blur else cohort


def load_cifar10h(path: Path | None = None, *, draw: int = 0) -> Cohort:
    """Reads the votes of Peterson et al. (2019) on CIFAR-10's test images.

    The expert is one of a case's votes, drawn at random. The label is CIFAR-10's own.
    """
    path = path or download("cifar10h", VOTES_URL, ["cifar10h-counts.npy"])
    if not (files := [path] if path.is_file() else sorted(path.glob("*counts.np[yz]"))):
        raise InputError(f"{path} lacks counts.npz or cifar10h-counts.npy. Add one.")
    votes = next(iter(read_arrays(files[0]).values()), np.zeros(0))
    folder = files[0].resolve().parent
    copies = [f for f in (folder / "test.npz", folder.parent / "cifar10/test.npz") if f.exists()]
    photos = (
        _local(copies[0], CIFAR_CLASSES)
        if copies
        else _fetched("cifar10", CIFAR_CLASSES, ("test",))
    )
    if votes.shape != (len(photos), len(CIFAR_CLASSES)) or not votes.any(axis=1).all():
        raise InputError(
            f"{files[0]} has the shape {votes.shape}, and must hold votes for each of the "
            f"{len(photos):,} test images. Copy it again."
        )
    if np.mean(votes.argmax(axis=1) == photos.label) < 0.5:
        raise InputError(
            f"The votes of {files[0]} do not fit the images. Give them in CIFAR-10's own order."
        )
    one = np.random.default_rng(draw).multinomial(1, votes / votes.sum(axis=1, keepdims=True))
    return replace(photos, votes=votes, expert=one.argmax(axis=1), split=None)


def _local(path: Path, classes: tuple[str, ...]) -> Cohort:
    """Files named test* are the test split, if there are others. A photo's crops are a patient."""
    if not (files := [path] if path.is_file() else sorted(path.glob("*.npz"))):
        raise InputError(f"{path} holds no .npz file. Give a folder such as train.npz, test.npz.")
    ids: list[str] = []
    patients: list[str] = []
    labels = []
    for file in files:
        arrays = read_arrays(file, without="images")
        if "labels" not in arrays:
            raise InputError(f"{file} must hold `images` and `labels`. It has {listing(arrays)}.")
        rows = range(len(arrays["labels"]))
        ids += [f"{file.stem}_{row:05}" for row in rows]
        patients += [f"{file.stem}_{photo:05}" for photo in arrays.get("photo_id", rows)]
        labels.append(arrays["labels"].ravel())
    tested = np.array([name.lower().startswith("test") for name in ids])
    return Cohort(
        ids=np.array(ids),
        patients=np.array(patients),
        images=Images(chain.from_iterable(map(read_images, files))),
        label=np.concatenate(labels),
        class_names=classes,
        split=np.where(tested, "test", "train") if not tested.all() else None,
        origin=Origin(source=str(path), flow={"images": len(ids)}),
    )


def _fetched(
    name: str, classes: tuple[str, ...], splits: tuple[str, ...] = ("train", "test")
) -> Cohort:
    import_tensorflow()
    tfds = require("tensorflow_datasets", "tfds", f"Without the path of a local copy, {name}")
    with stage(f"Fetching {name} through tensorflow-datasets"):
        try:
            parts = tfds.load(name, split=list(splits))
        # It has errors of its own, and passes on those of requests and of TensorFlow.
        except Exception as error:
            raise InputError(
                f"Could not download {name} ({type(error).__name__}). Check the connection, or "
                "give the path of a local copy after a colon."
            ) from None
    rows: list[tuple[str, str, int]] = []

    def pixels() -> Iterator[Pixels]:
        for split, part in zip(splits, parts, strict=True):
            for number, example in enumerate(part.as_numpy_iterator()):
                own = example["id"].decode() if "id" in example else f"{split}_{number:05}"
                rows.append((own, split, example["label"]))
                yield example["image"]

    images = Images(counted(pixels(), f"Reading {name}", "images"))
    ids, split, label = map(np.array, zip(*rows, strict=True))
    origin = Origin(source=name, flow={"images": len(ids)})
    cohort = Cohort(
        ids=ids, images=images, label=label, class_names=classes, split=split, origin=origin
    )
    # It shuffles on disk, and CIFAR-10's ids tell the original order, which the votes follow.
    return cohort.take(np.argsort(ids))
