"""An ordinary RGB or grey camera beside a CASSI rig, whose picture shows where the cube's edges are."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.instruments.cassi.filters import box_mean
from jcs.instruments.cassi.orientation import Orientation
from jcs.instruments.cassi.spectral_basis import Components
from jcs.io.values import Values, read_values
from jcs.operators import Operator, Stacked, static
from jcs.operators.base import Window, einsum
from jcs.operators.readings import Signals

Pictures = Float[Any, "batch channels height width"]
Response = Float[Any, "bands channels"]

# A simulated camera's channels are bell curves: the centre and the width of each, as shares of the bands' range.
CHANNELS = {"rgb": ((0.78, 0.18), (0.42, 0.19), (0.05, 0.14)), "grey": ((0.5, 0.4),)}
# The side of the windows in which a spectrum is taken to follow the picture's colour linearly.
GUIDE_WINDOW = 15
# A picture is taken to be as noisy as rounding to this many levels makes it.
LEVELS = 255


class SideCamera(Operator, kind="side camera"):
    """Each channel of its picture is a weighted sum of the bands. It is stacked behind the rig's shots."""

    response: Any  # (bands, channels)
    orientation: tuple[bool, bool] = static(default=(False, False))  # the rig's, so that they turn together

    def forward(self, x: Signals) -> Pictures:
        return einsum("nhwb,bc->nchw", x, self.response)

    @property
    def canonical_form(self) -> Orientation:
        return Orientation(*self.orientation)

    def canonical(self, y: Pictures) -> tuple[Pictures, Self, Callable[[Any], Any]]:
        form = self.canonical_form
        variance = form.planes(self.variance) if self.varies(y) else self.variance
        y = form.planes(y)
        turned = self.replace(variance=variance, shape=(*y.shape[2:], self.shape[2]), orientation=(False, False))
        return y, turned, form.restore

    @property
    def tile_units(self) -> tuple[int, None]:
        return 1, None

    def crop(self, y: Pictures, window: Window) -> tuple[Pictures, Self]:
        variance = self.variance[..., window[0], :] if self.varies(y) else self.variance
        y = y[:, :, window[0]]
        return y, self.replace(variance=variance, shape=(*y.shape[2:], self.shape[2]))

    def guide(self, picture: Pictures, basis: Float[Array, "batch rank bands"]) -> Callable[[Components], Components]:
        """A guided filter (He, Sun and Tang, 2013) for a cube's components, which then agree with the picture."""
        channels, noise = picture.shape[1], self.mean_variance(picture)[:, None, None, None]
        seen = jnp.broadcast_to(~jnp.isinf(self.variance), picture.shape).all(1, keepdims=True)
        coverage = jnp.maximum(box_mean(1.0 * seen, GUIDE_WINDOW), 1e-3)

        def mean(planes: Array) -> Array:
            shape = (len(planes), -1, *planes.shape[-2:])
            return (box_mean(planes.reshape(shape) * seen, GUIDE_WINDOW) / coverage).reshape(planes.shape)

        def covariance(planes: Array) -> Array:
            return mean(picture[:, :, None] * planes[:, None]) - colour[:, :, None] * mean(planes)[:, None]

        colour = mean(picture)
        floor = 10 * noise + 1e-5 * (colour**2).mean(1, keepdims=True) + 1e-20  # the second is for float32
        inverse = _inverse(covariance(picture) + floor[:, None] * np.eye(channels)[..., None, None])
        # What to add to the components for each channel's misfit, if later ones are ever weaker.
        effect = einsum("nkb,bc->nkc", basis, self.response)
        spread = effect * (1.0 + np.arange(basis.shape[1]))[:, None] ** -2
        gram = einsum("nkc,nkd->ncd", effect, spread)
        gram += 1e-4 * gram.max((1, 2), keepdims=True) * np.eye(channels)
        correction = einsum("nkc,ncd->nkd", spread, jnp.linalg.inv(gram))

        def apply(z: Components) -> Components:
            slopes = (inverse[:, :, :, None] * covariance(z)[:, None]).sum(2)
            levels = mean(z) - (slopes * colour[:, :, None]).sum(1)
            guided = mean(levels) + (mean(slopes) * picture[:, :, None]).sum(1)
            guided += einsum("nkc,nchw->nkhw", correction, picture - einsum("nkc,nkhw->nchw", effect, guided))
            return jnp.where(seen, guided, z)

        return apply


def with_side_camera(y: Any, rig: Operator, picture: np.ndarray, response: Response) -> tuple:
    """The readings and the operator of one or more shots and a picture, which is NaN where it saw nothing."""
    picture = np.moveaxis(picture, 2, 0)
    ys, shots = (y, rig.parts) if isinstance(rig, Stacked) else ((y,), (rig,))
    unseen, variance = np.isnan(picture), (np.nanmax(picture) / LEVELS) ** 2 / 12
    side = SideCamera(
        response=np.float32(response),
        variance=np.float32(np.where(unseen, np.inf, variance) if unseen.any() else variance),
        orientation=tuple(shots[0].canonical_form),
        shape=rig.shape,
    )
    return (*ys, np.float32(np.nan_to_num(picture))), Stacked.of(*shots, side)


def simulated_picture(cube: np.ndarray, response: Response) -> np.ndarray:
    """Exposed for its highlights, and rounded to 8 bits."""
    picture = cube @ response
    level = abs(picture).max() / LEVELS or 1
    return level * np.round(picture / level)


def typical_response(channels: Sequence[tuple[float, float]], bands: int) -> Response:
    centres, widths = np.transpose(channels)
    curves = np.exp(-0.5 * ((np.linspace(0, 1, bands)[:, None] - centres) / widths) ** 2)
    return curves / curves.sum(0)


def read_response(source: Values, bands: int, channels: int) -> Response:
    """Scaled so that a flat spectrum of ones reads 1 in each channel."""
    response = read_values(source, (1,) if channels == 1 else (2,)).astype(float)
    response = response.reshape(len(response), -1)
    response = response.T if response.shape == (channels, bands) else response
    if response.shape != (bands, channels) or response.sum(0).min() <= 0:
        raise InputError(
            f"the side camera's response has shape {response.shape}: give {bands} rows, one per band, of {channels} "
            "positive sensitivities"
        )
    return response / response.sum(0)


def _inverse(matrices: Float[Array, "batch size size height width"]) -> Array:
    """Of a small positive definite matrix at each pixel, by Gauss and Jordan's elimination."""
    size = matrices.shape[1]
    identity = jnp.broadcast_to(np.eye(size, dtype=np.float32)[..., None, None], matrices.shape)
    rows = list(jnp.unstack(jnp.concatenate([matrices, identity], 2), axis=1))
    for index in range(size):
        pivot = rows[index] / rows[index][:, index, None]
        rows = [pivot if other == index else row - row[:, index, None] * pivot for other, row in enumerate(rows)]
    return jnp.stack(rows, 1)[:, :, size:]
