from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clinzoo
from clinzoo.scripts.main import COMMANDS

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def command(python, tmp_path):
    return lambda line: python(SCRIPTS / f"{line.split()[0]}.py", *line.split()[1:], cwd=tmp_path)


def test_prepare_train_predict(command, small, tmp_path):
    clinzoo.save_data(small, tmp_path / "small.npz")
    assert "400 simulated cases" in command("prepare --data small.npz --out data.npz").stdout
    done = command("train --model cbm --data data.npz --terms 6")
    assert done.returncode == 0, done.stderr
    for part in ("Test AUROC", "95% interval", "over the last", "runs/001-cbm", "simulated data"):
        assert part in done.stdout
    progress = (
        "Selecting",
        "Scoring",
        "Saving",
        "Warning: The test split",
    )
    assert [line for line in done.stderr.splitlines() if not line.startswith(progress)] == []

    done = command("predict runs/001-cbm --data data.npz --out risks.csv")
    assert done.stderr == "Predicting 400 cases\n"
    expected = clinzoo.load_run(tmp_path / "runs/001-cbm").predictions
    risks = pd.read_csv(tmp_path / "risks.csv", index_col="id").loc[expected["id"], "risk"]
    np.testing.assert_allclose(risks, expected["risk"], atol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --model cmb", "Did you mean 'cbm'"),
        ("train --model cbm --epochs 0", "--epochs is 0"),
        ("train --model cbm --data physionet2012:nowhere", "nowhere does not exist"),
        ("train --model cbm --data physionet2012:cut.tar.gz", "cut off"),
        ("train --model cbm --data physionet2012:empty", "no cases"),
        ("train --model cbm --data cut.tar.gz", "physionet2012:cut.tar.gz"),
        ("train --model cbm --data one.npz", "one class only"),
        ("train --model cbm --data none.npz", "no cases"),
        ("train --model cbm --out run", "--overwrite"),
        ("train --model cbm --out one.npz/run", "Check the path"),
        ("predict empty --data one.npz --out a.csv", "is not a run"),
        ("predict run --data renamed.npz --out a.csv", "lacks 'dbp'"),
        ("predict run --data one.npz --out one.npz", "--overwrite"),
        ("train --model cbm --forbid urin", "Did you mean 'urine'"),
        ("train --model cbm --recipe paper --raises-risk age", "cannot be used with the recipe"),
        ("explain run --case nobody --data one.npz", "no case 'nobody'"),
        ("edit run --concepts cut.tar.gz --out run/new", "stays as it is"),
        ("evaluate run --data renamed.npz", "lacks 'dbp'"),
        ("sweep --model cbm --search term=1,2", "Did you mean 'terms'"),
        ("sweep --model cbm --folds 1", "at least 2"),
        ("prepare --data simulated-icu --out a.csv", "must end in .npz"),
    ],
)
def test_bad_input_ends_with_one_message(
    command_here, capsys, trained, small, tmp_path, line, message
):
    (tmp_path / "run").symlink_to(trained("cbm").folder)
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.tar.gz").write_bytes(b"\x1f\x8b\x08\x00")
    clinzoo.save_data(small.take(small.label == 0), tmp_path / "one.npz")
    clinzoo.save_data(small.take(slice(0)), tmp_path / "none.npz")
    clinzoo.save_data(
        replace(small, variables=["x", *small.variables[1:]]), tmp_path / "renamed.npz"
    )
    before = set(tmp_path.iterdir())
    with pytest.raises(SystemExit) as ended:
        command_here(*line.split())
    said = capsys.readouterr().err
    assert (ended.value.code, said.count("Error")) == (2, 1), said
    assert message in said
    assert "Traceback" not in said
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("line", "code"),
    [
        *((f"{name} --help", 0) for name in COMMANDS),
        ("train --model cbm --epoks 3", 2),
        ("train --model nonesuch", 2),
        ("prepare --data simulated-icu --out a.npz", 0),
    ],
)
def test_quick_answers_import_no_tensorflow(python, tmp_path, line, code):
    script = "from clinzoo.scripts.main import main; main()"
    done = python("-X", "importtime", "-c", script, *line.split(), cwd=tmp_path)
    assert done.returncode == code
    assert "tyro" in done.stderr
    assert "tensorflow" not in done.stderr and "keras" not in done.stderr


def test_the_benchmark_compares_with_lightgbm(command, small, tmp_path):
    clinzoo.save_data(small, tmp_path / "data.npz")
    done = command("benchmark --data data.npz --models cbm --terms 4 --repeats 2 --workers 0")
    shown = [line.split()[0] for line in done.stdout.splitlines() if "±" in line]
    assert shown == ["lightgbm", "cbm"], done.stderr
