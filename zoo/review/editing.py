"""`clinzoo.edit`: a new run from a clinician's changes to concepts.csv."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from clinzoo.concepts.derived import variables_read
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.logged import collected_warnings
from clinzoo.datasets.names import name_key
from clinzoo.datasets.registry import Data
from clinzoo.review.edited_card import read_card
from clinzoo.review.edited_terms import Edits, read_edits
from clinzoo.runs.files import write_csv
from clinzoo.runs.folder import new_folder
from clinzoo.runs.run import Run, load_run
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.settings.terms import SEARCHES
from clinzoo.training.lineage import Parent, child_folder
from clinzoo.training.plan import Plan
from clinzoo.training.stored_plan import plan_again

if TYPE_CHECKING:
    from clinzoo.recipes.job import Fitted, Journal


def edit(
    run: Run | str | Path,
    concepts: pd.DataFrame | str | Path,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    data: Data | None = None,
    test_data: Data | None = None,
) -> Run:
    """Refits a model with other terms, on the same training data, and writes a new run.

    Args:
        run: A run of the cbm, the summaries or the card encoder. It stays as it is.
        concepts: Its concepts.csv or `concepts`, edited. Of a card, its card.csv.
        out: The new run's folder. By default, a fresh numbered one under runs/.
        overwrite: Replace another finished run in `out`.
        data: Where the run's data is, if it has moved or was a cohort in memory.
        test_data: The same for its test data.

    Raises:
        InputError: A bad row, or other data. The message names the place and the cure.
    """
    parent = load_run(run)
    if (old := parent.concepts) is None:
        raise InputError(
            f"{parent.folder} has no terms to edit. Use a run of cbm, logistic or score."
        )
    if parent.architecture.head == "combine":
        raise InputError(
            f"{parent.folder} is a run of combine, which cannot be edited. Steer a new one with "
            "--forbid, --grouping or --terms."
        )
    folder = child_folder(parent, out, overwrite, "edited")
    with collected_warnings() as warnings:
        edits = _read(concepts, old, parent)
        plan = plan_again(parent, data, test_data)

        import_tensorflow()
        from clinzoo.training.board import open_board
        from clinzoo.training.results import score_run
        from clinzoo.training.writing import write_report, write_run

        with new_folder(folder, overwrite) as draft, open_board(draft) as board:
            if edits.renames_only:
                change, fitted = "renamed", _renamed(parent, edits, plan)
            else:
                plan = _for_refit(plan, old, edits)
                change, fitted = "edited", _refitted(parent, edits, plan, board)
            # What was doubtful about the parent's data still is.
            warnings += parent.config.get("warnings", [])
            results = score_run(plan, fitted, warnings, Parent(parent, change, edits.said))
            write_run(results, draft, board)
            write_report(results, draft)
    return Run(folder)


def _read(concepts: pd.DataFrame | str | Path, old: pd.DataFrame, parent: Run) -> Edits:
    def read(path: Path) -> Edits:
        if "points" in old:
            return read_card(path, old, parent.schema)
        return read_edits(path, old, parent.schema, parent.settings.plausible)

    if isinstance(concepts, pd.DataFrame):
        with tempfile.TemporaryDirectory() as scratch:
            write_csv(concepts, path := Path(scratch, "concepts.csv"))
            edits = read(path)
    else:
        edits = read(Path(concepts).expanduser())
    if parent.settings.init_from and not edits.renames_only:
        raise InputError(
            f"{parent.folder} was adapted from another run, and a refit to its own cases would "
            "forget what that one had learned. Edit that run, and use --init-from again."
        )
    return edits


def _refitted(parent: Run, edits: Edits, plan: Plan, journal: "Journal") -> "Fitted":
    from clinzoo.recipes.card import with_given_bands
    from clinzoo.recipes.given_terms import with_given_terms

    job = plan.job(journal=journal, validate=False)
    if "points" in edits.terms:
        fitted = with_given_bands(job, edits.terms)
    else:
        fitted = with_given_terms(job, edits.terms, bool(parent.concept_names))
    if not (plan.settings.use_validation and plan.architecture.head == "risk"):
        return fitted
    # The parent's terms were chosen on the validation cases too, so no refit can be scored there.
    figures = parent.metrics["validation"]
    counts = {name: figures[name] for name in ("cases", "positives")}
    return replace(fitted, validation=dict.fromkeys(figures) | counts)


def _for_refit(plan: Plan, old: pd.DataFrame, edits: Edits) -> Plan:
    """A variable that has lost its last term is kept from the teacher too."""
    used = {*map(name_key, variables_read(edits.terms))}
    earlier = dict.fromkeys([*plan.settings.forbid, *variables_read(old)])
    forbid = [name for name in earlier if name_key(name) not in used]
    again = plan.settings.recipe in SEARCHES and plan.settings.use_validation
    settings = plan.settings.but(forbid=tuple(forbid), grouping=None, use_validation=again)
    return replace(plan, settings=settings)


def _renamed(parent: Run, edits: Edits, plan: Plan) -> "Fitted":
    from clinzoo.recipes.adaptation import revived
    from clinzoo.recipes.job import Fitted

    job = replace(plan, start=parent).job()
    assert job.start and job.start.terms
    table = parent.table("concepts").assign(concept=edits.terms.set_index("old")["concept"])
    terms = replace(job.start.terms, concepts=TermModel.from_table(table).concepts)
    validation = None
    if parent.config.get("validation_figures") != "own":
        validation = {
            k: v for k, v in parent.metrics["validation"].items() if k != "concept_shares"
        }
    promise = parent.config["operating_point"]
    tables, partnership = parent.tables("selection"), parent.config.get("partnership")
    return Fitted(revived(job), terms, tables, promise, validation, partnership)
