"""Several operators that see one scene, such as shots through different masks, or a side camera."""

import collections
from collections.abc import Callable
from typing import Any, Self

from jcs.errors import InputError
from jcs.operators import readings
from jcs.operators.base import Operator, Window
from jcs.operators.readings import PerSignal, Readings, Signals


class Stacked(Operator, kind="stacked"):
    """Its readings are a tuple of its parts' readings, and each part keeps its own noise.

    >>> import numpy as np
    >>> from jcs.instruments import CassiOperator
    >>> shots = Stacked.of(*(CassiOperator.from_mask(mask, (0, 1)) for mask in (np.eye(3), 1 - np.eye(3))))
    >>> shots.reading_shape
    ((3, 4), (3, 4))
    """

    parts: tuple[Operator, ...]

    @classmethod
    def of(cls, *parts: Operator) -> Self:
        """The first part names the instrument, and sets the exposure."""
        if len(shapes := {part.shape for part in parts}) != 1:
            raise InputError(f"stacked operators must share one shape of scene, not {sorted(shapes)}")
        return cls(parts=parts, shape=parts[0].shape)

    @property
    def instrument_kind(self) -> str:
        return self.parts[0].instrument_kind

    @property
    def summary(self) -> str:
        first, counts = self.parts[0], collections.Counter(part.kind for part in self.parts)
        shots = counts.pop(first.kind)
        return ", ".join([first.summary, *[f"{shots} shots"] * (shots > 1), *(f"with {kind}" for kind in counts)])

    def forward(self, x: Signals) -> Readings:
        return tuple(part.forward(x) for part in self.parts)

    def adjoint(self, y: Readings) -> Signals:
        first, *others = (part.adjoint(own) for part, own in self._each(y))
        return sum(others, first)

    def variances(self, y: Readings) -> Readings:
        return readings.add(tuple(part.variances(own) for part, own in self._each(y)), super().variances(y))

    def with_variances(self, variances: Readings) -> Self:
        return self.of(*(part.with_variances(own) for part, own in self._each(variances)))

    def preconditioner(self, y: Readings, damping: Any = 0.0) -> Callable[[Readings], Readings]:
        parts = [part.preconditioner(own, damping) for part, own in self._each(y)]
        return lambda v: tuple(precondition(own) for precondition, own in zip(parts, v, strict=True))

    def brightness(self, y: Readings) -> PerSignal:
        return self.parts[0].brightness(y[0])

    def canonical(self, y: Readings) -> tuple[Readings, Self, Callable[[Any], Any]]:
        """The parts' own canonical form, if they agree on it."""
        if len({part.canonical_form for part in self.parts}) > 1:
            return super().canonical(y)
        stack = self.with_variances(self.variances(y))
        ys, parts, restores = zip(*(part.canonical(own) for part, own in stack._each(y)), strict=True)
        return ys, self.of(*parts), restores[0]

    @property
    def tile_units(self) -> tuple[int | None, int | None]:
        units = {part.tile_units for part in self.parts}
        return units.pop() if len(units) == 1 else (None, None)

    def crop(self, y: Readings, window: Window) -> tuple[Readings, Self]:
        stack = self.with_variances(self.variances(y))
        ys, parts = zip(*(part.crop(own, window) for part, own in stack._each(y)), strict=True)
        return ys, self.of(*parts)

    def _each(self, y: Readings) -> list[tuple[Operator, Readings]]:
        return list(zip(self.parts, y, strict=True))
