import json
import re
import shutil

import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import (
    api_pb2,
    backend_context,
    get_experiment,
    list_session_groups,
)

import clinzoo
from clinzoo import InputError
from clinzoo.runs.files import read_csv, write_csv
from clinzoo.runs.folder import new_folder, next_folder

pytestmark = pytest.mark.usefixtures("without_saved_models")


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


def test_tensorboard_has_every_panel(trained):
    def tags(model, name):
        events = EventAccumulator(str(trained(model).folder / "logs" / name)).Reload()
        return set(events.Tags()["tensors"])

    shared = {"loss/total", "loss/cross_entropy", "auroc"}
    trial = {"auroc", "auroc_by_terms/greedy", "auroc_by_terms/weight"}
    assert tags("cbm", "validation") == {f"trial_fit/{tag}" for tag in trial}
    assert "trial_fit/auroc_by_terms/greedy" in tags("cbm", "train")
    assert tags("cbm", "train") >= shared | {"loss/ridge", "loss/correlation", "weights/terms"}
    groups = {tag.split("/")[0] for tag in tags("cbm", "train")}
    assert groups >= {"window_hours", "threshold", "concept_similarity"}
    assert tags("cbm", "") >= {"concepts", "final/test_auroc", "_hparams_/session_start_info"}
    assert tags("logistic", "validation") >= shared | {"loss/lasso", "auroc_by_terms/greedy"}


@pytest.mark.parametrize("model", ["cbm", "logistic"])
def test_tensorboard_follows_the_terms_of_the_saved_model_and_no_others(trained, model):
    run = trained(model)
    events = EventAccumulator(str(run.folder / "logs/train"), {"tensors": 0}).Reload()
    for column in ("window_hours", "threshold"):
        curves = {
            tag: [float(tf.make_ndarray(event.tensor_proto)) for event in events.Tensors(tag)]
            for tag in events.Tags()["tensors"]
            if tag.startswith(f"{column}/")
        }
        logged = [
            (re.sub(r"^\w+/| \(\d+\)$", "", tag), f"{c[-1]:.5g}") for tag, c in curves.items()
        ]
        terms = run.concepts.dropna(subset=column)
        saved = zip(
            terms["variable"] + " " + terms["summary"],
            terms[column].map("{:.5g}".format),
            strict=True,
        )
        assert sorted(logged) == sorted(saved)
        assert any(len(set(curve)) > 3 for curve in curves.values())  # Gradient descent moved it.


def test_hparams_has_every_runs_columns_and_can_filter_them(trained):
    logs = EventMultiplexer({name: str(trained(name).folder / "logs") for name in ("cbm", "lstm")})
    logs.Reload()
    provider = MultiplexerDataProvider(logs, "runs")
    context = backend_context.Context(TBContext(data_provider=provider))
    request = api_pb2.GetExperimentRequest()
    experiment = get_experiment.Handler(RequestContext(), context, "", request).run()
    types = {column.name: column.type for column in experiment.hparam_infos}
    assert {"model", "concepts", "units", "forbid"} <= types.keys() and all(types.values())

    query = api_pb2.ListSessionGroupsRequest(slice_size=9, allowed_statuses=api_pb2.Status.values())
    query.col_params.add(hparam="model").filter_discrete.append("lstm")
    (row,) = list_session_groups.Handler(RequestContext(), context, "", query).run().session_groups
    assert row.hparams["units"].number_value == 96
    figures = {value.name.tag: value.value for value in row.metric_values}
    assert figures["final/test_auroc"] == pytest.approx(trained("lstm").metrics["test"]["auroc"])


def test_a_diverged_loss_ends_with_a_message_and_no_run(tiny, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        clinzoo.train("classifier", tiny("a table"), out=tmp_path / "run", units=2, l2=1e38)
    assert not list(tmp_path.iterdir())
