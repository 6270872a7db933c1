"""The backward pass. It recomputes states, and each value it writes has one owner, so it needs no atomics.

The gradient of the state, g, follows the forward recurrence in reverse: g_{t-1} = decay_t (g_t + dy_t C_t).
So it is summarised and carried across chunks just as the state is. The gradient kernel then takes each chunk
one segment at a time, last first: a segment's states fit in registers, where they can be read backwards.
"""

import math

import jax.numpy as jnp
from jax import lax

from jcs_kernels.scan import State
from jcs_kernels.scan.pallas.carry import chunk_starts
from jcs_kernels.scan.pallas.forward import Inputs, Saved
from jcs_kernels.scan.pallas.launch import Index, Ref, Row, launch, load, loop, zeros
from jcs_kernels.scan.pallas.layout import SEGMENT, ChunkStates, LaneTokens, Plan, ceil_div
from jcs_kernels.scan.pallas.tile import Rows, Tile, TileState

LN2 = math.log(2)

SegmentTokens = list[Rows]  # [step][channel]


def backward(plan: Plan, saved: Saved, cotangents: tuple[LaneTokens, State]) -> tuple[Inputs, State]:
    inputs, elapsed, starts = saved
    dy, d_final = cotangents
    added = _summarise_gradient(plan, inputs, dy)
    g_ends, d_state = chunk_starts(plan, inputs[2], elapsed, added, d_final, reverse=True)
    return _gradients(plan, inputs, dy, _segment_starts(plan, inputs, starts), g_ends), d_state


def _summarise_gradient(plan: Plan, inputs: Inputs, dy: LaneTokens) -> ChunkStates:
    """The gradient of each chunk's starting state that comes from the chunk's own outputs."""

    def scan_gradient_summary(
        chunk: Index, index: Index, delta: Ref, rates: Ref, C: Ref, dy: Ref, added: Ref
    ) -> None:
        tile = Tile(plan, index)
        tile_rates = tile.read_state(rates)

        def step(done: Index, g: TileState) -> TileState:
            t = (chunk + 1) * plan.steps - 1 - done
            dt, dy_t, c = tile.read_token(delta, t), tile.read_token(dy, t), tile.read_coefficients(C, t)
            return [
                [jnp.exp2(dt[i] * rate) * (g[i][n] + dy_t[i] * c[n]) for n, rate in enumerate(tile_rates[i])]
                for i in range(plan.tile)
            ]

        tile.write_state(added.at[chunk], loop(plan.steps, step, tile.zero_state()))

    _, delta, rates, _, C = inputs
    shape = plan.state_shape(plan.chunks)
    return launch(scan_gradient_summary, plan.grid, (delta, rates, C, dy), [shape], plan.interpret)[0]


def _segment_starts(plan: Plan, inputs: Inputs, starts: ChunkStates) -> ChunkStates:
    """The state entering each segment, recomputed from the state entering each chunk."""
    if plan.segments == 1:
        return starts

    def scan_checkpoints(chunk: Index, index: Index, *refs: Ref) -> None:
        u, delta, rates, B, starts, checkpoints = refs
        tile = Tile(plan, index)
        tile_rates = tile.read_state(rates)
        first = chunk * plan.segments

        def run_segment(done: Index, h: TileState) -> TileState:
            tile.write_state(checkpoints.at[first + done], h)
            t = (first + done) * SEGMENT
            return loop(SEGMENT, lambda i, h: tile.advance(h, tile_rates, t + i, u, delta, B), h)

        h = loop(plan.segments - 1, run_segment, tile.read_state(starts.at[chunk]))
        tile.write_state(checkpoints.at[first + plan.segments - 1], h)

    shape = plan.state_shape(plan.chunks * plan.segments)
    return launch(scan_checkpoints, plan.grid, (*inputs[:4], starts), [shape], plan.interpret)[0]


def _gradients(
    plan: Plan, inputs: Inputs, dy: LaneTokens, checkpoints: ChunkStates, g_ends: ChunkStates
) -> Inputs:
    """dB and dC sum over channels, so a block takes a share of several tiles and adds them up as it goes."""

    def scan_backward(chunk: Index, share: Index, *refs: Ref) -> None:
        *sources, checkpoints, g_ends, du, d_delta, d_rates, dB, dC, g = refs
        g, d_rates, dB, dC = g.at[chunk], d_rates.at[chunk], dB.at[share], dC.at[share]
        first_tile = share * plan.tiles_per_share
        tiles = lax.min(jnp.int32(plan.tiles_per_share), plan.tiles - first_tile)

        def start_tile(i: Index, _: None) -> None:
            tile = Tile(plan, first_tile + i)
            tile.write_state(g, tile.read_state(g_ends.at[chunk]))
            tile.write_state(d_rates, tile.zero_state())

        def run_segment(done: Index, _: None) -> None:
            segment = (chunk + 1) * plan.segments - 1 - done

            def clear(i: Index, _: None) -> None:
                for n in range(plan.states):
                    dB[segment * SEGMENT + i, n] = dC[segment * SEGMENT + i, n] = zeros(plan.interpret)

            def run_tile(i: Index, _: None) -> None:
                tile, targets = Tile(plan, first_tile + i), (du, d_delta, d_rates, dB, dC)
                _segment_gradients(tile, segment, *sources, checkpoints.at[segment], g, *targets)

            loop(SEGMENT, clear)
            loop(tiles, run_tile)

        loop(tiles, start_tile)
        loop(plan.segments, run_segment)

    shares = ceil_div(plan.tiles, plan.tiles_per_share)
    partial_sums = (plan.groups, shares, *inputs[3].shape[1:])
    shapes = dy.shape, dy.shape, g_ends.shape, partial_sums, partial_sums, g_ends.shape
    grid = plan.groups, plan.chunks, shares
    # The last output is working memory: g between one segment and the next.
    du, d_delta, d_rates, dB, dC, _ = launch(
        scan_backward, grid, (*inputs, dy, checkpoints, g_ends), shapes, plan.interpret
    )
    u, delta, _, B, C = inputs
    dB, dC = dB.sum(1).astype(B.dtype), dC.sum(1).astype(C.dtype)
    return du.astype(u.dtype), d_delta.astype(delta.dtype), LN2 * d_rates.sum(1), dB, dC


def _segment_gradients(tile: Tile, segment: Index, *refs: Ref) -> None:
    """Write du and dΔ for one tile of one segment, add to the other gradients, and move g to its start."""
    u, delta, rates, B, C, dy, start, g_ref, du, d_delta, d_rates, dB, dC = refs
    times = [segment * SEGMENT + t for t in range(SEGMENT)]
    dt, u_t, dy_t = ([tile.read_token(ref, t) for t in times] for ref in (delta, u, dy))
    drive = [[x * y for x, y in zip(*rows, strict=True)] for rows in zip(dt, u_t, strict=True)]

    def add_state(n: Index, sums: tuple[SegmentTokens, SegmentTokens]) -> tuple[SegmentTokens, SegmentTokens]:
        d_drive, d_exponent = ([list(rows) for rows in total] for total in sums)
        b, c, db, dc = ([load(ref, t, n) for t in times] for ref in (B, C, dB, dC))
        rate, h_start, g, d_rate = (
            [ref[d, n] for d in tile.channels] for ref in (rates, start, g_ref, d_rates)
        )

        for i, h in enumerate(h_start):
            decay: list[Row] = []
            before: list[Row] = []
            for t in range(SEGMENT):
                decay.append(jnp.exp2(dt[t][i] * rate[i]))
                before.append(h)
                h = decay[t] * h + drive[t][i] * b[t]
                dc[t] += dy_t[t][i] * h
            for t in reversed(range(SEGMENT)):
                g[i] += dy_t[t][i] * c[t]
                db[t] += g[i] * drive[t][i]
                d_drive[t][i] += g[i] * b[t]
                g[i] *= decay[t]
                d_log_decay = g[i] * before[t]
                d_exponent[t][i] += d_log_decay * rate[i]
                d_rate[i] += d_log_decay * dt[t][i]

        for i, d in enumerate(tile.channels):
            g_ref[d, n], d_rates[d, n] = g[i], d_rate[i]
        for t, time in enumerate(times):
            dB[time, n], dC[time, n] = db[t], dc[t]
        return d_drive, d_exponent

    nothing = [[zeros(tile.plan.interpret)] * tile.plan.tile] * SEGMENT
    d_drive, d_exponent = loop(tile.plan.states, add_state, (nothing, nothing))

    # There are no registers to spare in the loop, so u is read a second time.
    u_t = [tile.read_token(u, t) for t in times]
    for t, time in enumerate(times):
        for i, d in enumerate(tile.channels):
            du[time, d] = d_drive[t][i] * dt[t][i]
            d_delta[time, d] = d_drive[t][i] * u_t[t][i] + LN2 * d_exponent[t][i]
