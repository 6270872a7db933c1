"""Any scene as an 8-bit sRGB picture."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, UInt8

XYZ_TO_LINEAR_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
# The CIE 1931 observer as Wyman, Sloan and Shirley (2013) fit it: for X, Y and Z, lobes given by their
# height, centre, and width below and above the centre.
OBSERVER_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)


def preview(
    values: np.ndarray, wavelengths: Sequence[float] | None = None, exposed_for: np.ndarray | None = None
) -> UInt8[np.ndarray, "height width 3"]:
    """Pictures stay as they are. A cube is shown as the eye would see it, exposed for its highlights.

    Bands that are unknown, or do not span the visible colours, are spread over 450 to 650 nm: false colour.
    Cubes that are to be compared share an exposure by naming one of them as `exposed_for`.
    """
    values = np.atleast_3d(values)
    if values.shape[2] == 1 or wavelengths is None and values.shape[2] == 3:
        colours = np.broadcast_to(values, (*values.shape[:2], 3))
    else:
        centres = np.array(wavelengths) if spans_visible(wavelengths) else np.linspace(450, 650, values.shape[2])
        band_colours = _band_colours(centres)
        linear = np.maximum(values @ band_colours, 0)
        highlights = (linear if exposed_for is None else exposed_for @ band_colours).max(-1)
        linear /= max(np.percentile(highlights, 99.5), 1e-12)
        colours = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * np.clip(colours, 0, 1)).astype(np.uint8)


def spans_visible(wavelengths: Sequence[float] | None) -> bool:
    """Whether the bands reach from blue to red, so that `preview` gives true colour."""
    return wavelengths is not None and min(wavelengths) <= 480 and max(wavelengths) >= 610


def _band_colours(wavelengths: np.ndarray) -> Float[np.ndarray, "bands 3"]:
    """Each band's share of linear red, green and blue, balanced so that a flat spectrum is white."""

    def lobe(height: float, centre: float, below: float, above: float) -> np.ndarray:
        return height * np.exp(-0.5 * ((wavelengths - centre) / np.where(wavelengths < centre, below, above)) ** 2)

    xyz = np.array([sum(lobe(*shape) for shape in lobes) for lobes in OBSERVER_LOBES])
    rgb = XYZ_TO_LINEAR_SRGB @ xyz * np.abs(np.gradient(wavelengths))
    return (rgb / rgb.sum(1, keepdims=True)).T.astype(np.float32)
