"""Fitting other data to a model's schema: its columns, their order, units and category codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from clinzoo.datasets.cohort import FEW_CASES, Cohort
from clinzoo.datasets.description import Values, coverage_of, measured_values
from clinzoo.datasets.images import Images, fit_image
from clinzoo.datasets.meanings import LEVEL_MARK, meanings_from_json
from clinzoo.datasets.names import is_used, name_key
from clinzoo.datasets.reading import units
from clinzoo.datasets.stays import CLOCK, WholeStays, measured_field
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

if TYPE_CHECKING:
    from clinzoo.datasets.schema import Schema

# A file lacks a variable, and does not just happen to, if that has less than this probability.
_BY_CHANCE = 1e-4
# The share of cases assumed to have a variable, where an older schema.json does not say.
_ASSUMED_COVERAGE = 0.1


def aligned_with(
    schema: "Schema",
    cohort: Cohort,
    allow_missing: bool,
    quietly: bool,
    used: Collection[str] | None,
) -> Cohort:
    """Does the work of `Schema.align`, which describes the arguments."""
    source = cohort.origin.source
    if cohort.kind != schema.kind:
        raise InputError(
            f"{source} is {cohort.kind}, and the model reads {schema.kind}. Give it that."
        )
    _check_rolling(schema, cohort)
    measured = measured_field(cohort)
    if isinstance(cohort, WholeStays):
        cohort = replace(cohort, window_steps=schema.steps, has_clock=CLOCK in schema.static_names)
        schema = _for_stays(schema, cohort)
        if cohort.horizon != schema.horizon and not (quietly or np.isnan(cohort.label).all()):
            log.warning(
                "%s: its labels look %g h ahead, and the model %g h, so the risks will not match.",
                *(source, cohort.horizon, schema.horizon),
            )
    if cohort.images is not None and cohort.image_size != schema.image_size:
        fitted = Images(fit_image(image, schema.image_size) for image in cohort.images)
        cohort = replace(cohort, images=fitted)
    answered = not np.isnan(cohort.label).all() or cohort.expert is not None
    if answered and [*map(name_key, cohort.class_names)] != [*map(name_key, schema.class_names)]:
        raise InputError(
            f"{source} has the classes {listing(cohort.class_names)}, and the model "
            f"{listing(schema.class_names)}. Use the same, in the same order."
        )
    if cohort.steps != schema.steps or not np.isclose(cohort.step_hours, schema.step_hours):
        raise InputError(
            f"{source} has {cohort.steps} steps of {cohort.step_hours:g} h, and the model "
            f"reads {schema.steps} of {schema.step_hours:g} h. Read the data with --hours "
            f"{schema.steps * schema.step_hours:g} --step-hours {schema.step_hours:g}."
        )
    cohort = _with_all_levels(schema, cohort, quietly)
    variables = _match(schema.variables, cohort.variables)
    statics = _match(schema.static_names, cohort.static_names)
    _check_absent(schema, cohort, used, allow_missing, quietly)
    series, static = _gather(getattr(cohort, measured), variables), _gather(cohort.static, statics)
    for column, (name, at) in enumerate(statics.items()):
        if at is not None:
            theirs = cohort.categories.get(cohort.static_names[at])
            values = static[:, column]
            static[:, column] = _recode(schema, name, values, theirs, source, is_used(name, used))
    for array, positions, names in (
        (series, variables, cohort.variables),
        (static, statics, cohort.static_names),
    ):
        for column, (name, at) in enumerate(positions.items()):
            unit = "" if at is None else cohort.units.get(names[at], "")
            matters = is_used(name, used) and not quietly
            _convert(schema, name, array[..., column], unit, source, matters)
    measurements: dict[str, Any] = {measured: series}
    aligned = replace(
        cohort,
        **measurements,
        static=static,
        variables=schema.variables,
        static_names=schema.static_names,
        units=schema.units,
        categories=schema.categories,
        meanings=meanings_from_json(schema.meanings),
        class_names=schema.class_names,
        votes=cohort.votes if answered else None,
    )
    if not quietly:
        _warn_of_shift(schema, aligned, used)
    return aligned


def _check_rolling(schema: "Schema", cohort: Cohort) -> None:
    source = cohort.origin.source
    if schema.rolling and not isinstance(cohort, WholeStays):
        raise InputError(
            f"{source} has one window a case, and the model is rolling. Read it with --rolling."
        )
    if isinstance(cohort, WholeStays) and not schema.rolling:
        raise InputError(
            f"{source} has whole stays, and the model predicts once a stay. Read it without "
            "--rolling, or train with that."
        )


def _for_stays(schema: "Schema", stays: WholeStays) -> "Schema":
    """The schema as whole stays meet it: without the clock, and expecting less of young stays."""
    filled = np.minimum(stays.lengths / stays.steps, 1).sum() / max(len(stays), 1)
    coverage = {name: filled * share for name, share in schema.coverage["series"].items()}
    return replace(
        schema,
        static_names=[name for name in schema.static_names if name != CLOCK],
        coverage={**schema.coverage, "series": coverage},
    )


def _with_all_levels(schema: "Schema", cohort: Cohort, quietly: bool) -> Cohort:
    """Gives data that was read on its own the levels of each text variable that the model knows.

    A level that the data lacks is 0 wherever its variable was charted.
    """
    ours, theirs = _levels(schema.variables), _levels(cohort.variables)
    added: dict[str, Values] = {}
    unseen: list[str] = []
    series = getattr(cohort, measured_field(cohort))
    for variable in ours.keys() & theirs.keys():
        charted = series[..., cohort.variables.index(next(iter(theirs[variable].values())))]
        added |= {
            n: charted * 0 for key, n in ours[variable].items() if key not in theirs[variable]
        }
        unseen += [name for key, name in theirs[variable].items() if key not in ours[variable]]
    if not (added or unseen):
        return cohort
    if unseen and not quietly:
        log.warning(
            "%s has levels that the training data lacked: %s. They count as none of the others.",
            *(cohort.origin.source, listing(sorted(unseen))),
        )
    kept = [at for at, name in enumerate(cohort.variables) if name not in unseen]
    series = np.concatenate([series[..., kept], *(own[..., None] for own in added.values())], -1)
    changes: dict[str, Any] = {measured_field(cohort): series}
    return replace(cohort, **changes, variables=[*(cohort.variables[i] for i in kept), *added])


def _levels(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """By text variable and then by level, the name of the level's column."""
    levels: dict[str, dict[str, str]] = {}
    for name in names:
        variable, mark, level = name.partition(LEVEL_MARK)
        if mark:
            levels.setdefault(name_key(variable), {})[name_key(level)] = name
    return levels


def _check_absent(
    schema: "Schema",
    cohort: Cohort,
    used: Collection[str] | None,
    allow_missing: bool,
    quietly: bool,
) -> None:
    """Refuses a variable that seems renamed, or that too many cases lack."""
    source, coverage = cohort.origin.source, coverage_of(cohort)
    unnamed = set(map(name_key, cohort.origin.absent))
    absent, renamed, unknown, lacking = [], [], [], []
    for kind, ours in (("series", schema.variables), ("static", schema.static_names)):
        names = [n for n in coverage[kind] if kind == "static" or name_key(n) not in unnamed]
        theirs = {name_key(name): coverage[kind][name] for name in names}
        expected = set(map(name_key, (*ours, *schema.unread.get(kind, ()))))
        found = (*names, *cohort.origin.unread.get(kind, ()))
        strange = [name for name in found if name_key(name) not in expected]
        needed = [name for name in ours if is_used(name, used)]
        missing = [name for name in needed if name_key(name) not in theirs]
        empty = missing if quietly else [n for n in needed if not theirs.get(name_key(n))]
        lacking += [name for name in empty if _is_expected(schema, kind, name, len(cohort))]
        absent += missing
        if missing and strange:
            renamed += missing
            unknown += strange
    cure = "or pass --allow-missing to count them as never measured"
    if renamed and not allow_missing:
        raise InputError(
            f"{source} lacks {listing(renamed, 40)}, which the model reads, and has "
            f"{listing(unknown, 40)}, which it does not know. Rename what is the same "
            f"variable, {cure}."
        )
    if lacking and not allow_missing:
        raise InputError(
            f"{source} lacks {listing(lacking, 40)} in all {len(cohort):,} cases, and the "
            f"model reads that. Add or rename these variables, {cure}."
        )
    # A test that a few cases lack is not worth a warning. A column that is not there is.
    statics = [name for name in absent if name in schema.static_names]
    if not quietly and (notable := dict.fromkeys([*renamed, *lacking, *statics])):
        log.warning("%s lacks %s: counted as never measured.", source, listing(notable, 40))


def _is_expected(schema: "Schema", kind: str, name: str, cases: int) -> bool:
    """Says whether some among this many ordinary cases would surely have a value."""
    had_values = name in schema.ranges[kind] or name in schema.categories
    share = schema.coverage.get(kind, {}).get(name, _ASSUMED_COVERAGE * had_values)
    return cases >= FEW_CASES and (1 - share) ** cases < _BY_CHANCE


def _convert(
    schema: "Schema", name: str, values: Values, unit: str, source: str, matters: bool
) -> None:
    """Brings the values to the training data's unit, in place. Another kind of unit is refused."""
    target = schema.units.get(name, "")
    if not unit or unit == target or np.isnan(values).all():
        return
    meaning = schema.taken_for(name)
    # Training data that stated no unit may have shown it by its name or by its values.
    if not target and meaning and (own := schema.meaning(name)):
        target = own.unit
        if matters and not target and len(meaning.usual_units) > 1:
            log.warning(
                "%r is in %r, and the training data's unit is unclear, so the values are used as "
                "they are. Check that it was the same.",
                *(name, unit),
            )
    converted = units.convert(values.astype(np.float64), unit, target)
    if converted is None and meaning:
        converted = meaning.convert(values, unit, target)
    if converted is not None:
        values[...] = converted
    elif matters and units.is_known(unit) and units.is_known(target):
        raise InputError(
            f"{source}: {name!r} is in {unit!r}, and the model reads it in {target!r}. No "
            f"conversion between them is known for this variable. Write its values in {target!r}."
        )
    elif matters:
        log.warning(
            "%r is in %r, and was in %r in the training data. No conversion is known, so the "
            "values are used as they are.",
            *(name, unit, target),
        )


def _recode(
    schema: "Schema",
    name: str,
    values: Values,
    theirs: Mapping[str, int] | None,
    source: str,
    used: bool,
) -> Values:
    ours = schema.categories.get(name)
    if ours is None:
        if theirs is None:
            return values
        if not used:
            return np.full_like(values, np.nan)
        raise InputError(
            f"{source}: {name!r} holds categories ({listing(theirs)}), and held numbers in the "
            "training data. Write it as numbers."
        )
    codes = {name_key(level): code for level, code in ours.items()}
    # Data may hold the codes in place of the levels, unless levels are numbers themselves.
    if theirs is None or not any(level.isdigit() for level in ours):
        codes = {str(code): code for code in ours.values()} | codes
        coded = [f"{code} = {level}" for level, code in ours.items() if str(code) in (theirs or ())]
        if coded and used:
            log.warning("%s: %r has codes, read as %s.", source, name, listing(coded))
    levels = {code: level for level, code in (theirs or {}).items()}
    recoded = np.full_like(values, np.nan)
    unseen = []
    for code in np.unique(values[~np.isnan(values)]).tolist():
        level = levels.get(code, f"{code:.9g}")
        recoded[values == code] = codes.get(name_key(level), np.nan)
        if name_key(level) not in codes:
            unseen.append(level)
    if unseen and used:
        log.warning(
            "%s: %r has levels that the training data lacked, counted as unknown: %s. "
            "The model knows %s.",
            *(source, name, listing(unseen), listing(ours)),
        )
    return recoded


def _warn_of_shift(schema: "Schema", cohort: Cohort, used: Collection[str] | None) -> None:
    for kind, columns in measured_values(cohort).items():
        for name, values in columns.items():
            if name not in schema.ranges[kind] or not is_used(name, used):
                continue
            low, high = schema.ranges[kind][name]
            # A few very sick patients do leave the range, so few values must leave it by far.
            margin = (high - low) * (0.0 if len(values) >= 30 else 1.0)
            outside = (values < low - margin) | (values > high + margin)
            if outside.mean() >= (0.25 if len(values) >= 200 else 0.5):
                log.warning(
                    "%s: %.0f%% of the values of %r (median %.4g) lie outside its training "
                    "range, %.4g to %s. Check its unit.",
                    *(cohort.origin.source, 100 * outside.mean(), name, np.median(values), low),
                    f"{high:.4g} {schema.units.get(name, '')}".strip(),
                )


def _match(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, int | None]:
    positions = {name_key(name): at for at, name in enumerate(theirs)}
    return {name: positions.get(name_key(name)) for name in ours}


def _gather(array: Values, positions: Mapping[str, int | None]) -> Values:
    gathered = np.full((*array.shape[:-1], len(positions)), np.nan, np.float32)
    for column, at in enumerate(positions.values()):
        if at is not None:
            gathered[..., column] = array[..., at]
    return gathered
