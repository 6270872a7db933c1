"""`jax.jit` for outermost functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# XLA stops at 256-bit vectors unless asked; 512 nearly doubles exp and its kin where the CPU has them.
OPTIONS = {"xla_cpu_prefer_vector_width": 512}
jit = functools.partial(jax.jit, compiler_options=OPTIONS)


def network_jit(function: Callable, **options: Any) -> jax.stages.Wrapped:
    """On a CPU, LLVM's higher levels add a third to a network's compiling and nothing to its speed.

    This starts JAX's backend, so it is not for use at import.
    """
    level = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else {}
    return jax.jit(function, compiler_options=OPTIONS | level, **options)


def is_traced(*trees: Any) -> bool:
    """Whether some of these arrays have no values yet, as under `jit`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
