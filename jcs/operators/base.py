"""What every operator offers. A new one needs only `forward`."""

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jcs.jit import jit
from jcs.operators import readings
from jcs.operators.gaussian import gaussian_step
from jcs.operators.readings import PerSignal, Readings, Signals, array_module, safe_divide

Shape = tuple[int, int, int]
Window = tuple[slice, slice]

# A GPU's default float32 product keeps only 10 bits of each factor, which caps PSNR and breaks adjoints.
einsum = functools.partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)

operator_kinds: dict[str, type["Operator"]] = {}


def static(**options: Any) -> Any:
    """Marks an operator's field as fixed at compile time. The other fields are arrays."""
    return dataclasses.field(metadata={"static": True}, **options)


@typing.dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(static,))
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Operator:
    """y = A x + noise. Subclasses become frozen dataclasses and pytrees.

    `forward` gets a batch, (batch, height, width, channels), and returns an array or a pytree of arrays,
    each with that batch axis first.

    Args:
        shape: One signal's height, width and channels.
        variance: The noise's: one number, or whatever broadcasts against a batch of readings. A reading
            with infinite variance is left out.

    >>> class Mean(Operator):
    ...     def forward(self, x):
    ...         return x.mean((1, 2))
    >>> Mean(shape=(2, 2, 1)).adjoint(jnp.ones((1, 1))).ravel().tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    kind: ClassVar[str]
    shape: Shape = static()
    variance: Any = 0.0
    # Whether AAᵀ is known to be the identity, so that a data step needs no iteration.
    orthonormal = False

    def __init_subclass__(cls, kind: str | None = None) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls))
        cls.kind = kind or cls.__name__
        operator_kinds[cls.kind] = cls

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of a version 1 measurement file, as they are today."""
        return {name: v for name, v in fields.items() if name != "noise"} | {"variance": fields["noise"] ** 2}

    @property
    def instrument_kind(self) -> str:
        return self.kind

    @property
    def summary(self) -> str:
        return f"{self.kind}, {'x'.join(map(str, self.shape))}"

    # The linear map

    def forward(self, x: Signals) -> Readings:
        raise NotImplementedError

    def adjoint(self, y: Readings) -> Signals:
        like = jax.ShapeDtypeStruct((readings.batch_size(y), *self.shape), jax.tree.leaves(y)[0].dtype)
        return jax.linear_transpose(self.forward, like)(y)[0]

    def measure(self, scene: np.ndarray) -> Any:
        """`forward` for one scene, from NumPy to NumPy."""
        return readings.first(_forward(self, np.atleast_3d(scene)[None]))

    @property
    def reading_shape(self) -> Any:
        """The shape of one signal's measurement, or a pytree of shapes."""
        y = jax.eval_shape(self.forward, jax.ShapeDtypeStruct((1, *self.shape), jnp.float32))
        return jax.tree.map(lambda leaf: leaf.shape[1:], y)

    def row_power(self, y: Readings) -> PerSignal:
        """The mean squared length of A's rows, estimated with a probe."""
        probe = jax.tree.map(lambda leaf, sign: sign * jnp.ones_like(leaf), y, readings.signs(y))
        return readings.total(self.adjoint(probe) ** 2) / readings.count(y)

    # Noise

    def variances(self, y: Readings) -> Readings:
        """A pytree like y, whose leaves broadcast against y's."""
        return readings.spread(self.variance, y)

    def with_variances(self, variances: Readings) -> Self:
        return self.replace(variance=variances)

    def drop_left_out(self, y: Readings) -> Readings:
        """y, with zeros for the readings of infinite variance."""
        xp = array_module(y, self.variances(y))
        return jax.tree.map(lambda leaf, variance: xp.where(xp.isinf(variance), 0, leaf), y, self.variances(y))

    def mean_variance(self, y: Readings) -> PerSignal:
        """Over the readings that are not left out."""
        ones = jax.tree.map(array_module(y).ones_like, y)
        variances = self.drop_left_out(readings.multiply(ones, self.variances(y)))
        return safe_divide(readings.total(variances), readings.total(self.drop_left_out(ones)))

    def scaled(self, y: Readings, factor: PerSignal | float) -> tuple[Readings, Self]:
        """The measurement of a scene that is `factor` times as bright."""
        variances = jax.tree.map(
            lambda leaf, variance: _unless_left_out(variance, readings.per_signal(factor, leaf) ** 2),
            y,
            self.variances(y),
        )
        return readings.scale(y, factor), self.with_variances(variances)

    def select(self, y: Readings, index: int) -> tuple[Readings, Self]:
        """One signal of a batch, as a batch of one."""

        def own(leaf: Any, variance: Any) -> Any:
            return variance[index, None] if np.ndim(variance) == leaf.ndim and len(variance) > 1 else variance

        variances = jax.tree.map(own, y, self.variances(y))
        return jax.tree.map(lambda leaf: leaf[index, None], y), self.with_variances(variances)

    def local_light(self, y: Readings) -> Readings | None:
        """About how much light each reading saw, for a sensor whose noise grows with it. None for others."""
        return None

    def noise_floor(self, y: Readings) -> float | None:
        """The noise's standard deviation, if one canonical signal's readings show it with no model."""
        return None

    # Data steps

    def gradient_step(self, x: Signals, y: Readings, size: Any = 1.0) -> Signals:
        """x - size · Aᵀ(Ax - y)."""
        return x + size * self.adjoint(self.drop_left_out(readings.subtract(y, self.forward(x))))

    def project(self, x: Signals, y: Readings, damping: Any = 0.0, steps: int = 10) -> Signals:
        """The data step x + Aᵀ(AAᵀ + damping)⁻¹(y - Ax); undamped, the nearest signal that explains y."""
        variances = jax.tree.map(lambda variance: jnp.where(jnp.isinf(variance), jnp.inf, damping), self.variances(y))
        residual, precondition = readings.subtract(y, self.forward(x)), self.preconditioner(y, damping)
        return x + gaussian_step(self, residual, variances, precondition=precondition, steps=steps)

    def preconditioner(self, y: Readings, damping: Any = 0.0) -> Callable[[Readings], Readings]:
        """Multiplies readings like y by about (AAᵀ + damping)⁻¹."""
        power = self.row_power(y)
        return functools.partial(jax.tree.map, lambda v: safe_divide(v, readings.per_signal(power, v) + damping))

    def rough_estimate(self, y: Readings) -> Signals:
        """A quick linear reconstruction, to start from."""
        return self.project(jnp.zeros((readings.batch_size(y), *self.shape)), y)

    def brightness(self, y: Readings) -> PerSignal:
        """About how bright the brightest part of each scene is."""
        return jnp.abs(self.rough_estimate(y)).max((1, 2, 3))

    # Other forms of the same problem

    def canonical(self, y: Readings) -> tuple[Readings, Self, Callable[[Any], Any]]:
        """The one form that models solve, and the way back from its solution."""
        return y, self, lambda x: x

    @property
    def canonical_form(self) -> Any:
        """Equal for two operators if `canonical` rearranges their signals alike."""
        return None if type(self).canonical is Operator.canonical else self

    def orthonormalised(self, y: Readings) -> tuple[Readings, Self]:
        """With orthonormal rows, where that is cheap and speeds `project` up."""
        return y, self

    def completed(self, y: Readings) -> tuple[Readings, Self]:
        """With a prediction for each reading that is left out, for a model that cannot leave any out."""
        variances, mean = self.variances(y), self.mean_variance(y)
        if not self.varies(y):
            return y, self

        def predict() -> Readings:
            predicted = self.forward(self.gap_estimate(y))
            return jax.tree.map(lambda v, leaf, guess: jnp.where(jnp.isinf(v), guess, leaf), variances, y, predicted)

        def finite(variance: Any, leaf: Any) -> Any:
            return jnp.where(jnp.isinf(variance), readings.per_signal(mean, leaf), variance)

        has_gaps = jnp.stack([jnp.isinf(variance).any() for variance in jax.tree.leaves(variances)]).any()
        return jax.lax.cond(has_gaps, predict, lambda: y), self.with_variances(jax.tree.map(finite, variances, y))

    def gap_estimate(self, y: Readings) -> Signals:
        """The signals from which `completed` predicts."""
        return self.rough_estimate(y)

    def varies(self, y: Readings) -> bool:
        """Whether a signal's readings may differ in their noise. It is known at compile time."""
        pairs = zip(jax.tree.leaves(y), jax.tree.leaves(self.variances(y)), strict=True)
        return any(np.prod(np.shape(variance)[1 - leaf.ndim :]) > 1 for leaf, variance in pairs)

    # Tiles

    @property
    def tile_units(self) -> tuple[int | None, int | None]:
        """Down and across, a canonical problem can be cut at multiples of this many pixels. None: not at all."""
        return None, None

    @property
    def stream_unit(self) -> int | None:
        """The side of a block, if readings are a grid of blocks that are measured alike. Rasters need that."""
        return None

    @property
    def block_maps(self) -> dict[str, Any]:
        """The fields that differ over that grid all the same, with its rows and columns as their first axes."""
        return {}

    def crop(self, y: Readings, window: Window) -> tuple[Readings, Self]:
        """The measurement and operator of that part of a canonical problem alone."""
        raise NotImplementedError


def _unless_left_out(variance: Any, factor: Any) -> Any:
    """variance · factor, with no infinity in the product, whose gradient would be NaN."""
    xp = array_module(variance, factor)
    return xp.where(xp.isinf(variance), np.inf, xp.where(xp.isinf(variance), 0, variance) * factor).astype(np.float32)


@jit
def _forward(operator: Operator, x: Signals) -> Readings:
    return operator.forward(x)


def adjoint_error(operator: Operator, seed: int = 0) -> float:
    """|<Ax, y> - <x, Aᵀy>| relative to |Ax||y|: about 1e-7 if the adjoint is right.

    Args:
        operator: The operator to check.
        seed: Fixes the random x and y.

    >>> from jcs.instruments import CassiOperator
    >>> adjoint_error(CassiOperator.from_mask(np.eye(4), offsets=(0, 1.5))) < 1e-6
    True
    """
    rng = np.random.default_rng(seed)
    x = jnp.asarray(rng.standard_normal((1, *operator.shape), np.float32))
    image = operator.forward(x)
    y = jax.tree.map(lambda leaf: leaf + rng.standard_normal(leaf.shape, np.float32) * leaf.std(), image)
    gap = readings.dot(image, y) - readings.dot(x, operator.adjoint(y))
    return float((abs(gap) / jnp.sqrt(readings.dot(image, image) * readings.dot(y, y)))[0])
