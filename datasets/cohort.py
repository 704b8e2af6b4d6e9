"""The one record that every source gives and every model reads."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.images import Images
from clinzoo.datasets.meanings import Knowledge, Meaning
from clinzoo.datasets.names import name_key
from clinzoo.runtime.errors import InputError, listing

if TYPE_CHECKING:
    import tensorflow as tf

SPLITS = ("train", "validation", "test")

# With fewer cases than this, it is no surprise if none has a value for some variable.
FEW_CASES = 20

# The arrays of numbers that only some sources have.
ANSWERS = ("expert", "votes", "adjudicated", "expert_risk")
OPTIONAL_NUMBERS = (*ANSWERS, "last_hours")

Kind = Literal["time series", "a table", "images"]


def kind_of(variables: Sequence[str], image_size: int) -> Kind:
    """Returns what cases of this shape are."""
    return "images" if image_size else "time series" if variables else "a table"


def window_of(steps: int, step_hours: float, image_size: int) -> dict[str, float]:
    """Returns the source options that give cases of this shape."""
    hours = {"hours": steps * step_hours, "step_hours": step_hours}
    return {"image_size": image_size} if image_size else hours


def _as_texts(columns: Mapping[str, Any]) -> dict[str, NDArray[np.str_]]:
    return {name: np.asarray(values).astype(str) for name, values in columns.items()}


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a cohort came from, and what was left out on the way.

    Attributes:
        source: What `load_data` was given.
        location: The absolute path of the files, if there are any.
        options: The options that it was read with.
        simulated: Whether the cases are simulated.
        simulated_expert: Whether the expert's answers are a program's rather than people's.
        simulated_raters: Whether the votes are.
        disagreement_threshold: From where raters count as disagreeing, if the source defines it.
        flow: Each rule of inclusion, in order, with the number of cases left after it.
        implausible: By variable, how many values were dropped as outside its plausible range.
        ignored: By reason, how many other rows of the source were not used.
        labels_from: Where labels are looked for, for the message that says they are missing.
        outcome: What the label is: the name of its column, if the source has one.
        warnings: The warnings that were logged while the source was read.
        unread: Under "series" and "static", the names in the source that were not expected, and
            so were not read.
        absent: The expected variables that the source never names.
        binning: The fields of `Binning`, if the source put raw observations into steps.
    """

    source: str = "arrays in memory"
    location: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    simulated: bool = False
    simulated_expert: bool = False
    simulated_raters: bool = False
    disagreement_threshold: float | None = None
    flow: Mapping[str, int] = field(default_factory=dict)
    implausible: Mapping[str, int] = field(default_factory=dict)
    ignored: Mapping[str, int] = field(default_factory=dict)
    labels_from: str = "`label`"
    outcome: str = ""
    warnings: Sequence[str] = field(default_factory=list)
    unread: Mapping[str, Sequence[str]] = field(default_factory=dict)
    absent: Sequence[str] = field(default_factory=list)
    binning: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cohort:
    """N cases in raw clinical units. Arrays are converted and checked on construction.

    Attributes:
        ids: `[N]`, each case's id as text.
        series: `[N, steps, variables]`, NaN where not measured. A table leaves it out.
        static: `[N, statics]`, NaN where unknown. For a table, these are the features.
        images: `[N, side, side, 3]` of uint8, in place of both. An array is copied to disk.
        label: `[N]`, a position in `class_names`, NaN where unknown.
        variables: The names along the last axis of `series`.
        static_names: The names along the last axis of `static`.
        patients: `[N]`. Cases of one patient stay in one split. By default, the ids.
        split: `[N]` of "train", "validation" or "test", if the source has splits of its own.
        expert: `[N]`, the expert's answers, coded like `label`. Only `combine` has them as inputs.
            Of two classes they may be probabilities, which then move to `expert_risk`.
        expert_risk: `[N]`, the expert's probability of the positive class, if they give one. Above
            a half, `expert` is that class.
        groups: By attribute, `[N]` group names; "" is unknown. Results are broken down by each,
            and the fairness penalty uses the first. Never an input of a model.
        votes: `[N, classes]`, how many raters gave each class. Never an input of a model.
        adjudicated: `[N]`, a final grade, coded like `label`, with which raters are compared.
        oracles: By method, `[N]` scores of a model that knows how the cases were simulated.
        last_hours: `[N]`, the time of each stay's last event, even past the window, if the source
            knows it. Never an input of a model.
        starts: `[N]`, when each stay began, in hours since 1970, NaN where unknown. A source that
            has timestamps fills it, and `--split-by time` reads it. Never an input of a model.
        split_columns: By name, `[N]` texts such as the hospital, for `--split-by COLUMN`; "" is
            unknown. A source with the keyword `split_column` is given that name. It keeps the
            column out of the statics and puts it here. Never an input of a model.
        class_names: The classes. Of two, the second is the positive one.
        step_hours: The length of a step.
        units: By name, the unit of a variable or static.
        categories: By name, the code of each level of a categorical static.
        meanings: By name, what a variable or static was taken for, in the knowledge table's unit,
            or None if it is unknown. A name that is left out is looked up in the built-in table.
        origin: How the cohort was made.
    """

    ids: NDArray[np.str_]
    series: NDArray[np.float32] = field(default_factory=lambda: np.array([], np.float32))
    static: NDArray[np.float32] = field(default_factory=lambda: np.array([], np.float32))
    images: Images | None = None
    label: NDArray[np.float32]
    variables: Sequence[str] = ()
    static_names: Sequence[str] = ()
    patients: NDArray[np.str_] = field(default_factory=lambda: np.array([], str))
    split: NDArray[np.str_] | None = None
    expert: NDArray[np.float32] | None = None
    expert_risk: NDArray[np.float32] | None = None
    groups: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)
    votes: NDArray[Any] | None = None
    adjudicated: NDArray[np.float32] | None = None
    oracles: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    last_hours: NDArray[np.float32] | None = None
    starts: NDArray[np.float64] | None = None
    split_columns: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)
    class_names: Sequence[str] = ("0", "1")
    step_hours: float = 1.0
    units: Mapping[str, str] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    meanings: Mapping[str, Meaning | None] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        converted: dict[str, Any] = {
            "ids": np.asarray(self.ids).astype(str),
            "patients": np.asarray(self.patients if len(self.patients) else self.ids).astype(str),
            "split": None if self.split is None else np.asarray(self.split).astype(str),
            **{name: self._numbers(name) for name in ("series", "static", "label")},
            **{name: self._names(name) for name in ("variables", "static_names", "class_names")},
            **{n: self._numbers(n) for n in OPTIONAL_NUMBERS if getattr(self, n) is not None},
            "starts": None if self.starts is None else self._numbers("starts", np.float64),
            "groups": _as_texts(self.groups),
            "split_columns": _as_texts(self.split_columns),
        }
        if not (converted["variables"] or converted["series"].size):
            converted["series"] = np.zeros((converted["ids"].size, 0, 0), np.float32)
        if not (converted["static_names"] or converted["static"].size):
            converted["static"] = np.zeros((converted["ids"].size, 0), np.float32)
        if not isinstance(self.images, Images | None):
            converted["images"] = Images(self.images)
        for name, value in converted.items():
            object.__setattr__(self, name, value)
        object.__setattr__(self, "meanings", self._all_meanings())
        self._settle_judgements()
        self._check_shapes()
        self._check_values()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Cohort of {len(self):,} cases: {self.layout}>"

    @property
    def kind(self) -> Kind:
        return kind_of(self.variables, self.image_size)

    @property
    def is_table(self) -> bool:
        return self.kind == "a table"

    @property
    def image_size(self) -> int:
        return 0 if self.images is None else self.images.side

    @property
    def layout(self) -> str:
        """What a case holds, in words."""
        if self.image_size:
            return f"images of {self.image_size} × {self.image_size} pixels"
        if self.is_table:
            return f"{len(self.static_names)} features"
        return (
            f"{self.steps} steps of {self.step_hours:g} h, {len(self.variables)} variables, "
            f"{len(self.static_names)} statics"
        )

    @property
    def steps(self) -> int:
        return int(self.series.shape[1])

    @property
    def window(self) -> dict[str, float]:
        """The source options that give cases of this shape."""
        return window_of(self.steps, self.step_hours, self.image_size)

    @property
    def inputs(self) -> dict[str, Any]:
        """What a model reads, under the names that the SavedModel uses: arrays, or `Images`."""
        if self.images is not None:
            return {"image": self.images}
        if self.is_table:
            return {"features": self.static}
        return {"series": self.series, "static": self.static}

    @property
    def judgements(self) -> NDArray[np.float32]:
        """The expert's probability for each case, or else their class, or else NaN."""
        given = self.expert if self.expert_risk is None else self.expert_risk
        return np.full(len(self), np.nan, np.float32) if given is None else given

    def dataset(
        self, batch_size: int = 256, shuffle: bool = False, seed: int | None = None
    ) -> "tf.data.Dataset":
        """Returns batches of (inputs, targets), each a dict, for a Keras model's `fit`.

        The inputs are raw values. The targets are the `label`, and where the cohort has them the
        `expert`'s answer and `expert_risk`, the raters' `votes` and the `group`, one-hot.

        Args:
            batch_size: The cases in a batch.
            shuffle: Whether the order is drawn anew for each epoch.
            seed: Makes that order repeatable.
        """
        from clinzoo.datasets.pipeline import cohort_batches

        return cohort_batches(self, batch_size, shuffle, seed)

    def take(self, rows: Any) -> "Cohort":
        """Returns the cases that `rows` picks: positions, a mask or a slice."""
        return replace(self, **self._taken(rows))

    def _taken(self, rows: Any) -> dict[str, Any]:
        per_case = ("ids", "series", "static", "label", "patients", "split", "images", "starts")
        arrays = {name: getattr(self, name) for name in (*per_case, *OPTIONAL_NUMBERS)}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        for field_name in ("groups", "split_columns", "oracles"):
            taken[field_name] = {name: of[rows] for name, of in getattr(self, field_name).items()}
        return taken

    def fingerprint(self) -> str:
        """Returns a SHA-256 of the names, ids, values, labels, answers, patients and groups.

        It leaves out `starts`, `split_columns` and `meanings`, so that a run still knows its data
        when a later release reads more of them from the same files.
        """
        digest = hashlib.sha256(repr((self.variables, self.static_names)).encode())
        for texts in (self.ids, self.patients, self.split, *self.groups.values()):
            digest.update("\n".join(() if texts is None else texts).encode())
        for image in self.images or ():
            digest.update(image.tobytes())
        for name in ("series", "static", "label", *ANSWERS):
            if (array := getattr(self, name)) is not None:
                # NaN has many bit patterns, and a cohort holds no infinity.
                digest.update(np.nan_to_num(array, nan=np.inf).tobytes())
        return digest.hexdigest()

    def _settle_judgements(self) -> None:
        """Makes `expert` and `expert_risk` agree. Without `expert`, there is no judgement."""
        expert, risk = self.expert, self.expert_risk
        if expert is not None and len(self.class_names) == 2 and (expert % 1 > 0).any():
            risk = expert
            if (is_wrong := (risk < 0) | (risk > 1)).any():
                raise self._error(
                    f"the expert's probability {risk[is_wrong][0]:g} is not from 0 to 1. Divide "
                    "percentages by 100."
                )
            expert = as_class(risk)
        if risk is not None and (
            expert is None or not np.array_equal(as_class(risk), expert, True)
        ):
            risk = None  # The answers have been replaced, or taken away.
        object.__setattr__(self, "expert", expert)
        object.__setattr__(self, "expert_risk", risk)

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self.origin.source}: {problem}")

    def _all_meanings(self) -> dict[str, Meaning | None]:
        meanings = {}
        for name in (*self.variables, *self.static_names):
            if name in self.meanings:
                meanings[name] = self.meanings[name]
            else:
                meanings[name] = Knowledge.load().find(name, self.units.get(name, ""))
        return meanings

    def _numbers(self, name: str, dtype: type = np.float32) -> NDArray[Any]:
        try:
            with np.errstate(over="ignore"):
                return np.asarray(getattr(self, name), dtype=dtype)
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
            "images": ("cases, side, side, 3", (cases, self.image_size, self.image_size, 3)),
            "starts": ("cases", (cases,)),
            "votes": ("cases, class_names", (cases, len(self.class_names))),
            **dict.fromkeys(("ids", "label", "patients", "split"), ("cases", (cases,))),
            **dict.fromkeys({*OPTIONAL_NUMBERS} - {"votes"}, ("cases", (cases,))),
        }
        arrays = [(name, getattr(self, name), *layout) for name, layout in layouts.items()]
        for name in ("groups", "split_columns"):
            arrays += [(name, of, "cases", (cases,)) for of in getattr(self, name).values()]
        for name, array, axes, shape in arrays:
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
        last = len(self.class_names) - 1
        for name, values in (
            ("label", self.label),
            ("expert's answer", self.expert),
            ("adjudicated grade", self.adjudicated),
        ):
            if (
                values is not None
                and (wrong := ~(np.isin(values, range(last + 1)) | np.isnan(values))).any()
            ):
                raise self._error(
                    f"case {self.ids[wrong][0]} has the {name} {values[wrong][0]:g}, outside the "
                    f"classes. It must be {'0 or 1' if last == 1 else f'from 0 to {last}'}."
                )
        if self.votes is not None and not np.all((self.votes >= 0) & (self.votes % 1 == 0)):
            raise self._error("`votes` must count raters, in whole numbers from 0.")
        if self.images is not None and (self.variables or self.static_names):
            raise self._error("a cohort holds `images`, or `series` and `static`. Leave some out.")
        for array, names in ((self.series, self.variables), (self.static, self.static_names)):
            if np.isinf(array).any():
                case, *_, column = np.argwhere(np.isinf(array))[0]
                raise self._error(
                    f"case {self.ids[case]} has an infinite {names[column]!r}. Use NaN for missing."
                )
        if self.split is not None and (others := set(self.split.tolist()) - set(SPLITS)):
            raise self._error(f"`split` holds {listing(sorted(others))}. Use {listing(SPLITS)}.")


def as_class(risk: NDArray[Any]) -> NDArray[Any]:
    """Returns 1 for a probability above a half and 0 for any other. NaN stays NaN."""
    return np.where(np.isnan(risk), risk, risk > 0.5)
