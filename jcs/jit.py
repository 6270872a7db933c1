"""`jax.jit` for outermost functions."""

import functools
from typing import Any

import jax

# XLA stops at 256-bit vectors unless asked; 512 nearly doubles exp and its kin where the CPU has them.
jit = functools.partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


def is_traced(*trees: Any) -> bool:
    """Whether some of these arrays have no values yet, as under `jit`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
