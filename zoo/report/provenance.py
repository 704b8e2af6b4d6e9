"""What a report says of where a run comes from. Each sentence rests on a record in config.json."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clinzoo.datasets.schema import Schema
from clinzoo.settings.terms import SEARCHES

Config = Mapping[str, Any]

_MOST_VALUES = 5

_HOW_CHANGED = {
    "edited": "The changes above were fitted to the training data.",
    "renamed": "Only the concepts' names were changed.",
    "recalibrated": "Only the scale of the model's answers was fitted, to the training split.",
    "adapted": "The model of the earlier run was trained further on the training split.",
}
_VALIDATION = {
    "trial": "The validation figures are of a trial fit that had not seen those cases; the final "
    "model was then fitted to them too.",
    "withheld": "The validation cases helped to choose these terms, so they have no figures.",
}


def change_of(config: Config) -> str | None:
    """Returns how a run was made from another, if it was. An older run says it only in words."""
    if not (parent := config["parent"]):
        return None
    is_recalibrated = any(edit.startswith("Recalibrated") for edit in parent["edits"])
    change: str = parent.get("change", "recalibrated" if is_recalibrated else "edited")
    return change


def trained_on(config: Config) -> str:
    """Names all the data that a model has learned from, in order."""
    own, change = _named(config["data"]), change_of(config)
    if change in ("recalibrated", "adapted"):
        earlier = config["parent"].get("trained_on", "other data")
        return f"{earlier}, then {change} on {own}"
    named: str = (config["parent"] or {}).get("trained_on", own)
    return named


def data_note(config: Config) -> str:
    """Says what the model was trained and tested on."""
    test = _named(config["test_data"]) if config["test_data"] else _set_aside(config.get("split"))
    scored = config["simulated_expert"] and config["head"] in ("defer", "reject", "combine")
    expert = " The expert is simulated." * scored
    rated = config["data"]["simulated_raters"] and config["head"] in ("dup", "uvc")
    raters = " The raters are simulated." * rated
    return f"Trained on {trained_on(config)}; tested on {test}.{expert}{raters}"


def outcome_note(config: Config, schema: Schema) -> str:
    """Says what the model predicts, and which class is the positive one."""
    if config["head"] in ("dup", "uvc"):
        return "A case is positive where its raters disagree."
    outcome = config["data"].get("outcome")
    named = f"The outcome is “{outcome}”" if outcome else "The outcome is the data's label"
    classes = [f"“{name}”" for name in schema.class_names]
    if len(classes) > 2:
        return f"{named}, with the classes {', '.join(classes)}."
    return f"{named}. The risk is that of the positive class, {classes[1]}, against {classes[0]}."


def overlap_warnings(check: Mapping[str, Any]) -> list[str]:
    """Says what `check_independence` found, if anything."""
    of, found = f"of the {check['cases']:,} test cases", []
    if check["same_cases"]:
        found.append(
            f"{check['same_cases']:,} {of} have the very values of a case that the model was "
            "fitted to, so the figures are too good."
        )
    if check["same_patients"]:
        found.append(
            f"{check['same_patients']:,} {of} have the id of a patient that the model was fitted "
            "to. If they are the same people, the figures are too good."
        )
    elif check["same_ids"]:
        found.append(
            f"{check['same_ids']:,} {of} have the id of a case that the model was fitted to. If "
            "they are the same cases, the figures are too good."
        )
    return found


def method(config: Config) -> str:
    """Says how the data was used."""
    if change := change_of(config):
        fitting = _HOW_CHANGED[change]
    elif config["settings"]["recipe"] in SEARCHES and config["head"] == "risk":
        fitting = "The terms, their windows and their thresholds were fitted to the training split."
    else:
        fitting = "The validation split decided when training stopped, and any calibration."
    validation = _VALIDATION.get(config.get("validation_figures", ""), "")
    return " ".join(
        filter(None, [fitting, validation, *_how_split(config), *_independence(config)])
    )


def shown_warnings(config: Config, schema: Schema) -> list[str]:
    """Returns the run's warnings without the ids and folders in them, which may name a person."""
    names = {*schema.variables, *schema.static_names, *schema.class_names}
    names |= {level for levels in schema.categories.values() for level in levels}

    def unless_id(quoted: re.Match[str]) -> str:
        is_id = quoted[1] not in names and any(map(str.isdigit, quoted[1]))
        return "…" if is_id else quoted[0]

    folders = set()
    for data in filter(None, (config["data"], config["test_data"])):
        for path in filter(None, (data["location"], data["source"].rpartition(":")[2])):
            folders.add(f"{Path(path).parent}/")
    shown = []
    for warning in config.get("warnings", ()):
        for folder in sorted(folders - {"./", "//"}, key=len, reverse=True):
            warning = warning.replace(folder, "")
        shown.append(re.sub(r"(?<!\w)'([^']*)'", unless_id, warning))
    return list(dict.fromkeys(shown))


def _set_aside(check: Mapping[str, Any] | None) -> str:
    if not (check and check["is_apart"]):
        return "patients set aside from it"
    if "test_from" in check:
        return f"its latest stays, from {check['test_from']} on"
    values = [f"“{value}”" for value in check["test_values"]]
    if len(values) > _MOST_VALUES:
        return f"its cases with {len(values):,} values of “{check['by']}”"
    return f"its cases whose “{check['by']}” is {' or '.join(values)}"


def _how_split(config: Config) -> Iterator[str]:
    """Says what the check of --split-by found. It does not hold for a later evaluation's data."""
    check = config.get("split")
    if not check or config["test_data"]:
        return
    if not check["is_apart"]:
        yield f"The split by “{check['by']}” failed its check: the two sides overlap."
    elif "test_from" in check:
        yield "The split is by time: every test stay began after all those of the other splits."
    else:
        yield (
            f"The split is by “{check['by']}”, which is no feature: the test cases have "
            f"{len(check['test_values']):,} of its values, and the other splits have the "
            f"remaining {check['other_values']:,}."
        )
    if check["left_out_cases"]:
        yield (
            "Left out of the test split, because the patient also has a case in another split: "
            f"{check['left_out_cases']:,} of the cases, from {check['left_out_patients']:,} of the "
            "patients."
        )


def _independence(config: Config) -> Iterator[str]:
    check = config["independence"]
    if found := overlap_warnings(check):
        yield from found
        return
    yield {
        "named": "No patient is both among the test cases and among those that were fitted to.",
        "unnamed": "Not all the data names its patients, so each such case counts as a patient.",
        "unrecorded": "The run does not record its patients, so only the cases' ids were compared.",
    }[check["patients"]]
    if check.get("seen_by_editor"):
        yield (
            "Nothing was fitted to the test cases, but their results were known before the edits. "
            "Edits that were chosen by those results make the figures too good."
        )
    else:
        yield "Nothing was fitted or chosen on the test cases."


def _named(data: Mapping[str, Any]) -> str:
    kind, _, path = data["source"].rpartition(":")
    name = f"{kind}{':' * bool(kind)}{Path(path).name}"  # A folder's path may name a person.
    return name + (" (simulated data)" if data["simulated"] else "")
