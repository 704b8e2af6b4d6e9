"""Parsing a command line. The settings' flags are made from their classes, one group a part."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, field, fields, is_dataclass, make_dataclass
from typing import Annotated, Any, TypeVar

import tyro

from clinzoo.registry import ENCODERS, MODELS
from clinzoo.settings import Settings
from clinzoo.settings.flat import DECLARATIONS, PARTS, usual
from clinzoo.settings.part import Declaration, declarations

Flags = TypeVar("Flags")

_MODEL_HELP = f"One of {', '.join(MODELS)}. With --init-from it may be left out."
Model = Annotated[str | None, tyro.conf.arg(help=_MODEL_HELP)]

_GROUPS = {
    group.replace(" ", "_"): [own for own in DECLARATIONS.values() if own.group == group]
    for group in dict.fromkeys(part.group for part in PARTS)
}


def parse(flags: type[Flags], arguments: Sequence[str] | None, name: str | None = None) -> Flags:
    """Returns the flags of a command line, or prints the help or the mistake and exits."""
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)
    parsed = vars(tyro.cli(_for_help(flags), args=arguments, prog=name, config=config))
    own = {field.name: parsed[field.name] for field in fields(flags)}  # type: ignore[arg-type]
    if "settings" in own:
        groups = [vars(parsed[group]) for group in _GROUPS]
        own["settings"] = Settings(**{k: v for group in groups for k, v in group.items()})
    return flags(**own)


def _for_help(flags: Any) -> Any:
    """Returns a subclass with the settings in groups, whose help shows no default of None."""
    changed: list[Any] = []
    for own in fields(flags):
        if own.type is Settings:
            changed.append((own.name, Annotated[Any, tyro.conf.Suppress], None))
            changed += [_nested(group, _group(settings)) for group, settings in _GROUPS.items()]
        elif is_dataclass(own.type):
            changed.append(_nested(own.name, _for_help(own.type)))
        elif _has_no_value(own):
            changed.append((own.name, _annotated(own.type, help_behavior_hint=""), own.default))
    namespace = {"__doc__": flags.__doc__}
    return make_dataclass(flags.__name__, changed, bases=(flags,), frozen=True, namespace=namespace)


def _has_no_value(own: Field[Any]) -> bool:
    return own.default is not MISSING and own.default in (None, ())


def _nested(name: str, kind: Any) -> tuple[str, Any, Any]:
    return name, kind, field(default_factory=kind)


def _annotated(kind: Any, **arguments: Any) -> Any:
    return Annotated[kind, tyro.conf.arg(**arguments)]


def _group(settings: Sequence[Declaration]) -> Any:
    """A flag that is left out stays None, so that a default and a given value can be told apart."""
    flags = [
        (
            own.name,
            _annotated(own.kind | None, help=own.help, help_behavior_hint=_hint(own.name)),
            None,
        )
        for own in settings
    ]
    return make_dataclass("Group", flags, frozen=True, namespace={"__doc__": " "})


def _hint(name: str) -> str:
    """Says what a setting's default is, and where the parts differ, for which."""
    owners: dict[Any, list[str]] = {}
    for encoder, entry in ENCODERS.items():
        parts: Mapping[str, Any] = entry.recipes or {"": entry.settings}
        found = {r: getattr(p, name) for r, p in parts.items() if name in declarations(p)}
        for at, (recipe, default) in enumerate(found.items()):
            if not at:
                owners.setdefault(default, []).append(encoder)
            elif name != "recipe" and default != next(iter(found.values())):
                owners.setdefault(default, []).append(f"--recipe {recipe}")
    if len(owners) < 2:
        default = usual(name)
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        return "" if default in (None, ()) else f"(default: {shown})"
    commonest = max(owners, key=lambda value: len(owners[value]))
    others = {value: dict.fromkeys(who) for value, who in owners.items() if value != commonest}
    exceptions = "".join(f"; {value} for {', '.join(who)}" for value, who in others.items())
    return f"(default: {commonest}{exceptions})"
