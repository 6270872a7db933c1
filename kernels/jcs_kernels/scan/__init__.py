"""The selective scan. `api` is the entry point, and `reference`, `cpu`, `associative` and `pallas` its back ends.

Every back end is a function `scan(u, delta, A, B, C, state) -> (y, final_state)` over the shapes below.
`A` and `state` have the working precision, float32 or better, and so do both results; the sequences may
be narrower. Direction, the D term and shared weights are handled once, in `api`.

`mamba_ssm` is the same scan behind another interface, and `ssd` is Mamba-2's.
"""

from jaxtyping import Array, Float

Tokens = Float[Array, "batch length channels"]
Coefficients = Float[Array, "batch length state"]
State = Float[Array, "batch channels state"]
