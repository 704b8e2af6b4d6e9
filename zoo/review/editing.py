"""`clinzoo.edit`: a new run from a clinician's changes to concepts.csv."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.names import name_key
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.review.edited_terms import Edits, read_edits
from clinzoo.runs.files import write_csv
from clinzoo.runs.folder import check_folder, new_folder, next_folder
from clinzoo.runs.run import Run, load_run
from clinzoo.runs.sources import plan_again
from clinzoo.training.plan import Data, Plan

if TYPE_CHECKING:
    from clinzoo.training.board import Board
    from clinzoo.training.fitting import Fitted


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
        run: A run of the cbm or the summaries encoder. It stays as it is.
        concepts: Its concepts.csv or `concepts`, edited.
        out: The new run's folder. By default, a fresh numbered one under runs/.
        overwrite: Replace another finished run in `out`.
        data: Where the run's data is, if it has moved or was a cohort in memory.
        test_data: The same for its test data.

    Raises:
        InputError: A bad row, or other data. The message names the place and the cure.
    """
    parent = load_run(run)
    if (old := parent.concepts) is None:
        raise InputError(f"{parent.folder} has no terms to edit. Use a run of cbm or logistic.")
    folder = child_folder(parent, out, overwrite, "edited")
    if isinstance(concepts, pd.DataFrame):
        with tempfile.TemporaryDirectory() as scratch:
            write_csv(concepts, path := Path(scratch, "concepts.csv"))
            edits = read_edits(path, old, parent.schema)
    else:
        edits = read_edits(Path(concepts).expanduser(), old, parent.schema)
    plan = plan_again(parent, data, test_data)
    if not edits.renames_only:
        plan = _for_refit(plan, old, edits)
    with new_folder(folder, overwrite) as draft:
        import_tensorflow()
        from clinzoo.runs.writing import Parent, write_run

        fit = partial(_renamed if edits.renames_only else _refitted, parent, edits)
        write_run(plan, draft, Parent(parent, edits.said, fit))
    return Run(folder)


def child_folder(parent: Run, out: str | Path | None, overwrite: bool, change: str) -> Path:
    """Returns the checked folder of a run that is made from another."""
    folder = Path(out).expanduser() if out else next_folder(f"{parent.config['model']}-{change}")
    parent.check_outside(folder)
    check_folder(folder, overwrite)
    return folder


def _for_refit(plan: Plan, old: pd.DataFrame, edits: Edits) -> Plan:
    """A variable that has lost its last term is kept from the teacher too."""
    used = {*edits.terms["variable"].map(name_key)}
    forbid = [
        v
        for v in dict.fromkeys([*plan.settings.forbid, *old["variable"]])
        if name_key(v) not in used
    ]
    again = plan.settings.recipe == "search" and plan.settings.use_validation
    settings = replace(plan.settings, forbid=tuple(forbid), grouping=None, use_validation=again)
    return replace(plan, settings=settings)


def _refitted(parent: Run, edits: Edits, plan: Plan, board: "Board") -> "Fitted":
    from clinzoo.encoders.given import GivenTerms
    from clinzoo.training.fitting import fit

    encoder = GivenTerms(plan.schema, plan.settings, edits.terms, bool(parent.concept_names))
    return fit(plan, board, encoder=encoder)


def _renamed(parent: Run, edits: Edits, plan: Plan, board: "Board") -> "Fitted":
    from clinzoo.training.fitting import Fitted

    tables = parent.tables("concepts", "selection")
    tables["concepts"]["concept"] = edits.terms.set_index("old")["concept"]
    validation = {k: v for k, v in parent.metrics["validation"].items() if k != "concept_shares"}
    return Fitted(
        parent.model, parent.head, tables, parent.config["operating_point"], validation=validation
    )
