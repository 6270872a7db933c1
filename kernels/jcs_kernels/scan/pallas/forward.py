"""The forward pass: summarise each chunk, carry states across chunks, then rerun each from its true start."""

import functools
import operator

from jcs_kernels.scan import State
from jcs_kernels.scan.pallas.carry import chunk_starts
from jcs_kernels.scan.pallas.launch import Index, Ref, launch, loop, unpair, zeros
from jcs_kernels.scan.pallas.layout import LANES, ChunkStates, ChunkTimes, LaneCoefficients, LaneState, LaneTokens, Plan
from jcs_kernels.scan.pallas.tile import Rows, Tile, TileState

# u, delta, rates, B and C. `rates` is A / ln 2, because the GPU's exponential instruction is base 2.
Inputs = tuple[LaneTokens, LaneTokens, LaneState, LaneCoefficients]
Saved = tuple[Inputs, ChunkTimes, ChunkStates]


def forward(plan: Plan, inputs: Inputs, state: State) -> tuple[tuple[LaneTokens, State], Saved]:
    """y and the final state, and what the backward pass needs."""
    _, _, rates, _ = inputs
    added, elapsed = _summarise(plan, inputs)
    starts, final = chunk_starts(plan, rates, elapsed, added, state, reverse=False)
    return (_outputs(plan, inputs, starts), final), (inputs, elapsed, starts)


def _summarise(plan: Plan, inputs: Inputs) -> tuple[ChunkStates, ChunkTimes]:
    """The state that each chunk reaches from zero, and its sum of Δ, which gives its decay."""

    def scan_summary(chunk: Index, index: Index, *refs: Ref) -> None:
        u, delta, rates, BC, added, elapsed = refs
        B, _ = unpair(BC)
        tile = Tile(plan, index)
        tile_rates = tile.read_state(rates)

        def step(i: Index, carry: tuple[TileState, Rows]) -> tuple[TileState, Rows]:
            h, time = carry
            t = chunk * plan.steps + i
            time = list(map(operator.add, time, tile.read_token(delta, t)))
            return tile.advance(h, tile_rates, t, u, delta, B), time

        h, time = loop(plan.steps, step, (tile.zero_state(), [zeros(plan.interpret)] * plan.tile))
        tile.write_state(added.at[chunk], h)
        tile.write_token(elapsed, chunk, time)

    shapes = (plan.state_shape(plan.chunks), (plan.groups, plan.chunks, plan.channels, LANES))
    added, elapsed = launch(scan_summary, plan.grid, inputs, shapes, plan.interpret)
    return added, elapsed


def _outputs(plan: Plan, inputs: Inputs, starts: ChunkStates) -> LaneTokens:
    def scan_forward(chunk: Index, index: Index, *refs: Ref) -> None:
        u, delta, rates, BC, starts, y = refs
        B, C = unpair(BC)
        tile = Tile(plan, index)
        tile_rates = tile.read_state(rates)

        def step(i: Index, h: TileState) -> TileState:
            t = chunk * plan.steps + i
            c = tile.read_coefficients(C, t)
            h = tile.advance(h, tile_rates, t, u, delta, B)
            tile.write_token(y, t, [functools.reduce(operator.add, map(operator.mul, rows, c)) for rows in h])
            return h

        loop(plan.steps, step, tile.read_state(starts.at[chunk]))

    return launch(scan_forward, plan.grid, (*inputs, starts), [inputs[0].shape], plan.interpret)[0]
