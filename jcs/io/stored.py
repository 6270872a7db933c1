"""What a format's reader returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class StoredArray:
    """Values in the file's own type and axis order. What the file does not say is None."""

    array: np.ndarray
    band_axis: int | None = None
    wavelengths: tuple[float, ...] | None = None
    scale: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
