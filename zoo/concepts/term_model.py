"""A finished term model as one typed record. concepts.csv and the Keras model are made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from clinzoo.concepts.derived import formulas_of, with_derived
from clinzoo.concepts.organs import suggested_names
from clinzoo.concepts.scale import Scale
from clinzoo.concepts.sparse import Readout, SparseModel
from clinzoo.concepts.vocabulary import STATIC_SUMMARIES, in_words
from clinzoo.datasets.schema import Schema

COLUMNS = [
    *("concept", "variable", "summary", "window_hours", "threshold", "weight"),
    *("description", "unit", "category"),
    *("value_log_offset", "value_center", "value_scale", "softness", "clip"),
    *("term_center", "term_scale", "firmness", "formula"),
]
_LINEAR = "risk"  # the name of a linear model's one sum


@dataclass(frozen=True, kw_only=True)
class Term:
    """One summary of one variable, with its scales and its weight. The fields are columns.

    Attributes:
        firmness: The share of random halves of the patients that chose it, or one much like it.
        formula: How the variable is derived from others, if it is.
        points: On a card, a term is a band: 1 where its summary, in clinical units, is from `low`
            up to but not including `high`, and else 0. Its weight is a multiple of these points.
    """

    variable: str
    summary: str
    window_hours: float = np.nan
    threshold: float = np.nan
    softness: float = np.nan
    category: str | None = None
    weight: float = 0.0
    value_log_offset: float = 0.0
    value_center: float = 0.0
    value_scale: float = 1.0
    clip: float = 4.0
    term_center: float = 0.0
    term_scale: float = 1.0
    firmness: float = np.nan
    formula: str | None = None
    low: float = np.nan
    high: float = np.nan
    points: float = np.nan

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> "Term":
        """Returns the term of a table's row."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: row[name] for name in names if not pd.isna(row.get(name))})

    @property
    def is_static(self) -> bool:
        return self.summary in STATIC_SUMMARIES

    @property
    def is_band(self) -> bool:
        """Whether it is a card's range of numbers. A card's category is like any other's."""
        return not np.isnan(self.points) and self.summary != "category"

    @property
    def value_statistics(self) -> Scale:
        return Scale(self.value_log_offset, self.value_center, self.value_scale)


@dataclass(frozen=True)
class Concept:
    """activation = sigmoid(bias + Σ term.weight · term). The logit gains weight · activation."""

    name: str
    terms: tuple[Term, ...]
    bias: float = 0.0
    weight: float = 1.0


@dataclass(frozen=True)
class TermModel:
    """risk = sigmoid(risk_bias + Σ concept.weight · activation).

    Attributes:
        concepts: Those that have terms.
        risk_bias: None where another head than a risk reads the concepts.
        is_linear: Whether the terms add to the logit directly. They then form one concept.
        empty_concepts: How many further concepts were asked for and got no term. The Keras model
            still has an output for each, after the others, which is 0.5 and has no weight.
    """

    concepts: tuple[Concept, ...]
    risk_bias: float | None
    is_linear: bool = False
    empty_concepts: int = 0

    @classmethod
    def of(
        cls, model: SparseModel, features: pd.DataFrame, names: Sequence[str] = ()
    ) -> "TermModel":
        """Returns the record of a fitted model, with its terms in the order of `model.terms()`.

        Args:
            model: The weights.
            features: The term that each row of its kernel stands for, with its scales.
            names: The name of each column of its kernel; by default after the organ systems.
        """
        rows, columns = model.terms().T
        table = features.iloc[rows].reset_index(drop=True)
        table = table.assign(concept=columns, weight=model.kernel[rows, columns])
        weights, risk_bias = model.readout
        if not model.squashed:
            return cls.from_table(table.assign(concept=_LINEAR, risk_bias=risk_bias))
        # A concept without terms is a constant.
        is_empty = ~model.kernel.any(axis=0)
        table = table.assign(
            concept=[names[column] for column in columns] if names else suggested_names(table),
            concept_bias=model.bias[columns],
            concept_weight=weights[columns],
            risk_bias=risk_bias + weights[is_empty] @ expit(model.bias[is_empty]),
        )
        return replace(cls.from_table(table), empty_concepts=int(is_empty.sum()))

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "TermModel":
        """Returns the record of the rows of a concepts.csv."""
        concepts = []
        for name, rows in table.groupby("concept", sort=False):
            first, terms = rows.iloc[0], tuple(map(Term.of, rows.to_dict("records")))
            bias, weight = first.get("concept_bias", 0), first.get("concept_weight", 1)
            concepts.append(Concept(str(name), terms, float(bias), float(weight)))
        risk_bias = float(table["risk_bias"].iloc[0]) if "risk_bias" in table else None
        return cls(tuple(concepts), risk_bias, is_linear="concept_bias" not in table)

    @property
    def terms(self) -> list[Term]:
        return [term for concept in self.concepts for term in concept.terms]

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @property
    def is_card(self) -> bool:
        return not np.isnan(self.terms[0].points)

    def features(self) -> pd.DataFrame:
        """Returns one row a term."""
        return pd.DataFrame(map(asdict, self.terms))

    def table(self, schema: Schema) -> pd.DataFrame:
        """Returns the rows of concepts.csv."""
        owners = [concept for concept in self.concepts for _ in concept.terms]
        table = self.features().assign(concept=[concept.name for concept in owners])
        units = with_derived(schema, formulas_of(table)).units
        table["unit"] = [units.get(name, "") for name in table["variable"]]
        table["description"] = [in_words(term, schema.step_hours) for term in table.itertuples()]
        table = table[COLUMNS + ["low", "high", "points"] * self.is_card]
        if not self.is_linear:
            table["concept_bias"] = [concept.bias for concept in owners]
        if not self.is_linear and self.risk_bias is not None:
            table["concept_weight"] = [concept.weight for concept in owners]
        return table if self.risk_bias is None else table.assign(risk_bias=self.risk_bias)

    def sparse(self) -> SparseModel:
        """Returns the weights as arrays, with one row of the kernel for each of its `terms`."""
        assert self.risk_bias is not None
        concepts = [*self.concepts, *[Concept("", (), weight=0.0)] * self.empty_concepts]
        columns = [at for at, concept in enumerate(concepts) for _ in concept.terms]
        kernel = np.eye(len(concepts))[columns] * [[term.weight] for term in self.terms]
        bias = np.array([concept.bias for concept in concepts])
        readout = Readout(np.array([concept.weight for concept in concepts]), self.risk_bias)
        return SparseModel(kernel, bias, readout, squashed=not self.is_linear)

    def calibrated(self, slope: float, intercept: float) -> "TermModel":
        """Returns the model whose logit is `slope · logit + intercept`."""
        assert self.risk_bias is not None

        def scaled(concept: Concept) -> Concept:
            if not self.is_linear:
                return replace(concept, weight=slope * concept.weight)
            terms = tuple(replace(term, weight=slope * term.weight) for term in concept.terms)
            return replace(concept, terms=terms)

        concepts = tuple(map(scaled, self.concepts))
        return replace(self, concepts=concepts, risk_bias=slope * self.risk_bias + intercept)
