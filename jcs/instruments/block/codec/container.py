"""The bytes of a .jcs file: a header, the tiles, and a checksum."""

import dataclasses
import json
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jcs.errors import InputError
from jcs.instruments.block.codec import entropy
from jcs.instruments.block.codec.quantiser import Quantised
from jcs.instruments.block.codec.tables import SIDE
from jcs.instruments.block.components import Mixing
from jcs.instruments.block.matrices import frozen_matrix_checksum
from jcs.io.atomic import atomic_output
from jcs.io.checks import reading
from jcs.io.geotiff import MAX_RASTER_VALUES
from jcs.io.scene import full_range
from jcs.measurement import SceneInfo
from jcs.operators.base import Shape, Window

MAGIC, VERSION = b"\x89JCS", 1
DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")),
    "float16",
    "float32",
    "float64",
)
MIXING_UNIT = 32767
CHECKSUM_BYTES = 4

# With these limits, reading the header or a tile takes bounded time and memory.
MAX_BANDS, MAX_TILE_VALUES, MAX_TILES, MAX_NOTES_BYTES = 2048, 2**22, 2**20, 2**24

Gaps = Bool[np.ndarray, "height width channels"]


class Header(NamedTuple):
    shape: Shape
    tile: tuple[int, int]  # height and width, in whole blocks' worth of pixels
    source: SceneInfo
    offsets: Float[np.ndarray, " channels"]
    mixing: Mixing  # the scene is components @ mixing + offsets

    @property
    def tile_counts(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.tile[0]), -(-self.shape[1] // self.tile[1])

    def window(self, index: int) -> Window:
        """Tiles run row by row."""
        rows, columns = (
            slice(place * side, min((place + 1) * side, length))
            for place, side, length in zip(divmod(index, self.tile_counts[1]), self.tile, self.shape, strict=False)
        )
        return rows, columns

    def to_bytes(self) -> bytes:
        source, (low, high) = self.source, self.source.bounds
        if source.dtype not in DTYPES:
            raise InputError(f"{source.dtype} values cannot be compressed: convert them to float32")
        sizes = (*self.shape, self.tile[0] // SIDE, self.tile[1] // SIDE, len(self.mixing))
        kind = DTYPES.index(source.dtype) | (low is not None) << 4 | (high is not None) << 5
        usual = dataclasses.asdict(_usual_source(source.dtype, source.bounds))
        notes = {name: value for name, value in dataclasses.asdict(source).items() if value != usual[name]}
        text = json.dumps(notes, separators=(",", ":")).encode() if notes else b""
        if len(text) > MAX_NOTES_BYTES:
            raise InputError(f"the scene's tags are over the limit of {MAX_NOTES_BYTES:,} bytes: remove some")
        mixing = np.rint(self.mixing * MIXING_UNIT).astype("<i2").tobytes() if self.shape[2] > 1 else b""
        start = MAGIC + struct.pack("<BIB", VERSION, frozen_matrix_checksum(), kind) + b"".join(map(_number, sizes))
        return start + _sized(_deflated(text)) + self.offsets.astype("<f4").tobytes() + mixing


def check_shape(shape: Shape) -> None:
    if shape[2] > MAX_BANDS or math.prod(shape) > MAX_RASTER_VALUES:
        raise InputError(
            f"the shape {shape} is over the limit of {MAX_BANDS:,} bands or {MAX_RASTER_VALUES:,} values: split it"
        )


def as_stored(mixing: Mixing) -> Mixing:
    return np.rint(mixing * MIXING_UNIT) / np.float32(MIXING_UNIT)


def pack_gaps(gaps: Gaps | None) -> bytes:
    """One plane serves bands that all lack the same pixels."""
    if gaps is None:
        return b""
    planes = np.moveaxis(gaps, 2, 0)
    return _deflated(np.packbits(planes[:1] if (planes == planes[0]).all() else planes, axis=2).tobytes())


def pack_tile(quantised: Quantised, packed_gaps: bytes = b"") -> bytes:
    start = struct.pack("<f", quantised.step) + _number(quantised.integers.layouts.shape[2])
    return _sized(start + _sized(packed_gaps) + entropy.encode(quantised.integers))


def write_file(path: str | Path, header: Header, tiles: Iterable[bytes]) -> None:
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        file.write(start := header.to_bytes())
        checksum = zlib.crc32(start)
        for tile in tiles:
            file.write(tile)
            checksum = zlib.crc32(tile, checksum)
        file.write(struct.pack("<I", checksum))


def is_compressed_file(path: Path) -> bool:
    return path.suffix.lower() == ".jcs"


class CompressedFile:
    """Opening checks the whole file, so that damage shows before any work is done. Tiles are decoded on demand."""

    def __init__(self, path: str | Path):
        self.path = Path(path)
        with reading(self.path), self.path.open("rb") as file:
            end = self.path.stat().st_size - CHECKSUM_BYTES
            _check_file(file, end)
            self.header = _read_header(fields := _Fields(file, end))
            self._starts = list(_tile_starts(fields, math.prod(self.header.tile_counts)))

    def tile(self, index: int) -> tuple[Quantised, bytes]:
        """Its integers, and its gaps for `gaps` to unpack."""
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self._starts[index])
            length = _Fields(file, self._starts[index + 1]).number()
            fields = _Fields(file, file.tell() + length)
            (step,), count, packed_gaps = fields.unpack("<f"), fields.number(), fields.take(fields.number())
            _require(0 < step < math.inf and 0 < count <= len(self.header.mixing), "a tile's step or components")
            rows, columns = (-(-(span.stop - span.start) // SIDE) for span in self.header.window(index))
            return Quantised(step, entropy.decode(fields.take(fields.left), (rows, columns, count))), packed_gaps

    def gaps(self, index: int, packed: bytes) -> Gaps:
        (height, width), channels = (s.stop - s.start for s in self.header.window(index)), self.header.shape[2]
        if not packed:
            return np.broadcast_to(False, (height, width, channels))
        with reading(self.path):
            rows = np.frombuffer(_inflated(packed, channels * height * -(-width // 8)), np.uint8)
            planes = np.unpackbits(rows.reshape(-1, height, -(-width // 8)), axis=2, count=width).view(bool)
            return np.broadcast_to(np.moveaxis(planes, 0, 2), (height, width, channels))


class _Fields:
    """Reads up to `end`, whatever lengths the file claims."""

    def __init__(self, file: IO[bytes], end: int):
        self.file, self.end = file, end

    @property
    def left(self) -> int:
        return self.end - self.file.tell()

    def take(self, count: int) -> bytes:
        _require(count <= self.left, "a length")
        return self.file.read(count)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def number(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            value |= ((byte := self.take(1)[0]) & 127) << shift
            if byte < 128:
                return value
        raise _invalid("a number")


def _check_file(file: IO[bytes], end: int) -> None:
    start = file.read(len(MAGIC) + 1)
    if not start.startswith(MAGIC):
        raise InputError("this is not a file from jcs compress: check the path")
    checksum = zlib.crc32(start)
    while file.tell() < end:
        checksum = zlib.crc32(file.read(min(2**20, end - file.tell())), checksum)
    if file.read() != struct.pack("<I", checksum):
        raise InputError("the file is truncated or damaged, as its checksum does not match: copy it again")
    if start[-1] > VERSION:
        raise InputError(f"this file has format version {start[-1]}, and this jcs reads up to {VERSION}: upgrade jcs")
    file.seek(len(start))


def _read_header(fields: _Fields) -> Header:
    matrix, kind = fields.unpack("<IB")
    if matrix != frozen_matrix_checksum():
        raise InputError(f"it was measured with a matrix ({matrix:08x}) that this jcs does not have: upgrade jcs")
    height, width, channels, down, across, components = sizes = [fields.number() for _ in range(6)]
    _require(min(sizes) > 0 and components <= channels and kind < 64 and kind & 15 < len(DTYPES), "its header")
    check_shape((height, width, channels))
    _require(down * across * SIDE**2 * channels <= MAX_TILE_VALUES, "the size of its tiles")
    source = _usual_source(DTYPES[kind & 15], (0.0 if kind & 16 else None, 1.0 if kind & 32 else None))
    if packed := fields.take(fields.number()):
        source = _with_notes(source, json.loads(_inflated(packed, MAX_NOTES_BYTES)), channels)
    offsets = np.frombuffer(fields.take(4 * channels), "<f4")
    _require(bool(np.isfinite(offsets).all()), "its offsets")
    stored = np.frombuffer(fields.take(2 * components * channels), "<i2") if channels > 1 else np.array([MIXING_UNIT])
    mixing = stored.reshape(components, channels) / np.float32(MIXING_UNIT)
    return Header((height, width, channels), (down * SIDE, across * SIDE), source, offsets, mixing)


def _usual_source(dtype: str, bounds: tuple[float | None, float | None]) -> SceneInfo:
    return SceneInfo(dtype, full_range(np.zeros(0, dtype)), bounds=bounds)


def _with_notes(source: SceneInfo, notes: dict[str, Any], channels: int) -> SceneInfo:
    scale, metadata = float(notes.get("scale", source.scale)), notes.get("metadata", {})
    wavelengths = tuple(map(float, notes["wavelengths"])) if "wavelengths" in notes else None
    fits = wavelengths is None or len(wavelengths) == channels
    _require(fits and 0 < scale < math.inf and isinstance(metadata, dict), "its notes")
    return dataclasses.replace(source, scale=scale, wavelengths=wavelengths, metadata=metadata)


def _tile_starts(fields: _Fields, count: int) -> Iterator[int]:
    """And where the last one ends."""
    _require(count <= MAX_TILES, "the number of its tiles")
    for _ in range(count):
        yield fields.file.tell()
        length = fields.number()
        _require(length <= fields.left, "a tile's length")
        fields.file.seek(length, 1)
    _require(fields.left == 0, "its length")
    yield fields.end


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise _invalid(part)


def _invalid(part: str) -> InputError:
    return InputError(f"the file breaks its format in {part}: compress the scene again")


def _number(value: int) -> bytes:
    """LEB128."""
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _deflated(data: bytes) -> bytes:
    return zlib.compress(data, wbits=-15) if data else b""


def _inflated(data: bytes, most: int) -> bytes:
    result = (stream := zlib.decompressobj(-15)).decompress(data, most + 1)
    _require(stream.eof and len(result) <= most, "its deflated parts")
    return result
