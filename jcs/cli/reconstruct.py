"""jcs reconstruct"""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from jcs.cli import batch, common, complain
from jcs.cli.common import Argument, Output, say
from jcs.cli.rig_options import RigOptions
from jcs.errors import InputError
from jcs.evaluation.preview import preview
from jcs.io.atomic import check_output
from jcs.io.paths import SCENE_SUFFIXES, list_files, split_variable
from jcs.io.scene import Scene
from jcs.io.write import check_format, is_picture_format, write_scene
from jcs.lab.block_camera import block_measurement
from jcs.lab.calibration import misfit
from jcs.measurement import Measurement
from jcs.measurement_file import is_measurement_file, load_measurement, read_header
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import CassiOperator
from jcs.rasters import reconstruct_raster
from jcs.reconstruction import choose_model, reconstruct, residual

# A folder with more sizes than this is covered with tiles of a few sizes, as each size compiles anew.
MOST_SHAPES = 4


@dataclasses.dataclass(frozen=True)
class Reconstruct:
    """Turn a measurement file, a bare capture or a folder of them back into images or cubes."""

    input: Argument
    output: Output
    """A file, whose suffix picks the format; or a folder, for a folder of inputs."""
    model: str | None = None
    """A name, a model file or a run folder. Default: the best shipped model that fits, or else tv."""
    lab: RigOptions = RigOptions()
    matrix: str | None = None
    """The matrix behind a block camera's bare values."""
    size: tuple[int, int] | None = None
    """With --matrix: the image's height and width."""
    column_major: bool = False
    """With --matrix: pixels and blocks run column by column, as in MATLAB."""
    format: str | None = None
    """The suffix of a folder's outputs. Default: .png for pictures, .tif for rasters, .mat for the rest."""
    no_clip: bool = False
    """Keep values outside the source's range."""
    plugin: Path | None = None
    """A Python file that defines your own model or operator."""
    force: bool = False
    """Replace existing output."""

    @functools.cached_property
    def network(self) -> Model | None:
        return None if self.model is None else load(self.model)

    @property
    def other_inputs(self) -> list[Path]:
        given = (self.model, self.lab.rig_file, self.matrix, *self.lab.rig.files.values())
        return [split_variable(path)[0] for path in given if path is not None]

    def run(self) -> None:
        common.run_plugin(self.plugin)
        if not self.input.is_dir():
            return self.process(self.input, self.output)
        bare = self.matrix is not None or self.lab.rig.mask is not None
        found = list_files(self.input, (*SCENE_SUFFIXES, ".csv") if bare else (".h5", ".hdf5"))
        paths = batch.without(found, self.other_inputs)
        if not paths:
            raise InputError(f"{self.input}: no measurement files here: bare captures need --mask or --matrix")
        kinds = {path: self.kind_of(path) for path in paths}
        jobs = batch.outputs_in(
            self.output, paths, self.input, lambda path: "." + (self.format or kinds[path][0]).lstrip(".")
        )
        few_shapes = len({shape for _, shape in kinds.values()}) > MOST_SHAPES
        return batch.for_each(jobs, functools.partial(self.process, few_shapes=few_shapes))

    def kind_of(self, path: Path) -> tuple[str, tuple[int, ...]]:
        """The suffix that suits its result, and its size if the file says."""
        try:
            operator, source = read_header(path)
        except InputError:  # a bare capture, or a damaged file that is reported in its turn
            return ".mat", ()
        picture = operator.shape[2] in (1, 3) and source.dtype in ("bool", "uint8", "uint16")
        return ".tif" if "raster" in source.metadata else ".png" if picture else ".mat", operator.shape[:2]

    def process(self, path: Path, output: Path, few_shapes: bool = False) -> None:
        check = functools.partial(check_output, inputs=[path, *self.other_inputs], force=self.force)
        check(output)
        stored = is_measurement_file(path)
        if stored and (self.lab.rig.given or self.matrix or self.size):
            raise InputError(
                f"{path}: a measurement file holds its own operator: leave --mask, --matrix and their kin out"
            )
        if stored and "raster" in (header := read_header(path))[1].metadata:
            check_format(output, header[0].shape[2])
            with common.progress(path.name) as show:
                name, misses = reconstruct_raster(path, output, self.network, on_progress=show)
            return say(f"Wrote {output} with {self.model or name}: {header[0].summary}; residual {misses:.2%}")

        measurement = load_measurement(path) if stored else self.read_bare(path)
        check_format(output, measurement.operator.shape[2])
        spectral = isinstance(measurement.operator, CassiOperator)
        picture = output.with_name(f"{output.stem}_preview.png")
        if spectral:
            check(picture)
            if not stored and (problem := misfit(measurement)):
                complain(f"{path}: {problem}", "warning")
            if not stored and (notes := measurement.source.metadata):
                say("The mask is moved by {mask_offset} and blurred by {mask_blur:g} pixels".format(**notes))
        name, model = choose_model(measurement) if self.network is None else (str(self.model), self.network)
        x = reconstruct(measurement, model, clip=not self.no_clip, few_shapes=few_shapes)
        write_scene(output, _fit_to_format(measurement.source.scene(x), measurement, output))
        if spectral:
            write_scene(picture, Scene.from_array(preview(x, measurement.source.wavelengths)))
        written = f"{output} and {picture.name}" if spectral else output
        return say(
            f"Wrote {written} with {name}: {measurement.operator.summary}; residual {residual(measurement, x):.2%}"
        )

    def read_bare(self, path: Path) -> Measurement:
        source = self.lab.capture(path)
        if self.matrix is None:
            if not self.lab.rig.given:
                common.require_file(split_variable(path)[0])
                raise InputError(f"{path}: not a measurement file: a bare capture needs --mask, --rig or --matrix")
            return self.lab.rig.measurement(source)
        if misfits := sorted(name.replace("_", "-") for name in self.lab.rig.given.keys() - {"noise"}):
            raise InputError(f"--{misfits[0]} is for CASSI and --matrix for block sensing: leave one out")
        return block_measurement(
            source, self.matrix, self.size, noise=self.lab.rig.noise or 0, column_major=self.column_major
        )


def _fit_to_format(scene: Scene, measurement: Measurement, output: Path) -> Scene:
    """A picture holds 0..1, so a scene in other units would come out all white."""
    peak = float(np.max(scene.values))
    if not is_picture_format(output) or measurement.source.bounds[1] is not None or peak <= 1:
        return scene
    white = 255 if 64 < peak < 300 else peak
    say(f"White in {output} stands for {white:.4g}; .npy and .tif keep the values")
    return dataclasses.replace(scene, values=scene.values / white)


def main(arguments: list[str]) -> None:
    common.run(Reconstruct, arguments, "reconstruct")
