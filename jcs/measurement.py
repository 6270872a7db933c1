"""A measurement: the measured values, the operator that took them, and what is known of the scene."""

import dataclasses
from typing import Any

import jax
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
    bounds: tuple[float | None, float | None] = (None, None)  # the scene's values lie between; None: no limit

    @classmethod
    def of(cls, scene: Scene) -> "SceneInfo":
        bounds = (0.0 if scene.values.min() >= 0 else None, 1.0 if scene.values.max() <= 1 else None)
        return cls(scene.dtype, scene.scale, scene.wavelengths, scene.metadata, bounds)

    def scene(self, values: np.ndarray) -> Scene:
        return Scene(values, self.dtype, self.scale, self.wavelengths, self.metadata)


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    """What an instrument took of one scene.

    Args:
        y: The readings, of the operator's `reading_shape`, with no batch axis.
        operator: What took them, with their noise.
        source: What is known of the scene.
        noise_known: If not, `reconstruct` estimates it. The operator then says only which readings are left out.

    >>> from jcs.instruments import CassiOperator
    >>> Measurement(np.zeros((4, 5)), CassiOperator.from_mask(np.eye(4), offsets=(0, 1))).operator.shape
    (4, 4, 2)
    """

    y: Any
    operator: Operator
    source: SceneInfo = SceneInfo()
    noise_known: bool = True

    def __post_init__(self) -> None:
        if (shape := jax.tree.map(np.shape, self.y)) != self.operator.reading_shape:
            raise InputError(f"the measurement has shape {shape} but its operator gives {self.operator.reading_shape}")

    def replace(self, **changes: Any) -> "Measurement":
        return dataclasses.replace(self, **changes)
