import json
import os
import pwd
import shutil
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest

from clinzoo.bedside.records import Records
from clinzoo.concepts.card import CARD_SUMMARIES
from clinzoo.concepts.derived import variables_read
from clinzoo.concepts.term_model import Concept, Term, TermModel
from clinzoo.concepts.vocabulary import SHARES, THRESHOLDED, WINDOWED
from clinzoo.datasets.binning import Binning
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import CLOCK
from clinzoo.runs.intake import Intake
from clinzoo.summaries import SUMMARIES


@pytest.fixture(scope="session")
def postgres():
    """A connection to a server of the tests' own, which listens only in its temporary folder."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        pytest.skip("PostgreSQL's server is not installed. Debian's package is postgresql.")
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        owner = {}
        if os.geteuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "-E", "UTF8", "--locale=C")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", options)
        try:
            place = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**place, hostaddr="") as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def on_postgres(postgres):
    """Runs statements that load the tables, and then a query. The tables do not outlast it."""

    def run(query, loading):
        with postgres.transaction(force_rollback=True):
            postgres.execute(loading)
            postgres.execute("ANALYZE")
            cursor = postgres.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[c.name for c in cursor.description])

    return run


# Names that would end a text, a statement or a comment if they were pasted in.
PULSE = "pulse'); DROP TABLE stays; --"
DEVICE = 'O₂ "device" */ \\'
LEVELS = ["mask; 'venturi'", "-- none", "<script>alert(1)</script>"]
WARD = 'ward"; /* %s\n:name'
WARDS = {"St Mary's": 3, "a; b -- c": 1, "<b>": 2}
CONCEPT = "lungs */ SELECT 1; --\n'"

# By variable, its usual range, its plausible range, and values that its terms have as thresholds.
NUMBERS = {
    PULSE: ((50, 130), (10, 300), (60.0, 100.0)),
    "line": ((80, 170), (20, 320), (90.0,)),
    "cuff": ((80, 170), (20, 320), (90.0,)),
    "urine": ((0, 400), (0, 3000), (30.0,)),
    "lactate": ((0.6, 9.3), (0.1, 40), (2.1, 0.7)),
    "weight": ((45.3, 120.1), (-np.inf, np.inf), (70.1,)),
    "unread": ((1, 2), (0, 5), (1.5,)),
}


def operand(names, low, high):
    return {"variables": names, "factor": 1.5, "low": low, "high": high}


FORMULAS = {
    "ratio": ("shock_index", [operand([PULSE], 90, 450), operand(["line", "cuff"], 30, 210)]),
    "difference": ("pulse_pressure", [operand(["cuff"], 30, 480), operand(["line"], 30, 480)]),
    "": ("sbp", [operand(["line", "cuff"], 30, 480)]),
}


def every_term(schema, random):
    """Returns each summary at least once, with scales that clip some values."""
    terms = []

    def add(variable, summary, usual, **fields):
        low, high = usual
        scale = {"value_center": (low + high) / 2, "value_scale": (high - low) / 6}
        if variable == "lactate":
            scale = {"value_log_offset": 0.2, "value_center": 0.9, "value_scale": 0.6}
        if summary in WINDOWED:
            fields["window_hours"] = schema.step_hours * random.integers(1, schema.steps + 1)
        spread = {"total": 20, "first_measured": 4, "last_measured": 4}.get(summary, 1)
        fields |= {
            "term_center": random.normal(0, 0.3),
            "term_scale": spread * random.uniform(0.6, 2),
        }
        weight = random.choice([-1, 1]) * random.uniform(0.1, 0.3)
        terms.append(Term(variable=variable, summary=summary, weight=weight, **scale, **fields))

    for summary in [*SUMMARIES, *SHARES, "change", "switches"] if schema.variables else ():
        name = "urine" if summary == "total" else random.choice([PULSE, "lactate", "weight"]).item()
        fields = {"threshold": random.choice(NUMBERS[name][2])} if summary in THRESHOLDED else {}
        if summary in SHARES:
            fields["softness"] = 0.6 if any(term.summary == summary for term in terms) else 0.0
        add(name, summary, NUMBERS[name][0], **fields)
    for operation, (key, operands) in FORMULAS.items() if schema.variables else ():
        formula = json.dumps({"key": key, "operation": operation, "operands": operands})
        usual = {"ratio": (0.3, 1.5), "difference": (-99, 99), "": (120, 255)}[operation]
        for summary in ("mean", "latest"):
            add(key, summary, usual, formula=formula)
    for level in LEVELS[:2] if f"{DEVICE} = {LEVELS[0]}" in schema.variables else ():
        add(f"{DEVICE} = {level}", "mean", (0, 1))
    for summary in ("above", "value_above", "value_below"):
        add("weight", summary, NUMBERS["weight"][0], threshold=70.1)
    for name in schema.static_names:
        if name != WARD:
            add(name, "value", schema.ranges["static"][name])
        add(name, "known", (0, 1))
    for level in WARDS:
        add(WARD, "category", (0, 1), category=level)
    return terms


def every_band(schema, random):
    """Returns the bands of a card, whose edges are values that the records often have."""
    lines = [(name, summary) for name in (PULSE, "lactate") for summary in CARD_SUMMARIES]
    for name, summary in [*lines, ("urine", "total"), ("weight", "mean"), ("weight", "value")]:
        hours = schema.step_hours * random.integers(1, schema.steps + 1)
        line = {"variable": name, "summary": summary}
        line["window_hours"] = hours if summary in WINDOWED else np.nan
        for low, high in pairwise([np.nan, *sorted(NUMBERS[name][2]), np.nan]):
            points = random.choice([-3, -2, -1, 1, 2, 3])
            yield Term(**line, low=low, high=high, points=points, weight=0.2 * points)
    yield Term(variable=WARD, summary="category", category="a; b -- c", points=2, weight=0.4)


def made_up_model(
    seed, is_linear=False, step_hours=1.0, has_text=False, steps=8, is_card=False, **changes
):
    """Returns a model with every kind of term, and its intake. With 0 steps it reads a table."""
    random = np.random.default_rng(seed)
    variables = [*NUMBERS, *(f"{DEVICE} = {level}" for level in LEVELS * has_text)] * bool(steps)
    rows = [
        {"name": name, "low": low, "high": high, "summed": name == "urine"}
        for name, (_, (low, high), _) in NUMBERS.items()
    ]
    binning = Binning(
        variables=rows,
        statics=[{"name": "age", "low": 10, "high": 120}],
        levels={DEVICE: LEVELS} if has_text else {},
        drops_copies=has_text,
        includes_end=step_hours == 2,
    )
    # A run's ranges are percentiles of 32-bit numbers.
    usual = {name: np.float32(own[0]).tolist() for name, own in NUMBERS.items()}
    fields = {
        "variables": variables,
        "static_names": ["age", WARD, "weight"],
        "steps": steps,
        "step_hours": step_hours,
        "units": {},
        "categories": {WARD: WARDS},
        "class_names": ["0", "1"],
        "ranges": {"series": usual, "static": {"age": [40, 60], "weight": usual["weight"]}},
        "binning": vars(binning),
    }
    if changes.get("rolling"):
        fields["static_names"].append(CLOCK)
        fields["ranges"]["static"][CLOCK] = [1, 6]
    schema = Schema(**fields | changes)
    terms = every_term(schema, random)
    concepts = [Concept("risk", tuple(terms))]
    if not is_linear:
        concepts = [
            Concept(CONCEPT, tuple(terms[::2]), 0.3, 4),
            Concept("b", tuple(terms[1::2]), -0.2, -3),
        ]
    model = TermModel(tuple(concepts), -0.4, is_linear, empty_concepts=0 if is_linear else 1)
    if is_card:
        model = TermModel((Concept("card", tuple(every_band(schema, random))),), -0.4, True)
    return model, Intake.of(schema, variables_read(model.features()))


def made_up_records(intake, seed, count=120):
    """Returns stays with gaps, ties, copies, values on edges and limits, and rows in any order."""
    random, step, window = (
        np.random.default_rng(seed),
        intake.schema.step_hours,
        intake.window_hours,
    )
    ids = np.array([f"stay '{at}" for at in range(count)])
    stays = pd.DataFrame(
        {
            "stay_id": ids,
            "age": random.choice([np.nan, 5, 10, 45, 58.5, 100, 101, 120, 121], count),
            WARD: pd.array(random.choice([*WARDS, "3", "1.0", "new", "", None], count), "str"),
            "weight": random.choice([np.nan, 70.1, 70.2, 55, 11.325, 11, 269.7, 270, 2000], count),
        }
    )
    if not intake.schema.variables:
        return Records(stays, None)
    starts = pd.Timestamp("2031-03-01") + pd.to_timedelta(random.integers(1e7, size=count), "s")
    now = random.choice([-1, 0, step / 2, step, 0.6 * window, *[window] * 6, 2.3 * window], count)
    stays["start"], stays["as_of"] = starts, starts + pd.to_timedelta(np.round(3600 * now), "s")
    rows = []
    for case in range(count):
        # Few distinct times make ties. Half of them are where a step begins.
        end = max(now[case], window) + step
        times = np.round(random.uniform(-step, end, random.choice([1, 3, 25])) * 3600)
        times[::2] = np.round(np.round(times[::2] / 3600 / step) * step * 3600)
        strangeness = random.choice([0, 0.1, 0.9])
        names = [*NUMBERS, *[DEVICE] * intake.has_text, *["Urine", "?"] * (case % 9 == 0)]
        for name in names:
            for time in random.choice(times, random.choice([0, 1, 2, 4, 20])):
                row = ids[case], starts[case] + pd.Timedelta(seconds=time), name
                rows += [(*row, made_up_value(name, strangeness, random))] * random.choice(
                    [1, 1, 2]
                )
    observations = pd.DataFrame(
        rows, columns=["stay_id", "time", "variable", "value"], dtype=object
    )
    types = {"stay_id": "str", "time": "datetime64[us]", "variable": "str"}
    observations = observations.astype(types | {"value": "str" if intake.has_text else "float"})
    return Records(stays, observations.sample(frac=1, random_state=seed, ignore_index=True))


def made_up_value(name, strangeness, random):
    if name == DEVICE:
        return random.choice([*LEVELS * 9, "", "tent", None])
    (low, high), limits, edges = NUMBERS.get(name, NUMBERS["unread"])
    if random.random() < strangeness:
        # The last three lie exactly on the limits of a warning, for the weight.
        odd = [*limits, limits[0] - 0.01, limits[1] + 0.01, low / 5, 3 * high, 11.325, 269.7, 868.1]
        return random.choice([None, *(float(value) for value in odd if np.isfinite(value))])
    return float(random.choice([*edges, round(random.uniform(low, high), 1)]))


@pytest.fixture(scope="session")
def made_up():
    """Returns a model, its intake and some records, without any training."""

    def make(seed, **options):
        model, intake = made_up_model(seed, **options)
        return model, intake, made_up_records(intake, seed)

    return make
