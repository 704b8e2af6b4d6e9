"""Which explanations a model gets, and of which of its outputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.concepts.calculator import with_derived_values
from clinzoo.concepts.derived import formulas_of
from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.metrics import Array
from clinzoo.explanation import black_box
from clinzoo.explanation.black_box import BlackBox, Score
from clinzoo.explanation.contributions import contribution_tables, series_table
from clinzoo.explanation.saliency import saliency
from clinzoo.inputs import EXPERT, apply
from clinzoo.runs.run import Run
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.runtime.progress import log, stage

_CURVES, _CURVE_CASES, _IMAGES = 6, 30, 6
# For one case and for the model: the cases explained, the background and the coalitions of each.
_EFFORT = {True: (1, 32, 1024), False: (20, 12, 256)}


def explanation_tables(
    run: Run, cohort: Cohort, of_case: bool, output: str | None
) -> tuple[str, Array, dict[str, pd.DataFrame]]:
    """Returns the output's name, its values, and the tables. `of_case` is about the first case."""
    takes_judgement = EXPERT in run.model.input
    if takes_judgement:
        log.warning("This explains the model's own answer, without any judgement.")
        cohort = replace(cohort, expert=None)
    outputs = apply(run.model, cohort)
    columns = _columns(run, outputs)
    if output is None:
        output = next((name for name in ("uncertainty", "risk") if name in columns), None)
    if output is None:
        chances = outputs["probabilities"][: 1 if of_case else None].mean(axis=0)
        output = f"p_{cohort.class_names[chances.argmax()]}"
    if output not in columns:
        raise unknown("--output", output, columns)
    key, column = columns[output]
    cell: Any = slice(None), *column

    def answer(inputs: Mapping[str, Array]) -> Array:
        cases = len(next(iter(inputs.values())))
        unasked = {EXPERT: np.full(cases, np.nan, np.float32)} if takes_judgement else {}
        return run.model.predict_on_batch({**inputs, **unasked})[key][cell]

    answers = outputs[key][cell]
    if cohort.images is not None:
        with stage("Covering parts of the images"):
            shown = [0] if of_case else np.argsort(-answers)[:_IMAGES].tolist()
            maps = [saliency(answer, np.asarray(cohort.images[at])[0]) for at in shown]
        named = pd.concat(maps, keys=cohort.ids[shown].tolist(), names=["id", None])
        return output, answers, {"saliency": named.reset_index("id")}
    tables = _black_box(run, answer, cohort, of_case, cohort.label if output == "risk" else None)
    if of_case:
        read, case = tables["importance"]["variable"][:_CURVES], cohort.take([0])
        if (terms := run.concepts) is not None:
            read, case = (
                terms["variable"],
                with_derived_values(case, formulas_of(terms), run.schema),
            )
            if "risk_bias" in terms:
                tables |= contribution_tables(run.model, terms, run.schema, cohort, 0)
        if names := [name for name in read.unique() if name in case.variables]:
            tables["series"] = series_table(case, 0, names)
    return output, answers, tables


def _columns(run: Run, outputs: Mapping[str, Array]) -> dict[str, tuple[str, tuple[int, ...]]]:
    """By column of predictions.csv, the output and the place in it."""
    found: dict[str, tuple[str, tuple[int, ...]]] = {
        name: (name, ()) for name in ("risk", "uncertainty", "defer_score") if name in outputs
    }
    if "probabilities" in outputs:
        found |= {f"p_{n}": ("probabilities", (at,)) for at, n in enumerate(run.schema.class_names)}
    return found | {
        f"concept_{at + 1}": ("concepts", (at,)) for at in range(len(run.concept_names))
    }


def _black_box(
    run: Run, answer: Score, cohort: Cohort, of_case: bool, labels: Array | None
) -> dict[str, pd.DataFrame]:
    box = BlackBox(answer, cohort, run.used)
    seed, everyone = run.settings.seed, range(len(cohort))
    cases, background, samples = _EFFORT[of_case]
    samples = max(samples, 4 * len(box.variables))
    with stage("Shuffling each variable"):
        tables = {"importance": black_box.importance(box, labels, seed)}
        leading = tables["importance"]["variable"].tolist()[:_CURVES]
        tables["ice"] = black_box.conditional_expectation(box, leading, everyone[:_CURVE_CASES])
    with stage("Computing LIME and Shapley values"):
        tables["lime"] = black_box.lime(box, everyone[:cases], 4 * samples, seed)
        try:
            tables["shapley"] = black_box.shapley(
                box, everyone[:cases], everyone[-background:], samples, seed
            )
        except InputError as missing_extra:
            log.warning("%s", missing_extra)
    return tables
