"""A user's folder of JPEG or PNG files, with a table of who gave which grade to which image."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.images import SIDES
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading import pictures, rows
from clinzoo.datasets.reading.cases import read_groups, read_patients, read_split
from clinzoo.datasets.reading.classes import BINARY, check_classes, read_classes
from clinzoo.datasets.reading.grades import count_votes, find_scale
from clinzoo.datasets.reading.table import Table, read_table
from clinzoo.datasets.votes import majority, reference
from clinzoo.runtime.errors import InputError, flag, listing
from clinzoo.runtime.progress import log


def load(
    path: Path,
    *,
    image_size: int = 128,
    image_bits: int | None = None,
    image_column: str = IfPresent("image"),
    patient_column: str = IfPresent("patient"),
    rater_column: str = IfPresent("rater"),
    grade_column: str = IfPresent("grade"),
    adjudicated_column: str = IfPresent("adjudicated"),
    group_column: str = IfPresent("group"),
    classes: Sequence[str] | None = None,
    expert_rater: str | None = None,
) -> Cohort:
    """Reads a folder, or a table and the folder around it. Without a table, there are no grades."""
    if image_size not in SIDES:
        raise InputError(f"--image-size is {image_size}. Give {SIDES[0]} to {SIDES[-1]}.")
    if image_bits is not None and image_bits not in range(8, 17):
        raise InputError(f"--image-bits is {image_bits}. Give 8 to 16.")
    folder = path if path.is_dir() else path.parent
    files = _image_files(folder)
    if (sheet := _find_table(path)) is None:
        return Cohort(
            ids=np.array(files),
            images=pictures.read_pictures(
                [folder / file for file in files], image_size, image_bits
            ),
            label=np.full(len(files), np.nan, np.float32),
            origin=Origin(flow={"images": len(files)}, labels_from=f"a table of grades in {path}"),
        )
    roles = image_column, patient_column, rater_column, grade_column, adjudicated_column
    named = [name for name in (*roles, group_column) if not isinstance(name, IfPresent)]
    table = read_table(sheet, named, hints=roles)
    image, patient, rater, grade, adjudicated = (_column(table, name) for name in roles)
    if image is None:
        raise InputError(
            f"{sheet} lacks the column 'image'. Its columns are {listing(table.columns)}. Name the "
            f"one of file names with {flag('image_column')}."
        )
    case_of, used = pd.factorize(_locate(table, image, files))
    first = np.unique(case_of, return_index=True)[1]

    def by_case(name: str, values: NDArray[Any]) -> NDArray[Any]:
        """An image's one value, which any of its rows may give."""
        known = pd.Series(values).replace("", None).groupby(case_of).first().to_numpy()
        differs = pd.notna(values) & (values != "") & (values != known[case_of])
        table.refuse(differs, name, "differs from an earlier row of this image. Correct one")
        return known

    graded = [name for name in (grade, adjudicated) if name]
    classes = classes or (find_scale(table, graded) if graded else BINARY)
    check_classes(classes, sheet)
    none = np.full(len(table), np.nan, np.float32)
    grades = read_classes(table, grade, classes) if grade else none
    is_expert = _check_raters(table, rater, case_of, expert_rater)
    shape = len(used), len(classes)
    votes = count_votes(case_of, np.where(is_expert, none, grades), shape)
    final = by_case(adjudicated, read_classes(table, adjudicated, classes)) if adjudicated else None
    ids = table.text(image)[first]
    if patient is None and graded:
        log.warning("%s has no column 'patient', so each image counts as its own patient.", sheet)
    split = read_split(table)
    cohort = Cohort(
        ids=ids,
        patients=by_case(patient, read_patients(table, patient)) if patient else ids,
        split=None if split is None else by_case("split", split),
        groups={
            name: pd.Series(by_case(name, of)).fillna("").to_numpy()
            for name, of in read_groups(table, group_column).items()
        },
        label=reference(votes, final),
        votes=votes,
        adjudicated=final,
        expert=majority(count_votes(case_of[is_expert], grades[is_expert], shape))
        if is_expert.any()
        else None,
        class_names=classes,
        images=pictures.read_pictures([folder / files[at] for at in used], image_size, image_bits),
        origin=Origin(
            options={"classes": list(classes)},
            flow={"image files": len(files), "named in the table": len(used)},
            ignored=table.skipped,
            outcome=table.header(graded[0]) if graded else "",
            labels_from=f"the column {grade_column!r} of {sheet}, or pass --grade-column",
        ),
    )
    return _with_copies_joined(cohort)


def _image_files(folder: Path) -> list[str]:
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    files = [
        file.as_posix()
        for file in found
        if file.suffix.lower() in pictures.SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder} holds no JPEG or PNG file. Give the folder of the images.")
    return sorted(files, key=natural_key)


def _find_table(path: Path) -> Path | None:
    if path.is_file():
        return path
    tables = [
        file
        for file in sorted(path.iterdir())
        if file.name.lower().endswith(rows.SUFFIXES) and not file.name.startswith((".", "~$"))
    ]
    tables = (
        [file for file in tables if file.name.lower().startswith("grades.")]
        or [file for file in tables if file.suffix.lower() != ".txt"]
        or [file for file in tables if not file.name.lower().startswith(("readme", "licen"))]
    )
    if len(tables) > 1:
        raise InputError(
            f"{path} holds several tables: {listing(file.name for file in tables)}. Name the one "
            f"of grades, as in images:{tables[0]}."
        )
    return tables[0] if tables else None


def _column(table: Table, name: str) -> str | None:
    """The header for a role. A default name may go on, as in patient_id or adjudicated_grade."""
    endings = ("", "_id", "_grade", "_file", "_name") if isinstance(name, IfPresent) else ("",)
    return next((name + ending for ending in endings if name + ending in table), None)


def _locate(table: Table, name: str, files: Sequence[str]) -> NDArray[np.intp]:
    """Each row's file. A cell may leave out the suffix or leading folders, and differ in case."""
    exact = {file: [at] for at, file in enumerate(files)}
    loose = defaultdict(list)
    for at, file in enumerate(files):
        parts = file.casefold().split("/")
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            loose[tail].append(at)
            loose[tail.rpartition(".")[0]].append(at)
    cells = table.distinct(name).str.replace("\\", "/").str.removeprefix("./")
    matches = [exact.get(cell) or loose.get(cell.casefold(), []) for cell in cells]
    counts = table.spread(name, list(map(len, matches)))
    table.refuse(counts == 0, name, "is missing from the folder. Add the image, or remove its rows")
    table.refuse(counts > 1, name, "fits several files. Write its subfolder and suffix")
    return table.spread(name, [match[0] for match in matches])


def _check_raters(
    table: Table, name: str | None, case_of: NDArray[np.intp], expert: str | None
) -> NDArray[np.bool_]:
    """Refuses a second grade by one rater, and says which rows are the expert's."""
    raters = np.full(len(table), "")
    if name:
        raters = table.spread(name, table.distinct(name).map(name_key))
        again = pd.DataFrame({"case": case_of, "rater": raters}).duplicated().to_numpy()
        table.refuse(again & (raters != ""), name, "has graded this image before. Keep one grade")
    is_expert = (raters == name_key(expert or "")) & (raters != "")
    if expert and not is_expert.any() and not isinstance(expert, IfPresent):
        raise InputError(
            f"{table.path} has no rater {expert!r}. Give --expert-rater one of "
            f"{listing(table.distinct(name) if name else [])}."
        )
    return is_expert


def _with_copies_joined(cohort: Cohort) -> Cohort:
    """Makes one patient of those who share an image, so that no copy lands in another split."""
    assert cohort.images is not None
    digests = [hashlib.sha256(image.tobytes()).hexdigest() for image in cohort.images]
    patient_of, names = pd.factorize(cohort.patients)
    links = patient_of, pd.Series(patient_of).groupby(digests).transform("first").to_numpy()
    if not (copies := links[0] != links[1]).any():
        return cohort
    log.warning(
        "%d images are copies of another patient's, and stay in one split with it: %s.",
        *(copies.sum(), listing(cohort.ids[copies], 3)),
    )
    graph = coo_array((np.ones(len(cohort)), links), shape=(len(names), len(names)))
    joined = connected_components(graph, directed=False)[1][patient_of]
    patients = pd.Series(cohort.patients).groupby(joined).transform("first").to_numpy()
    return replace(cohort, patients=patients)
