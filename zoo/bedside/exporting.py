"""`export`: a run as SQL or as a SavedModel, with its acceptance kit."""

import shutil
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from clinzoo.bedside.checking import compared
from clinzoo.bedside.kit import Kit
from clinzoo.bedside.records import answers_of_duckdb, answers_of_signature
from clinzoo.bedside.reference import answer_columns
from clinzoo.bedside.sheet import ASSUMED, intended_use
from clinzoo.bedside.sql import model_sql, status_of
from clinzoo.bedside.sql_text import DIALECTS, dialect_name
from clinzoo.datasets.binning import Binning
from clinzoo.registry import ENCODERS, MODELS
from clinzoo.runs.applying import ASSETS, whole_terms
from clinzoo.runs.files import write_files
from clinzoo.runs.folder import check_folder, new_folder
from clinzoo.runs.intake import Intake
from clinzoo.runs.run import Run, load_run
from clinzoo.runtime.atomic import check_free, new_file
from clinzoo.runtime.errors import InputError, listing, unknown
from clinzoo.runtime.progress import log, stage

Target = Literal["sql", "saved-model"]

_OWN_COLUMNS = ("stay_id", "start", "as_of")


class Exported(NamedTuple):
    """Where `export` wrote the model and its kit."""

    path: Path
    kit: Path


def export(
    run: str | Path | Run,
    to: Target,
    out: str | Path,
    *,
    dialect: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Writes a model that takes raw observations, and beside it the folder of its acceptance kit.

    Nothing is written unless the model passes that kit here. For SQL, DuckDB's dialect is run.

    Args:
        run: The run.
        to: "sql" for a term model, or "saved-model" for any model of time series.
        out: The SQL file, or the SavedModel's folder. The kit of risk.sql is risk-kit.
        dialect: For SQL, the database, such as "duckdb" or "postgres".
        overwrite: Replace an earlier export and its kit.

    Raises:
        InputError: The run cannot be exported so. The message says what would work.
    """
    run, path = load_run(run), Path(out).expanduser()
    run.check_outside(path)
    if to not in ("sql", "saved-model"):
        raise unknown("format", to, ("sql", "saved-model"))
    stem = path.stem if to == "sql" else path.name
    written = Exported(path, path.parent / f"{stem}-kit")
    run.check_outside(written.kit)
    if to == "sql":
        _write_sql(run, written, dialect, overwrite)
    elif dialect:
        raise InputError("--dialect is only for --to sql. Leave it out.")
    else:
        _write_saved_model(run, written, overwrite)
    return written


def intake_of(run: Run) -> Intake:
    """Returns what a run takes in. For an older run, the rules of binning come from its source."""
    schema, data = run.schema, run.config["data"]
    binning: Binning | None = Binning(**schema.binning)
    if schema.variables and not schema.binning:
        source = data["source"].partition(":")[0].lower()
        binning = Binning.of_source(source, data["options"])
        binning = binning or (Binning() if data["simulated"] else None)
    if binning is None:
        raise InputError(
            f"{run.folder} does not record the plausible ranges of its variables, or which are "
            "summed, so raw observations cannot be put into steps as in training. Prepare the data "
            "again from its source, and train again."
        )
    intake = Intake(schema, binning, run.used)
    own_columns = _OWN_COLUMNS if schema.variables else _OWN_COLUMNS[:1]
    if taken := [name for name in intake.statics if name.lower() in own_columns]:
        raise InputError(
            f"The model reads {listing(taken)}, and the table `stays` has its own column of that "
            "name. Rename it in the data, and train again."
        )
    if binning.is_assumed and not data["simulated"]:
        log.warning("%s If that is wrong, prepare the data from its raw observations.", ASSUMED)
    return intake


def _write_sql(run: Run, written: Exported, dialect: str | None, overwrite: bool) -> None:
    model = whole_terms(run)
    if model is None:
        raise _without_sql(run)
    if dialect is None:
        raise InputError(f"Name the database with --dialect. Choose from: {', '.join(DIALECTS)}.")
    dialect = dialect_name(dialect)
    check_free(written.path, overwrite)
    check_folder(written.kit, overwrite, "kit")
    intake = intake_of(run)
    with stage("Writing the query, and checking it on simulated patients"):
        notes = [f"{MODELS[run.config['model']].title}.", *intended_use(run, intake)]
        queries = {name: model_sql(model, intake, name, notes) for name in {dialect, "duckdb"}}
        kit = Kit.of(run, intake)
        _check(kit, answers_of_duckdb(queries["duckdb"], kit.records))
    with (
        new_file(written.path, overwrite) as draft,
        new_folder(written.kit, overwrite, "kit") as folder,
    ):
        draft.write_text(queries[dialect], "utf-8")
        kit.write(folder, written.path.name, dialect)
    if not DIALECTS[dialect].is_tested:
        log.warning("%s", status_of(dialect))


def _without_sql(run: Run) -> InputError:
    if run.config["head"] == "risk" and run.concepts is not None:
        return InputError(
            f"The run in {run.folder} is damaged ({ASSETS}/concepts.csv is missing). Copy or train "
            "it again."
        )
    able = [name for name, own in MODELS.items() if own.encoder and ENCODERS[own.encoder].recipes]
    served = "--to saved-model" if run.schema.variables else f"its SavedModel in {run.folder}"
    return InputError(
        f"{run.folder} is a run of {run.config['model']}, which is not a sum of terms and so "
        f"cannot be written as SQL. Use {served}, or train --model {' or '.join(able)}."
    )


def _write_saved_model(run: Run, written: Exported, overwrite: bool) -> None:
    if not run.schema.variables:
        or_sql = ", or use --to sql" if whole_terms(run) else ""
        raise InputError(
            f"{run.folder} reads {run.schema.kind}, and --to saved-model is for time series. Serve "
            f"{run.folder / 'saved_model'} as it is{or_sql}."
        )
    check_folder(written.path, overwrite, "exported model")
    check_folder(written.kit, overwrite, "kit")
    intake, model = intake_of(run), run.model
    import tensorflow as tf

    from clinzoo.inputs import EXPERT
    from clinzoo.runs.export import export as write_signatures

    with (
        stage("Writing the SavedModel, and checking it on simulated patients"),
        new_folder(written.path, overwrite, "exported model") as draft,
        new_folder(written.kit, overwrite, "kit") as folder,
    ):
        write_signatures(model, draft, intake)
        kit, served = Kit.of(run, intake), tf.saved_model.load(str(draft))
        unasked = {EXPERT: tf.constant(float("nan"))} if EXPERT in model.input else {}
        signature = partial(served.signatures["observations"], **unasked)
        outputs = answers_of_signature(signature, kit.records)
        ids = kit.expected["stay_id"]
        _check(kit, answer_columns(outputs, intake).assign(stay_id=ids, warning=outputs["warning"]))
        assets = draft / Path(ASSETS).name
        assets.mkdir()
        if (Path(run) / ASSETS).is_dir():
            shutil.copytree(Path(run) / ASSETS, assets, dirs_exist_ok=True)
        write_files(assets, {"export": {"kit": written.kit.name, "use": intended_use(run, intake)}})
        kit.write(folder, written.path.name, None)


def _check(kit: Kit, results: pd.DataFrame) -> None:
    verdict = compared(kit.expected, results)
    if not verdict.passed:
        first = verdict.differences.iloc[0]
        raise InputError(
            f"The export of {kit.run.folder} fails its own kit, so nothing was written. For "
            f"{first['stay_id']} ({first['tests']}), {first['fault']}. Copy or train the run "
            "again. If that does not help, report it as a fault in clinzoo."
        )
