"""NumPy files, read without pickle."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.grid import MAX_CELLS


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Returns the arrays of an .npz by name, or that of an .npy under the file's stem."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {path.stem: _read(file, path, path.stem)}
        with zipfile.ZipFile(path) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            return {name: _read(archive.open(f"{name}.npy"), path, name) for name in names}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut off or is no NumPy file ({error}). Copy or write it again."
        ) from None


def _read(file: IO[bytes], path: Path, name: str) -> NDArray[Any]:
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{path}: `{name}` holds Python objects, which only pickle can load. "
            "Save it after .astype(str) or .astype(float)."
        )
    if math.prod(shape) > MAX_CELLS:
        raise InputError(
            f"{path}: `{name}` is too large for memory: its shape is {shape}, and the limit is "
            f"{MAX_CELLS:,} cells. Use fewer cases, steps or variables."
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
