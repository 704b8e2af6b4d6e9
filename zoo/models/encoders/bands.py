"""Whether each line that a points card could have is high, for a `fit` of your own."""

import keras
import numpy as np

from clinzoo.concepts.card_steps import every_line, every_step
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.term_model import Term
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.layers.seeds import Seeds
from clinzoo.models.card import band_layers, line_values
from clinzoo.settings.terms import CardSettings


def bands(train: Cohort, settings: CardSettings, seeds: Seeds) -> keras.Model:
    """Gives 1 or 0 for each category, and for each line's being at or above each round value."""
    schema = Schema.of(train)
    lines = every_line(schema)
    lines = lines[~np.isin(lines["variable"], Constraints.of(settings, schema).forbidden)]
    steps = every_step(lines, line_values(lines, schema, train), schema).query("side >= 0")
    rows = steps.rename(columns={"threshold": "low"}).to_dict("records")
    inputs, is_inside = band_layers([*map(Term.of, rows)], schema)
    return keras.Model(inputs, {"encoding": is_inside}, name="encoder")
