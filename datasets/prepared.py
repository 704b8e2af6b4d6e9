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

from clinzoo.datasets.cohort import OPTIONAL_NUMBERS, Cohort, Origin
from clinzoo.datasets.images import Images
from clinzoo.datasets.meanings import meanings_as_json, meanings_from_json
from clinzoo.datasets.reading.arrays import append_images, read_arrays, read_images
from clinzoo.datasets.stays import PER_STAY, PER_STEP, WholeStays
from clinzoo.runtime.atomic import new_file
from clinzoo.runtime.errors import InputError, listing

FORMAT_VERSION = 1
REQUIRED = ("ids", "series", "static", "label", "variables", "static_names")
_IN_METADATA = (
    "step_hours",
    "units",
    "categories",
    "class_names",
    "groups",
    "oracles",
    "split_columns",
)
_OF_STAYS = ("window_steps", "horizon", "has_utility")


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
        "split_columns": list(cohort.split_columns),
        "meanings": meanings_as_json(cohort.meanings),
        "origin": asdict(cohort.origin),
    }
    arrays: dict[str, Any] = {
        **{name: getattr(cohort, name) for name in ("ids", "series", "static", "label")},
        "variables": np.array(cohort.variables, str),
        "static_names": np.array(cohort.static_names, str),
        "metadata": np.array(json.dumps(metadata)),
    }
    if isinstance(cohort, WholeStays):
        # Without `series`, a release that knows no whole stays refuses the file.
        del arrays["series"]
        arrays |= {name: getattr(cohort, name) for name in (*PER_STEP, *PER_STAY)}
        arrays["stays"] = np.array(json.dumps(_stays_record(cohort)))
    keyed = {
        "patient": cohort.patients,
        **{name: getattr(cohort, name) for name in ("split", "starts", *OPTIONAL_NUMBERS)},
        **{f"split_column_{at}": of for at, of in enumerate(cohort.split_columns.values())},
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
    if "stays" in arrays:
        arrays["series"] = np.zeros(0)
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
        "expert_risk": "nan",
        "adjudicated": "nan",
        "last_hours": "nan",
        "starts": "nan",
        "votes": "0",
    }.items():
        if f"{name}_of" in keyed:
            fields[name] = _look_up(ids, keyed[f"{name}_of"], default)
    for kind, default, dtype in (
        ("group", "", str),
        ("split_column", "", str),
        ("oracle", "nan", float),
    ):
        fields[f"{kind}s"] = {
            name: _look_up(ids, keyed[f"{kind}_{at}_of"], default).astype(dtype)
            for at, name in enumerate(fields.get(f"{kind}s", ()))
            if f"{kind}_{at}_of" in keyed
        }
    if "stays" in arrays:
        return _whole_stays(path, arrays, fields)
    return Cohort(**fields, images=Images(read_images(path)) or None)


def _stays_record(stays: WholeStays) -> dict[str, Any]:
    """What the arrays of steps mean, and the order that they are in."""
    order = {"ids": stays.ids.tolist(), "variables": list(stays.variables)}
    return {name: np.asarray(getattr(stays, name)).item() for name in _OF_STAYS} | order


def _whole_stays(path: Path, arrays: dict[str, NDArray[Any]], fields: dict[str, Any]) -> WholeStays:
    try:
        record = json.loads(arrays["stays"].item())
        own: dict[str, Any] = {name: arrays[name] for name in (*PER_STEP, *PER_STAY)}
        own |= {name: record[name] for name in _OF_STAYS}
        is_in_order = all(record[n] == arrays[n].tolist() for n in ("ids", "variables"))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Prepare the file again.") from None
    if not is_in_order:
        raise InputError(
            f"{path} holds whole stays, whose ids or variables were changed after it was written. "
            "Pick stays with Cohort.take, and write them with clinzoo.save_data."
        )
    return WholeStays(**fields, **own)


def _read_metadata(path: Path, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    if "metadata" not in arrays:
        return {"origin": Origin(source=str(path))}
    try:
        metadata = json.loads(arrays["metadata"].item())
        version = int(metadata["format_version"])
        if version <= FORMAT_VERSION:
            origin = Origin(**{**metadata["origin"], "source": str(path)})
            fields = {key: metadata[key] for key in _IN_METADATA if key in metadata}
            meanings = meanings_from_json(metadata.get("meanings", {}))
            return {**fields, "meanings": meanings, "origin": origin}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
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
