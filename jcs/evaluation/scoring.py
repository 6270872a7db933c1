"""Measuring, reconstructing and scoring every scene of a set."""

import dataclasses
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jcs.data.signals import Signal, as_grey, is_picture
from jcs.data.sources import Source, open_source
from jcs.errors import InputError
from jcs.evaluation import metrics
from jcs.evaluation.labels import run_label
from jcs.evaluation.protocols import PROTOCOLS, Protocol
from jcs.instruments import Instrument, InstrumentConfig
from jcs.io.scene import Scene, white_of
from jcs.models import Model
from jcs.models.loading import load
from jcs.pipeline.compression import compress
from jcs.pipeline.decompression import decompress
from jcs.pipeline.devices import map_over_hosts
from jcs.pipeline.reconstruction import reconstruct
from jcs.pipeline.simulation import choose_instrument
from jcs.pipeline.tiling import cover
from jcs.progress import track

METRICS = {"psnr": "PSNR", "ssim": "SSIM", "ms_ssim": "MS-SSIM", "ws_psnr": "WS-PSNR", "sam": "SAM", "bpp": "Bits"}

# Called with a scene's index, the truth, the estimate and their wavelengths.
Observer = Callable[[int, Signal, Signal, tuple[float, ...] | None], None]


@dataclasses.dataclass(frozen=True)
class Scores:
    """One model on one set under one condition. Each item has a `name`, the METRICS and `seconds`."""

    model: str
    data: str
    protocol: str
    settings: dict[str, Any]
    items: list[dict[str, Any]]
    peak: float = 1.0  # the value that PSNR and SSIM take for white
    parameters: int | None = None
    multiply_adds: int | None = None  # for one 256² scene, if they were counted

    @property
    def label(self) -> str:
        return run_label(self.model, self.settings, ())

    def mean(self, metric: str) -> float | None:
        """Over the scenes for which the metric is defined."""
        values = [item[metric] for item in self.items if item[metric] is not None]
        return float(np.mean(values)) if values else None

    def to_dict(self) -> dict[str, Any]:
        return {metric: self.mean(metric) for metric in METRICS} | dataclasses.asdict(self)


def evaluate(
    model: Model | str | Path,
    data: Source | str | Path,
    *,
    protocol: str = "default",
    peak: float | None = None,
    seed: int = 0,
    observe: Observer | None = None,
    **settings: Any,
) -> Scores:
    """Measure, reconstruct and score each of a set's test scenes.

    Args:
        model: A model, its name or its path.
        data: A folder, a file, or a set's name.
        protocol: How to score; docs/evaluation.md defines each.
        peak: The value of white, which scenes are divided by. Default: 1, or the set's own maximum if its data
            leaves 0..1 or never reaches an eighth.
        seed: Fixes the noise.
        observe: Gets each scene's index, truth, estimate and wavelengths.
        settings: Those of `simulate`, such as `rate`, `mask`, `noise` or `instrument`. Or `bpp` alone,
            which scores compressed files of that size.

    >>> evaluate("ssmnet-fast", "samples", rate=0.25).mean("psnr") > 29
    True
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"there is no protocol '{protocol}': use one of {', '.join(PROTOCOLS)}")
    rules, network = PROTOCOLS[protocol], load(model)
    source = data if isinstance(data, Source) else open_source(str(data), "test")
    settings = {name: value for name, value in settings.items() if value is not None}
    if not 0 < (white := peak_of(source) if peak is None else peak) < float("inf"):
        raise InputError(f"peak must be positive, not {peak}")
    if "bpp" in settings and len(settings) > 1:
        raise InputError(f"--bpp scores compressed files: leave --{min(settings.keys() - {'bpp'})} out")

    def score(network: Model, index: int) -> dict[str, Any]:
        scene = source[index]
        scene = scene.replace(values=scene.values / np.float32(white))
        try:
            if "bpp" in settings:
                truth, wavelengths, started = as_grey(scene, rules.luma), scene.wavelengths, time.perf_counter()
                estimate, bpp = _through_file(truth, network, settings["bpp"], rules.clip)
            else:
                instrument = choose_instrument(scene, network, **settings)
                truth, wavelengths = instrument.config.signal(scene, rules.luma), instrument.config.band_centres
                started = time.perf_counter()
                estimate, bpp = _estimate(truth, instrument, network, rules, seed + index), None
            seconds = time.perf_counter() - started
        except InputError as error:
            raise InputError(f"{source.names[index]}: {error}") from error
        if observe is not None:
            observe(index, truth, estimate, wavelengths)
        name = source.names[index] + (" (made-up cube)" if wavelengths and is_picture(scene) else "")
        return {
            "name": name,
            **_metrics(estimate, truth, rules, wavelengths is not None),
            "bpp": bpp,
            "seconds": seconds,
        }

    items = map_over_hosts(score, network, range(len(source)))
    shown = {name: v if isinstance(v, int | float) else _short(v) for name, v in settings.items()}
    name = network.config.kind if model is network else str(model)
    return Scores(name, source.description, protocol, shown, items, white, network.parameter_count() or None)


def peak_of(source: Source) -> float:
    """The value that stands for white in a set."""
    scenes = (source[index].values for index in track(range(len(source)), "reading scenes"))
    lows, highs = zip(*((float(values.min()), float(values.max())) for values in scenes), strict=True)
    return white_of(min(lows), max(highs))


def _estimate(truth: Signal, instrument: Instrument, model: Model, rules: Protocol, seed: int) -> Signal:
    def round_trip(signal: Signal, seed: int) -> Signal:
        measurement = instrument.capture(Scene(signal, wavelengths=instrument.config.band_centres), seed)
        return np.atleast_3d(reconstruct(measurement, model, clip=rules.clip))

    if rules.tile is None:
        return round_trip(truth, seed)
    height, width, _ = truth.shape
    padded = np.pad(truth, ((0, -height % rules.tile), (0, -width % rules.tile), (0, 0)))
    for index, (_, window) in enumerate(cover(padded.shape, (rules.tile, rules.tile), 0, (1, 1))):
        padded[window] = round_trip(padded[window], seed * 4099 + index)
    return padded[:height, :width]


def _through_file(truth: Signal, model: Model, bpp: float, clip: bool) -> tuple[Signal, float]:
    with tempfile.TemporaryDirectory() as folder:
        bpp = compress(truth, path := Path(folder, "scene.jcs"), bpp=bpp)
        return np.atleast_3d(decompress(path, model, clip=clip).values), bpp


def _metrics(estimate: Signal, truth: Signal, rules: Protocol, spectral: bool) -> dict[str, float | None]:
    psnr, ssim = rules.score(estimate, truth)
    return {
        "psnr": psnr,
        "ssim": ssim,
        "ms_ssim": None if spectral else metrics.ms_ssim(estimate, truth),
        "ws_psnr": None if spectral else metrics.ws_psnr(estimate, truth),
        "sam": metrics.spectral_angle(estimate, truth) if spectral else None,
    }


def _short(setting: Any) -> str:
    if isinstance(setting, InstrumentConfig):
        return setting.kind
    return Path(setting).name if isinstance(setting, str | Path) else f"array {np.shape(setting)}"
