"""Variables that are worked out from others. Which ones is the table knowledge/derived.csv.

A formula is what `DerivedVariables` takes, with `variables` by name in place of `columns`, and the
`key` of its meaning. It is stored as JSON beside each of its terms, so a run needs no table.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.datasets.meanings import Knowledge, Meaning
from clinzoo.datasets.names import name_key
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.variables import KNOWLEDGE

Formulas = Mapping[str, str]  # By the derived variable's name, its formula as JSON.

_SIGNS = {"ratio": "÷", "difference": "−"}


def derivable(schema: Schema, plausible: bool) -> dict[str, str]:
    """Returns the formulas whose inputs the data has, in units that are known.

    If `plausible`, no input can lower the risk by moving further from normal. A fall in the heart
    rate from 50 to 40 would lower the shock index, so there a heart rate counts as at least 60.
    A ratio or difference with no side that is `worse` cannot be made safe so, and is left out.
    """
    meanings = {name: found for name in schema.variables if (found := schema.meaning(name))}
    taken = {*map(name_key, (*schema.variables, *schema.static_names))}
    found_keys = {meaning.key for meaning in meanings.values()}
    formulas = {}
    for row in pd.read_csv(KNOWLEDGE / "derived.csv", keep_default_na=False).to_dict("records"):
        side = {"high": 1, "low": -1}.get(row["worse"], 0) * plausible
        operands = [_operand(row["first"].split(), meanings, side)]
        if row["operation"]:
            operands.append(_operand(row["second"].split(), meanings, -side))
            is_wanted = row["key"] not in found_keys and bool(side or not plausible)
        else:
            is_wanted = len(operands[0].get("variables", ())) > 1
        if is_wanted and all(operands) and name_key(row["name"]) not in taken:
            formula = {"key": row["key"], "operation": row["operation"], "operands": operands}
            formulas[row["name"]] = json.dumps(formula, ensure_ascii=False)
    return formulas


def _operand(keys: list[str], meanings: Mapping[str, Meaning], side: int) -> dict[str, Any]:
    """Returns the operand in the table's unit, or nothing if it cannot be used.

    `side` is 1 if its rise raises the risk, -1 if its fall does, and 0 if either may.
    """
    names = [name for key in keys for name, own in meanings.items() if own.key == key]
    names = [name for name in names if not np.isnan(meanings[name].high)]
    if not names:
        return {}
    own = meanings[names[0]]
    usual = own.restated(Knowledge.load()[own.key].unit)
    if usual is None or own.worse == {1: "low", -1: "high"}.get(side):
        return {}
    is_held = own.worse == "both"
    return {
        "variables": [name for name in names if meanings[name].unit == own.unit],
        "factor": float(f"{usual.high / own.high:.6g}"),
        "low": usual.normal_low if is_held and side > 0 else usual.low,
        "high": usual.normal_high if is_held and side < 0 else usual.high,
    }


def inputs_of(formula: str) -> list[str]:
    """Returns the variables that a formula reads."""
    return [name for operand in json.loads(formula)["operands"] for name in operand["variables"]]


def is_merger(formula: str) -> bool:
    """Says whether a formula only puts several sources of one variable together."""
    return not json.loads(formula)["operation"]


def formulas_of(terms: pd.DataFrame) -> dict[str, str]:
    """Returns the formulas that the rows of a concepts.csv have."""
    derived = terms.reindex(columns=["variable", "formula"]).dropna()
    return dict(zip(derived["variable"], derived["formula"], strict=True))


def variables_read(terms: pd.DataFrame) -> list[str]:
    """Returns the variables and statics of the data that some terms depend on."""
    formulas = formulas_of(terms)
    groups = (inputs_of(formulas[n]) if n in formulas else [n] for n in terms["variable"])
    return list(dict.fromkeys(name for group in groups for name in group))


def without_inputs(formulas: Formulas, names: Collection[str]) -> dict[str, str]:
    """Returns the formulas that neither have nor read any of these names."""
    return {n: f for n, f in formulas.items() if not {n, *inputs_of(f)} & set(names)}


def with_derived(schema: Schema, formulas: Formulas) -> Schema:
    """Returns the schema whose variables end with the derived ones."""
    meanings = {name: _meaning(formula, schema) for name, formula in formulas.items()}
    return replace(
        schema,
        variables=[*schema.variables, *formulas],
        units={**schema.units, **{name: meaning.unit for name, meaning in meanings.items()}},
        meanings={**schema.meanings, **{name: m.as_json() for name, m in meanings.items()}},
    )


def _meaning(formula: str, schema: Schema) -> Meaning:
    usual = Knowledge.load()[json.loads(formula)["key"]]
    # Several sources of one variable mean what the first does, which a user's table may change.
    source = schema.meaning(inputs_of(formula)[0]) if is_merger(formula) else None
    restated = source and source.restated(usual.unit)
    return replace(restated, key=usual.key, words=usual.words) if restated else usual


def layer_formulas(formulas: Formulas, schema: Schema) -> list[dict[str, Any]]:
    """Returns the formulas as `DerivedVariables` takes them."""
    parsed = [json.loads(formula) for formula in formulas.values()]
    for formula in parsed:
        for operand in formula["operands"]:
            operand["columns"] = [*map(list(schema.variables).index, operand.pop("variables"))]
    return parsed


def formula_words(formula: str, schema: Schema) -> str:
    """Returns a formula as a reader would say it: "HR (at least 60) ÷ SBP (at most 140)"."""
    parsed, parts = json.loads(formula), []
    for operand in parsed["operands"]:
        words = ", or else ".join(operand["variables"])
        if source := schema.meaning(operand["variables"][0]):
            for end, limit, bound in (("low", source.low, "least"), ("high", source.high, "most")):
                held = operand[end] / operand["factor"]
                words += f" (counted as at {bound} {held:.3g})" * (not np.isclose(held, limit))
        parts.append(words)
    return f" {_SIGNS.get(parsed['operation'])} ".join(parts)
