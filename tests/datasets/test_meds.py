import duckdb
import numpy as np
import pandas as pd
import pytest

from clinzoo import InputError, load_data

START = pd.Timestamp("2020-05-01 10:00")


def write(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.from_df(table).write_parquet(str(path))


@pytest.fixture
def dataset(tmp_path):
    """Another hospital's codes, with no stay ids and no file of splits."""
    for subject, split, dose in ((1, "train", 8), (2, "held_out", None), (3, "train", -1)):
        events = [
            ("SEX//female", None, None),
            ("MEDS_BIRTH", -24 * 365 * 50, None),
            ("UNIT_IN//A", 0, None),
            ("VITAL//pulse;'//bpm", 1.5, 70 + subject),
            ("VITAL//pulse;'2", 2, 999),
            ("VITAL//pulse;'", 6, 150),
            ("UNIT_OUT", 30, None),
            *([("DRUG//norepinephrine", dose, 0.1)] if dose else []),
        ]
        table = pd.DataFrame(events, columns=["code", "time", "numeric_value"]).assign(
            subject_id=subject
        )
        table["time"] = START + pd.to_timedelta(table["time"], "h")
        write(tmp_path / f"data/{split}/{subject}.parquet", table)
    (tmp_path / "codes.csv").write_text(
        "variable,code\nhr,VITAL//pulse;'\nvasopressor,DRUG//norepinephrine\n"
        "icu_admission,UNIT_IN\nicu_discharge,UNIT_OUT\nfemale,SEX//female\n"
    )
    return tmp_path


def test_the_task_from_a_code_table(dataset):
    cohort = load_data(f"meds:{dataset}", items=dataset / "codes.csv")
    assert cohort.ids.tolist() == ["1@2020-05-01T10:00:00", "2@2020-05-01T10:00:00"]
    assert (cohort.label.tolist(), cohort.split.tolist()) == ([1, 0], ["train", "test"])
    np.testing.assert_array_equal(cohort.series[0, :, 0], [np.nan, 71, *[np.nan] * 4])
    assert cohort.static.tolist() == [[49, 0], [49, 0]]


def test_a_label_file_gives_the_window_before_each_time(dataset):
    times = START + pd.to_timedelta([3, 7, 3], "h")
    labels = {
        "subject_id": [3, 3, 9],
        "prediction_time": times,
        "boolean_value": [False, True, True],
    }
    write(dataset / "labels/0.parquet", pd.DataFrame(labels))
    cohort = load_data(
        f"meds:{dataset}", items=dataset / "codes.csv", labels=dataset / "labels", hours=2
    )
    np.testing.assert_array_equal(cohort.series[..., 0], [[73, np.nan], [np.nan, 150]])
    assert (cohort.label.tolist(), list(cohort.origin.flow.values())) == ([0, 1], [3, 2, 2])


def test_unknown_codes_and_a_wrong_folder_are_explained(dataset):
    with pytest.raises(InputError, match=r"No code .* --items"):
        load_data(f"meds:{dataset}")
    with pytest.raises(InputError, match="no Parquet files"):
        load_data(f"meds:{dataset / 'data'}")


@pytest.mark.parametrize("task", ["vasopressor", "mortality"])
def test_the_demo_equals_its_tables(public_data, task):
    meds = load_data(f"meds:{public_data('mimic-iv-demo-meds')}", task=task)
    tables = load_data(f"mimic4:{public_data('mimic-iv-demo')}", task=task)
    for name in ("ids", "patients", "label", "static"):
        np.testing.assert_array_equal(getattr(meds, name), getattr(tables, name))
    np.testing.assert_allclose(meds.series, tables.series, rtol=1e-5)
    assert set(meds.split) == {"train", "validation", "test"}
