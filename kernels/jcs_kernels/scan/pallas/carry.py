"""The scan over chunks: from what each chunk adds to the state, find the state it starts from."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jcs_kernels.scan import State
from jcs_kernels.scan.pallas.launch import Index, Ref, Row, launch, loop
from jcs_kernels.scan.pallas.layout import ChunkStates, ChunkTimes, LaneState, Plan, from_lanes, to_lanes

# Chunks loaded before any is used, so that the thread waits for memory once for all of them.
READ_AHEAD = 8

StrandStates = Float[Array, "batch strands channels state"]


def chunk_starts(
    plan: Plan, rates: LaneState, elapsed: ChunkTimes, added: ChunkStates, state: State, reverse: bool
) -> tuple[ChunkStates, State]:
    """The state entering each chunk, and the one leaving the last, if a chunk maps h to decay * h + added."""
    rows = plan.batch * plan.strands

    def by_strand(x: LaneState) -> StrandStates:
        return from_lanes(x, rows).reshape(plan.batch, plan.strands, *state.shape[1:])

    def along_lanes(initial: LaneState) -> tuple[ChunkStates, LaneState]:
        return _carry(rates, elapsed, added, initial, reverse, plan.interpret)

    if plan.strands == 1:
        starts, final = along_lanes(to_lanes(state))
        return starts, from_lanes(final, rows)

    _, strand_added = along_lanes(jnp.zeros_like(rates))
    log_decay = rates * elapsed.sum(1)[:, :, None]
    strand_starts, final = _across_strands(
        by_strand(log_decay), by_strand(strand_added), state, reverse, plan.interpret
    )
    starts, _ = along_lanes(to_lanes(strand_starts.reshape(rows, *state.shape[1:])))
    return starts, final


def _across_strands(
    log_decay: StrandStates, added: StrandStates, state: State, reverse: bool, interpret: bool
) -> tuple[StrandStates, State]:
    """The same kernel on the transposed problem: each state value gets a lane, and strands are its chunks."""
    strands = added.shape[1]

    def transposed(x: StrandStates) -> ChunkTimes:
        return to_lanes(jnp.moveaxis(x, 1, -1).reshape(-1, strands, 1))

    initial = to_lanes(state.reshape(-1, 1, 1))
    unit_rates = jnp.ones_like(initial)
    starts, final = _carry(
        unit_rates, transposed(log_decay), transposed(added)[:, :, None], initial, reverse, interpret
    )
    starts = from_lanes(starts, state.size).reshape(*state.shape, strands)
    return jnp.moveaxis(starts, -1, 1), from_lanes(final, state.size).reshape(state.shape)


def _carry(
    rates: LaneState, elapsed: ChunkTimes, added: ChunkStates, initial: LaneState, reverse: bool, interpret: bool
) -> tuple[ChunkStates, LaneState]:
    chunks = added.shape[1]

    def scan_carry(
        d: Index, n: Index, rates: Ref, elapsed: Ref, added: Ref, initial: Ref, starts: Ref, final: Ref
    ) -> None:
        rate = rates[d, n]

        def run(first: Index, count: int, h: Row) -> Row:
            order = [chunks - 1 - first - i if reverse else first + i for i in range(count)]
            loaded = [(chunk, elapsed[chunk, d], added[chunk, d, n]) for chunk in order]
            for chunk, time, drive in loaded:
                starts[chunk, d, n] = h
                h = jnp.exp2(rate * time) * h + drive
            return h

        rounds, rest = divmod(chunks, READ_AHEAD)
        h = initial[d, n]
        if rounds:
            h = loop(rounds, lambda i, h: run(i * READ_AHEAD, READ_AHEAD, h), h)
        final[d, n] = run(chunks - rest, rest, h)

    inputs = (rates, elapsed, added, initial)
    starts, final = launch(scan_carry, rates.shape[:3], inputs, (added.shape, initial.shape), interpret)
    return starts, final
