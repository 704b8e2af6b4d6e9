"""What a model was trained on, and how other data is matched to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Kind, kind_of, window_of
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.images import Images, fit_image
from clinzoo.datasets.names import name_key
from clinzoo.datasets.progress import log

Values = NDArray[np.float32]
Ranges = Mapping[str, Sequence[float]]


@dataclass(frozen=True, kw_only=True)
class Schema:
    """A model's inputs, in order. It is stored as schema.json.

    `ranges` holds the 1st and 99th training percentile of each number, under "series" or "static".
    """

    variables: Sequence[str]
    static_names: Sequence[str]
    steps: int
    step_hours: float
    units: Mapping[str, str]
    categories: Mapping[str, Mapping[str, int]]
    class_names: Sequence[str]
    ranges: Mapping[str, Ranges]
    image_size: int = 0

    @classmethod
    def of(cls, train: Cohort) -> "Schema":
        """Returns the schema of the training data."""
        return cls(
            variables=list(train.variables),
            static_names=list(train.static_names),
            steps=train.steps,
            step_hours=train.step_hours,
            units=dict(train.units),
            categories=dict(train.categories),
            class_names=list(train.class_names),
            image_size=train.image_size,
            ranges={
                kind: {name: _usual_range(v) for name, v in columns.items()}
                for kind, columns in _measured(train).items()
            },
        )

    @property
    def window(self) -> dict[str, float]:
        """The source options that give cases of this shape."""
        return window_of(self.steps, self.step_hours, self.image_size)

    @property
    def kind(self) -> Kind:
        return kind_of(self.variables, self.image_size)

    def align(self, cohort: Cohort, allow_missing: bool = False, quietly: bool = False) -> Cohort:
        """Returns the cohort with this schema's columns, order and category codes.

        Args:
            cohort: Its columns are matched by name, whatever their letter case and spaces.
            allow_missing: Whether an absent column counts as never measured, or is an error.
            quietly: Whether to leave out the warnings about absent columns and unusual values.
        """
        source = cohort.origin.source
        if cohort.kind != self.kind:
            raise InputError(
                f"{source} is {cohort.kind}, and the model reads {self.kind}. Give it that."
            )
        if cohort.images is not None and cohort.image_size != self.image_size:
            fitted = Images(fit_image(image, self.image_size) for image in cohort.images)
            cohort = replace(cohort, images=fitted)
        answered = not np.isnan(cohort.label).all() or cohort.expert is not None
        if answered and [*map(name_key, cohort.class_names)] != [*map(name_key, self.class_names)]:
            raise InputError(
                f"{source} has the classes {listing(cohort.class_names)}, and the model "
                f"{listing(self.class_names)}. Use the same, in the same order."
            )
        if cohort.steps != self.steps or not np.isclose(cohort.step_hours, self.step_hours):
            raise InputError(
                f"{source} has {cohort.steps} steps of {cohort.step_hours:g} h, and the model "
                f"reads {self.steps} of {self.step_hours:g} h. Read the data with --hours "
                f"{self.steps * self.step_hours:g} --step-hours {self.step_hours:g}."
            )
        variables = _match(self.variables, cohort.variables)
        statics = _match(self.static_names, cohort.static_names)
        absent = [name for name, at in (*variables.items(), *statics.items()) if at is None]
        if absent and not allow_missing:
            raise InputError(
                f"{source} lacks {listing(absent, 40)}, which the training data had. Add or rename "
                "these variables, or pass --allow-missing to count them as never measured."
            )
        if absent and not quietly:
            log.warning("%s lacks %s: counted as never measured.", source, listing(absent))
        static = _gather(cohort.static, statics)
        for column, (name, at) in enumerate(statics.items()):
            if at is not None:
                theirs = cohort.categories.get(cohort.static_names[at])
                static[:, column] = self._recode(name, static[:, column], theirs, source)
        aligned = replace(
            cohort,
            series=_gather(cohort.series, variables),
            static=static,
            variables=self.variables,
            static_names=self.static_names,
            units=self.units,
            categories=self.categories,
            class_names=self.class_names,
            votes=cohort.votes if answered else None,
        )
        if not quietly:
            self._warn_of_shift(aligned)
        return aligned

    def _recode(
        self, name: str, values: Values, theirs: Mapping[str, int] | None, source: str
    ) -> Values:
        ours = self.categories.get(name)
        if ours is None:
            if theirs is None:
                return values
            raise InputError(
                f"{source}: {name!r} holds categories ({listing(theirs)}), and held numbers in the "
                "training data. Write it as numbers."
            )
        codes = {str(code): code for code in ours.values()}
        codes |= {name_key(level): code for level, code in ours.items()}
        levels = {code: level for level, code in (theirs or {}).items()}
        recoded = np.full_like(values, np.nan)
        unseen = []
        for code in np.unique(values[~np.isnan(values)]).tolist():
            level = levels.get(code, f"{code:.9g}")
            recoded[values == code] = codes.get(name_key(level), np.nan)
            if name_key(level) not in codes:
                unseen.append(level)
        if unseen:
            log.warning(
                "%s: %r has levels that the training data lacked, counted as unknown: %s. "
                "The model knows %s.",
                *(source, name, listing(unseen), listing(ours)),
            )
        return recoded

    def _warn_of_shift(self, cohort: Cohort) -> None:
        for kind, columns in _measured(cohort).items():
            for name, values in columns.items():
                low, high = self.ranges[kind].get(name, (-np.inf, np.inf))
                # A few very sick patients do leave the range, so few values must leave it by far.
                margin = (high - low) * (0.0 if len(values) >= 30 else 1.0)
                outside = (values < low - margin) | (values > high + margin)
                if outside.mean() >= (0.25 if len(values) >= 200 else 0.5):
                    log.warning(
                        "%s: %.0f%% of the values of %r (median %.4g) lie outside its training "
                        "range, %.4g to %s. Check its unit.",
                        *(cohort.origin.source, 100 * outside.mean(), name, np.median(values), low),
                        f"{high:.4g} {self.units.get(name, '')}".strip(),
                    )


def _usual_range(values: Values) -> list[float]:
    # The rarer value of a flag is not unusual.
    is_flag = np.isin(values, (0, 1)).all()
    return [0.0, 1.0] if is_flag else np.percentile(values, (1, 99)).tolist()


def _match(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, int | None]:
    positions = {name_key(name): at for at, name in enumerate(theirs)}
    return {name: positions.get(name_key(name)) for name in ours}


def _gather(array: Values, positions: Mapping[str, int | None]) -> Values:
    gathered = np.full((*array.shape[:-1], len(positions)), np.nan, np.float32)
    for column, at in enumerate(positions.values()):
        if at is not None:
            gathered[..., column] = array[..., at]
    return gathered


def _measured(cohort: Cohort) -> dict[str, dict[str, Values]]:
    """The known values of each numeric column that has any."""

    def known(array: Values, names: Sequence[str]) -> dict[str, Values]:
        columns = ((n, array[..., i]) for i, n in enumerate(names) if n not in cohort.categories)
        return {n: c[~np.isnan(c)] for n, c in columns if not np.isnan(c).all()}

    return {
        "series": known(cohort.series, cohort.variables),
        "static": known(cohort.static, cohort.static_names),
    }
