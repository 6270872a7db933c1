"""An image or spectral cube in memory, with what is needed to write it back as it came."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jcs.errors import InputError
from jcs.io.checks import check_values

# Data that never reaches this share of white does not use the scale of 0 to 1.
DIMMEST_PEAK = 1 / 8


@dataclass(frozen=True)
class Scene:
    """`values` is float32, (height, width) or (height, width, bands): the stored values over `scale`."""

    values: np.ndarray
    dtype: str = "float32"  # the source's type
    scale: float = 1.0
    wavelengths: tuple[float, ...] | None = None  # in nm
    metadata: dict[str, Any] = field(default_factory=dict)  # anything JSON can hold
    variable: str | None = None  # the array's name, in a file of named arrays

    @property
    def channels(self) -> int:
        return 1 if self.values.ndim == 2 else self.values.shape[2]

    def replace(self, **changes: Any) -> "Scene":
        return replace(self, **changes)

    @classmethod
    def from_array(cls, array: ArrayLike, wavelengths: ArrayLike | None = None, scale: float | None = None) -> "Scene":
        """Divide by `scale`. The default takes 8- and 16-bit integers to 0..1, and keeps other types as they are."""
        array = np.asarray(array)
        if array.ndim not in (2, 3):
            raise InputError(f"the array has shape {array.shape}: give (height, width) or (height, width, bands)")
        check_values(array)
        scale = float(scale or full_range(array))
        values = array.astype(np.float32, order="C")
        values /= np.float32(scale)
        band_centres = None if wavelengths is None else tuple(np.ravel(wavelengths).astype(float).tolist())
        scene = cls(values, array.dtype.name, scale, band_centres)
        if band_centres is not None and len(band_centres) != scene.channels:
            raise InputError(f"there are {len(band_centres)} wavelengths for {scene.channels} bands: give one for each")
        return scene

    def stored_values(self) -> np.ndarray:
        """The values in the source's type and scale, rounded and clipped if that type is an integer."""
        dtype = np.dtype(self.dtype)
        if dtype.kind == "f":
            return (self.values * self.scale).astype(dtype)
        lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # float32 cannot hold the largest 32-bit integers, nor float64 the largest 64-bit ones.
        counts = np.multiply(self.values, self.scale, dtype=np.float64 if dtype.itemsize > 2 else np.float32)
        return np.clip(np.rint(counts), lowest, min(highest, 2**63 - 1024)).astype(dtype)


def full_range(array: np.ndarray) -> float:
    """The stored value that stands for 1, from the type alone. Wider integers have none: no sensor fills them."""
    return float(np.iinfo(array.dtype).max) if array.dtype.kind in "iu" and array.dtype.itemsize <= 2 else 1.0


def white_of(low: float, high: float) -> float:
    """The peak for the PSNR of values between these."""
    return 1.0 if low >= 0 and DIMMEST_PEAK <= high <= 1 else max(high, -low) or 1.0
