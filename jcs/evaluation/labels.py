"""The names and colours that tables, figures and pages share."""

from collections.abc import Container, Mapping, Sequence
from pathlib import PurePath
from typing import Any

METRIC_UNITS = {"psnr": "dB", "ws_psnr": "dB", "sam": "°", "bpp": "per pixel"}
# After Okabe and Ito: distinct to colour-blind readers, and dark enough for white paper.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b07800", "#56b4e9")


def short_paths(names: Sequence[str]) -> list[str]:
    """Cut each absolute path to the fewest last parts that tell it from the other names."""
    paths = {name: PurePath(name) for name in names}

    def shorten(path: PurePath) -> str:
        others = [other.parts for other in paths.values() if other != path]
        depth = 1
        while depth < len(path.parts) and any(parts[-depth:] == path.parts[-depth:] for parts in others):
            depth += 1
        return PurePath(*path.parts[-depth:]).as_posix()

    return [shorten(paths[name]) if paths[name].is_absolute() else name for name in names]


def setting_names(settings: Mapping[str, Any]) -> list[str]:
    """Such as "rate 0.1". A switch is its bare name if it is on, and is left out if it is off."""
    return [
        name.replace("_", " ") + ("" if value is True else f" {value}")
        for name, value in settings.items()
        if value is not False
    ]


def shared_settings(settings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Those that every run has alike, which need saying only once. A switch always stays with its run."""
    return {
        name: value
        for name, value in settings[0].items()
        if not isinstance(value, bool) and all(other.get(name) == value for other in settings)
    }


def run_label(model: str, settings: Mapping[str, Any], without: Container[str]) -> str:
    return ", ".join([model, *setting_names({name: value for name, value in settings.items() if name not in without})])


def band_names(count: int, wavelengths: Sequence[float] | None) -> list[str]:
    """Wavelengths with the fewest decimals that tell them apart, or else numbers from 1."""
    if wavelengths is None:
        return [f"band {band + 1}" for band in range(count)]
    for decimals in range(4):
        names = [f"{wavelength:.{decimals}f} nm" for wavelength in wavelengths]
        if len(set(names)) == len(set(wavelengths)):
            break
    return names
