"""Nothing is lost, and nothing unfinished looks finished."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import clinzoo
from clinzoo.training.checkpoint import Checkpoint

TRAIN = [sys.executable, Path(__file__).parents[2] / "scripts/train.py", "--model", "classifier"]


def test_a_killed_run_resumes_and_ends_like_a_whole_one(tmp_path, monkeypatch, caplog):
    line = [*TRAIN, "--learning-rate", "0.001", "--epochs", "30", "--patience", "30"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("runs/*/checkpoints/c*.npz")):
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    (draft,) = (tmp_path / "runs").iterdir()
    with pytest.raises(clinzoo.InputError, match="did not finish"):
        clinzoo.load_run(draft)

    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "clinzoo")
    resumed, whole = (
        clinzoo.train("classifier", learning_rate=0.001, epochs=30, patience=30) for _ in range(2)
    )
    assert caplog.text.count("Resuming classifier after epoch") == 1
    assert sorted(p.name for p in (tmp_path / "runs").iterdir()) == [
        "001-classifier",
        "002-classifier",
    ]
    assert resumed.table("history")["epoch"].tolist() == list(range(1, 31))
    assert resumed.metrics["test"]["auroc"] == pytest.approx(
        whole.metrics["test"]["auroc"], abs=0.005
    )


def test_ctrl_c_keeps_the_finished_epochs(small, tmp_path, monkeypatch):
    def interrupted(self, epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt
        real(self, epoch, logs)

    real, settings = Checkpoint.on_epoch_end, {"out": tmp_path / "run", "epochs": 3, "units": 2}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "on_epoch_end", interrupted)
        clinzoo.train("lstm", small, **settings)
    seen = []
    monkeypatch.setattr(
        Checkpoint, "on_epoch_end", lambda c, e, logs: (seen.append(e), real(c, e, logs))
    )
    assert len(clinzoo.train("lstm", small, **settings).table("history")) == 3
    assert seen == [2]


def test_a_full_disk_ends_with_one_message(tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    line = [*TRAIN, "--epochs", "2", "--out", "run"]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(
        line, cwd=tmp_path, env=environment, capture_output=True, text=True, preexec_fn=no_room
    )
    assert (done.returncode, done.stderr.count("Error")) == (2, 1), done.stderr
    assert "free space" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()
