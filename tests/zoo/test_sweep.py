import os
import signal
import threading
import time
from dataclasses import replace

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import clinzoo
from clinzoo import InputError
from clinzoo.architecture import Architecture
from clinzoo.settings import Settings
from clinzoo.studies import workers
from clinzoo.studies.space import Dimension
from clinzoo.studies.trial import Stored, Trial
from clinzoo.studies.tuner import Tuner
from clinzoo.training import keys

QUICK = {"teacher_share": 0, "swap_rounds": 0, "tune_epochs": 0, "concepts": 2}
SEARCH = {"search": ["terms=2:12", "refit_ridge=1:50:log"], "trials": 3, "repeats": 1, **QUICK}


@pytest.fixture(scope="module")
def cohort(small):
    columns = [small.variables.index(name) for name in ("urine", "GCS", "map", "hr")]
    return replace(
        small, series=small.series[..., columns], variables=["urine", "GCS", "map", "hr"]
    )


@pytest.fixture(scope="module")
def serial(cohort, tmp_path_factory):
    return clinzoo.sweep("cbm", cohort, out=tmp_path_factory.mktemp("sweep"), workers=0, **SEARCH)


def kill_after_a_trial(folder, victim):
    def wait():
        deadline = time.monotonic() + 120
        while not list(folder.glob("trials/*.json")) and time.monotonic() < deadline:
            time.sleep(0.02)
        os.kill(victim(), signal.SIGKILL)

    (thread := threading.Thread(target=wait, daemon=True)).start()
    return thread


def assert_same(sweep, other):
    pd.testing.assert_frame_equal(sweep.candidates, other.candidates, atol=1e-6)
    pd.testing.assert_frame_equal(sweep.results, other.results, atol=1e-5)


def test_the_best_candidate_wins_and_each_is_in_hparams(serial):
    assert len(serial.candidates) == 4 and serial.candidates["auroc"].is_monotonic_decreasing
    assert serial.best == serial.candidates.iloc[0][["terms", "refit_ridge"]].dropna().to_dict()
    assert serial.results.set_index("figure").loc["auroc", "mean"] > 0.65
    tags = EventAccumulator(str(serial.folder / "logs/candidate_2")).Reload().Tags()["tensors"]
    assert {"validation/auroc", "_hparams_/session_start_info"} <= {*tags}
    assert not (serial.folder / "data").exists()


def test_the_test_labels_play_no_part_in_the_search(cohort, tmp_path):
    train, test = cohort.take(slice(300)), cohort.take(slice(300, None))
    first, second = (
        clinzoo.sweep(
            "cbm",
            train,
            test_data=replace(test, label=label),
            out=tmp_path / str(at),
            workers=0,
            search=["terms=2,6"],
            repeats=1,
            **QUICK,
        )
        for at, label in enumerate((test.label, 1 - test.label))
    )
    pd.testing.assert_frame_equal(first.candidates, second.candidates)
    assert first.results["mean"][0] == pytest.approx(1 - second.results["mean"][0])


def test_a_dask_cluster_gives_the_same_even_if_a_worker_dies(serial, cohort, tmp_path):
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        pid = min(client.run(os.getpid).values())
        killer = kill_after_a_trial(tmp_path / "sweep", lambda: pid)
        client.write_scheduler_file(file := str(tmp_path / "scheduler.json"))
        found = clinzoo.sweep("cbm", cohort, out=tmp_path / "sweep", scheduler=file, **SEARCH)
        killer.join()
        assert not psutil.pid_exists(pid)
        by_address = {"out": tmp_path / "sweep", "scheduler": cluster.scheduler_address}
        assert_same(clinzoo.sweep("cbm", cohort, **by_address, **SEARCH), found)
    assert_same(found, serial)


def test_a_local_worker_that_dies_is_replaced(serial, cohort, tmp_path, caplog):
    def worker():
        return next(
            p.pid for p in psutil.Process().children() if "popen_loky" in " ".join(p.cmdline())
        )

    kill_after_a_trial(tmp_path, worker)
    assert_same(clinzoo.sweep("cbm", cohort, out=tmp_path, workers=1, **SEARCH), serial)
    assert "A worker died" in caplog.text


def test_a_sweep_resumes_without_repeating_a_trial(serial, cohort, tmp_path, monkeypatch):
    def counted(trial, threads):
        ran.append(trial.key)
        if len(ran) == 3:
            raise KeyboardInterrupt
        return real(trial, threads)

    real, ran = workers.run_trial, []
    monkeypatch.setattr(workers, "run_trial", counted)
    with pytest.raises(KeyboardInterrupt):
        clinzoo.sweep("cbm", cohort, out=tmp_path, workers=0, **SEARCH)
    assert_same(clinzoo.sweep("cbm", cohort, out=tmp_path, workers=0, **SEARCH), serial)
    assert len(ran) == len(set(ran)) + 1
    with pytest.raises(InputError, match="other --seed"):
        clinzoo.sweep("cbm", cohort, out=tmp_path, workers=0, seed=1, **SEARCH)


def test_a_failing_candidate_is_named_and_the_rest_go_on(cohort, eagerly, tmp_path):
    search = {"search": ["l2=0.001,1e38"], "repeats": 1, "epochs": 1, "units": 2}
    found = clinzoo.sweep(
        "lstm", replace(cohort, series=cohort.series[:, -2:]), out=tmp_path, workers=0, **search
    )
    assert found.candidates["error"].str.contains("diverged").tolist() == [False, False, True]


def test_a_stored_trial_is_not_reused_once_its_grouping_or_the_code_has_changed(
    tmp_path, monkeypatch
):
    def key():
        return Trial(Stored(tmp_path / "data.npz"), "cbm", Settings(grouping=groups)).key

    (groups := tmp_path / "groups.csv").write_text("variable,concept\nurine,renal\n")
    (package := tmp_path / "clinzoo/settings").mkdir(parents=True)
    (package / "terms.py").write_text("concepts = 4")
    monkeypatch.setattr(keys, "_PACKAGE", package.parent)
    monkeypatch.setattr(keys, "_code", keys._code.__wrapped__)
    first = key()
    assert key() == first
    groups.write_text("variable,concept\nurine,kidney\n")
    second = key()
    (package / "terms.py").write_text("concepts = 5")
    assert len({first, second, key()}) == 3


def proposals(texts, trials, score, seed=0):
    settings = (architecture := Architecture("lstm", "lstm", "risk")).completed(Settings(seed=seed))
    tuner = Tuner(
        [Dimension.parse(t, settings, architecture) for t in texts], trials, False, settings
    )
    found = []
    while batch := tuner.next_batch():
        for choice in batch:
            tuner.tell(choice, [score(choice)])
        found += batch
    return found


def test_a_short_search_follows_the_scores():
    def last_dropouts(sign):
        searches = (
            proposals(["dropout=0:0.9"], 10, lambda c: sign * c["dropout"], s) for s in range(5)
        )
        return pd.Series([choice["dropout"] for found in searches for choice in found[-4:]])

    assert last_dropouts(1).mean() > last_dropouts(-1).mean() + 0.2


def test_a_search_repeats_no_candidate():
    found = proposals(["units=8,16,32,96", "dropout=0,0.25,0.5"], 11, lambda c: c["units"])
    assert len({tuple(choice.values()) for choice in found} - {(96, 0.5)}) == 11
    assert sorted(c["units"] for c in proposals(["units=2:4"], 9, lambda c: 0.5)) == [2, 3, 4]
