"""How a scan is cut up among GPU threads, and the array layouts that go with it.

Each sequence is cut into `strands`, and each strand gets one lane (a CUDA thread of a block). Lanes are the
last axis of every array, so every access is coalesced. Each strand is cut again into `chunks` of `steps`
tokens, and the channels into tiles; these go to different blocks.
"""

import dataclasses
import math

import jax.numpy as jnp
from jaxtyping import Array, Float

LANES = 128
# A thread's registers hold TILE x MAX_STATES states going forward, and TILE x SEGMENT tokens going back.
TILE = 4
MAX_STATES = 16
SEGMENT = 8
# Longer chunks leave the backward kernel too few blocks; shorter ones mean more states in memory.
MAX_STEPS = 32
# Two blocks on each of an H100's 132 multiprocessors.
RESIDENT_BLOCKS = 264
# Each share of the channels has its own dB and dC. Beyond this many bytes of them, shares must be this large.
PARTIAL_SUM_BYTES = 24 * 2**20
TILES_PER_LARGE_SHARE = 5

LaneTokens = Float[Array, "groups span channels lanes"]
LaneCoefficients = Float[Array, "groups span 2 state lanes"]  # B and C
LaneState = Float[Array, "groups channels state lanes"]
ChunkStates = Float[Array, "groups chunks channels state lanes"]
ChunkTimes = Float[Array, "groups chunks channels lanes"]


@dataclasses.dataclass(frozen=True)
class Plan:
    """The static sizes of one scan, and whether its kernels are interpreted."""

    batch: int
    strands: int  # of each sequence
    groups: int  # of LANES strands
    chunks: int  # of each strand
    steps: int  # of each chunk
    tiles: int
    tile: int  # channels in a tile
    states: int
    interpret: bool

    @property
    def segments(self) -> int:
        return self.steps // SEGMENT

    @property
    def channels(self) -> int:
        return self.tiles * self.tile

    @property
    def grid(self) -> tuple[int, int, int]:
        # Tiles come last so that blocks which read the same B and C run together.
        return self.groups, self.chunks, self.tiles

    @property
    def tiles_per_share(self) -> int:
        """How many tiles one block of the backward kernel works through."""
        share_bytes = 2 * 4 * self.groups * self.chunks * self.steps * self.states * LANES
        affordable = max(PARTIAL_SUM_BYTES // share_bytes, ceil_div(self.tiles, TILES_PER_LARGE_SHARE))
        useful = max(1, RESIDENT_BLOCKS // (self.groups * self.chunks))
        return ceil_div(self.tiles, min(affordable, useful))

    def state_shape(self, count: int) -> tuple[int, ...]:
        """The shape of `count` states on each lane."""
        return self.groups, count, self.channels, self.states, LANES


def make_plan(batch: int, length: int, channels: int, states: int, interpret: bool) -> Plan:
    # The fewest strands that fill whole groups, unless the sequences are too short for that many.
    strands = min(LANES // math.gcd(batch, LANES), ceil_div(length, SEGMENT))
    groups = ceil_div(batch * strands, LANES)
    tiles = ceil_div(channels, TILE)
    span = ceil_div(length, strands)

    def cost(steps: int) -> int:
        """Waves of blocks times the work of one, where moving its state costs about as much as a segment."""
        return ceil_div(groups * ceil_div(span, steps) * tiles, RESIDENT_BLOCKS) * (steps + SEGMENT)

    steps = min(range(MAX_STEPS, 0, -SEGMENT), key=cost)
    chunks, tile = ceil_div(span, steps), ceil_div(channels, tiles)
    return Plan(batch, strands, groups, chunks, steps, tiles, tile, states, interpret)


def sequences_to_lanes(
    plan: Plan, x: Float[Array, "batch length width"], width: int
) -> Float[Array, "groups span width lanes"]:
    """Zeros fill the ends of the sequences: Δ = 0 leaves a state as it is."""
    span = plan.chunks * plan.steps
    return to_lanes(pad_to(x, (plan.batch, plan.strands * span, width)).reshape(-1, span, width))


def sequences_from_lanes(plan: Plan, x: LaneTokens) -> Float[Array, "batch padded_length channels"]:
    return from_lanes(x, plan.batch * plan.strands).reshape(plan.batch, -1, plan.channels)


def to_lanes(x: Float[Array, "rows *rest"]) -> Float[Array, "groups *rest lanes"]:
    """Give each row a lane, with rows of zeros to fill the last group."""
    groups, rest = ceil_div(len(x), LANES), x.shape[1:]
    return jnp.moveaxis(pad_to(x, (groups * LANES, *rest)).reshape(groups, LANES, *rest), 1, -1)


def from_lanes(x: Float[Array, "groups *rest lanes"], rows: int) -> Float[Array, "rows *rest"]:
    return jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1])[:rows]


def pad_to(x: Array, shape: tuple[int, ...]) -> Array:
    return jnp.pad(x, [(0, wanted - size) for wanted, size in zip(shape, x.shape, strict=True)])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)
