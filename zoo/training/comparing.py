"""Scoring the comparators of `--compare` beside a model, on the same test cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clinzoo.comparators.bedside import bedside_points
from clinzoo.comparators.choice import Kind
from clinzoo.comparators.clock import clock_risks, clock_table
from clinzoo.comparators.columns import column_named, column_values
from clinzoo.comparators.trees import Summaries, Trees
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.alert_policy import AlertPolicy
from clinzoo.evaluation.comparison import Answers
from clinzoo.evaluation.paired import Score, paired_table
from clinzoo.evaluation.ward import caught_curve
from clinzoo.runtime.progress import stage
from clinzoo.settings import Settings
from clinzoo.settings.terms import SEARCHES
from clinzoo.training.plan import Plan

MODEL = "this model"


class Compared(NamedTuple):
    """By comparator, its `note` and any `threshold` for config.json; and tables by file stem."""

    records: dict[str, dict[str, Any]]
    tables: dict[str, pd.DataFrame]


@dataclass
class Comparators:
    """Some comparators, and what is needed to score cases with them.

    Attributes:
        kinds: By name, what each is.
        settings: Those of the model.
        plan: How the model was trained. Only trees need it.
        clock: For whole stays, the rates by the time since admission.
        thresholds: By name, the alert thresholds that were set on the validation split.
    """

    kinds: Mapping[str, Kind]
    settings: Settings
    plan: Plan | None
    clock: pd.DataFrame | None = None
    thresholds: dict[str, float] = field(default_factory=dict)

    def beside(self, tested: Answers, as_read: Cohort) -> Compared:
        """Compares them with a model. `as_read` has its cases with all the data's columns."""
        if not self.kinds:
            return Compared({}, {})
        cohort, outputs, _ = tested
        scores = {MODEL: Score(outputs["risk"], True, outputs.get("alert"))}
        records: dict[str, dict[str, Any]] = {}
        for name in self.kinds:
            score, note = self.scored(name, cohort, as_read)
            threshold = self.thresholds.get(name)
            scores[name] = score._replace(
                alert=None if threshold is None else score.values >= threshold
            )
            records[name] = {"note": note, "threshold": threshold}
        policy = AlertPolicy.of(self.settings) if isinstance(cohort, WholeStays) else None
        tables = {"comparators": paired_table(scores, cohort, self.settings.seed, policy)}
        for name in tables["comparators"].query("figure == 'AUROC' and value < 0.5")["run"]:
            if self.kinds.get(name) == "column":
                records[name]["note"] += " If a lower one is, give it with the opposite sign."
        if policy and isinstance(cohort, WholeStays):
            curves = {n: caught_curve(cohort, scores[n].values, policy) for n in self.kinds}
            tables["comparator_alerts"] = pd.concat(curves, names=["run"]).reset_index("run")
        return Compared(records, tables)

    def scored(self, name: str, cohort: Cohort, as_read: Cohort) -> tuple[Score, str]:
        """Returns a comparator's score, and a sentence on how it was made."""
        kind = self.kinds[name]
        if kind == "trees":
            trees, offset = self._trees
            note = (
                f"{trees.rounds} rounds of boosted trees on summaries of the same inputs, fitted "
                f"to the {trees.cases:,} cases that this run was fitted to."
            )
            return Score(trees.risks(cohort, offset), is_risk=True), note
        if kind == "clock":
            assert self.clock is not None and isinstance(cohort, WholeStays)
            note = "the training rate by the time since admission. It reads no measurement."
            return Score(clock_risks(self.clock, cohort), is_risk=True), note
        if kind == "bedside":
            points = bedside_points(name, as_read)
            missing = f" Missing, and scored as 0: {', '.join(points.missing)}."
            note = f"from the latest {', '.join(points.read)}.{missing * bool(points.missing)}"
            return Score(points.values), note
        values = column_values(as_read, column_named(name, as_read) or name)
        note = "a column of the data."
        if column_named(name, cohort):
            note += " It is also an input of the model."
        if lacking := int(np.isnan(values).sum()):
            note += f" It lacks {lacking:,} test values, which its AUROC and AUPRC leave out."
        return Score(values), f"{note} A higher value counts as riskier."

    @cached_property
    def _trees(self) -> tuple[Trees, float]:
        """The fitted trees, and what corrects their log-odds for the sampling of steps."""
        plan, settings = self.plan, self.settings
        assert plan
        train, validation = plan.fitted_cases()
        summaries = Summaries(plan.schema, settings.forbid, settings.habits is not False)
        refit = settings.recipe in SEARCHES and settings.use_validation
        with stage("Fitting boosted trees to compare with"):
            trees = Trees(summaries, train, validation, refit, settings.seed)
        return trees, plan.sampling.offset if plan.sampling else 0.0


def compared_in_training(plan: Plan, tested: Answers) -> Compared:
    """Fits what the comparators need without the test split, and compares on that."""
    comparators = Comparators(plan.comparators(), plan.settings, plan)
    if not comparators.kinds:
        return Compared({}, {})
    train, validation = plan.splits.train, plan.splits.validation
    if isinstance(train, WholeStays) and isinstance(validation, WholeStays):
        comparators.clock, as_read = clock_table(train), plan.as_read("validation")
        for name in comparators.kinds:
            score, _ = comparators.scored(name, validation, as_read)
            threshold = AlertPolicy.of(plan.settings).threshold(validation, score.values)
            comparators.thresholds[name] = threshold
    records, tables = comparators.beside(tested, plan.as_read("test"))
    clock = {} if comparators.clock is None else {"clock": comparators.clock}
    return Compared(records, tables | clock)
