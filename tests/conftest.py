import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import clinzoo
from clinzoo.datasets.progress import log
from clinzoo.datasets.sources.simulated_icu import simulate
from clinzoo.scripts.main import main
from clinzoo.training.plan import make_plan

ROOT = Path(__file__).parents[1]

gc.set_threshold(100_000)  # as the commands do
threadpool_limits(1)  # each core runs a worker of its own

settings.register_profile("seeded", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """Returns the path of a public data set, or skips the test."""

    def find(name):
        path = Path(os.environ.get("CLINZOO_TEST_DATA", ROOT.parent / "shared/data"), name)
        if not path.exists():
            pytest.skip(f"{name} is not in CLINZOO_TEST_DATA")
        return path

    return find


@pytest.fixture(scope="session")
def python():
    """Runs Python in a fresh process, with none of the settings that quieten TensorFlow."""

    def run(*arguments, cwd=ROOT):
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("TF", "XLA"))}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def command_here(tmp_path, monkeypatch):
    """Runs a command in this process, which spares its imports, and undoes what it sets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    level, on_term = log.level, signal.getsignal(signal.SIGTERM)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["clinzoo", *words])
        main()

    yield run
    log.setLevel(level)
    signal.signal(signal.SIGTERM, on_term)


@pytest.fixture(scope="session")
def small():
    """A simulated cohort that trains in seconds."""
    return simulate(stays=400, seed=1)


@pytest.fixture(scope="session")
def held_out():
    return simulate(stays=1000, seed=2)


@pytest.fixture(scope="session")
def trained(small, held_out, tmp_path_factory):
    """Returns a briefly trained run of a model, made once. Do not change its folder."""
    runs = {}

    def run(model):
        if model not in runs:
            out = tmp_path_factory.mktemp("runs") / model
            runs[model] = clinzoo.train(model, small, test_data=held_out, out=out, epochs=4)
        return runs[model]

    return run


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """The run of `make train`."""
    return clinzoo.train("cbm", out=tmp_path_factory.mktemp("runs") / "planted")


@pytest.fixture(scope="session")
def scores():
    """Trains without a run folder, and returns the test metrics."""
    from clinzoo.studies.scoring import scores

    def run(model, data, test=None, **settings):
        return scores(make_plan(model, None, data, test, False, settings), validate=False)["test"]

    return run


@pytest.fixture
def cohort_of():
    """Makes a tiny cohort of random numbers, with any field replaced."""

    def make(cases=12, **fields):
        random = np.random.default_rng(0)
        defaults = {
            "ids": [f"c{i}" for i in range(cases)],
            "series": random.normal(size=(cases, 3, 2)),
            "static": random.normal(size=(cases, 1)),
            "label": np.arange(cases) % 2,
            "variables": ["hr", "temp"],
            "static_names": ["age"],
        }
        return clinzoo.Cohort(**defaults | fields)

    return make
