"""A cube kept as a folder with one numbered image for each band, as the CAVE data set is."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from jcs.errors import InputError, announce
from jcs.io.checks import check_size, reading
from jcs.io.images import read_image
from jcs.io.paths import IMAGE_SUFFIXES, announce_skipped, list_files, list_folders
from jcs.io.scene import full_range
from jcs.io.stored import StoredArray

CAVE_WAVELENGTHS = tuple(float(nm) for nm in range(400, 701, 10))
NUMBERED_NAME = re.compile(r"(.*?)(\d+(?:\.\d+(?=[ _]?nm))?)(\D*)")
# Names that say "band" outright: balloons_ms_01, band3, scene_450nm.
BAND_NAME = re.compile(r"(_ms_|(?<![a-z])band[ _-]?)\d+$|\d[ _]?nm$", re.IGNORECASE)


def read_band_folder(folder: Path, as_scene: bool) -> StoredArray:
    folder = band_home(folder)
    series = _named_series(folder) or _numbered_series(folder)
    if not series:
        raise InputError("the folder has no numbered images, one for each band: name a file in it instead")
    if len(series) > 1 and len(series[1]) > 1:
        examples = " and ".join(next(iter(files.values())).name for files in series[:2])
        raise InputError(f"the folder mixes series such as {examples}: keep each cube in its own folder")
    paths = list(series[0].values())
    wavelengths = _wavelengths(list(series[0]), paths[0])
    bands: list[StoredArray] = []
    for path in paths:
        with reading(path):
            bands.append(read_image(path, as_scene))
        if bands[-1].array.ndim != 2:
            raise InputError(f"{path.name} is in colour, so it is not a band: name one file instead")
        check_size((*bands[0].array.shape, len(paths)))
        if _form(bands[-1]) != _form(bands[0]):
            raise InputError(
                f"{path.name} is {_form(bands[-1])} but {paths[0].name} is {_form(bands[0])}: save all bands alike"
            )
    others = [path for path in list_files(folder) if path not in paths and not _is_preview(path, paths[0])]
    announce_skipped(folder, others, f"the cube is only the images that are numbered like {paths[0].name}")
    cube, gaps = np.stack([band.array for band in bands], axis=-1), None
    if any(band.gaps is not None for band in bands):
        gaps = np.dstack([np.zeros(cube.shape[:2], bool) if band.gaps is None else band.gaps for band in bands])
    return StoredArray(cube, band_axis=2, wavelengths=wavelengths, scale=bands[0].scale, gaps=gaps)


def band_home(folder: Path) -> Path:
    """Where a folder keeps its bands: CAVE unpacks to name/name/."""
    inner = folder / folder.resolve().name
    return inner if list_folders(folder) == [inner] and len(list_files(folder, IMAGE_SUFFIXES)) < 2 else folder


def cube_files(folder: Path) -> list[Path]:
    """The files directly in a folder whose names say that they are one cube: its bands and its preview."""
    bands = [path for files in _named_series(folder) for path in files.values()]
    return bands and bands + [path for path in list_files(folder) if _is_preview(path, bands[0])]


def _is_preview(path: Path, band: Path) -> bool:
    """CAVE keeps toy_RGB.bmp beside toy_ms_01.png."""
    return "_ms_" in band.name.lower() and path.name.lower().endswith("_rgb.bmp")


def _form(band: StoredArray) -> str:
    return f"{band.array.dtype} {band.array.shape} up to {band.scale or full_range(band.array):g}"


def _named_series(folder: Path) -> list[dict[float, Path]]:
    return [files for files in _numbered_series(folder) if len(files) > 1 and BAND_NAME.search(files[min(files)].stem)]


def _numbered_series(folder: Path) -> list[dict[float, Path]]:
    """Images whose names differ only in a number, longest series first."""
    groups: dict[tuple[str, ...], dict[float, Path]] = defaultdict(dict)
    for path in list_files(folder, IMAGE_SUFFIXES):
        if match := NUMBERED_NAME.fullmatch(path.stem.casefold()):
            groups[match[1], match[3], path.suffix.lower()][float(match[2])] = path
    return sorted((dict(sorted(files.items())) for files in groups.values()), key=len, reverse=True)


def _wavelengths(numbers: list[float], first: Path) -> tuple[float, ...] | None:
    """The files' numbers are either wavelengths in nm or a count, which must have no gaps."""
    name, steps = first.stem.lower(), np.diff(numbers)
    if re.search(r"\d[ _]?nm\D*$", name):
        return tuple(numbers)
    if numbers[0] >= 200 and (steps != 1).any():
        announce(f"{first.parent}: taking the files' numbers as wavelengths in nm: number them 1, 2, 3... if not")
        return tuple(numbers)
    if (steps != 1).any():
        missing = numbers[(steps != 1).argmax()] + 1
        raise InputError(f"band {missing:g} is missing: add it, or number the bands without gaps")
    return CAVE_WAVELENGTHS if "_ms_" in name and len(numbers) == len(CAVE_WAVELENGTHS) else None
