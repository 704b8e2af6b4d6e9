"""`clinzoo.train`: from data to a finished run folder."""

from pathlib import Path
from typing import Any

from clinzoo.datasets.progress import log
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.registry import check_names
from clinzoo.report.wording import cautions
from clinzoo.runs.folder import check_folder, new_folder, next_folder
from clinzoo.runs.run import Run
from clinzoo.training.plan import Data, make_plan


def train(
    model: str,
    data: Data | None = None,
    *,
    test_data: Data | None = None,
    encoder: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    allow_missing: bool = False,
    **settings: Any,
) -> Run:
    """Trains a model, tests it, and writes its run folder.

    If it is interrupted or killed, the same call resumes from the last finished epoch.

    Args:
        model: "cbm", "logistic", "lstm", "classifier", "moe", "defer", "reject", "dup" or "uvc".
        data: A cohort or a source. By default, a built-in simulated cohort.
        test_data: A cohort or a source. By default, a share of `data`'s patients.
        encoder: Another encoder than the model's usual one.
        out: The run folder. By default, a fresh numbered one under runs/.
        overwrite: Replace a finished run in `out`, once the new one is done.
        allow_missing: Count a variable that the test data lacks as never measured.
        **settings: Any other flag of scripts/train.py, such as `seed=1` or `hours=24`.

    Raises:
        InputError: Bad data or a bad setting. The message names the place and the cure.
    """
    check_names(model, encoder)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_folder(folder, overwrite)
    plan = make_plan(model, encoder, data, test_data, allow_missing, settings)
    key = plan.key()
    folder = folder or next_folder(plan.architecture.model, key=key)
    with new_folder(folder, overwrite, key=key) as draft:
        # TensorFlow takes seconds to import, so it waits until the input is known to be good.
        import_tensorflow()
        from clinzoo.runs.writing import write_run

        write_run(plan, draft)
    run = Run(folder)
    for caution in cautions(run.metrics["test"]):
        log.warning("%s", caution)
    return run
