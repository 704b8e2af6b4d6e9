"""report.html: one file, which loads nothing and holds no case's data unless asked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from clinzoo.concepts.vocabulary import HABITS, SHARP, STATIC_SUMMARIES
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.comparison import Answers
from clinzoo.evaluation.curves import ranking_curves, risk_curves
from clinzoo.evaluation.subgroups import subgroup_table
from clinzoo.registry import Architecture
from clinzoo.report import tables as rows
from clinzoo.report import wording
from clinzoo.report.plots import figures

Tables = Mapping[str, pd.DataFrame]


def render(template: str, **values: Any) -> str:
    """Fills a template. Text is escaped, so that a user's names stay text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(template).render(**values)


def make_report(
    config: Mapping[str, Any],
    schema: Schema,
    metrics: Mapping[str, Any],
    tables: Tables,
    test: Answers,
) -> tuple[str, Tables]:
    """Returns the page for a run's files, and the further tables that it shows, by file stem."""
    figures_of_test, further = metrics["test"], _evidence(test, metrics["test"], config["seed"])
    tables = {**tables, **further}
    architecture = Architecture(config["model"], config["encoder"], config["head"])
    recipe = config["settings"]["recipe"]
    in_use = {k: v for k, v in config["settings"].items() if not architecture.ignores(k, recipe)}
    others = wording.text_tables(
        figures_of_test, {k: v for k, v in tables.items() if k != "concepts"}
    )
    shown = {
        "comparison": rows.comparison_rows,
        "thresholds": rows.threshold_rows,
        "subgroups": rows.subgroup_rows,
        "flow": rows.flow_rows,
        "shift": rows.shifted_rows,
    }
    cases = None
    if count := config["settings"]["report_cases"]:
        listed = tables["predictions"]
        by = next((c for c in ("defer_score", "uncertainty", "risk") if c in listed), None)
        cases = rows.frame_rows(listed.nlargest(count, by) if by else listed.head(count))
    page = render(
        "report.html",
        config=config,
        title=wording.TITLES[config["model"]],
        hours=schema.steps * schema.step_hours,
        test=figures_of_test,
        headline=wording.headline(figures_of_test),
        notes=[wording.promise(config), wording.data_note(config)],
        cautions=wording.cautions(figures_of_test),
        method=wording.method(config),
        concepts=_concepts(tables["concepts"], schema) if "concepts" in tables else [],
        is_gradual="concepts" in tables and (tables["concepts"]["softness"] > 2 * SHARP).any(),
        results=[wording.metric_rows(metrics), *others.values()],
        figures=figures(figures_of_test, tables),
        tables={stem: make(tables[stem]) if stem in tables else [] for stem, make in shown.items()},
        characteristics=rows.characteristic_rows(tables["shift"]),
        missingness=rows.missingness_rows(tables["shift"], tables["variables"]),
        made=rows.method_rows(config, in_use),
        cases=cases,
    )
    return page, further


def _evidence(test: Answers, metrics: Mapping[str, Any], seed: int) -> dict[str, pd.DataFrame]:
    if metrics.get("auroc") is None:
        return {}
    cohort = test.cohort.take(test.outcomes.index.to_numpy())
    labels, scores = test.outcomes[["label", "score"]].to_numpy(float).T
    tables = ranking_curves(labels, scores, cohort.patients, seed)
    if "brier" in metrics:
        tables |= risk_curves(labels, scores, cohort.patients, seed)
    return tables | {"subgroups": subgroup_table(labels, scores, cohort, seed)}


def _concepts(table: pd.DataFrame, schema: Schema) -> list[dict[str, Any]]:
    """Each concept's terms, with the share of the time line that each one reads."""
    spans = (table["window_hours"] / (schema.steps * schema.step_hours)).fillna(1)
    spans = spans.mask(table["summary"] == "latest_mask", 1 / schema.steps)
    table = table.assign(
        span=spans.mask(table["summary"].isin(STATIC_SUMMARIES), 0),
        is_habit=table["summary"].isin(HABITS),
    )
    return [
        {
            "name": name,
            "weight": terms.iloc[0].get("concept_weight"),
            "terms": terms.to_dict("records"),
        }
        for name, terms in table.groupby("concept", sort=False)
    ]
