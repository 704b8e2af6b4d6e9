"""The one record that every source gives and every model reads."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a cohort came from, and what was left out on the way.

    Attributes:
        source: What `load_data` was given.
        location: The absolute path of the files, if there are any.
        options: The options that it was read with.
        simulated: Whether the cases are simulated.
        flow: Each rule of inclusion, in order, with the number of cases left after it.
        implausible: By variable, how many values were dropped as outside its plausible range.
        ignored: By reason, how many other rows of the source were not used.
        labels_from: Where labels are looked for, for the message that says they are missing.
    """

    source: str = "arrays in memory"
    location: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    simulated: bool = False
    flow: Mapping[str, int] = field(default_factory=dict)
    implausible: Mapping[str, int] = field(default_factory=dict)
    ignored: Mapping[str, int] = field(default_factory=dict)
    labels_from: str = "`label`"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cohort:
    """N cases in raw clinical units. Arrays are converted and checked on construction.

    Attributes:
        ids: `[N]`, each case's id as text.
        series: `[N, steps, variables]`, NaN where not measured.
        static: `[N, statics]`, NaN where unknown.
        label: `[N]`, 0 or 1, NaN where unknown.
        variables: The names along the last axis of `series`.
        static_names: The names along the last axis of `static`.
        patients: `[N]`. Cases of one patient stay in one split. By default, the ids.
        split: `[N]` of "train", "validation" or "test", if the source has splits of its own.
        step_hours: The length of a step.
        units: By name, the unit of a variable or static.
        categories: By name, the code of each level of a categorical static.
        origin: How the cohort was made.
    """

    ids: NDArray[np.str_]
    series: NDArray[np.float32]
    static: NDArray[np.float32]
    label: NDArray[np.float32]
    variables: Sequence[str]
    static_names: Sequence[str]
    patients: NDArray[np.str_] = field(default_factory=lambda: np.array([], str))
    split: NDArray[np.str_] | None = None
    step_hours: float = 1.0
    units: Mapping[str, str] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        converted: dict[str, Any] = {
            "ids": np.asarray(self.ids).astype(str),
            "patients": np.asarray(self.patients if len(self.patients) else self.ids).astype(str),
            "split": None if self.split is None else np.asarray(self.split).astype(str),
            **{name: self._numbers(name) for name in ("series", "static", "label")},
            **{name: self._names(name) for name in ("variables", "static_names")},
        }
        for name, value in converted.items():
            object.__setattr__(self, name, value)
        self._check_shapes()
        self._check_values()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"<Cohort of {len(self):,} cases: {self.steps} steps of {self.step_hours:g} h, "
            f"{len(self.variables)} variables, {len(self.static_names)} statics>"
        )

    @property
    def steps(self) -> int:
        return int(self.series.shape[1])

    @property
    def window(self) -> dict[str, float]:
        """The source options that give these steps."""
        return {"hours": self.steps * self.step_hours, "step_hours": self.step_hours}

    @property
    def inputs(self) -> dict[str, NDArray[np.float32]]:
        """What a model reads, under the names that the SavedModel uses."""
        return {"series": self.series, "static": self.static}

    def take(self, rows: Any) -> "Cohort":
        """Returns the cases that `rows` picks: positions, a mask or a slice."""
        per_case = ("ids", "series", "static", "label", "patients", "split")
        arrays = {name: getattr(self, name) for name in per_case}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    def fingerprint(self) -> str:
        """Returns a SHA-256 of the names, ids, values and labels."""
        digest = hashlib.sha256(repr((self.variables, self.static_names)).encode())
        digest.update("\n".join(self.ids).encode())
        for array in (*self.inputs.values(), self.label):
            # NaN has many bit patterns, and a cohort holds no infinity.
            digest.update(np.nan_to_num(array, nan=np.inf).tobytes())
        return digest.hexdigest()

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self.origin.source}: {problem}")

    def _numbers(self, name: str) -> NDArray[np.float32]:
        try:
            with np.errstate(over="ignore"):
                return np.asarray(getattr(self, name), dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise self._error(f"`{name}` must hold numbers, NaN for missing ({error}).") from None

    def _names(self, name: str) -> tuple[str, ...]:
        names = tuple(np.ravel(getattr(self, name)).astype(str).tolist())
        counts = Counter(map(name_key, names))
        if wrong := [n for n in names if counts[name_key(n)] > 1 or not name_key(n)]:
            raise self._error(
                f"`{name}` has empty or repeated names: {listing(wrong)}. Rename them."
            )
        return names

    def _check_shapes(self) -> None:
        cases = self.ids.size
        steps = self.series.shape[1] if self.series.ndim == 3 else "steps"
        layouts = {
            "series": ("cases, steps, variables", (cases, steps, len(self.variables))),
            "static": ("cases, static_names", (cases, len(self.static_names))),
            **dict.fromkeys(("ids", "label", "patients", "split"), ("cases", (cases,))),
        }
        for name, (axes, shape) in layouts.items():
            array = getattr(self, name)
            if array is not None and array.shape != shape:
                raise self._error(
                    f"`{name}` has the shape {array.shape}. It must be [{axes}], here {shape}."
                )

    def _check_values(self) -> None:
        if not 0 < self.step_hours < np.inf:
            raise self._error(f"`step_hours` is {self.step_hours}. It must be above 0.")
        ids, counts = np.unique(self.ids, return_counts=True)
        if (counts > 1).any():
            raise self._error(f"ids repeat: {listing(ids[counts > 1])}. Give each case its own.")
        wrong = ~(np.isin(self.label, (0, 1)) | np.isnan(self.label))
        if wrong.any():
            raise self._error(
                f"case {self.ids[wrong][0]} has the label {self.label[wrong][0]:g}. "
                "A label must be 0 or 1."
            )
        for array, names in ((self.series, self.variables), (self.static, self.static_names)):
            if np.isinf(array).any():
                case, *_, column = np.argwhere(np.isinf(array))[0]
                raise self._error(
                    f"case {self.ids[case]} has an infinite {names[column]!r}. Use NaN for missing."
                )
        if self.split is not None and (others := set(self.split.tolist()) - set(SPLITS)):
            raise self._error(f"`split` holds {listing(sorted(others))}. Use {listing(SPLITS)}.")
