"""What earlier releases stored keeps opening, and what was written against them keeps working.

Nothing in format_1/ is ever changed, and api.txt only gains lines. After adding to the API, run
this file to append them.
"""

import inspect
import json
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import clinzoo
from clinzoo.datasets.registry import SOURCES
from clinzoo.registry import ENCODERS, MODELS
from clinzoo.runtime.errors import flag
from clinzoo.scripts.benchmark import BENCHMARKS
from clinzoo.scripts.main import COMMANDS
from clinzoo.training.plan import make_plan

API = Path(__file__).with_name("api.txt")
STORED = Path(__file__).with_name("format_1")

pytestmark = pytest.mark.usefixtures("without_saved_models")


def arguments(name, function):
    yield name
    for at, argument in enumerate(inspect.signature(function).parameters.values()):
        place = at if argument.kind is argument.POSITIONAL_OR_KEYWORD else "keyword"
        yield f"{name} {place} {argument.name}"


def flags(owner):
    for field in fields(owner):
        yield from flags(field.type) if is_dataclass(field.type) else [flag(field.name)]


def public_api():
    for module in (clinzoo, clinzoo.layers, clinzoo.models):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from [path] if name == "InputError" else arguments(path, item)
            for key, member in vars(item).items() if inspect.isclass(item) else ():
                if not key.startswith(("_", "set_fit_")) and key not in (
                    "build",
                    "get_config",
                    "compute_output_shape",
                ):
                    own = f"{path}.{key}"
                    yield from arguments(own, member) if inspect.isfunction(member) else [own]
    for command, module in COMMANDS.items():
        yield from (f"{command} {name}" for name in flags(module.Flags))
    for kind, names in (
        ("model", MODELS),
        ("encoder", ENCODERS),
        ("source", SOURCES),
        ("benchmark", BENCHMARKS),
    ):
        yield from (f"{kind} {name}" for name in names)


def test_the_public_api_is_pinned():
    pinned, current = set(API.read_text().splitlines()), set(public_api())
    assert not pinned - current, "A release had these."
    assert not current - pinned, f"Run {__file__} to pin these."


@pytest.mark.parametrize(("name", "data"), [("cbm", "series.npz"), ("defer", "table.npz")])
def test_a_run_and_prepared_data_of_format_1_open_whole(name, data, tmp_path):
    run, cohort = clinzoo.load_run(STORED / name), clinzoo.load_data(STORED / data)
    assert cohort.fingerprint() == run.config["data"]["fingerprint"] and cohort.origin.simulated
    stored = run.predictions.set_index("id")
    again = run.predict(cohort).set_index("id").loc[stored.index]
    assert list(again) == [*stored, "warning"]
    pd.testing.assert_frame_equal(again[stored.columns], stored, check_dtype=False, atol=1e-5)
    test = cohort.take(np.isin(cohort.ids, stored.index.to_numpy(str)))
    found = clinzoo.evaluate(run, test, out=tmp_path / "again").metrics["test"]
    accuracy = {"cbm": "accuracy", "defer": "model_accuracy"}[name]
    assert found[accuracy] == pytest.approx(run.metrics["test"][accuracy])
    for figure in ("auroc", "brier"):
        assert found[figure] == pytest.approx(run.metrics["test"][figure], abs=1e-5)


def test_its_saved_model_still_serves():
    run, cohort = clinzoo.load_run(STORED / "cbm"), clinzoo.load_data(STORED / "series.npz")
    model = tf.saved_model.load(str(run.folder / "saved_model"))
    risks = pd.Series(model.signatures["serving_default"](**cohort.inputs)["risk"], cohort.ids)
    np.testing.assert_allclose(risks[run.predictions["id"]], run.predictions["risk"], atol=1e-5)


def test_a_run_of_format_1_can_still_be_edited(tmp_path):
    run = clinzoo.load_run(STORED / "cbm")
    new = clinzoo.edit(run, run.concepts[1:], data=STORED / "series.npz", out=tmp_path / "new")
    assert set(new.concepts["description"]) == set(run.concepts["description"][1:])


@pytest.mark.parametrize(("name", "data"), [("cbm", "series.npz"), ("defer", "table.npz")])
def test_a_run_of_format_1_can_be_trained_further(name, data, tmp_path):
    old = clinzoo.load_run(STORED / name)
    new = clinzoo.train(name, STORED / data, init_from=old, out=tmp_path / "new", epochs=1)
    risks = [run.predict(STORED / data)["risk"] for run in (old, new)]
    assert 0.8 < risks[0].corr(risks[1]) < 1


def test_the_settings_of_a_run_of_format_1_still_ask_for_the_same_model():
    stored = clinzoo.load_run(STORED / "cbm").config["settings"]
    plan = make_plan("cbm", None, STORED / "series.npz", None, False, stored)
    given = {name: value for name, value in stored.items() if value is not None}
    assert given.items() <= json.loads(json.dumps(asdict(plan.settings))).items()


if __name__ == "__main__":
    lines = API.read_text().splitlines()
    API.write_text("\n".join(dict.fromkeys([*lines, *public_api()])) + "\n")
