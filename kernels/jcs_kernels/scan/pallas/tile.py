"""A tile of channels in registers: lists of rows, which the compiler unrolls."""

import dataclasses

import jax.numpy as jnp

from jcs_kernels.scan.pallas.launch import Index, Ref, Row, load, window, zeros
from jcs_kernels.scan.pallas.layout import Plan

Rows = list[Row]
TileState = list[Rows]  # [channel][state]


@dataclasses.dataclass(frozen=True)
class Tile:
    """Reads and writes the channels of one tile.

    The compiler cannot move a load above a store, so callers do all of a step's loads first.
    """

    plan: Plan
    index: Index

    def select(self, ref: Ref) -> Ref:
        """This tile's part of an array whose first axis is channels."""
        return window(ref, self.index, self.plan.tile)

    def read_token(self, ref: Ref, t: Index) -> Rows:
        return [load(self.select(ref.at[t]), i) for i in range(self.plan.tile)]

    def write_token(self, ref: Ref, t: Index, values: Rows) -> None:
        for i, value in enumerate(values):
            self.select(ref.at[t])[i] = value

    def read_coefficients(self, ref: Ref, t: Index) -> Rows:
        return [load(ref, t, n) for n in range(self.plan.states)]

    def read_state(self, ref: Ref) -> TileState:
        ref = self.select(ref)
        return [self.read_coefficients(ref, i) for i in range(self.plan.tile)]

    def write_state(self, ref: Ref, state: TileState) -> None:
        ref = self.select(ref)
        for i, rows in enumerate(state):
            for n, value in enumerate(rows):
                ref[i, n] = value

    def zero_state(self) -> TileState:
        return [[zeros(self.plan.interpret)] * self.plan.states for _ in range(self.plan.tile)]

    def advance(self, h: TileState, rates: TileState, t: Index, u: Ref, delta: Ref, B: Ref) -> TileState:
        """The state after token t."""
        dt, b = self.read_token(delta, t), self.read_coefficients(B, t)
        drive = [dt[i] * value for i, value in enumerate(self.read_token(u, t))]
        return [
            [jnp.exp2(dt[i] * rates[i][n]) * h[i][n] + drive[i] * b[n] for n in range(self.plan.states)]
            for i in range(self.plan.tile)
        ]
