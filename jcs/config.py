"""Frozen configs that turn into JSON and back without running any stored code."""

import dataclasses
import functools
import numbers
import runpy
import traceback
import types
import typing
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from jcs.errors import InputError

config_kinds: dict[str, type["Config"]] = {}

PLAIN_TYPES: dict[type, tuple[type, str]] = {
    bool: (numbers.Integral, "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
}


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
class Config:
    """Subclasses become frozen dataclasses. Files name one by its `kind`: by default, the class's name."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.kind = kind or cls.__name__
        config_kinds[cls.kind] = cls
        set_fields = cls.__init__

        @functools.wraps(set_fields)
        def check_and_set_fields(self: Config, **values: Any) -> None:
            for name, value in values.items():
                _check_field(cls, name, value)
            set_fields(self, **values)

        cls.__init__ = check_and_set_fields  # type: ignore[assignment, method-assign]

    @classmethod
    def field_types(cls) -> dict[str, Any]:
        return {field.name: field.type for field in dataclasses.fields(cls)}

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind} | {name: _to_json(getattr(self, name)) for name in self.field_types()}

    def require(self, condition: bool, field: str, expected: str) -> None:
        if not condition:
            raise InputError(f"{field} must be {expected}, not {getattr(self, field)}")

    def require_positive(self, *fields: str) -> None:
        for field in fields:
            value = getattr(self, field)
            self.require(value is None or 0 < value < float("inf"), field, "positive")


def from_dict(stored: Any) -> Any:
    """The inverse of `Config.to_dict`, after a trip through JSON."""
    if isinstance(stored, list):
        return tuple(map(from_dict, stored))
    if not isinstance(stored, dict):
        return stored
    fields = {name: from_dict(value) for name, value in stored.items()}
    kind = fields.pop("kind")
    if kind not in config_kinds:
        raise InputError(f"{kind} is not part of jcs: import the file that defines it, or pass it as --plugin")
    if unknown := fields.keys() - config_kinds[kind].field_types().keys():
        raise InputError(f"this {kind} config has the unknown field {min(unknown)}: a newer jcs may have written it")
    return config_kinds[kind](**fields)


def run_file(path: Path) -> dict[str, Any]:
    """Run a user's config or plugin, and return its names. A mistake in it gets one line, with its place."""
    if not path.is_file():
        raise InputError(f"{path}: no such file: check the path")
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error


def _to_json(value: Any) -> Any:
    return value.to_dict() if isinstance(value, Config) else value


def _check_field(config: type[Config], name: str, value: Any) -> None:
    """Python does not hold a value to its annotation, so a mistyped choice would quietly select another."""
    fields = config.field_types()
    if name not in fields:
        raise InputError(f"{config.__name__} has no field '{name}': use {', '.join(fields)}")
    annotation = fields[name]
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        annotation, *others = typing.get_args(annotation)
        if others != [type(None)] or value is None:
            return
    if typing.get_origin(annotation) is Literal and value not in (choices := typing.get_args(annotation)):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    if annotation in PLAIN_TYPES and not isinstance(value, PLAIN_TYPES[annotation][0]):
        raise InputError(f"{name} must be {PLAIN_TYPES[annotation][1]}, not {value!r}")
    if isinstance(annotation, type) and issubclass(annotation, Config) and not isinstance(value, annotation):
        raise InputError(f"{name} must be a {annotation.__name__}(...), not {value!r}")
