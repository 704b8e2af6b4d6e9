"""Every part's settings in one flat record, as flags, keywords and config.json have them."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self, TypeVar

from clinzoo.runtime.errors import unknown
from clinzoo.settings import heads, networks, terms
from clinzoo.settings.part import Part, declarations
from clinzoo.settings.training import DescentSettings, RunSettings

AnyPart = TypeVar("AnyPart", bound=Part)
AnyClass = TypeVar("AnyClass", bound=type)

# Every settings class of these modules, in the order in which `--help` lists them.
PARTS: list[type[Part]] = [
    RunSettings,
    DescentSettings,
    *(
        item
        for module in (terms, networks, heads)
        for item in vars(module).values()
        if isinstance(item, type) and item.__module__ == module.__name__ and issubclass(item, Part)
    ),
]
DECLARATIONS = {name: own for part in PARTS for name, own in declarations(part).items()}


def usual(name: str) -> Any:
    """Returns a setting's default if all parts that have it agree, and otherwise None."""
    defaults = {own.default for part in PARTS for own in fields(part) if own.name == name}
    return defaults.pop() if len(defaults) == 1 else None


def with_every_setting(cls: AnyClass) -> AnyClass:
    """Gives a class, which is to become a dataclass, a field for each setting.

    The fields of `RunSettings` keep their defaults. Any other is None, which stands for the
    default of whichever part reads it.
    """
    for name, declared in DECLARATIONS.items():
        cls.__annotations__[name] = declared.kind | None
        setattr(cls, name, getattr(RunSettings, name, None))
    return cls


@dataclass(frozen=True, kw_only=True)
@with_every_setting
class Settings:
    """The settings that someone gave, or after `Architecture.completed` all of them."""

    if TYPE_CHECKING:

        def __init__(self, **given: Any) -> None: ...

        def __getattr__(self, name: str) -> Any: ...

    def __post_init__(self) -> None:
        for name, declared in DECLARATIONS.items():
            value = declared.checked(getattr(self, name))
            object.__setattr__(self, name, getattr(Settings, name) if value is None else value)

    def given(self) -> dict[str, Any]:
        """Returns the settings that have a value."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def changed(self) -> list[str]:
        """Returns the names of the settings that are given, and not at their usual value."""
        return [name for name, value in self.given().items() if value != usual(name)]

    def but(self, **changes: Any) -> Self:
        """Returns a copy with some settings changed. None takes a setting back."""
        for name in changes.keys() - DECLARATIONS.keys():
            raise unknown("setting", name, DECLARATIONS)
        return type(self)(**vars(self) | changes)

    def of(self, part: type[AnyPart]) -> AnyPart:
        """Returns one part's settings, with its defaults for those that have no value."""
        values = part.implied(self.given()) | self.given()
        return part(**{name: values[name] for name in declarations(part) if name in values})
