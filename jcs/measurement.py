"""A measurement: the measured values, the operator that took them, and what is known of the scene."""

import dataclasses
from typing import Any

import numpy as np

from jcs.errors import InputError
from jcs.io.scene import Scene
from jcs.operators import Operator


@dataclasses.dataclass(frozen=True)
class SceneInfo:
    """What turns a reconstruction back into a file like its source."""

    dtype: str = "float32"
    scale: float = 1.0
    wavelengths: tuple[float, ...] | None = None
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    bounds: tuple[float | None, float | None] = (0.0, 1.0)  # the scene's values lie between; None: no limit

    @classmethod
    def of(cls, scene: Scene) -> "SceneInfo":
        bounds = (0.0 if scene.values.min() >= 0 else None, 1.0 if scene.values.max() <= 1 else None)
        return cls(scene.dtype, scene.scale, scene.wavelengths, scene.metadata, bounds)

    def scene(self, values: np.ndarray) -> Scene:
        return Scene(values, self.dtype, self.scale, self.wavelengths, self.metadata)


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    y: np.ndarray  # of the operator's `reading_shape`
    operator: Operator
    source: SceneInfo = SceneInfo()

    def __post_init__(self) -> None:
        if self.y.shape != self.operator.reading_shape:
            raise InputError(
                f"the measurement has shape {self.y.shape} but its operator gives {self.operator.reading_shape}"
            )
