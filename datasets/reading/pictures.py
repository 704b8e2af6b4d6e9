"""JPEG and PNG files to pixels, as a viewer shows them."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.images import Images, Pixels, fit_image
from clinzoo.datasets.progress import counted

SUFFIXES = (".jpg", ".jpeg", ".png")
MAX_PIXELS = 80_000_000
_AT_ONCE = 64


def read_pictures(paths: Sequence[Path], side: int) -> Images:
    """Decodes every file once, so that a bad one is named before any training."""
    with ThreadPoolExecutor(min(cpu_count() or 1, 8)) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our limit is lower
        images = (
            image
            for start in range(0, len(paths), _AT_ONCE)
            for image in pool.map(
                lambda path: fit_image(read_picture(path), side), paths[start : start + _AT_ONCE]
            )
        )
        return Images(counted(images, f"Reading {len(paths):,} images", "images"))


def read_picture(path: Path) -> Pixels:
    """Returns RGB bytes: upright, 16 bits cut to their upper 8, and transparency over white."""
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # Pillow's own conversion would clip at 255
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return np.asarray(image.convert("RGB"))
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_PIXELS:,} pixels, the limit. Save a smaller copy."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{path} is corrupt, or no JPEG or PNG ({error}). Replace it, or remove its rows."
        ) from None
