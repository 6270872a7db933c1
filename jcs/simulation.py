"""From an image or cube to the measurement that an instrument would take of it."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcs.data.signals import as_cube, is_picture
from jcs.errors import InputError
from jcs.instruments import BlockCamera, BlockCameraConfig, Cassi, CassiConfig, Instrument
from jcs.instruments.block import read_matrix
from jcs.instruments.cassi import read_mask
from jcs.io.scene import Scene
from jcs.measurement import Measurement, SceneInfo
from jcs.models import Model
from jcs.models.loading import SHIPPED, load

Pattern = str | Path | np.ndarray | None

# With nothing else to go by, a scene with this many bands is taken to be a spectral cube.
CUBE_BANDS = 16


def simulate(
    image: np.ndarray | Scene,
    model: Model | str | Path | None = None,
    *,
    rate: float | None = None,
    matrix: Pattern = None,
    mask: Pattern = None,
    seed: int = 0,
    **settings: Any,
) -> Measurement:
    """Measure an image or cube with a model's instrument, or with your own `matrix` or `mask`.

    `settings` are fields of the instrument's config, such as `noise`, `step` or `shot_bits`. There is no
    noise unless you ask for it; `seed` fixes it. Integer images are scaled to 0..1.
    """
    scene = image if isinstance(image, Scene) else Scene.from_array(image)
    return capture(scene, choose_instrument(scene, model, rate=rate, matrix=matrix, mask=mask, **settings), seed)


def capture(scene: Scene, instrument: Instrument, seed: int = 0) -> Measurement:
    """Measure a scene, resampled first if the instrument has other wavelengths."""
    if (wavelengths := instrument.config.band_centres) is not None:
        scene = dataclasses.replace(scene, values=as_cube(scene, wavelengths), wavelengths=wavelengths)
    operator = instrument.operator((scene.values.shape[0], scene.values.shape[1], scene.channels))
    y = operator.measure(scene.values)
    if instrument.config.is_noisy:
        noisy, deviation = instrument.add_noise(jax.device_put(y), jax.random.key(seed % 2**31))
        y, operator = np.asarray(noisy), operator.replace(noise=float(deviation))
    return Measurement(y, operator, SceneInfo.of(scene))


def choose_instrument(
    scene: Scene, model: Model | str | Path | None, *, matrix: Pattern = None, mask: Pattern = None, **settings: Any
) -> Instrument:
    """The model's own instrument with these changes; with no network, the one that they and the scene imply."""
    settings = {name: value for name, value in settings.items() if value is not None}
    given = {*settings, *(name for name, value in (("matrix", matrix), ("mask", mask)) if value is not None)}
    model = None if model is None else load(model)
    instrument = model.instrument if model else None
    if instrument is None:
        instrument = _default_instrument(scene, model, given, settings)
    if misfits := sorted(given - _fields(instrument.config)):
        raise InputError(f"{misfits[0]} does not apply to {instrument.config.kind} sensing: leave it out")

    instrument = instrument.config.without_noise().build(instrument.stored_pattern)
    pattern = None if matrix is None else read_matrix(matrix)
    if isinstance(instrument, Cassi):
        instrument = instrument.changed(**settings)
        if mask is not None:
            pattern = instrument.config.on_scene_grid(read_mask(mask, instrument.config.bands), scene.values.shape[:2])
    return instrument.changed(pattern, **settings)


def _default_instrument(scene: Scene, solver: Model | None, given: set[str], settings: dict[str, Any]) -> Instrument:
    if given & (_fields(BlockCameraConfig) - _fields(CassiConfig)):
        spectral = False
    else:
        asked = bool(given - _fields(BlockCameraConfig)) or (solver is not None and solver.config.kind == "gap-tv")
        spectral = asked or scene.channels >= CUBE_BANDS
    if spectral:
        own_bands = {} if is_picture(scene) else {"bands": scene.channels, "wavelengths": scene.wavelengths}
        return CassiConfig(**(settings if "bands" in settings else own_bands | settings)).build(None)
    if "matrix" in given:
        return BlockCameraConfig(learn=False).build(None)
    camera = BlockCameraConfig(learn=False, **settings)
    for name in SHIPPED if solver is None and given <= {"rate", "noise"} else ():
        instrument = load(name).instrument
        if isinstance(instrument, BlockCamera) and instrument.serves(camera.rate):
            return instrument
    return camera.build(camera.initial_pattern())


def _fields(config: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config)}
