"""A finished run's outputs for new cases. A term model under a risk head needs no Keras."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinzoo.concepts.direct import term_outputs
from clinzoo.concepts.overrides import OVERRIDES, Overrides, override_array
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.stays import WholeStays, all_inputs
from clinzoo.runtime.errors import InputError

if TYPE_CHECKING:
    from clinzoo.runs.run import Run

# Where a copy of concepts.csv travels with the model, safe from being edited in place.
ASSETS = "saved_model/assets.extra"


def whole_terms(run: "Run") -> TermModel | None:
    """Returns the record of terms if it is the whole model, and surely the one that was trained."""
    is_kept = (Path(run) / ASSETS / "concepts.csv").exists()
    return run.term_model if is_kept and run.config["head"] == "risk" else None


def run_outputs(run: "Run", cohort: Cohort, concepts: Overrides | None = None) -> dict[str, Any]:
    """Returns the model's named outputs for an aligned cohort, with any concepts overridden."""
    further = {}
    if concepts:
        record = run.term_model
        if record is None or record.is_linear:
            raise InputError(f"{run.folder} has no concepts to override. Use a cbm run.")
        count = len(record.concepts) + record.empty_concepts
        ids = cohort.ids[cohort.stay_of] if isinstance(cohort, WholeStays) else cohort.ids
        further[OVERRIDES] = override_array(concepts, record.names, count, ids.tolist())
    if terms := whole_terms(run):
        outputs = term_outputs(terms, run.schema, all_inputs(cohort) | further)
        if run.schema.rolling:
            is_alert = outputs["risk"] >= run.config["operating_point"]["threshold"]
            outputs["alert"] = is_alert.astype(outputs["risk"].dtype)
        return outputs
    model = run.model
    from clinzoo.inputs import apply
    from clinzoo.models.overrides import overridable

    return apply(overridable(model) if concepts else model, cohort, **further)
