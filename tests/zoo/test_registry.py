"""Every encoder under every head."""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest

from clinzoo import InputError
from clinzoo.datasets.sources import simulated_expert, simulated_images
from clinzoo.inputs import apply
from clinzoo.registry import ENCODERS, HEADS, MODELS
from clinzoo.training.fitting import fit
from clinzoo.training.plan import make_plan

QUICK = {
    **{"epochs": 1, "units": 4, "batch_size": 512},
    **{"recipe": "search", "terms": 4, "teacher_share": 0, "swap_rounds": 0},
}


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A tiny untrained preset, in keras-hub's own format."""
    import keras_hub

    folder = str(tmp_path_factory.mktemp("preset"))
    keras_hub.models.VGGBackbone([1], [4]).save_to_preset(folder)
    keras_hub.layers.VGGImageConverter(scale=1 / 255).save_to_preset(folder)
    return folder


@pytest.fixture(scope="module")
def cohorts(small):
    series = small.take(slice(120))
    return {
        "time series": replace(
            series, series=series.series[:, -4:, :3], variables=series.variables[:3]
        ),
        "a table": simulated_expert.simulate(120, 0),
        "images": simulated_images.simulate(120, 0),
    }


def with_answers(cohort, classes):
    random, label = np.random.default_rng(0), np.arange(len(cohort)) % classes
    votes = 2 * np.eye(classes)[label] + np.eye(classes)[random.integers(classes, size=len(label))]
    names = [*map(str, range(classes))]
    return replace(
        cohort,
        label=label,
        expert=label,
        votes=votes,
        adjudicated=None,
        class_names=names,
        groups={},
    )


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_it_trains_saves_and_reloads_or_is_refused(encoder, head, cohorts, request, tmp_path):
    model = next(n for n, m in MODELS.items() if head in m.heads and m.encoder is None)
    cohort = with_answers(cohorts[ENCODERS[encoder].reads], 3 if head == "classes" else 2)
    settings = dict(QUICK)
    if encoder == "pretrained":
        settings |= {"backbone": request.getfixturevalue("backbone"), "fine_tune": head == "risk"}
    if head == "classes" and ENCODERS[encoder].binary:
        with pytest.raises(InputError, match="Use --model classifier --encoder lstm"):
            make_plan(model, encoder, cohort, None, False, settings)
        return
    plan = make_plan(model, encoder, cohort, None, False, settings)
    assert plan.architecture.head == head
    fitted = fit(plan, validate=False)
    fitted.model.save(tmp_path / "model.keras")
    before = apply(fitted.model, plan.splits.test)
    after = apply(keras.saving.load_model(tmp_path / "model.keras"), plan.splits.test)
    assert set(before) >= set(fitted.head.served) - {"risk", "probabilities"}
    np.testing.assert_equal(after, before)
    assert json.dumps(fitted.score(after, plan.splits.test), allow_nan=False)
