"""From a lab's bare readings to a measurement."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any, Self

import numpy as np

from jcs.config import Config
from jcs.errors import InputError
from jcs.io.atomic import write_text
from jcs.io.checks import reading
from jcs.io.paths import PathLike
from jcs.io.values import Values, is_file, read_values
from jcs.measurement import Measurement


class Reader(Config):
    """What a lab knows of its instrument. Readings are taken as stored, and the result is in their units."""

    dark: Values = None
    """What the detector reads with no light: a level, a frame or a stack of frames."""
    noise: float | None = None
    """The noise's standard deviation, in the readings' units. Default: estimated from each measurement."""

    def __post_init__(self) -> None:
        self.require(self.noise is None or 0 <= self.noise < float("inf"), "noise", "zero or more")

    def measurement(self, values: Values) -> Measurement:
        raise NotImplementedError

    def dark_frame(self, shape: tuple[int, ...]) -> np.ndarray | float:
        return 0.0 if self.dark is None else read_frame(self.dark, shape, "dark")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From TOML, whose keys are the fields' names and whose paths start from its own folder."""
        settings = read_settings(path)
        with reading(Path(path)):
            return cls(**settings | {name: Path(path).parent / file for name, file in cls._files(settings).items()})

    def save(self, path: PathLike) -> None:
        nearby = {name: Path(os.path.relpath(file, Path(path).parent)).as_posix() for name, file in self.files.items()}
        lines = (
            f"{name} = {json.dumps(np.asarray(value).tolist(), ensure_ascii=False)}\n"
            for name, value in (self.given | nearby).items()
        )
        write_text(path, "".join(lines))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name in self.field_types() if (value := getattr(self, name)) is not None}

    @property
    def files(self) -> dict[str, Any]:
        return self._files(self.given)

    @classmethod
    def _files(cls, settings: dict[str, Any]) -> dict[str, Any]:
        names = (name for name, annotation in cls.field_types().items() if annotation == Values)
        return {name: settings[name] for name in names if is_file(settings.get(name))}


def read_settings(path: PathLike) -> dict[str, Any]:
    with reading(Path(path)):
        stored = tomllib.loads(Path(path).read_text("utf-8-sig"))
    return {name.replace("-", "_"): value for name, value in stored.items()}


def read_frame(values: Values, shape: tuple[int, ...], name: str) -> np.ndarray:
    """One number, one frame, or the mean of a stack of them."""
    frames = read_values(values, (len(shape), len(shape) + 1)).astype(np.float64)
    if frames.ndim == len(shape) + 1 and shape in (frames.shape[1:], frames.shape[:-1]):
        frames = frames.mean(0 if frames.shape[1:] == shape else -1)
    if frames.size > 1 and frames.shape != shape:
        raise InputError(f"{name} has shape {frames.shape}, not {shape}: crop them alike")
    return frames.reshape(()) if frames.size == 1 else frames
