"""From a scene to what an instrument sees: a grey image, or a cube at the instrument's wavelengths."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float

from jcs.errors import InputError
from jcs.io.scene import Scene

Signal = Float[np.ndarray, "height width channels"]
Luma = Literal["full", "studio"]

# How far, in nm, a rig's bands may reach beyond a cube's, whose end bands then stand in.
WAVELENGTH_MARGIN = 15


def as_signal(scene: Scene, wavelengths: Sequence[float] | None, luma: Luma = "full") -> Signal:
    return as_grey(scene, luma) if wavelengths is None else as_cube(scene, wavelengths)


def is_picture(scene: Scene) -> bool:
    """Grey or RGB, as opposed to a cube."""
    return scene.wavelengths is None and scene.channels in (1, 3)


def as_grey(scene: Scene, luma: Luma = "full") -> Signal:
    """RGB becomes BT.601 luma, full range or rounded to 16..235. Anything else stays as it is."""
    values = np.atleast_3d(scene.values)
    if not is_picture(scene) or scene.channels == 1:
        return values
    grey = values @ np.array([[0.299], [0.587], [0.114]], np.float32)
    return grey if luma == "full" else np.round(16 + 219 * grey) / np.float32(255)


def as_cube(scene: Scene, wavelengths: Sequence[float]) -> Signal:
    """Resample a cube linearly. A picture gives a made-up cube: smooth spectra of about its colours."""
    values = np.atleast_3d(scene.values)
    if is_picture(scene):
        return values @ _picture_spectra(scene.channels, np.array(wavelengths))
    if scene.wavelengths is None:
        if scene.channels != len(wavelengths):
            raise InputError(
                f"a cube has {scene.channels} bands and no wavelengths, so it cannot be resampled to the "
                f"rig's {len(wavelengths)}: store them in the file as `wavelengths`"
            )
        return values
    low, high = min(scene.wavelengths), max(scene.wavelengths)
    if not covers(scene.wavelengths, wavelengths):
        raise InputError(
            f"a cube covers {low:g} to {high:g} nm but the rig {min(wavelengths):g} to {max(wavelengths):g}: "
            "set the rig's wavelengths, or use other cubes"
        )
    return values @ resampling_matrix(scene.wavelengths, wavelengths)


def covers(source: Sequence[float], target: Sequence[float]) -> bool:
    return min(source) - WAVELENGTH_MARGIN <= min(target) and max(target) <= max(source) + WAVELENGTH_MARGIN


def resampling_matrix(
    source: Sequence[float] | np.ndarray, target: Sequence[float] | np.ndarray
) -> Float[np.ndarray, "source target"]:
    order = np.argsort(source)
    return np.array(
        [np.interp(target, np.take(source, order), order == band) for band in range(len(source))], np.float32
    )


def _picture_spectra(channels: int, wavelengths: np.ndarray) -> Float[np.ndarray, "channels bands"]:
    """Spectra for red, green and blue that add up to white."""
    if channels == 1:
        return np.ones((1, len(wavelengths)), np.float32)
    red, beyond_blue = (0.5 + 0.5 * np.tanh((wavelengths - edge) / 22) for edge in (590, 490))
    return np.array([red, beyond_blue - red, 1 - beyond_blue], np.float32)
