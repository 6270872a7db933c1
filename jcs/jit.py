"""`jax.jit` for outermost functions."""

import functools

import jax

# XLA stops at 256-bit vectors unless asked; 512 nearly doubles exp and its kin where the CPU has them.
jit = functools.partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})
