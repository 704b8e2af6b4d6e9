"""report.html: one file, which loads nothing and holds no case's data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from clinzoo.report.plots import figures
from clinzoo.report.wording import (
    cautions,
    concept_groups,
    data_note,
    headline,
    metric_rows,
    promise,
    text_tables,
)


def render_page(
    config: Mapping[str, Any], metrics: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> str:
    """Returns the page for a run's config.json, metrics.json and CSV files."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("report.html").render(
        config=config,
        headline=headline(metrics["test"]),
        data_note=data_note(config),
        promise=promise(config),
        cautions=cautions(metrics["test"]),
        results=[
            metric_rows(metrics),
            *(
                rows
                for name, rows in text_tables(metrics["test"], tables).items()
                if name != "concepts"
            ),
        ],
        groups=concept_groups(tables["concepts"]) if "concepts" in tables else [],
        figures=figures(metrics["test"], tables),
        flow=tables["flow"].to_dict("records"),
        variables=tables["variables"].to_dict("records"),
    )
