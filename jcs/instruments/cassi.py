"""A CASSI rig: a coded aperture and a disperser."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jcs.errors import InputError
from jcs.instruments.base import Examples, Instrument, InstrumentConfig, Shape
from jcs.io.read import bands_last, read_array
from jcs.operators import CassiOperator
from jcs.operators.noise import QUANTUM_EFFICIENCY, shot_noise

# The bands of the TSA-Net rig, which the field's data sets and real captures share, in nm.
# fmt: off
STANDARD_WAVELENGTHS = (
    453.3, 457.6, 462.1, 466.8, 471.6, 476.5, 481.6, 486.9, 492.4, 498.0, 503.9, 509.9, 516.2, 522.7,
    529.5, 536.5, 543.8, 551.4, 558.6, 567.5, 575.3, 584.3, 594.4, 604.2, 614.4, 625.1, 636.3, 648.1,
)
# fmt: on
MAX_BANDS = 1024
MAX_SPREAD = 8192


class CassiConfig(InstrumentConfig, kind="cassi"):
    mask: str | None = None
    """A file with your 2-D or 3-D mask; training takes random crops of it. Default: a seeded random one."""
    bands: int = 28
    step: float = 2.0
    """Pixels between one band and the next; negative if later bands fall further left or up."""
    axis: Literal[0, 1] = 1
    """1 if the disperser shifts sideways, 0 if it shifts up or down."""
    offsets: tuple[float, ...] | None = None
    """Each band's shift in pixels, in place of `step`."""
    wavelengths: tuple[float, ...] | None = None
    """Each band's centre in nm. Default: the field's 28 bands, or an even spread from 450 to 650."""
    shot_bits: int | None = None
    """Add the shot noise of a sensor this many bits deep."""
    mask_error: float = 0.0
    """In training, measure through a mask that is out by up to this much of a pixel, and duller."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 < self.bands <= MAX_BANDS, "bands", f"from 2 to {MAX_BANDS}")
        self.require(self.shot_bits is None or 1 <= self.shot_bits <= 20, "shot_bits", "from 1 to 20")
        for field in ("offsets", "wavelengths"):
            values = getattr(self, field)
            self.require(values is None or len(values) == self.bands, field, f"{self.bands} numbers, one a band")
        spread = np.ptp(self.band_offsets)
        self.require(
            0 < spread <= MAX_SPREAD,
            "offsets" if self.offsets else "step",
            f"a shift of up to {MAX_SPREAD} pixels in all",
        )

    @property
    def band_offsets(self) -> tuple[float, ...]:
        return self.offsets or tuple(self.step * band for band in range(self.bands))

    @property
    def band_centres(self) -> tuple[float, ...]:
        if self.wavelengths is not None:
            return self.wavelengths
        standard = self.bands == len(STANDARD_WAVELENGTHS)
        return STANDARD_WAVELENGTHS if standard else tuple(np.linspace(450, 650, self.bands).tolist())

    @property
    def is_standard(self) -> bool:
        """Whether it has the field's 28 bands at step 2."""
        return self.bands == len(STANDARD_WAVELENGTHS) and abs(self.step) == 2 and self.offsets is None

    def without_noise(self) -> Self:
        return super().without_noise().replace(shot_bits=None, mask_error=0.0)

    def initial_pattern(self, examples: Examples | None = None, seed: int = 0) -> np.ndarray | None:
        return None if self.mask is None else self.on_scene_grid(read_mask(self.mask, self.bands))

    def on_scene_grid(self, mask: np.ndarray, scene_size: Sequence[int] | None = None) -> np.ndarray:
        """A (height, width, 1 or bands) mask with its bands lined up, if they were measured shifted."""
        if mask.shape[2] not in (1, self.bands):
            raise InputError(f"the mask has {mask.shape[2]} bands, not {self.bands}: check --bands")
        offsets = np.array(self.band_offsets) - math.floor(min(self.band_offsets))
        length = mask.shape[self.axis] - math.ceil(offsets.max())
        if mask.shape[2] > 1 and length > 0:
            windows = [np.arange(length) + round(offset) for offset in offsets]
            lined_up = np.stack([mask[..., band].take(w, self.axis) for band, w in enumerate(windows)], -1)
            # A shifted mask is dark outside each band's window.
            dark_outside = mask.sum() - lined_up.sum() < 0.25 * lined_up.mean() * (mask.size - lined_up.size)
            if dark_outside if scene_size is None else lined_up.shape[:2] == tuple(scene_size):
                mask = lined_up
        if scene_size is not None and mask.shape[:2] != tuple(scene_size):
            raise InputError(
                f"the mask is {mask.shape[:2]} but the scene is {tuple(scene_size)}: crop one to fit the other"
            )
        return mask

    def keeps_pattern_of(self, other: InstrumentConfig) -> bool:
        return False  # the weights suit any mask, so this config alone decides

    def build(self, pattern: np.ndarray | None) -> "Cassi":
        return Cassi(self, pattern)


class Cassi(Instrument):
    config: CassiConfig

    def operator(self, shape: Shape) -> CassiOperator:
        """The mask's top left corner, repeated if the scene is larger."""
        if shape[2] != self.config.bands:
            raise InputError(f"the rig has {self.config.bands} bands but the scene has {shape[2]}")
        if self.pattern is None:
            return self._operator(np.random.default_rng(0).random(shape[:2]) < 0.5)
        return self._operator(_at_least(np.asarray(self.pattern[...]), shape)[: shape[0], : shape[1]])

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> CassiOperator:
        def crop(key: PRNGKeyArray) -> Array:
            if self.pattern is None:
                return random_mask(key, shape[:2])[None]
            mask = _at_least(self.pattern[...], shape)
            top, left = jax.random.randint(key, (2,), 0, np.subtract(mask.shape[:2], shape[:2]) + 1)
            return jax.lax.dynamic_slice(mask, (top, left, 0), (*shape[:2], mask.shape[2])).transpose(2, 0, 1)

        return self._operator(np.ones(shape[:2])).replace(mask=jax.vmap(crop)(keys))

    def as_built(self, operator: CassiOperator, keys: PRNGKeyArray) -> CassiOperator:
        def disturb(mask: Array, key: PRNGKeyArray) -> Array:
            down, across, haze = self.config.mask_error * jax.random.uniform(key, (3,), minval=-1)
            for axis, shift in ((1, down), (2, across)):
                neighbour = jnp.where(shift > 0, jnp.roll(mask, 1, axis), jnp.roll(mask, -1, axis))
                mask += jnp.abs(shift) * (neighbour - mask)
            return mask + 0.5 * jnp.abs(haze) * (mask.mean() - mask)

        return operator.replace(mask=jax.vmap(disturb)(operator.mask, keys)) if self.config.mask_error else operator

    def add_noise(self, y: Array, key: PRNGKeyArray) -> tuple[Array, Array | float]:
        if (bits := self.config.shot_bits) is None:
            return super().add_noise(y, key)
        shot_key, read_key = jax.random.split(key)
        full_scale = self.config.bands / 2.4  # MST's exposure for real data: y · 1.2 · 2 / bands
        shot_variance = (1 - QUANTUM_EFFICIENCY) * y.mean() * full_scale / 2**bits
        y, deviation = super().add_noise(shot_noise(y, shot_key, bits, full_scale), read_key)
        return y, jnp.sqrt(deviation**2 + jnp.maximum(shot_variance, 0))

    def _operator(self, mask: np.ndarray) -> CassiOperator:
        return CassiOperator.from_mask(mask, self.config.band_offsets, self.config.axis)


def random_mask(key: PRNGKeyArray, size: tuple[int, ...]) -> Array:
    """Binary or grey, with openings one or two pixels wide, and sharp or dulled by blur and stray light."""
    code_key, shift_key, optics_key = jax.random.split(key, 3)
    density, coarse, grey, dull, blur, floor = jax.random.uniform(optics_key, (6,))
    code = jax.random.uniform(code_key, size)
    code = jnp.where(grey < 0.1, code, code < 0.42 + 0.16 * density)
    enlarged = code.repeat(2, 0).repeat(2, 1)
    enlarged = jax.lax.dynamic_slice(enlarged, tuple(jax.random.randint(shift_key, (2,), 0, 2)), size)
    blurred = code = jnp.where(coarse < 0.65, enlarged, code)
    for axis in (0, 1):
        blurred += (0.08 + 0.17 * blur) * (jnp.roll(blurred, 1, axis) + jnp.roll(blurred, -1, axis) - 2 * blurred)
    blurred = jnp.clip(0.5 + (1 + 0.6 * blur) * (blurred - 0.5), 0, 1)
    return jnp.where(dull < jnp.where(coarse < 0.65, 0.85, 0.2), blurred + 0.1 * floor**2 * (1 - blurred), code)


def read_mask(source: str | Path | np.ndarray, bands: int | None = None) -> np.ndarray:
    """A mask as (height, width, 1 or bands) transmissions. One in camera counts is scaled to peak at 1."""
    mask = np.asarray(source if isinstance(source, np.ndarray) else read_array(source, option="FILE:NAME"))
    mask = (bands_last(mask, bands=bands) if mask.ndim == 3 else np.atleast_3d(mask)).astype(np.float32)
    return mask / mask.max() if mask.max() > 1.5 else mask


def _at_least(mask: np.ndarray, shape: Shape) -> np.ndarray:
    rows, columns = (np.arange(max(mask.shape[axis], shape[axis])) % mask.shape[axis] for axis in (0, 1))
    return mask if (len(rows), len(columns)) == mask.shape[:2] else mask[rows][:, columns]
