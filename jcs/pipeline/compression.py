"""From a scene or a raster to a compressed file. It runs no network."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Integer

from jcs.data.signals import Signal
from jcs.errors import InputError, announce
from jcs.instruments.block.codec import container
from jcs.instruments.block.codec.container import Header
from jcs.instruments.block.codec.quantiser import Quantised, quantise
from jcs.instruments.block.codec.tables import LAYOUT_ROWS, PIXELS, SIDE
from jcs.instruments.block.components import principal_components
from jcs.instruments.block.matrices import frozen_matrix
from jcs.io.geotiff import is_geotiff
from jcs.io.read import read_scene
from jcs.io.scene import Scene, white_of
from jcs.layers.blocks import to_blocks
from jcs.operators.base import Shape
from jcs.pipeline.streaming import Stream, raster_stream, scene_stream
from jcs.progress import track

Blocks = Float[np.ndarray, "rows columns channels 1024"]

# A scene of several tiles chooses its step on this share of its blocks, within these numbers of values.
SAMPLE_SHARE, SAMPLE_VALUES = 1 / 64, (2**19, 2**22)
# It aims this far below its size, since its last tiles cannot make up for much.
HEADROOM = 0.99
# And a tile's step strays no further than this from the scene's, to make up for the tiles before it.
STRAY = 1.3
# A search stops this near to its target.
TOLERANCE, MOST_TRIALS = 0.004, 12


class Sample(NamedTuple):
    """Blocks from all over a scene, or all the blocks of a scene of one tile."""

    blocks: Blocks
    shares: Float[np.ndarray, "rows columns 1"]  # of each block that is data
    tiles: Integer[np.ndarray, "rows columns"]  # the tile that each is from
    gaps: list[bytes]  # packed, for every tile
    limits: tuple[float, float]  # of the whole scene's values
    factor: float  # how many times as many blocks the scene has


class _TooLarge(Exception):
    pass


def compress(
    scene: np.ndarray | Scene | str | Path, output: str | Path, *, bpp: float | None = None, psnr: float | None = None
) -> float:
    """Write a compressed file, and return its bits per pixel and band.

    Args:
        scene: An array, a scene, or a file. A georeferenced raster is streamed.
        output: A .jcs file, which is replaced if it exists.
        bpp: The most bits per pixel and band, counting the whole file.
        psnr: Or the PSNR in dB that the file has before a network improves on it. The peak is `evaluate`'s.

    >>> 0.45 < compress(np.random.default_rng(0).random((96, 96)), "noise.jcs", bpp=0.5) <= 0.5
    True
    """
    if (bpp is None) == (psnr is None):
        raise InputError("say how small the file should be: pass either --bpp or --psnr")
    if bpp is not None and not 0 < bpp <= 32:
        raise InputError(f"bpp must be above 0 and at most 32, not {bpp}")
    if psnr is not None and not 0 < psnr <= 100:
        raise InputError(f"psnr must be above 0 and at most 100, not {psnr}")
    if not container.is_compressed_file(output := Path(output)):
        raise InputError(f"{output}: end a compressed file's name with .jcs")
    with _opened(scene) as stream:
        container.check_shape(stream.shape)
        encoder = _Encoder(stream)
        if bpp is not None:
            encoder.write_within(output, int(bpp * math.prod(stream.shape) / 8))
        elif psnr is not None:
            encoder.write_with_psnr(output, psnr)
    return 8 * output.stat().st_size / math.prod(stream.shape)


class _Encoder:
    def __init__(self, stream: Stream):
        self.stream, channels = stream, stream.shape[2]
        header = Header(stream.shape, _tile(stream), stream.source, np.zeros(channels), np.eye(channels))
        self.sample = sample = _sample(stream, header)
        # Blocks are coded about their means, so the detail within them decides the components.
        means = sample.blocks.mean(3, keepdims=True)
        detail = (sample.blocks - means).swapaxes(2, 3).reshape(-1, channels)
        offsets = means.mean((0, 1, 3))
        levels = means.reshape(-1, channels) - offsets
        moments = np.float64(detail.T) @ detail + np.float64(levels.T) @ levels
        self.header = header._replace(offsets=offsets, mixing=container.as_stored(principal_components(moments)))
        self.unmixing = np.linalg.inv(self.header.mixing).T
        self.components = self._components(sample.blocks)
        self.spread = float(np.sqrt(np.trace(moments) / sample.blocks.size)) + 1e-6 * max(map(abs, sample.limits)) or 1
        self.is_whole = len(sample.gaps) == 1

    def write_within(self, output: Path, size: int) -> None:
        def estimated_size(step: float) -> tuple[float, Quantised]:
            quantised = quantise(self.components, step, self.sample.shares)
            return self._overhead(quantised) + self.sample.factor * len(container.pack_tile(quantised)), quantised

        target = size * (1 if self.is_whole else HEADROOM)
        while True:
            least, quantised = _search(estimated_size, target, self.spread, -1)
            if least > target:
                bpp = 8.1 * least * size / target / math.prod(self.stream.shape) if size else 1
                raise InputError(f"this scene needs at least about {bpp:.3g} bits per pixel: raise --bpp")
            try:
                return self._write(output, quantised, target, size)
            except _TooLarge as excess:
                target *= min(HEADROOM, size / excess.args[0])

    def write_with_psnr(self, output: Path, psnr: float) -> None:
        if (white := white_of(*self.sample.limits)) != 1:
            announce(f"the PSNR's peak is the scene's own, {white * self.stream.source.scale:g}")
        readings, shares = np.tensordot(self.components, frozen_matrix(), (3, 1)), self.sample.shares

        def error(step: float) -> tuple[float, Quantised]:
            y, _ = (quantised := quantise(self.components, step, shares)).readings(np.s_[:, :])
            misses = readings - np.pad(y, ((0, 0), (0, 0), (0, readings.shape[2] - y.shape[2]), (0, 0)))
            squares = np.square(misses, dtype=np.float64).mean((2, 3))[..., None]
            return float((squares * shares).sum() / (shares.sum() or 1)), quantised

        target = white**2 * 10 ** (-psnr / 10)
        self._write(output, _search(error, target, 4 * target**0.5, 1.4)[1], math.inf, math.inf)

    def _write(self, output: Path, quantised: Quantised, target: float, size: float) -> None:
        if self.is_whole:
            tile = container.pack_tile(quantised, self.sample.gaps[0])
            container.write_file(output, self._header_for(quantised), [tile])
        else:
            container.write_file(output, self.header, self._tiles(quantised, target, size))

    def _tiles(self, trial: Quantised, target: float, size: float) -> Iterator[bytes]:
        """With the trial's step, changed a little if the tiles so far took more or less than it foretold."""
        gaps, spent = self.sample.gaps, self._overhead(trial)
        rows = np.sqrt(LAYOUT_ROWS[trial.integers.layouts]).sum(2)  # about in proportion to a block's bits
        shares = np.bincount(self.sample.tiles.ravel(), rows.ravel() ** 1.5, len(gaps)) + 1e-9
        foretold = (target - spent) * np.cumsum(shares[::-1])[::-1] / shares.sum()
        for index in track(range(len(gaps)), "tiles"):
            shortage = 1 if target == math.inf else foretold[index] / max(target - spent, 1)
            blocks, inside = _blocks(*self.stream.read(self.header.window(index))[1:])
            step = trial.step * min(max(shortage, 1 / STRAY), STRAY)
            yield (tile := container.pack_tile(quantise(self._components(blocks), step, inside), gaps[index]))
            spent += len(tile) - len(gaps[index])
        if spent > size:
            raise _TooLarge(spent)

    def _overhead(self, quantised: Quantised) -> int:
        gaps = sum(map(len, self.sample.gaps))
        lengths = 6 * (gaps > 0) * self.is_whole  # which grow with them
        return len(self._header_for(quantised).to_bytes()) + gaps + lengths + container.CHECKSUM_BYTES

    def _header_for(self, quantised: Quantised) -> Header:
        """Without the components that no block needs, if every block is known."""
        count = quantised.integers.layouts.shape[2] if self.is_whole else None
        return self.header._replace(mixing=self.header.mixing[:count])

    def _components(self, blocks: Blocks) -> Blocks:
        centred = blocks - self.header.offsets[:, None]
        return centred if len(self.unmixing) == 1 else self.unmixing @ centred


def _search(
    trial: Callable[[float], tuple[float, Quantised]], target: float, step: float, slope: float
) -> tuple[float, Quantised]:
    """The trial that comes nearest to the target from below. Its figure goes about as step^slope."""
    tried: dict[bool, tuple[float, Quantised]] = {}  # the nearest on either side
    sides: dict[bool, tuple[float, float]] = {}
    for _ in range(MOST_TRIALS):
        figure, quantised = trial(step)
        is_under = figure <= target
        tried[is_under] = figure, quantised
        if is_under and figure >= (1 - TOLERANCE) * target:
            break
        place, miss = math.log(step), math.log((figure + 1e-300) / (1 - TOLERANCE / 2) / (target or 1))
        sides[is_under] = place, miss
        if len(sides) == 1:
            step = math.exp(place - np.clip(1.1 * miss / slope, -2, 2))
        else:
            (low, below), (high, above) = sides[True], sides[False]
            step = math.exp(low + (high - low) * np.clip(below / (below - above), 0.05, 0.95))
    return tried.get(True) or tried[False]


def _sample(stream: Stream, header: Header) -> Sample:
    count, (height, width, channels) = math.prod(header.tile_counts), stream.shape
    total = -(-height // SIDE) * -(-width // SIDE)
    share = np.clip(SAMPLE_SHARE * total * channels * PIXELS, *SAMPLE_VALUES) / (total * channels * PIXELS)
    parts: list[tuple[np.ndarray, ...]] = []
    gaps, limits, seen = [], [], 0
    for index in track(range(count), "reading"):
        _, values, is_data = stream.read(header.window(index))
        data = values if (is_whole := is_data.all()) else values[is_data]
        gaps.append(container.pack_gaps(None if is_whole else ~is_data))
        limits.append((data.min(initial=0), data.max(initial=0)))
        if count == 1:
            blocks, shares = _blocks(values, is_data)
            parts.append((blocks, shares, np.zeros(shares.shape[:2], int)))
            break
        corners = list(np.ndindex(-(-len(values) // SIDE), -(-values.shape[1] // SIDE)))
        wanted = math.ceil(share * (seen + len(corners))) - math.ceil(share * seen)
        for row, column in SIDE * np.random.default_rng(index).permutation(corners)[:wanted]:
            window = np.s_[row : row + SIDE, column : column + SIDE]
            parts.append((*_blocks(values[window], is_data[window]), np.array([[index]])))
        seen += len(corners)
    blocks, shares, tiles = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Sample(blocks, shares, tiles, gaps, (float(np.min(limits)), float(np.max(limits))), total / tiles.size)


def _blocks(values: Signal, is_data: np.ndarray) -> tuple[Blocks, Float[np.ndarray, "rows columns 1"]]:
    """And the share of each that lies within the scene and has data."""
    margins = ((0, -len(values) % SIDE), (0, -values.shape[1] % SIDE), (0, 0))
    present = np.ones((*values.shape[:2], 1), bool) if is_data.all() else is_data.any(2, keepdims=True)
    shares = np.count_nonzero(to_blocks(np.pad(present, margins)[None], SIDE)[0], axis=-1) / PIXELS
    return to_blocks(np.pad(values, margins, "edge")[None], SIDE)[0], shares


def _tile(stream: Stream) -> tuple[int, int]:
    """As large as the format allows, and shaped so that each part of the source's file is decoded about once."""
    shape: Shape = stream.shape
    rows, columns, most = -(-shape[0] // SIDE), -(-shape[1] // SIDE), container.MAX_TILE_VALUES // PIXELS // shape[2]
    if rows * columns > most:
        columns = min(columns, most if stream.striped else 1 << math.isqrt(most).bit_length() - 1)
        rows = min(rows, 1 << (most // columns).bit_length() - 1)
    return SIDE * rows, SIDE * columns


@contextlib.contextmanager
def _opened(scene: np.ndarray | Scene | str | Path) -> Iterator[Stream]:
    if not isinstance(scene, str | Path):
        yield scene_stream(scene if isinstance(scene, Scene) else Scene.from_array(scene))
    elif is_geotiff(Path(scene)):
        with raster_stream(Path(scene), SIDE) as stream:
            yield stream
    else:
        yield scene_stream(read_scene(scene))
