"""report.html: one file, which loads nothing and holds no case's data unless asked."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from clinzoo.architecture import Architecture
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.comparison import Answers
from clinzoo.evaluation.curves import calibration_table, ranking_curves, risk_curves
from clinzoo.evaluation.subgroups import subgroup_table
from clinzoo.evaluation.tallies import numbered
from clinzoo.registry import MODELS
from clinzoo.report import partners, provenance, ward_wording, wording
from clinzoo.report import text_rows as rows
from clinzoo.report.card_page import card_page
from clinzoo.report.plots import figures
from clinzoo.report.ward_plots import ward_figures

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
    shown: dict[str, Callable[[pd.DataFrame], wording.Rows]] = {
        "comparison": rows.comparison_rows,
        "comparators": rows.comparison_rows,
        "thresholds": rows.threshold_rows,
        "subgroups": partial(rows.subgroup_rows, unit="steps" if schema.rolling else "cases"),
        "partner_subgroups": partners.partner_subgroup_rows,
        "flow": rows.flow_rows,
        "shift": rows.shifted_rows,
    }
    model, card = None, None
    if "points" in tables.get("concepts", ()):
        threshold = config["operating_point"]["threshold"] if schema.rolling else None
        card = card_page(tables["concepts"], schema, threshold)
    elif "concepts" in tables:
        # Only this part of a page needs Keras.
        from clinzoo.report.model_page import model_page

        model, further["curves"] = model_page(tables["concepts"], schema)
    cases = None
    if count := config["settings"]["report_cases"]:
        listed = tables["predictions"]
        by = next((c for c in ("defer_score", "uncertainty", "risk") if c in listed), None)
        cases = rows.frame_rows(listed.nlargest(count, by) if by else listed.head(count))
    page = render(
        "report.html",
        config=config,
        title=MODELS[config["model"]].title,
        hours=schema.steps * schema.step_hours,
        test=figures_of_test,
        headline=wording.headline(figures_of_test),
        accuracy=wording.accuracy_note(figures_of_test),
        notes=[wording.promise(config), provenance.data_note(config)],
        partnership=partners.partnership_note(config),
        judgement=partners.judgement_line(config),
        partners=partners.partner_rows(figures_of_test),
        outcome=provenance.outcome_note(config, schema),
        cautions=[
            *provenance.overlap_warnings(config["independence"]),
            *wording.cautions(figures_of_test),
            *ward_wording.clock_cautions(
                tables.get("comparators"), config["settings"].get("clock")
            ),
        ],
        warnings=provenance.shown_warnings(config, schema),
        method=provenance.method(config),
        model=model,
        card=card,
        results=[wording.metric_rows(metrics), *others.values()],
        figures=figures(figures_of_test, tables),
        tables={stem: make(tables[stem]) if stem in tables else [] for stem, make in shown.items()},
        characteristics=rows.characteristic_rows(tables["shift"]),
        missingness=rows.missingness_rows(tables["shift"], tables["variables"]),
        made=rows.method_rows(config, in_use),
        cases=cases,
        comparator_notes=rows.comparator_notes(config),
        ward=_ward(figures_of_test, tables, schema) if schema.rolling else None,
    )
    return page, further


def _evidence(test: Answers, metrics: Mapping[str, Any], seed: int) -> dict[str, pd.DataFrame]:
    if metrics.get("auroc") is None:
        return {}
    patients = numbered(test.cohort.patients)[test.outcomes.index.to_numpy()]
    labels, scores = test.outcomes[["label", "score"]].to_numpy(float).T
    tables = ranking_curves(labels, scores, patients, seed)
    if isinstance(test.cohort, WholeStays):
        # The other risk curves count every step as a decision. The ward's tables take their place.
        tables["calibration"] = calibration_table(labels, scores, patients, seed)
    elif "brier" in metrics:
        tables |= risk_curves(labels, scores, patients, seed)
    return tables | {"subgroups": subgroup_table(test.outcomes, test.cohort, seed)}


def _ward(test: Mapping[str, Any], tables: Tables, schema: Schema) -> dict[str, Any]:
    return {
        "step_hours": schema.step_hours,
        "figures": ward_figures(test, tables),
        "budgets": ward_wording.budget_rows(tables["alerts"]),
        "by_hour": ward_wording.by_hour_rows(tables["by_hour"]),
    }
