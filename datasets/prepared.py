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
from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.reading.arrays import read_arrays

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
        "origin": asdict(cohort.origin),
    }
    arrays: dict[str, Any] = {
        **{name: getattr(cohort, name) for name in ("ids", "series", "static", "label")},
        "variables": np.array(cohort.variables, str),
        "static_names": np.array(cohort.static_names, str),
        "patient_of": np.stack([cohort.ids, cohort.patients], axis=1),
        "metadata": np.array(json.dumps(metadata)),
    }
    if cohort.split is not None:
        arrays["split_of"] = np.stack([cohort.ids, cohort.split], axis=1)
    if cohort.expert is not None:
        arrays["expert_of"] = np.stack([cohort.ids, cohort.expert.astype(str)], axis=1)
    for at, of in enumerate(cohort.groups.values()):
        arrays[f"group_{at}_of"] = np.stack([cohort.ids, of], axis=1)
    with new_file(Path(path), overwrite) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load(path: Path) -> Cohort:
    """Reads a prepared file. Without `label`, every label is unknown."""
    arrays = read_arrays(path)
    if missing := [name for name in REQUIRED if name not in (*arrays, "label")]:
        raise InputError(
            f"{path} lacks the arrays {listing(missing)}. A prepared file holds "
            f"{listing(REQUIRED)}; make one with scripts/prepare.py."
        )
    ids = arrays["ids"].astype(str).ravel()
    arrays.setdefault("label", np.full(len(ids), np.nan))
    fields: dict[str, Any] = {name: arrays[name] for name in REQUIRED}
    fields |= _read_metadata(path, arrays)
    if "patient_of" in arrays:
        fields["patients"] = _look_up(ids, arrays["patient_of"], defaults=ids)
    if "split_of" in arrays:
        fields["split"] = _look_up(ids, arrays["split_of"], defaults=np.full(len(ids), "train"))
    if "expert_of" in arrays:
        fields["expert"] = _look_up(ids, arrays["expert_of"], defaults=np.full(len(ids), "nan"))
    fields["groups"] = {
        name: _look_up(ids, arrays[f"group_{at}_of"], defaults=np.full(len(ids), ""))
        for at, name in enumerate(fields.get("groups", ()))
        if f"group_{at}_of" in arrays
    }
    return Cohort(**fields)


def _read_metadata(path: Path, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    if "metadata" not in arrays:
        return {"origin": Origin(source=str(path))}
    try:
        metadata = json.loads(arrays["metadata"].item())
        version = int(metadata["format_version"])
        if version <= FORMAT_VERSION:
            origin = Origin(**{**metadata["origin"], "source": str(path)})
            keys = ("step_hours", "units", "categories", "class_names", "groups")
            return {key: metadata[key] for key in keys if key in metadata} | {"origin": origin}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: `metadata` is damaged ({error}). Prepare the file again, or leave that out."
        ) from None
    raise InputError(
        f"{path} has format version {version}, and this clinzoo reads up to {FORMAT_VERSION}. "
        "Upgrade clinzoo."
    )


def _look_up(ids: NDArray[Any], pairs: NDArray[Any], defaults: NDArray[Any]) -> NDArray[Any]:
    known = dict(pairs.astype(str).reshape(-1, 2).tolist())
    return np.array([known.get(name, other) for name, other in zip(ids, defaults, strict=True)])
