"""The encoders under the heads."""

import json
from itertools import product

import keras
import numpy as np
import pytest

from clinzoo import InputError
from clinzoo.inputs import apply
from clinzoo.registry import ENCODERS, HEADS, MODELS
from clinzoo.training.plan import make_plan

QUICK = {
    **{"epochs": 1, "units": 4, "batch_size": 512, "check_folds": 0},
    **{"recipe": "search", "terms": 4, "teacher_share": 0, "swap_rounds": 0, "tune_epochs": 0},
}
# Under a head, these do nothing that "lstm" or "summaries" does not. So they meet fewer.
PAIRS = [
    (encoder, head)
    for encoder, head in product(ENCODERS, HEADS)
    if encoder not in ("grud", "card") or head in ("risk", "classes", "combine")
]
if keras.backend.backend() != "tensorflow":  # There, each encoder and each head once is enough.
    PAIRS = [(encoder, head) for encoder, head in PAIRS if encoder == "mlp" or head == "risk"]

pytestmark = pytest.mark.usefixtures("eager_module")


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_it_trains_saves_and_reloads_or_is_refused(encoder, head, tiny, request, tmp_path):
    model = next(n for n, m in MODELS.items() if head in m.heads and m.encoder is None)
    cohort = tiny(ENCODERS[encoder].reads, 3 if head == "classes" else 2)
    settings = QUICK | ({"recipe": "card"} if encoder == "card" else {})
    if encoder == "pretrained":
        settings |= {"backbone": request.getfixturevalue("backbone"), "fine_tune": head == "risk"}
    if head == "classes" and ENCODERS[encoder].binary:
        with pytest.raises(InputError, match="Use --model classifier --encoder lstm"):
            make_plan(model, encoder, cohort, None, False, settings)
        return
    plan = make_plan(model, encoder, cohort, None, False, settings)
    assert plan.architecture.head == head
    job = plan.job(validate=False)
    fitted = job.fit()
    fitted.model.for_serving().save(tmp_path / "model.keras")
    before = apply(fitted.model.for_serving(), plan.splits.test)
    after = apply(keras.saving.load_model(tmp_path / "model.keras"), plan.splits.test)
    assert set(before) >= set(fitted.model.served) - {"risk", "probabilities"}
    np.testing.assert_equal(after, before)
    assert json.dumps(fitted.score(job, plan.splits.test), allow_nan=False)
