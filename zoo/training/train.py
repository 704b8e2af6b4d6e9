"""`clinzoo.train`: from data to a finished run folder."""

from pathlib import Path
from typing import Any

from clinzoo.datasets.logged import collected_warnings
from clinzoo.datasets.registry import Data
from clinzoo.report.wording import cautions
from clinzoo.runs.folder import check_folder, new_folder, next_folder
from clinzoo.runs.run import Run
from clinzoo.runtime.progress import log
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.training.lineage import adapted_from
from clinzoo.training.plan import plan_for
from clinzoo.training.request import read_request


def train(
    model: str | None = None,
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
        model: Any name that `--model` takes, such as "cbm". With `init_from`, that run's.
        data: A cohort, a DataFrame or a source. By default, a built-in simulated cohort.
        test_data: The same. By default, a share of `data`'s patients.
        encoder: Another encoder than the model's usual one.
        out: The run folder. By default, a fresh numbered one under runs/.
        overwrite: Replace a finished run in `out`, once the new one is done.
        allow_missing: Count a variable that the model has and the data lacks as never measured.
        **settings: Any other flag of scripts/train.py, such as `seed=1` or `hours=24`.

    Raises:
        InputError: Bad data or a bad setting. The message names the place and the cure.
    """
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_folder(folder, overwrite)
    with collected_warnings() as warnings:
        request = read_request(model, encoder, data, test_data, settings)
        plan = plan_for(*request, allow_missing)
        key = plan.key()
        folder = folder or next_folder(plan.architecture.model, key=key)
        if plan.start:
            plan.start.check_outside(folder)

        # TensorFlow takes seconds to import, so it waits until the input is known to be good.
        import_tensorflow()
        from clinzoo.training.board import open_board
        from clinzoo.training.results import score_run
        from clinzoo.training.writing import write_report, write_run

        with new_folder(folder, overwrite, key=key) as draft, open_board(draft) as board:
            fitted = plan.job(journal=board).fit()
            results = score_run(plan, fitted, warnings, adapted_from(plan))
            write_run(results, draft, board)
            write_report(results, draft)
    run = Run(folder)
    for caution in cautions(run.metrics["test"]):
        log.warning("%s", caution)
    return run
