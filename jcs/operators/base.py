"""What every operator offers. A new one needs only `forward`."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.jit import jit

Signals = Float[Array, "batch height width channels"]
Readings = Float[Array, "batch ..."]
# For what is done to a measurement both inside jit and before it.
AnyArray = TypeVar("AnyArray", Array, np.ndarray)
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
    """y = A x + noise, for a batch of signals. Subclasses become frozen dataclasses and pytrees."""

    kind: ClassVar[str]
    shape: tuple[int, int, int] = static()  # one signal's height, width and channels
    noise: Any = 0.0  # standard deviation of the noise in y: a number, or one a signal

    def __init_subclass__(cls, kind: str | None = None) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls))
        cls.kind = kind or cls.__name__
        operator_kinds[cls.kind] = cls

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def forward(self, x: Signals) -> Readings:
        raise NotImplementedError

    def measure(self, scene: np.ndarray) -> np.ndarray:
        """`forward` for one scene, from NumPy to NumPy."""
        return np.asarray(_forward(self, np.atleast_3d(scene)[None]))[0]

    def adjoint(self, y: Readings) -> Signals:
        return jax.linear_transpose(self.forward, jax.ShapeDtypeStruct((len(y), *self.shape), y.dtype))(y)[0]

    @property
    def reading_shape(self) -> tuple[int, ...]:
        """The shape of one signal's measurement."""
        return jax.eval_shape(self.forward, jax.ShapeDtypeStruct((1, *self.shape), jnp.float32)).shape[1:]

    @property
    def summary(self) -> str:
        return f"{self.kind}, {'x'.join(map(str, self.shape))}"

    def gradient_step(self, x: Signals, y: Readings, size: Array | float = 1.0) -> Signals:
        """x - size · Aᵀ(Ax - y)."""
        return x + size * self.adjoint(y - self.forward(x))

    def project(self, x: Signals, y: Readings, damping: Array | float = 0.0) -> Signals:
        """The data step x + Aᵀ(AAᵀ + damping)⁻¹(y - Ax); undamped, the nearest signal that explains y."""
        dual, _ = cg(lambda v: self.forward(self.adjoint(v)) + damping * v, y - self.forward(x), maxiter=10)
        return x + self.adjoint(dual)

    def rough_estimate(self, y: Readings) -> Signals:
        """A quick linear reconstruction, to start from."""
        return self.project(jnp.zeros((len(y), *self.shape)), y)

    def brightness(self, y: np.ndarray) -> float:
        """About how bright the brightest part of the scene is."""
        return float(jnp.abs(self.rough_estimate(jnp.asarray(y))).max())

    def canonical(self, y: AnyArray) -> tuple[AnyArray, Self, Callable[[AnyArray], AnyArray]]:
        """The same problem in the one form that models solve, and the way back from its solution."""
        return y, self, lambda x: x

    def orthonormalised(self, y: Readings) -> tuple[Readings, Self]:
        """The same problem with orthonormal rows, where that is cheap and speeds `project` up."""
        return y, self

    @property
    def tile_unit(self) -> int | None:
        """Tiles start at multiples of this many pixels. None: the measurement cannot be split."""
        return None

    def split(self, y: Readings, windows: Sequence[Window]) -> Iterator[tuple[Readings, Self]]:
        """For each window of a canonical problem, the measurement and operator of that part alone."""
        raise InputError(f"a {self.kind} measurement cannot be cut into tiles")


@jit
def _forward(operator: Operator, x: Signals) -> Readings:
    return operator.forward(x)


def adjoint_error(operator: Operator, seed: int = 0) -> float:
    """|<Ax, y> - <x, Aᵀy>| relative to |Ax||y|, for random x and y: about 1e-7 if the adjoint is right."""
    rng = np.random.default_rng(seed)
    x = jnp.asarray(rng.standard_normal((1, *operator.shape), np.float32))
    image = operator.forward(x)
    y = image + jnp.asarray(rng.standard_normal(image.shape, np.float32)) * image.std()
    gap = jnp.vdot(image, y) - jnp.vdot(x, operator.adjoint(y))
    return float(abs(gap) / (jnp.linalg.norm(image) * jnp.linalg.norm(y)))


def per_signal(value: Any, like: Array) -> Array:
    """A number, or one number a signal, shaped to broadcast against `like`."""
    return jnp.reshape(value, (-1,) + (1,) * (like.ndim - 1))
