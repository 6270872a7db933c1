"""Frozen configs that turn into JSON and back without running any stored code."""

import dataclasses
import typing
from typing import Any, ClassVar

from jcs.errors import InputError

_kinds: dict[str, type["Config"]] = {}


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
class Config:
    """Subclasses become frozen dataclasses. Files name one by its `kind`: by default, the class's name."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.kind = kind or cls.__name__
        _kinds[cls.kind] = cls

    def replace(self, **changes: Any) -> typing.Self:
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"kind": self.kind} | {k: v.to_dict() if isinstance(v, Config) else v for k, v in values.items()}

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
    if kind not in _kinds:
        raise InputError(f"{kind} is not part of jcs: import the file that defines it, or pass it as --plugin")
    try:
        return _kinds[kind](**fields)
    except TypeError as error:
        raise InputError(f"cannot read this {kind} config ({error}): a newer jcs may have written it") from error
