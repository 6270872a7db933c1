"""A CASSI rig for simulation and training: a coded aperture and a disperser."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jcs.data.signals import Luma, Signal, covers, is_picture, resampling_matrix
from jcs.errors import InputError, announce
from jcs.instruments.base import Instrument, InstrumentConfig, split_each
from jcs.instruments.cassi import flaws
from jcs.instruments.cassi.filters import local_mean
from jcs.instruments.cassi.geometry import STANDARD_STEP, Geometry, Optics, check_planes, default_wavelengths
from jcs.instruments.cassi.masks import as_transmissions, lined_up, random_mask, read_masks, travel
from jcs.instruments.cassi.operator import Captures, CassiOperator
from jcs.instruments.cassi.rig import Rig
from jcs.instruments.cassi.side_camera import (
    CHANNELS,
    read_response,
    simulated_picture,
    typical_response,
    with_side_camera,
)
from jcs.io.scene import Scene
from jcs.io.values import Values
from jcs.measurement import Measurement
from jcs.operators import Operator
from jcs.operators.base import Shape, einsum
from jcs.operators.noise import shot_noise, shot_variance
from jcs.operators.readings import Readings, Signals

# With nothing else to go by, a scene with this many bands is taken to be a spectral cube.
CUBE_BANDS = 16
# The offsets that `vary_rig` trains on: few bands close together, a prism, and many bands.
OTHER_RIGS = (np.arange(12.0) * 1.5, np.round(85 * (1 - np.linspace(1, 0.25, 24) ** 2), 2), np.arange(56.0))


class CassiConfig(InstrumentConfig, Optics, kind="cassi"):
    """Snapshot spectral imaging."""

    shot_bits: int | None = None
    """Add the shot noise of a sensor this many bits deep."""
    side_camera: Literal["rgb", "grey"] | None = None
    """Also take an 8-bit picture with an ordinary camera."""
    mask_error: float = 0.0
    """In training, measure through a mask that is out by up to this much of a pixel, and duller."""
    flaws: bool = False
    """In training, add blur that varies by band, errors in the mask, stray light, saturation and dead pixels."""
    vary_rig: bool = False
    """Train on three other dispersers too, half of the time."""

    measures_cubes = True
    default_models = ("mijun-fast", "tv")
    pattern_options = ("mask",)
    training_fields = (*InstrumentConfig.training_fields, "mask_error", "flaws", "vary_rig")
    reader = Rig

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_optics()
        self.require(self.shot_bits is None or 1 <= self.shot_bits <= 20, "shot_bits", "from 1 to 20")
        self.require(self.side_response is None or bool(self.side_camera), "side_response", "given with side_camera")
        # Spelled out, so that a stored config needs no file, and equal rigs have equal configs.
        geometry = self.geometry
        offsets = None if self.offsets is None else geometry.offsets
        settled = {"bands": geometry.bands, "step": self.step or STANDARD_STEP, "axis": geometry.axis}
        for name, value in (settled | {"offsets": offsets, "wavelengths": geometry.wavelengths}).items():
            object.__setattr__(self, name, value)

    @functools.cached_property
    def geometry(self) -> Geometry:
        return self.resolved()

    def build(self, pattern: np.ndarray | None) -> "Cassi":
        return Cassi(self, pattern)

    @property
    def band_centres(self) -> tuple[float, ...]:
        return self.geometry.wavelengths or default_wavelengths(self.geometry.bands)

    def signal(self, scene: Scene, luma: Luma = "full") -> Signal:
        unlabelled = not is_picture(scene) and scene.wavelengths is None and self.wavelengths is None
        if unlabelled and scene.channels != self.bands:
            announce(
                f"a cube has no wavelengths, so its {scene.channels} bands are taken to span the rig's {self.bands}"
            )
            scene = scene.replace(wavelengths=default_wavelengths(scene.channels))
        return super().signal(scene, luma)

    def training_signal(self, scene: Scene) -> Signal:
        if scene.channels == 1 and (scene.dtype != "uint8" or scene.values.shape == self._capture_shape):
            raise InputError(
                "it has one band, like a raw capture, and training needs ground truth: give cubes or photographs"
            )
        return self.signal(scene)

    @functools.cached_property
    def _capture_shape(self) -> tuple[int, ...] | None:
        mask = self.initial_pattern()
        return None if mask is None else self.geometry.operator(_by_shot(mask)[:1]).reading_shape

    @classmethod
    def suits(cls, scene: Scene) -> bool:
        return scene.channels >= CUBE_BANDS

    def fitted_to(self, scene: Scene, given: Collection[str], trained: bool) -> Self:
        if is_picture(scene) or {"bands", "offsets", "wavelengths"} & set(given):
            return self
        fits = covers(scene.wavelengths, self.band_centres) if scene.wavelengths else scene.channels == self.bands
        return self if trained and fits else self.with_settings(bands=scene.channels, wavelengths=scene.wavelengths)

    def with_settings(self, **settings: Any) -> Self:
        """New settings displace the old ones that they would contradict."""
        bands = Optics(**{name: settings.get(name) for name in ("bands", "offsets", "wavelengths")}).listed_bands
        if bands not in (None, self.bands):
            span = self.geometry.wavelengths and (self.band_centres[0], self.band_centres[-1])
            settings = {"bands": bands, "offsets": None, "wavelengths": span} | settings
        return self.replace(**({"offsets": None} if "step" in settings else {}) | settings)

    def without_noise(self) -> Self:
        return super().without_noise().replace(shot_bits=None, mask_error=0.0, flaws=False, vary_rig=False)

    def read_pattern(self, source: Values, scene_size: Sequence[int] | None = None) -> np.ndarray:
        """([shots,] height, width, 1 or bands), with the bands lined up if they were measured shifted."""
        geometry = self.geometry
        masks = as_transmissions(read_masks(source, self.bands, self.shots or 1))
        check_planes(masks, geometry)
        if masks.shape[3] > 1 and masks.shape[1 + geometry.axis] > (spread := np.ptp(geometry.offsets)):
            moves = abs(abs(travel(masks)[geometry.axis]) - spread) < max(1, spread / 8)
            if moves if scene_size is None else masks.shape[1:3] != tuple(scene_size):
                masks = lined_up(masks, geometry.offsets, geometry.axis)
        if scene_size is not None and masks.shape[1:3] != tuple(scene_size):
            raise InputError(
                f"the mask is {masks.shape[1:3]} but the scene is {tuple(scene_size)}: crop one to fit the other"
            )
        return masks[0] if len(masks) == 1 else masks

    def keeps_pattern_of(self, other: InstrumentConfig) -> bool:
        return False  # the weights suit any mask, so this config alone decides


class Cassi(Instrument):
    config: CassiConfig

    def operator(self, shape: Shape) -> Operator:
        """The mask's top left corner, repeated if the scene is larger."""
        shots = self.config.shots or 1
        if shape[2] != self.config.bands:
            raise InputError(f"the rig has {self.config.bands} bands but the scene has {shape[2]}")
        if self.pattern is None:
            return self.config.geometry.operator(np.random.default_rng(0).random((shots, *shape[:2], 1)) < 0.5)
        masks = _at_least(_by_shot(np.asarray(self.pattern[...])), shape)
        if len(masks) != shots:
            raise InputError(f"there are masks for {len(masks)} shots, not {shots}: pass --mask with one for each")
        return self.config.geometry.operator(masks[:, : shape[0], : shape[1]])

    def capture(self, scene: Scene, seed: int = 0) -> Measurement:
        measurement, config = super().capture(scene, seed), self.config
        if config.side_camera is None:
            return measurement
        response = typical_response(CHANNELS[config.side_camera], config.channels)
        if config.side_response is not None:
            response = read_response(config.side_response, *response.shape)
        picture = simulated_picture(config.signal(scene), response)
        y, operator = with_side_camera(measurement.y, measurement.operator, picture, response)
        return measurement.replace(y=y, operator=operator)

    def add_noise(self, y: Any, key: PRNGKeyArray) -> tuple[Any, Any]:
        if (bits := self.config.shot_bits) is None:
            return super().add_noise(y, key)
        if isinstance(y, tuple):
            return tuple(zip(*map(self.add_noise, y, jax.random.split(key, len(y))), strict=True))  # type: ignore[return-value]
        shot_key, read_key = jax.random.split(key)
        full_scale = self.config.channels / 2.4  # MST's exposure for real data: y · 1.2 · 2 / bands
        y, variance = super().add_noise(shot_noise(y, shot_key, bits, full_scale), read_key)
        # From the noisy capture, as a lab would have to: the clean one would give the scene away.
        return y, variance + shot_variance(local_mean(y, jnp.ones(y.shape, bool)).clip(0), bits, full_scale)

    def variants(self) -> list[Instrument]:
        if not self.config.vary_rig or self.pattern is not None:  # your own mask belongs to your own rig
            return [self]
        others = (self.changed(offsets=tuple(offsets.tolist())) for offsets in OTHER_RIGS)
        return [rig for other in others for rig in (self, other)]

    def training_truth(self, x: Signals) -> Signals:
        if x.shape[3] == self.config.channels:
            return x
        drawn, own = (np.linspace(0, 1, bands) for bands in (x.shape[3], self.config.channels))
        return einsum("nhwa,ab->nhwb", x, resampling_matrix(drawn, own))

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> CassiOperator:
        """One shot, through a random mask or a random crop of yours."""

        def crop(key: PRNGKeyArray) -> Array:
            if self.pattern is None:
                return random_mask(key, shape[:2])[None]
            mask = _at_least(_by_shot(self.pattern[...]), shape)[0]
            top, left = jax.random.randint(key, (2,), 0, np.subtract(mask.shape[:2], shape[:2]) + 1)
            return jax.lax.dynamic_slice(mask, (top, left, 0), (*shape[:2], mask.shape[2])).transpose(2, 0, 1)

        geometry = self.config.geometry
        operator = CassiOperator.from_mask(np.ones(shape[:2]), geometry.offsets, geometry.axis)
        return operator.replace(mask=jax.vmap(crop)(keys))

    def measure_with_flaws(self, x: Signals, operator: CassiOperator, keys: PRNGKeyArray) -> Captures:
        masks, config = operator.mask, self.config
        if config.mask_error:
            masks = jax.vmap(functools.partial(flaws.misaligned, amount=config.mask_error))(masks, keys)
        if not config.flaws:
            return operator.replace(mask=masks).forward(x)
        *_, lens_keys, stray_keys = split_each(keys, 4)
        masks = jax.vmap(functools.partial(flaws.imaged, bands=config.channels))(masks, lens_keys)
        y = operator.replace(mask=masks).forward(x)
        return jax.vmap(flaws.with_stray_light)(y, operator.local_light(y), stray_keys)

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[Readings, Operator]:
        y, operator = super().measure_for_training(x, keys)
        if not self.config.flaws:
            return y, operator
        left_out = jax.vmap(flaws.left_out)(y, split_each(keys, 5)[4])
        return jnp.where(left_out, 0, y), operator.replace(variance=jnp.where(left_out, jnp.inf, operator.variance))


def _by_shot(pattern: Any) -> Any:
    return pattern if pattern.ndim == 4 else pattern[None]


def _at_least(masks: Any, shape: Shape) -> Any:
    rows, columns = (np.arange(max(masks.shape[1 + axis], shape[axis])) % masks.shape[1 + axis] for axis in (0, 1))
    return masks if (len(rows), len(columns)) == masks.shape[1:3] else masks[:, rows][:, :, columns]
