"""From the arguments of a command to its model, its settings and its cohorts."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from clinzoo.architecture import Architecture
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.options import IfPresent, SourceOptions
from clinzoo.datasets.registry import FRAMES, Data, Source
from clinzoo.datasets.split_by import SplitBy
from clinzoo.registry import HEADS, check_names, needs_raters, simulated_source
from clinzoo.runs.run import Run
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.runtime.progress import log
from clinzoo.settings import Settings
from clinzoo.settings.flat import DECLARATIONS
from clinzoo.training.inheritance import inherited_architecture


class Request(NamedTuple):
    """What was asked for. The settings are those given, and the cohorts are not yet split."""

    architecture: Architecture
    settings: Settings
    data: Cohort
    test_data: Cohort | None


def read_request(
    model: str | None,
    encoder: str | None,
    data: Data | None,
    test_data: Data | None,
    keywords: Mapping[str, Any],
) -> Request:
    """Reads the data. `keywords` holds settings and source options alike."""
    settings, options = _sorted(keywords)
    parent = Run(settings.init_from) if settings.init_from else None
    if parent:
        architecture = inherited_architecture(parent, model, encoder)
        model, encoder = architecture.model, architecture.encoder
    elif model is None:
        raise InputError("Name a model with --model, or a run to go on from with --init-from.")
    check_names(model, encoder)
    is_built_in = data is None
    if data is None:
        data = simulated_source(model, encoder)
        log.info("No --data was given, so this trains on the simulated cohort %s.", data)
    options = with_split_options(options, data, split_rule(settings, test_data), parent)
    if parent:
        cohort = parent.read(data, options)
        for_test = (
            {}
            if isinstance(test_data, Cohort)
            else {k: v for k, v in options.items() if k not in FRAMES}
        )
        test = None if test_data is None else parent.read(test_data, for_test)
    else:
        cohort, test = read_data(data, test_data, options, {"blur": needs_raters(model)})
        architecture = Architecture.choose(model, encoder, cohort)
        settings = architecture.without_idle(settings)
    if is_built_in and HEADS[architecture.head].expert and cohort.expert is None:
        settings = settings.but(simulate_expert=True)
    return Request(architecture, settings, cohort, test)


def split_rule(settings: Settings, test_data: Data | None = None) -> SplitBy | None:
    """Returns how the test split is set aside, or None if it is given or drawn at random."""
    if not settings.split_by:
        if settings.test_values:
            raise InputError("--test-values needs --split-by, with the column that holds them.")
        return None
    if test_data is not None:
        raise InputError("--split-by and --test-data both say what to test on. Leave out one.")
    values = [str(value) for value in settings.test_values]
    return SplitBy(settings.split_by, values, settings.test_share, settings.seed)


def with_split_options(
    options: Mapping[str, Any], data: Data, rule: SplitBy | None, parent: Run | None = None
) -> dict[str, Any]:
    """Adds the option that makes a source keep what the split needs out of its features."""
    if rule is None or isinstance(data, Cohort):
        return dict(options)
    source = Source.parse(data)
    earlier = parent.config["data"]["options"] if parent else {}
    if not rule.is_time and "split_column" in source.defaults:
        return {"split_column": IfPresent(rule.by), **options}
    # Unlike events, a table reads no start unless it is asked to.
    if rule.is_time and source.name == "table" and "start_column" not in earlier:
        return {"start_column": IfPresent("start"), **options}
    return dict(options)


def _sorted(keywords: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Returns the settings and the source options among a function's keywords."""
    options = [*(field.name for field in fields(SourceOptions)), *FRAMES]
    for name in keywords:
        if name not in (*DECLARATIONS, *options):
            raise unknown("setting", name, (*DECLARATIONS, *options))
    return (
        Settings(**{name: keywords[name] for name in DECLARATIONS if name in keywords}),
        {name: keywords[name] for name in options if keywords.get(name) is not None},
    )


def read_data(
    data: Data,
    test_data: Data | None,
    options: Mapping[str, Any],
    usual: Mapping[str, Any] | None = None,
) -> tuple[Cohort, Cohort | None]:
    """Gives each source the options that it takes, and else any `usual` ones that it knows.

    The test data follows the training data.
    """
    first = data if isinstance(data, Cohort) else Source.parse(data)
    second = test_data if isinstance(test_data, Cohort | None) else Source.parse(test_data)
    for_test = {
        k: v
        for k, v in options.items()
        if isinstance(second, Source) and k in second.defaults and k not in FRAMES
    }
    if isinstance(first, Source):
        first = first.load(
            {k: v for k, v in options.items() if k in first.defaults or k not in for_test}, usual
        )
    elif idle := options.keys() - for_test.keys():
        raise InputError(f"{', '.join(idle)}: options are for a source, not for a Cohort.")
    if isinstance(second, Source):
        second = second.load(
            for_test, like={**(usual or {}), **first.origin.options, **first.window}
        )
    return first, second
