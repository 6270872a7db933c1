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
    scale: float | None = None  # the value that stands for 1
    metadata: dict[str, Any] = field(default_factory=dict)
    variable: str | None = None
    gaps: np.ndarray | None = None  # True where a value is marked as missing


def marked(array: np.ndarray, mark: str | float | None) -> np.ndarray | None:
    """Where the array equals a header's mark for missing values."""
    if mark is None:
        return None
    with np.errstate(over="ignore"):
        return np.isnan(array) if np.isnan(float(mark)) else array == float(mark)
