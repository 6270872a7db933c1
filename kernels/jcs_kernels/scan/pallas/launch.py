"""Starting a Mosaic GPU kernel, on a GPU or in the interpreter."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float

from jcs_kernels.scan.arguments import vary_like
from jcs_kernels.scan.pallas.layout import LANES

Ref = Any  # An array in device memory, as a kernel sees it.
Index = Array | int
Row = Float[Array, " lanes"]  # One register of each thread.


def launch(
    body: Callable[..., None],
    grid: Sequence[int],
    inputs: Sequence[Array],
    output_shapes: Sequence[tuple[int, ...]],
    interpret: bool,
    reads_outputs: bool = False,
) -> Sequence[Array]:
    """Run `body(*position, *input_refs, *output_refs)` at each position of the grid; outputs are float32.

    Every array starts with the `groups` axis, and so does the grid. The body sees only its own group.
    A body that reads any of its outputs must say so with `reads_outputs`.
    """

    def block(*refs: Ref) -> None:
        # CUDA allows only 65,535 blocks along all but one axis, so the grid is launched flat.
        group, position = lax.axis_index("block"), []
        for size in reversed(grid[1:]):
            position.append(lax.rem(group, jnp.int32(size)))
            group = lax.div(group, jnp.int32(size))
        body(*reversed(position), *(ref.at[group] for ref in refs))

    outputs = plgpu.kernel(
        block,
        out_type=[jax.ShapeDtypeStruct(shape, jnp.float32) for shape in output_shapes],
        grid=(math.prod(grid),),
        grid_names=("block",),
        kernel_name=body.__name__,
        interpret=_interpreter() if interpret else None,
        compiler_params=plgpu.CompilerParams(
            approx_math=True,
            # The default, Warpgroup, solves for layouts, which takes minutes on these unrolled kernels.
            lowering_semantics=plgpu.LoweringSemantics.Lane,
            # JAX allows the barriers around each store to go only if no memory is both read and written.
            unsafe_no_auto_barriers=not reads_outputs,
        ),
    )(*inputs)
    return vary_like(outputs, inputs)


def load(ref: Ref, *index: Index) -> Row:
    return ref[index].astype(jnp.float32)


def window(ref: Ref, index: Index, size: int) -> Ref:
    """The index-th run of `size` entries. Constant indices into it share one address register."""
    return ref.at[pl.ds(index * size, size)]


def unpair(ref: Ref) -> tuple[Ref, Ref]:
    """Two arrays stored as one, along its second axis. They too share an address."""
    return ref.at[:, 0], ref.at[:, 1]


def zeros(interpret: bool) -> Row:
    """Zeros in the layout of a loaded row: a loop's carry must keep one layout. The interpreter has none."""
    row = jnp.zeros(LANES, jnp.float32)
    return row if interpret else plgpu.layout_cast(row, plgpu.Layout.WG_STRIDED((LANES,), vec_size=1))


def loop(count: Index, body: Callable[[Array, Any], Any], carry: Any = None) -> Any:
    """A loop that stays rolled, with a 32-bit counter even when JAX is in 64-bit mode."""
    # Under shard_map a loaded row is marked as varying and a computed one is not, and a carry cannot be both.
    carry = jax.tree.map(lambda row: row * 1, carry)
    return lax.fori_loop(jnp.int32(0), jnp.int32(count), body, carry)


def _interpreter() -> Any:
    # This is the only path to it that all supported versions of JAX share.
    from jax._src.pallas.mosaic_gpu.interpret.params import InterpretGPUParams

    return InterpretGPUParams()
