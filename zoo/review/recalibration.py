"""`clinzoo.recalibrate`: a new run whose risks match another site's rates."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.splits import split_cohort
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.review.editing import child_folder
from clinzoo.runs.folder import new_folder
from clinzoo.runs.run import Run, load_run
from clinzoo.training.plan import Data, Plan

if TYPE_CHECKING:
    from clinzoo.training.board import Board
    from clinzoo.training.fitting import Fitted


def recalibrate(
    run: Run | str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    test_share: float = 0.5,
    allow_missing: bool = False,
    **options: Any,
) -> Run:
    """Fits a slope and an intercept to some of a site's patients, and tests on the others.

    Args:
        run: A run of a risk model or a classifier. It stays as it is.
        data: The site's labelled cohort or source.
        out: The new run's folder. By default, a fresh numbered one under runs/.
        overwrite: Replace another finished run in `out`.
        test_share: The share of the site's patients that the new run is tested on.
        allow_missing: Count a variable that the data lacks as never measured.
        **options: How to read a source, where that differs from the training data.
    """
    parent = load_run(run)
    folder = check_recalibration(parent, out, overwrite)
    cohort = parent.read(data, options)
    aligned, settings = (
        parent.schema.align(cohort, allow_missing),
        replace(parent.settings, test_share=test_share),
    )
    splits = split_cohort(
        aligned,
        None,
        test_share=test_share,
        validation_share=settings.validation_share,
        seed=settings.seed,
    )
    plan = Plan(parent.architecture, settings, cohort, None, splits, parent.schema)
    said = f"Recalibrated on {len(splits.train):,} cases. The ranking of the cases is the same."
    with new_folder(folder, overwrite) as draft:
        import_tensorflow()
        from clinzoo.runs.writing import Parent, write_run

        write_run(plan, draft, Parent(parent, [said], partial(_recalibrated, parent)))
    return Run(folder)


def check_recalibration(parent: Run, out: str | Path | None, overwrite: bool) -> Path:
    """Refuses a model that has no one last layer to recalibrate, and returns the new folder."""
    if parent.config["head"] not in ("risk", "classes"):
        raise InputError(
            f"A run of {parent.config['model']} cannot be recalibrated, only one of cbm, logistic, "
            "lstm or classifier. Train it again on the new data."
        )
    return child_folder(parent, out, overwrite, "recalibrated")


def _recalibrated(parent: Run, plan: Plan, board: "Board") -> "Fitted":
    import keras

    from clinzoo.concepts.table import with_readout
    from clinzoo.inputs import apply
    from clinzoo.training.fitting import Fitted

    model, head = Run(parent.folder).model, parent.head  # a copy, as the parent's is compared with
    name = "logit" if parent.config["head"] == "risk" else "logits"
    head.classifier = model.get_layer(name)
    logits = apply(keras.Model(model.input, {name: head.classifier.output}), plan.splits.train)[
        name
    ]
    head.calibrate({name: logits[:, 0] if name == "logit" else logits}, plan.splits.train)
    tables = parent.tables("concepts")
    if tables and head.readout:
        tables["concepts"] = with_readout(tables["concepts"], head.readout)
    return Fitted(model, head, tables)
