"""jcs reconstruct"""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any

from jcs.cli import batch, instruments, options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.evaluation.preview import preview
from jcs.instruments.block.codec.container import CompressedFile, is_compressed_file
from jcs.instruments.reader import Reader
from jcs.io.atomic import Inputs, check_output
from jcs.io.paths import HDF5_SUFFIXES, SCENE_SUFFIXES, announce_skipped, split_variable, walk_files, with_variable
from jcs.io.scene import Scene
from jcs.io.write import check_format, fitted_to_format, write_scene
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import load
from jcs.pipeline.decompression import DEFAULT_MODEL, decompress_to
from jcs.pipeline.measurement_file import is_measurement_file, load_measurement, read_header
from jcs.pipeline.noise_level import estimate_noise
from jcs.pipeline.programs import kept_on_disk
from jcs.pipeline.rasters import reconstruct_raster
from jcs.pipeline.reconstruction import checked_residual, choose_model, instrument_of, reconstruct

# A .txt file in a folder is more often a note than a capture.
BARE_SUFFIXES = (*SCENE_SUFFIXES, ".csv", ".tsv")
# A folder with more sizes than this is covered with tiles of a few sizes, as each size compiles anew.
MOST_SHAPES = 4


@dataclasses.dataclass(frozen=True)
class Reconstruct:
    """Turn a measurement file, a compressed file, a bare capture or a folder of them back into images or cubes."""

    input: Argument
    """A measurement file, a compressed file, a bare capture, or a folder of them."""
    output: Output
    """A file, whose suffix picks the format; or a folder, for a folder of inputs."""
    model: str | None = None
    """A name, a model file or a run folder. Default: the best shipped model that fits, or else tv."""
    instrument: str | None = None
    """block, single-pixel, cassi, or a plugin's. Default: the one that the other options imply."""
    rig: Path | None = None
    """A TOML file with the instrument's options; those given here win."""
    variable: str | None = None
    """The capture's array, in a file that holds several. For other files, write FILE:NAME."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    format: str | None = None
    """The suffix of a folder's outputs. Default: .png for pictures, .tif for rasters, .mat for the rest."""
    no_clip: bool = False
    """Keep values outside the source's range."""
    plugin: Path | None = None
    """A Python file that defines your own model, operator or instrument."""
    force: bool = False
    """Replace existing output."""

    @functools.cached_property
    def network(self) -> Model | None:
        return None if self.model is None else load(self.model)

    @functools.cached_property
    def reader(self) -> Reader | None:
        return instruments.make_reader(self.instrument, self.settings, self.rig)

    def run(self) -> None:
        with contextlib.nullcontext() if self.plugin else kept_on_disk():
            self.process_all()

    def process_all(self) -> None:
        others = [self.model, self.rig, self.plugin, *instruments.files_among(self.settings)]
        others += self.reader.files.values() if self.reader else []
        if not self.input.is_dir():
            return self.process(self.input, self.output, Inputs([self.input, *others]))
        found = walk_files(self.input, BARE_SUFFIXES if self.reader else (*HDF5_SUFFIXES, ".jcs"))
        paths, skipped = (batch.without(files, others, self.input, self.output) for files in found)
        if not paths:
            raise InputError(f"{self.input}: no measurement files here: bare captures need --mask or --matrix")
        announce_skipped(self.input, skipped, "reconstruct each by name if it is a measurement")
        kinds, inputs = {path: self.kind_of(path) for path in paths}, Inputs([*paths, *skipped, *others])
        jobs = batch.outputs_in(
            self.output, paths, self.input, lambda path: "." + (self.format or kinds[path][0]).lstrip(".")
        )
        few_shapes = len({shape for _, shape in kinds.values()}) > MOST_SHAPES
        work = functools.partial(self.process, inputs=inputs, few_shapes=few_shapes)
        return batch.for_each(jobs, work, inputs, self.force)

    def kind_of(self, path: Path) -> tuple[str, tuple[int, ...]]:
        """The suffix that suits its result, and its size if the file says."""
        try:
            if is_compressed_file(path):
                shape, _, source, *_ = CompressedFile(path).header
            else:
                operator, source = read_header(path)
                shape = operator.shape
        except InputError:  # a bare capture, or a damaged file that is reported in its turn
            return ".mat", ()
        picture = shape[2] in (1, 3) and source.dtype in ("bool", "uint8", "uint16")
        return ".tif" if "raster" in source.metadata else ".png" if picture else ".mat", shape[:2]

    def process(self, path: Path, output: Path, inputs: Inputs, few_shapes: bool = False) -> None:
        check_output(output, inputs=inputs, force=self.force)
        stored = is_compressed_file(path) or is_measurement_file(path)
        if stored and (self.settings or self.rig):
            raise InputError(
                f"{path}: a measurement file holds its own operator: leave --mask, --matrix and their kin out"
            )
        if is_compressed_file(path):
            check_format(output, (shape := (file := CompressedFile(path)).header.shape)[2])
            decompress_to(file, output, self.network, clip=not self.no_clip)
            return say(f"Wrote {output} with {self.model or DEFAULT_MODEL}: {'x'.join(map(str, shape))}")
        if stored and "raster" in (header := read_header(path))[1].metadata:
            check_format(output, header[0].shape[2])
            name, misses = reconstruct_raster(path, output, self.network)
            return say(f"Wrote {output} with {self.model or name}: {header[0].summary}; residual {misses:.2%}")

        measurement = load_measurement(path) if stored else self.read_bare(path)
        check_format(output, measurement.operator.shape[2])
        picture = output.with_name(f"{output.stem}_preview.png")
        if is_cube := instrument_of(measurement.operator).measures_cubes:
            check_output(picture, inputs=inputs, force=self.force)
        name, model = choose_model(measurement) if self.network is None else (str(self.model), self.network)
        if not measurement.noise_known:
            measurement = estimate_noise(measurement, model)
        x, source = reconstruct(measurement, model, clip=not self.no_clip, few_shapes=few_shapes), measurement.source
        write_scene(output, fitted_to_format(source.scene(x), output, from_0_to_1=source.bounds == (0, 1)))
        if is_cube:
            write_scene(picture, Scene.from_array(preview(x, source.wavelengths)))
        written, misses = f"{output} and {picture.name}" if is_cube else output, checked_residual(measurement, x)
        return say(f"Wrote {written} with {name}: {measurement.operator.summary}; residual {misses:.2%}")

    def read_bare(self, path: Path) -> Measurement:
        if self.reader is not None:
            return self.reader.measurement(with_variable(path, self.variable))
        if not split_variable(path)[0].is_file():
            raise InputError(f"{path}: no such file: check the path")
        raise InputError(f"{path}: not a measurement file: a bare capture needs --mask, --rig or --matrix")


def main(arguments: list[str]) -> None:
    options.run(Reconstruct, arguments, "reconstruct", instruments.reader_groups(arguments))
