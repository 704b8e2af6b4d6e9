"""Splitting a cohort by patient."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import id_key
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log


@dataclass(frozen=True)
class Splits:
    """The parts of a study. No patient is in two.

    `calibration`, where there is one, is for operating points and for nothing else.
    """

    train: Cohort
    validation: Cohort
    test: Cohort
    calibration: Cohort | None = None

    def named(self) -> dict[str, Cohort]:
        """Returns the parts that there are."""
        parts = {
            name: getattr(self, name) for name in ("train", "validation", "calibration", "test")
        }
        return {name: part for name, part in parts.items() if part is not None}


def split_cohort(
    cohort: Cohort, test: Cohort | None, *, test_share: float, validation_share: float, seed: int
) -> Splits:
    """Returns the splits: the test data given, else the source's own, else drawn by patient."""
    check_labels(cohort)
    if test is not None:
        check_labels(test)
        _check_disjoint(cohort, test)
    if cohort.split is not None:
        _check_own_splits(cohort, cohort.split)
        if test is None and (cohort.split == "test").any():
            test = cohort.take(cohort.split == "test")
        cohort = cohort.take(cohort.split != "test")
    if test is None:
        cohort, test = hold_out(cohort, test_share, seed)
    own = np.zeros(len(cohort), bool) if cohort.split is None else cohort.split == "validation"
    if len(set(cohort.label[own])) > 1:
        splits = Splits(cohort.take(~own), cohort.take(own), test)
    else:
        if own.any():
            log.warning("The validation split has one class only, so another is drawn.")
        splits = Splits(*hold_out(cohort, validation_share, seed), test)
    check_labels(splits.train, "the training split of ")
    return splits


def hold_out(cohort: Cohort, share: float, seed: int) -> tuple[Cohort, Cohort]:
    """Returns the rest, and a share of the patients that has the same mix of classes."""
    patient_of, worst = _patients(cohort)
    random = np.random.default_rng(seed)
    held = np.zeros(len(worst), bool)
    too_few = []
    for label in np.unique(cohort.label)[::-1]:
        members = np.flatnonzero(worst == label)
        if len(members) < 2:
            too_few.append(cohort.class_names[int(label)])
        else:
            count = int(np.clip(round(share * len(members)), 1, len(members) - 1))
            held[random.permutation(members)[:count]] = True
    # Of many classes, a rare one may stay with the rest.
    if too_few and (len(cohort.class_names) == 2 or not held.any()):
        raise InputError(
            f"{cohort.origin.source} has too few patients with the label {too_few[0]!r} to split "
            "into training, validation and test. Use data with at least 3 of each class."
        )
    return cohort.take(~held[patient_of]), cohort.take(held[patient_of])


def folds_of(
    cohort: Cohort, folds: int, seed: int
) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Returns each fold's training and test positions, by patient and stratified by class."""
    check_labels(cohort)
    if folds > (patients := len(np.unique(cohort.patients))):
        raise InputError(f"{cohort.origin.source} has {patients} patients. Give fewer --folds.")
    patient_of, worst = _patients(cohort)
    shuffled = np.random.default_rng(seed).permutation(len(worst))
    fold_of = np.argsort(shuffled[np.argsort(worst[shuffled], kind="stable")])[patient_of] % folds
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def _patients(cohort: Cohort) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each case's patient by number, and each patient's highest label."""
    patients, patient_of = np.unique(cohort.patients, return_inverse=True)
    worst = np.zeros(len(patients), np.intp)
    np.maximum.at(worst, patient_of, cohort.label.astype(int))
    return patient_of, worst


def check_labels(cohort: Cohort, part: str = "") -> None:
    """Refuses a cohort with no cases, an unknown label or one class only."""
    where = part + cohort.origin.source
    if not len(cohort):
        raise InputError(f"There are no cases in {where}. Check the path and the options.")
    if (unlabelled := np.isnan(cohort.label)).any():
        raise InputError(
            f"{unlabelled.sum():,} of the {len(cohort):,} cases in {where} have no label: "
            f"{listing(cohort.ids[unlabelled], 3)}. Add them to {cohort.origin.labels_from}."
        )
    if len(classes := np.unique(cohort.label)) < 2:
        raise InputError(
            f"There is one class only in {where}: every label is "
            f"{cohort.class_names[int(classes[0])]}. Training and testing need at least two; "
            "check the label, or add cases."
        )


def _check_own_splits(cohort: Cohort, split: NDArray[np.str_]) -> None:
    pairs = np.unique(np.stack([cohort.patients, split], axis=1), axis=0)
    patients, counts = np.unique(pairs[:, 0], return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"{cohort.origin.source}: patients {listing(patients[counts > 1], 3)} are in more than "
            "one split. Put all cases of a patient in the same one."
        )


def _check_disjoint(cohort: Cohort, test: Cohort) -> None:
    if copies := sorted(_signatures(cohort) & _signatures(test)):
        raise InputError(
            f"{len(copies):,} test cases are also in the training data, with the same id and "
            f"values: {listing((name for name, _ in copies), 3)}. Give other --test-data, or leave "
            "it out to have a share of the patients set aside."
        )
    # Two hospitals may well number their patients alike, so this alone is no error.
    if len(shared := sorted(_patient_keys(cohort) & _patient_keys(test))):
        log.warning(
            "%d patient ids are in both the training and the test data: %s. If they are the same "
            "people, the test figures are too good.",
            *(len(shared), listing(shared, 3)),
        )


def _patient_keys(cohort: Cohort) -> set[str]:
    return set(map(id_key, cohort.patients.tolist()))


def value_digests(cohort: Cohort) -> list[str]:
    """Returns a short digest of each case's inputs."""

    def digest(row: int) -> str:
        values = np.concatenate([np.ravel(np.asarray(a[row])) for a in cohort.inputs.values()])
        # NaN has many bit patterns, and a cohort holds no infinity.
        return hashlib.sha256(np.nan_to_num(values, nan=np.inf).tobytes()).hexdigest()[:16]

    return [digest(row) for row in range(len(cohort))]


def _signatures(cohort: Cohort) -> set[tuple[str, str]]:
    return set(zip(cohort.ids.tolist(), value_digests(cohort), strict=True))
