"""A single-pixel camera's operator. It holds only its patterns' numbers, and measures by a fast transform."""

from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jcs.instruments.single_pixel.bases import Basis, by_frequency, inverse_transform, lengths, transform
from jcs.operators.base import Operator, static
from jcs.operators.noise_floor import falling_spectra, likeliest_noise
from jcs.operators.readings import PerSignal, Signals, array_module

Readout = Literal["pairs", "signed", "positive"]
PageReadings = Float[Any, "batch pages channels"]

# Enough readings to show the noise.
MOST_VALUES = 2**13


class SinglePixelOperator(Operator, kind="single-pixel"):
    """Each reading sums the image under one page. For a pattern p between -1 and 1, the pages are:

    pairs: (1 + p) / 2, then (1 - p) / 2.    signed: p.    positive: (1 + p) / 2, starting with the one that is all on.

    >>> operator = SinglePixelOperator(numbers=np.array([0, 1]), shape=(1, 2, 1))
    >>> operator.measure(np.array([[3.0, 4.0]])).ravel().round(3).tolist() == [7, 0, 3, 4]
    True
    """

    numbers: Any  # (patterns,), all different
    basis: Basis = static(default="hadamard")
    readout: Readout = static(default="pairs")
    orthonormal: bool = static(default=False)  # signed patterns, scaled to unit length

    @property
    def rate(self) -> float:
        return len(self.numbers) / (self.shape[0] * self.shape[1])

    @property
    def summary(self) -> str:
        pairs = ", with pairs subtracted" * (self.readout == "pairs")
        return f"{super().summary}, {self.basis} patterns at rate {self.rate:.3g}{pairs}"

    @property
    def reading_shape(self) -> tuple[int, int]:
        return len(self.numbers) * (2 if self.readout == "pairs" else 1), self.shape[2]

    def forward(self, x: Signals) -> PageReadings:
        amounts = transform(self.basis, jnp.moveaxis(x, 3, 1)).reshape(len(x), x.shape[3], -1)
        y = amounts.at[..., self.numbers].get(unique_indices=True).mT
        if self.orthonormal:
            return y
        y, total = y * self._lengths, x.sum((1, 2))[:, None]
        if self.readout == "pairs":
            return jnp.stack([total + y, total - y], 2).reshape(len(x), *self.reading_shape) / 2
        return y if self.readout == "signed" else (total + y) / 2

    def adjoint(self, y: PageReadings) -> Signals:
        total: Any = 0.0
        if self.readout != "signed":
            total = y.sum(1)[:, None, None] / 2
            y = (y[:, ::2] - y[:, 1::2] if self.readout == "pairs" else y) / 2
        y = y if self.orthonormal else y * self._lengths
        height, width, channels = self.shape
        amounts = jnp.zeros((len(y), channels, height * width)).at[..., self.numbers].set(y.mT, unique_indices=True)
        return jnp.moveaxis(inverse_transform(self.basis, amounts.reshape(-1, channels, height, width)), 1, 3) + total

    def row_power(self, y: PageReadings) -> PerSignal:
        return array_module(y).ones(len(y), np.float32) if self.orthonormal else super().row_power(y)

    def project(self, x: Signals, y: PageReadings, damping: Any = 0.0, steps: int = 10) -> Signals:
        if self.orthonormal:
            return self.gradient_step(x, y, 1 / (1 + damping))
        return super().project(x, y, damping, steps)

    def noise_floor(self, y: PageReadings) -> float:
        height, width, _ = self.shape
        some = slice(None, None, -(-len(self.numbers) // MOST_VALUES))
        # A photograph's edges suit square waves too, so its spectrum falls with either kind's frequency.
        down, across = np.divmod(self.numbers[some], width)
        places = np.argsort(by_frequency(self.basis, height))[down], np.argsort(by_frequency(self.basis, width))[across]
        pieces = (1.0 + places[0]) * (1.0 + places[1])
        powers = [spectrum[places] * pieces**-k for spectrum in falling_spectra(height, width) for k in (0, 0.4, 0.8)]
        return likeliest_noise((np.asarray(y)[:, some][:, np.argsort(own), 0], np.sort(own)) for own in powers)

    def rough_estimate(self, y: PageReadings) -> Signals:
        return _back_projection(self, y)

    def orthonormalised(self, y: PageReadings) -> tuple[PageReadings, Self]:
        """Subtracting pairs also cancels steady ambient light."""
        if self.orthonormal:
            return y, self
        y, variance = self.drop_left_out(y), self._variance_by_axis()
        if self.readout == "pairs":
            y = y[:, ::2] - y[:, 1::2]
            variance = 2 * variance if variance.shape[1] == 1 else variance[:, ::2] + variance[:, 1::2]
        elif self.readout == "positive":  # the first reading's noise is common to all, so it is not counted
            y, variance = 2 * y - y[:, :1], 4 * variance
        operator = self.replace(variance=variance / self._lengths**2, readout="signed", orthonormal=True)
        return y / self._lengths, operator

    def canonical(self, y: PageReadings) -> tuple[PageReadings, Self, Callable[[Any], Any]]:
        """Grey images under orthonormal patterns: channels join the batch."""
        y, operator = self.orthonormalised(y)
        (batch, _, channels), (height, width, _) = y.shape, self.shape

        def as_planes(values: Any) -> Any:
            values = array_module(values).broadcast_to(values, (batch, values.shape[1], channels))
            return values.transpose(0, 2, 1).reshape(batch * channels, -1, 1)

        def restore(x: Any) -> Any:
            return x.reshape(batch, channels, height, width).transpose(0, 2, 3, 1)

        planes = operator.replace(variance=as_planes(operator._variance_by_axis()), shape=(height, width, 1))
        return as_planes(y), planes, restore

    @property
    def canonical_form(self) -> str:
        return self.kind

    @property
    def _lengths(self) -> Float[Any, "patterns 1"]:
        return lengths(self.basis, self.numbers, self.shape[:2])[:, None]

    def _variance_by_axis(self) -> Any:
        return self.variance + np.zeros((1, 1, 1), np.float32)


@jax.jit
def _back_projection(operator: SinglePixelOperator, y: PageReadings) -> Signals:
    y, operator = operator.orthonormalised(y)
    return operator.adjoint(operator.drop_left_out(y))
