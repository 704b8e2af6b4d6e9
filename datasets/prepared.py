"""A cohort as one .npz file, which loads without pickle.

Only the six arrays of `REQUIRED` are needed. The rest is keyed by id or by name, so it stays
right in a copy whose cases or columns were picked or reordered.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.atomic import new_file
from clinzoo.datasets.cohort import ANSWERS, Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.images import Images
from clinzoo.datasets.reading.arrays import append_images, read_arrays, read_images

FORMAT_VERSION = 1
REQUIRED = ("ids", "series", "static", "label", "variables", "static_names")


def check_name(path: Path) -> None:
    """Refuses a name by which the file would not be known as prepared data."""
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: the name of a prepared file must end in .npz.")


def save_data(cohort: Cohort, path: str | Path, *, overwrite: bool = False) -> None:
    """Writes the cohort as a prepared .npz, which `load_data` and `--data` read."""
    check_name(Path(path))
    metadata = {
        "format_version": FORMAT_VERSION,
        "step_hours": cohort.step_hours,
        "units": dict(cohort.units),
        "categories": dict(cohort.categories),
        "class_names": list(cohort.class_names),
        "groups": list(cohort.groups),
        "oracles": list(cohort.oracles),
        "origin": asdict(cohort.origin),
    }
    arrays: dict[str, Any] = {
        **{name: getattr(cohort, name) for name in ("ids", "series", "static", "label")},
        "variables": np.array(cohort.variables, str),
        "static_names": np.array(cohort.static_names, str),
        "metadata": np.array(json.dumps(metadata)),
    }
    keyed = {
        "patient": cohort.patients,
        **{name: getattr(cohort, name) for name in ("split", *ANSWERS)},
        **{f"group_{at}": of for at, of in enumerate(cohort.groups.values())},
        **{f"oracle_{at}": of for at, of in enumerate(cohort.oracles.values())},
    }
    for name, values in keyed.items():
        if values is not None:
            arrays[f"{name}_of"] = np.column_stack([cohort.ids, values.astype(str)])
    with new_file(Path(path), overwrite) as draft:
        with draft.open("wb") as file:
            np.savez_compressed(file, **arrays)
        if cohort.images is not None:
            append_images(draft, cohort.images)


def load(path: Path) -> Cohort:
    """Reads a prepared file. Without `label`, every label is unknown."""
    arrays = read_arrays(path, without="images")
    if missing := [name for name in REQUIRED if name not in (*arrays, "label")]:
        raise InputError(
            f"{path} lacks the arrays {listing(missing)}. A prepared file holds "
            f"{listing(REQUIRED)}; make one with scripts/prepare.py."
        )
    ids = arrays["ids"].astype(str).ravel()
    arrays.setdefault("label", np.full(len(ids), np.nan))
    fields: dict[str, Any] = {name: arrays[name] for name in REQUIRED}
    fields |= _read_metadata(path, arrays)
    keyed = {name: pairs for name, pairs in arrays.items() if name.endswith("_of")}
    if "patient_of" in keyed:
        patients = _look_up(ids, keyed["patient_of"], "")
        fields["patients"] = np.where(patients == "", ids, patients)
    for name, default in {
        "split": "train",
        "expert": "nan",
        "adjudicated": "nan",
        "votes": "0",
    }.items():
        if f"{name}_of" in keyed:
            fields[name] = _look_up(ids, keyed[f"{name}_of"], default)
    for kind, default, dtype in (("group", "", str), ("oracle", "nan", float)):
        fields[f"{kind}s"] = {
            name: _look_up(ids, keyed[f"{kind}_{at}_of"], default).astype(dtype)
            for at, name in enumerate(fields.get(f"{kind}s", ()))
            if f"{kind}_{at}_of" in keyed
        }
    return Cohort(**fields, images=Images(read_images(path)) or None)


def _read_metadata(path: Path, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    if "metadata" not in arrays:
        return {"origin": Origin(source=str(path))}
    try:
        metadata = json.loads(arrays["metadata"].item())
        version = int(metadata["format_version"])
        if version <= FORMAT_VERSION:
            origin = Origin(**{**metadata["origin"], "source": str(path)})
            keys = ("step_hours", "units", "categories", "class_names", "groups", "oracles")
            return {key: metadata[key] for key in keys if key in metadata} | {"origin": origin}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: `metadata` is damaged ({error}). Prepare the file again, or leave that out."
        ) from None
    raise InputError(
        f"{path} has format version {version}, and this clinzoo reads up to {FORMAT_VERSION}. "
        "Upgrade clinzoo."
    )


def _look_up(ids: NDArray[Any], rows: NDArray[Any], default: str) -> NDArray[Any]:
    """Each id's value, or values, in `rows` that start with an id."""
    rows = np.atleast_2d(rows.astype(str))
    values = np.vstack([rows[:, 1:], np.full(rows.shape[1] - 1, default)])
    places = {name: at for at, name in enumerate(rows[:, 0].tolist())}
    found = values[[places.get(name, -1) for name in ids.tolist()]]
    return found[:, 0] if found.shape[1] == 1 else found
