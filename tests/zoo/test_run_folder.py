import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import clinzoo
from clinzoo import InputError
from clinzoo.runs.files import read_csv, write_csv
from clinzoo.runs.folder import new_folder, next_folder


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained("cbm").folder, tmp_path / "run")


def test_a_failed_overwrite_keeps_the_old_run(copy):
    with pytest.raises(RuntimeError), new_folder(copy, overwrite=True):
        raise RuntimeError
    assert list(copy.parent.iterdir()) == [copy]
    assert clinzoo.load_run(copy).config["model"] == "cbm"


def test_overwrite_replaces_a_run_and_nothing_else(copy):
    with new_folder(copy, overwrite=True) as draft:
        (draft / "notes.txt").touch()
    assert [path.name for path in copy.parent.rglob("*")] == ["run", "notes.txt"]
    with pytest.raises(InputError, match="not a clinzoo run"), new_folder(copy, overwrite=True):
        pass


def test_two_runs_that_race_for_a_folder_are_both_kept(trained, tmp_path):
    with pytest.raises(InputError, match="This run is in"), new_folder(tmp_path / "run", False):
        shutil.copytree(trained("cbm").folder, tmp_path / "run")
    assert len(list(tmp_path.iterdir())) == 2


def test_folders_are_numbered_past_unfinished_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert next_folder("cbm").as_posix() == "runs/001-cbm"
    (tmp_path / "runs/007-lstm.partial-00000000").mkdir(parents=True)
    assert next_folder("cbm").as_posix() == "runs/008-cbm"


def test_a_newer_format_and_a_damaged_model_are_refused(copy):
    (copy / "model.keras").write_text("cut")
    with pytest.raises(InputError, match="damaged"):
        _ = clinzoo.load_run(copy).model
    (copy / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        clinzoo.load_run(copy)


@given(st.lists(st.text("'=+-@1.0NA a,\"", min_size=1).filter(str.strip), min_size=1))
def test_text_survives_a_csv_and_is_never_a_formula(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    write_csv(pd.DataFrame({"id": ids, "risk": -1.5}), path)
    assert read_csv(path)["id"].tolist() == ids
    stored = pd.read_csv(path, dtype=str, keep_default_na=False)["id"]
    assert not stored.str.match(r"[=@]|[-+].*[^0-9.]").any()


def test_users_names_stay_text(small, tmp_path):
    names = [f"=CMD({name})<script>|" for name in small.variables]
    cohort = replace(small, variables=names)
    run = clinzoo.train(
        "logistic", cohort, out=tmp_path / "run", epochs=1, terms=3, penalty="horseshoe"
    )
    page = (run.folder / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert ",'=CMD(" in (run.folder / "concepts.csv").read_text()
    assert set(run.concepts["variable"]) <= {*names, *small.static_names}


def test_tensorboard_has_every_panel(trained):
    def tags(name):
        return (
            EventAccumulator(str(trained("cbm").folder / "logs" / name)).Reload().Tags()["tensors"]
        )

    losses = {"loss/total", "loss/cross_entropy", "loss/l1", "loss/cosine", "auroc"}
    assert set(tags("validation")) >= losses | {"auroc_by_terms/greedy", "auroc_by_terms/weight"}
    assert set(tags("train")) >= losses | {
        *("window_hours/urine mean", "threshold/map share_below"),
        *("weights/bottleneck/kernel", "concept_similarity/1 and 2"),
    }
    assert set(tags("")) >= {"concepts", "final/test_auroc", "_hparams_/session_start_info"}
