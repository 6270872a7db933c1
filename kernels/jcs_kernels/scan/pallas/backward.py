"""The backward pass. It recomputes states, and each value it writes has one owner, so it needs no atomics.

The gradient of the state, g, follows the forward recurrence in reverse: g_{t-1} = decay_t (g_t + dy_t C_t).
So it is summarised and carried across chunks just as the state is. The gradient kernel then takes each chunk
one segment at a time, last first: a segment's states fit in registers, where they can be read backwards.
"""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl

from jcs_kernels.scan import State
from jcs_kernels.scan.pallas.carry import chunk_starts
from jcs_kernels.scan.pallas.forward import Inputs, Saved
from jcs_kernels.scan.pallas.launch import Index, Ref, Row, launch, load, loop, unpair, window, zeros
from jcs_kernels.scan.pallas.layout import SEGMENT, ChunkStates, LaneTokens, Plan, ceil_div
from jcs_kernels.scan.pallas.tile import Rows, Tile, TileState

LN2 = math.log(2)

SegmentTokens = list[Rows]  # [step][channel]


def backward(plan: Plan, saved: Saved, cotangents: tuple[LaneTokens, State]) -> tuple[Inputs, State]:
    inputs, elapsed, starts = saved
    _, _, rates, _ = inputs
    dy, d_final = cotangents
    added = _summarise_gradient(plan, inputs, dy)
    g_ends, d_state = chunk_starts(plan, rates, elapsed, added, d_final, reverse=True)
    return _gradients(plan, inputs, dy, _segment_starts(plan, inputs, starts), g_ends), d_state


def _summarise_gradient(plan: Plan, inputs: Inputs, dy: LaneTokens) -> ChunkStates:
    """The gradient of each chunk's starting state that comes from the chunk's own outputs."""

    def scan_gradient_summary(chunk: Index, index: Index, *refs: Ref) -> None:
        _, delta, rates, BC, dy, added = refs
        _, C = unpair(BC)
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

    shape = plan.state_shape(plan.chunks)
    return launch(scan_gradient_summary, plan.grid, (*inputs, dy), [shape], plan.interpret)[0]


def _segment_starts(plan: Plan, inputs: Inputs, starts: ChunkStates) -> ChunkStates:
    """The state entering each segment, recomputed from the state entering each chunk."""
    if plan.segments == 1:
        return starts

    def scan_checkpoints(chunk: Index, index: Index, *refs: Ref) -> None:
        u, delta, rates, BC, starts, checkpoints = refs
        B, _ = unpair(BC)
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
    return launch(scan_checkpoints, plan.grid, (*inputs, starts), [shape], plan.interpret)[0]


def _gradients(plan: Plan, inputs: Inputs, dy: LaneTokens, checkpoints: ChunkStates, g_ends: ChunkStates) -> Inputs:
    """dB and dC sum over channels, so a block takes a share of several tiles and adds them up as it goes."""

    def scan_backward(chunk: Index, share: Index, *refs: Ref) -> None:
        u, delta, rates, BC, dy, checkpoints, g_ends, d_tokens, dBC, d_states = refs
        dB, dC = unpair(dBC.at[share])
        d_rates, g = (ref.at[chunk] for ref in unpair(d_states))
        first_tile = share * plan.tiles_per_share
        tiles = lax.min(jnp.int32(plan.tiles_per_share), plan.tiles - first_tile)

        def start_tile(i: Index, _: None) -> None:
            tile = Tile(plan, first_tile + i)
            tile.write_state(g, tile.read_state(g_ends.at[chunk]))
            tile.write_state(d_rates, tile.zero_state())

        def run(done: Array, _: None) -> None:
            segment, i = (chunk + 1) * plan.segments - 1 - lax.div(done, tiles), lax.rem(done, tiles)

            def clear(t: Index, _: None) -> None:
                for n in range(plan.states):
                    dB[segment * SEGMENT + t, n] = dC[segment * SEGMENT + t, n] = zeros(plan.interpret)

            pl.when(i == 0)(lambda: loop(SEGMENT, clear))
            tile = Tile(plan, first_tile + i)
            sequences = (u, delta, *unpair(BC), dy, *unpair(d_tokens), dB, dC)
            _segment_gradients(
                tile,
                [window(ref, segment, SEGMENT) for ref in sequences],
                [tile.select(ref) for ref in (rates, checkpoints.at[segment], g, d_rates)],
            )

        loop(tiles, start_tile)
        # Tiles within segments, as one loop: the addresses that nested loops keep would spill registers.
        loop(plan.segments * tiles, run)

    u, delta, _, BC = inputs
    shares = ceil_div(plan.tiles, plan.tiles_per_share)
    # Outputs come in pairs: du with dΔ, dB with dC, and dA with g, which is only working memory.
    shapes = (_paired(u.shape), (plan.groups, shares, *BC.shape[1:]), _paired(g_ends.shape))
    grid = plan.groups, plan.chunks, shares
    d_tokens, dBC, d_states = launch(
        scan_backward, grid, (*inputs, dy, checkpoints, g_ends), shapes, plan.interpret, reads_outputs=True
    )
    du, d_delta = d_tokens[:, :, 0].astype(u.dtype), d_tokens[:, :, 1].astype(delta.dtype)
    return du, d_delta, LN2 * d_states[:, :, 0].sum(1), dBC.sum(1).astype(BC.dtype)


def _paired(shape: tuple[int, ...]) -> tuple[int, ...]:
    return *shape[:2], 2, *shape[2:]


def _segment_gradients(tile: Tile, sequences: list[Ref], states: list[Ref]) -> None:
    """Write du and dΔ for one tile of one segment, add to the other gradients, and move g to its start."""
    u, delta, B, C, dy, du, d_delta, dB, dC = sequences
    _, _, g_ref, d_rates = states
    times, channels = range(SEGMENT), range(tile.plan.tile)
    dt, u_t, dy_t = ([tile.read_token(ref, t) for t in times] for ref in (delta, u, dy))
    drive = [[dt[t][i] * u_t[t][i] for i in channels] for t in times]

    def add_state(n: Index, sums: tuple[SegmentTokens, SegmentTokens]) -> tuple[SegmentTokens, SegmentTokens]:
        # Summed over the states so far: the gradient of Δu, and Δ's gradient through the decay, over ln 2.
        d_drive, d_exponent = ([list(rows) for rows in total] for total in sums)
        b, c, db, dc = ([load(ref, t, n) for t in times] for ref in (B, C, dB, dC))

        def read_channel(i: int) -> Rows:
            return [ref[i, n] for ref in states]

        upcoming = read_channel(0)
        for i in channels:
            rate, h, g, d_rate = upcoming
            # One channel ahead: early enough to hide the wait, and all that there are registers for.
            if i + 1 in channels:
                upcoming = read_channel(i + 1)
            decay: list[Row] = []
            before: list[Row] = []
            for t in times:
                decay.append(jnp.exp2(dt[t][i] * rate))
                before.append(h)
                h = decay[t] * h + drive[t][i] * b[t]
                dc[t] += dy_t[t][i] * h
            for t in reversed(times):
                g += dy_t[t][i] * c[t]
                db[t] += g * drive[t][i]
                d_drive[t][i] += g * b[t]
                g *= decay[t]
                d_log_decay = g * before[t]
                d_exponent[t][i] += d_log_decay * rate
                d_rate += d_log_decay * dt[t][i]
            g_ref[i, n], d_rates[i, n] = g, d_rate

        for t in times:
            dB[t, n], dC[t, n] = db[t], dc[t]
        return d_drive, d_exponent

    nothing = [[zeros(tile.plan.interpret)] * tile.plan.tile] * SEGMENT
    d_drive, d_exponent = loop(tile.plan.states, add_state, (nothing, nothing))

    # There are no registers to spare in the loop, so u is read a second time.
    u_t = [tile.read_token(u, t) for t in times]
    for t in times:
        tile.write_token(du, t, [d_drive[t][i] * dt[t][i] for i in channels])
        tile.write_token(d_delta, t, [d_drive[t][i] * u_t[t][i] + LN2 * d_exponent[t][i] for i in channels])
