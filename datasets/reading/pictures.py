"""JPEG and PNG files to pixels, as a viewer shows them."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from clinzoo.datasets.images import Images, Pixels, fit_image
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import counted, log

SUFFIXES = (".jpg", ".jpeg", ".png")
MAX_PIXELS = 80_000_000
_AT_ONCE = 64


def read_pictures(paths: Sequence[Path], side: int, bits: int | None = None) -> Images:
    """Decodes every file once, so that a bad one is named before any training.

    `bits` says how many of the bits of a 16-bit file are in use.
    """
    peaks: list[int] = []
    with ThreadPoolExecutor(min(cpu_count() or 1, 8)) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our limit is lower
        images = (
            image
            for start in range(0, len(paths), _AT_ONCE)
            for image in pool.map(
                lambda path: fit_image(read_picture(path, bits or 16, peaks), side),
                paths[start : start + _AT_ONCE],
            )
        )
        read = Images(counted(images, f"Reading {len(paths):,} images", "images"))
    if bits is None and (dark := [peak for peak in peaks if 0 < peak < 2**14]):
        needed = max(max(dark).bit_length(), 8)
        log.warning(
            "%d of the %d images of 16 bits use only the lower %d, so they are read as nearly "
            "black. Pass --image-bits %d to keep their contrast.",
            *(len(dark), len(peaks), needed, needed),
        )
    return read


def read_picture(path: Path, bits: int = 16, peaks: list[int] | None = None) -> Pixels:
    """Returns RGB bytes: upright, with transparency over white.

    Of a 16-bit file, the upper 8 of the `bits` in use are kept, and its highest value is added
    to `peaks`.
    """
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # Pillow's own conversion would clip at 255
                deep = np.asarray(image)
                if peaks is not None:
                    peaks.append(int(deep.max()))
                if int(deep.max()) >= 2**bits:
                    raise InputError(f"{path} uses more than {bits} bits. Give more --image-bits.")
                image = Image.fromarray((deep >> (bits - 8)).astype(np.uint8))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return np.asarray(image.convert("RGB"))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_PIXELS:,} pixels, the limit. Save a smaller copy."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{path} is corrupt, or no JPEG or PNG ({error}). Replace it, or remove its rows."
        ) from None
