import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

from clinzoo import InputError, load_data

RECORD = """Time,Parameter,Value
00:00,RecordID,{id}
00:00,HR,70
00:00,Age,54
00:00,Gender,-1
00:00,Height,-1
00:00,ICUType,4
00:00,Weight,80
00:00,Weight,82
00:59,HR,81.5
01:00,HR,-1
01:10,,3
02:00,Urine,100
02:30,Urine,1.5e+02
03:00,Temp,-17.8
05:00,Weight,85
48:00,HR,90
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set-c").mkdir()
    for number in (10, 9):
        (tmp_path / f"set-c/{number}.txt").write_text(RECORD.format(id=number))
    (tmp_path / "set-c/._9.txt").write_bytes(b"\xff")
    (tmp_path / "Outcomes-c.txt").write_text("RecordID,SOFA,In-hospital_death\n10,-1,1\n9,3,0\n")
    return tmp_path / "set-c"


def load(path, **options):
    return load_data(f"physionet2012:{path}", **options)


def pack(folder, kind="gztar"):
    return shutil.make_archive(folder, kind, folder.parent, folder.name)


def test_every_trap_in_one_record(folder):
    cohort = load(folder)
    assert (cohort.ids.tolist(), cohort.label.tolist()) == (["9", "10"], [0, 1])
    np.testing.assert_array_equal(cohort.static[0], [54, np.nan, np.nan, 4, 81])
    cells = pd.DataFrame(cohort.series[0], columns=cohort.variables).stack().dropna().to_dict()
    assert cells == {(0, "HR"): 75.75, (2, "Urine"): 250, (5, "Weight"): 85, (47, "HR"): 90}
    assert cohort.origin.implausible == {"Temp": 2}


def test_a_shorter_window_sees_nothing_later(folder):
    cohort = load(folder, hours=2, step_hours=0.5)
    assert cohort.steps == 4
    assert cohort.series[0][~np.isnan(cohort.series[0])].tolist() == [70, 81.5]
    assert cohort.origin.ignored["at or after 2 h"] == 2 * 5


@pytest.mark.parametrize("kind", ["gztar", "xztar", "tar", "zip"])
def test_archives_and_a_folder_of_sets_give_the_same(folder, kind):
    expected = load(folder).fingerprint()
    assert load(pack(folder, kind)).fingerprint() == expected
    assert load(folder.parent).fingerprint() == expected


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Export\n" + text.upper(),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("\n", ",\n"),
    ],
)
def test_resaved_files_give_the_same(folder, resave):
    expected = load(folder).fingerprint()
    for file in (folder / "9.txt", folder.parent / "Outcomes-c.txt"):
        file.write_bytes(resave(file.read_text()).encode())
    assert load(folder).fingerprint() == expected


def test_labels_are_optional(folder):
    (folder.parent / "Outcomes-c.txt").unlink()
    assert np.isnan(load(folder).label).all()


@pytest.mark.parametrize("kind", ["gztar", "xztar", "zip"])
@pytest.mark.parametrize("kept", [0, 10, 200, -4])
def test_a_cut_off_archive_is_refused(folder, kind, kept):
    with open(pack(folder, kind), "r+b") as file:  # noqa: PTH123
        file.truncate(len(file.read()[:kept]))
    with pytest.raises(InputError, match=r"cut off.*again"):
        load(file.name)


def test_a_tar_cut_between_two_records_is_refused(folder):
    with tarfile.open(path := pack(folder, "tar")) as tar:
        last = tar.getmembers()[-1].offset
    with open(path, "r+b") as file:  # noqa: PTH123
        file.truncate(last)
    with pytest.raises(InputError, match="cut off"):
        load(path)


def test_a_broken_line_is_named(folder):
    (folder / "9.txt").write_text("Time,Parameter,Value\n00:00,Age,54\n00:07,HR,fast\n")
    with pytest.raises(InputError, match=r"9\.txt, line 3.*'fast'"):
        load(folder)


def test_set_a_against_its_raw_rows(public_data):
    path = public_data("physionet2012/set-a.tar.gz")
    cohort = load(path)
    assert (cohort.series.shape, cohort.label.sum()) == ((4000, 48, 37), 554)
    empty = cohort.ids[np.isnan(cohort.series).all(axis=(1, 2))]
    assert empty.tolist() == ["140501", "140936", "141264"]
    with tarfile.open(path) as tar:
        rows = pd.read_csv(tar.extractfile("set-a/132539.txt"))
    hour = rows["Time"].str[:2].astype(int).clip(upper=47)
    for name, how in (("HR", "mean"), ("Urine", "sum"), ("Creatinine", "mean")):
        expected = (
            rows[rows["Parameter"] == name].groupby(hour)["Value"].agg(how).reindex(range(48))
        )
        np.testing.assert_allclose(
            cohort.series[0, :, cohort.variables.index(name)], expected, 1e-6
        )
