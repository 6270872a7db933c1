"""Random operators of many kinds in one form, so that a batch mixes them and training compiles once.

Each shuffles the pixels, flips their signs, transforms the columns and the rows, and leaves readings out. With its
rows made orthonormal, a Gaussian or ±1 matrix is such a random subspace, and a 0/1 matrix is one that holds the mean.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, PRNGKeyArray

from jcs.instruments.single_pixel.bases import walsh
from jcs.layers.blocks import cosines
from jcs.operators.base import Operator, einsum
from jcs.operators.readings import Signals

Plane = Float[Array, "height width"]
Choice = Literal["random", "cake", "zigzag", "sequency", "variable", "blur"]

# Rates are log-normal about this one, from 0.01 to 1.
USUAL_RATE = 0.13


class Family(NamedTuple):
    weight: float
    waves: Callable[[int], np.ndarray]
    block_size: int
    choice: Choice  # of the readings to keep
    scramble: Literal["none", "shuffle", "signs"] = "none"


FAMILIES = (
    *(Family(weight, cosines, size, "random", "signs") for weight, size in ((2, 8), (5, 16), (24, 32), (4, 33))),
    *(Family(3, cosines, size, "random", "signs") for size in (48, 128)),
    *(Family(2, cosines, size, "random", "shuffle") for size in (12, 32, 33, 128)),
    Family(16, walsh, 128, "cake"),
    Family(4, walsh, 128, "zigzag"),
    Family(2, walsh, 128, "sequency"),
    Family(5, walsh, 128, "variable"),
    Family(3, cosines, 128, "zigzag"),
    Family(3, cosines, 128, "variable"),
    Family(2, cosines, 16, "variable"),
    Family(7, cosines, 128, "blur"),
    Family(7, np.eye, 128, "random"),  # missing pixels
)


class MixedOperator(Operator, kind="mixture"):
    """Every field has a leading batch axis. Each reading lies where its pair of waves does."""

    down: Any  # (batch, height, height)
    across: Any  # (batch, width, width)
    sources: Any  # (batch, pixels): where each shuffled pixel comes from
    signs: Any  # (batch, height, width, 1)

    orthonormal = True

    def forward(self, x: Signals) -> Signals:
        x = self.signs * _gather(x, self.sources)
        return einsum("bvj,bujc->buvc", self.across, einsum("bui,bijc->bujc", self.down, x))


class _Axis(NamedTuple):
    """A family's waves along one side of a patch, and for each of them:"""

    waves: Any
    block: Any  # the block that it lies in
    number: Any  # its number there
    frequency: Any  # from 0 to 1


def draw_operator(x: Signals, keys: PRNGKeyArray, noise: Float[Array, " batch"]) -> MixedOperator:
    """An operator for each patch, with noise of about this standard deviation."""
    axes = [
        jax.tree.map(lambda *parts: jnp.array(np.stack(parts)), *(_axis(f, n) for f in FAMILIES)) for n in x.shape[1:3]
    ]
    weights = np.array([family.weight for family in FAMILIES], np.float32)

    def draw(scene: Plane, key: PRNGKeyArray, noise: Array) -> tuple[Array, ...]:
        family_key, sign_key, shuffle_key, reading_key = jax.random.split(key, 4)
        index = jax.random.categorical(family_key, np.log(weights))
        down, across = jax.tree.map(lambda table: table[index], axes)

        def has(condition: Callable[[Family], bool]) -> Array:
            return jnp.array([condition(family) for family in FAMILIES])[index]

        blocks = (down.block[:, None] * len(across.block) + across.block).ravel()
        shuffled = jnp.lexsort((jax.random.uniform(shuffle_key, blocks.shape), blocks))
        places = jnp.argsort(jnp.argsort(blocks))
        sources = jnp.where(has(lambda f: f.scramble != "none"), shuffled[places], np.arange(scene.size))
        signs = jnp.where(has(lambda f: f.scramble == "signs"), jax.random.rademacher(sign_key, scene.shape), 1.0)
        variance = _variance(scene, down, across, has, noise, reading_key)
        return down.waves, across.waves, sources, signs[..., None], variance[..., None]

    down, across, sources, signs, variance = jax.vmap(draw)(x.mean(-1), keys, noise)
    shape = (x.shape[1], x.shape[2], x.shape[3])
    return MixedOperator(down=down, across=across, sources=sources, signs=signs, variance=variance, shape=shape)


def _variance(scene: Plane, down: _Axis, across: _Axis, has: Callable, noise: Array, key: PRNGKeyArray) -> Plane:
    """Infinite for the readings that are not taken."""
    rate_key, luck_key, shape_key = jax.random.split(key, 3)
    rate = jnp.clip(USUAL_RATE * jnp.exp(0.9 * jax.random.normal(rate_key)), 0.01, 1)
    luck = jax.random.uniform(luck_key, scene.shape)[down.number[:, None], across.number]  # alike in every block
    width, shot_share = jax.random.uniform(shape_key, (2,))
    u, v = down.frequency[:, None], across.frequency
    # A blur is its cosines, each with more noise the more it is weakened.
    weakening = (np.pi * (0.5 + 2 * width**2)) ** 2 * (u**2 + v**2)
    ranks = {
        "random": luck,
        "cake": (u + 1 / 256) * (v + 1 / 256),
        "zigzag": u + v,
        "sequency": v + u / 256,
        "variable": jnp.hypot(u, v) * luck ** (0.2 + 0.3 * width),
        "blur": weakening,
    }
    rank = jnp.select([has(lambda f, name=name: f.choice == name) for name in ranks], list(ranks.values()))
    is_mean = (down.number[:, None] == 0) & (across.number == 0) & has(lambda f: f.scramble == "shuffle")
    is_blur, is_pixels = has(lambda f: f.choice == "blur"), has(lambda f: f.waves is np.eye)
    limit = jnp.where(is_blur, 7, jnp.quantile(rank, jnp.where(is_pixels, rate**0.5, rate)))
    # Where a reading sums many pixels, shot noise is as even as read noise.
    light = 1 + shot_share * (jnp.abs(scene) / (jnp.abs(scene).mean() + 1e-6) - 1)
    growth = jnp.select([is_blur, is_pixels], [0.1 * jnp.exp(jnp.minimum(weakening, 7)), light], 1)
    return jnp.where((rank <= limit) | is_mean, noise**2 * growth, jnp.inf)


def _axis(family: Family, length: int) -> _Axis:
    sizes: list[int] = []
    while rest := length - sum(sizes):
        size = min(family.block_size, rest)
        sizes.append(2 ** (size.bit_length() - 1) if family.waves is walsh else size)
    numbers = np.concatenate([np.arange(size) for size in sizes])
    waves = scipy.linalg.block_diag(*map(family.waves, sizes)).astype(np.float32)
    return _Axis(waves, np.repeat(np.arange(len(sizes)), sizes), numbers, numbers / np.repeat(sizes, sizes))


def _gather(x: Signals, sources: Array) -> Signals:
    flat = x.reshape(len(x), -1, x.shape[3])
    take = jax.vmap(lambda pixels, own: pixels.at[own].get(unique_indices=True, mode="promise_in_bounds"))
    return take(flat, sources).reshape(x.shape)
