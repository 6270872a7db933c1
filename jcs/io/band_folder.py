"""A cube kept as a folder with one numbered image for each band, as the CAVE data set is."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_size, reading
from jcs.io.paths import IMAGE_SUFFIXES, TIFF_SUFFIXES, list_files, list_folders
from jcs.io.pictures import read_picture
from jcs.io.stored import StoredArray
from jcs.io.tiff import read_tiff

CAVE_WAVELENGTHS = tuple(float(nm) for nm in range(400, 701, 10))
NUMBERED_NAME = re.compile(r"(.*?)(\d+(?:\.\d+(?=[ _]?nm))?)(\D*)")
# Names that say "band" outright: balloons_ms_01, band3, scene_450nm.
BAND_NAME = re.compile(r"(_ms_|(?<![a-z])band[ _-]?)\d+$|\d[ _]?nm$", re.IGNORECASE)


def read_band_folder(folder: Path) -> StoredArray:
    series, _ = _numbered_series(folder)
    if not series:
        raise InputError("the folder has no numbered images, one for each band: name a file in it instead")
    if len(series) > 1 and len(series[1]) > 1:
        examples = " and ".join(next(iter(files.values())).name for files in series[:2])
        raise InputError(f"the folder mixes series such as {examples}: keep each cube in its own folder")
    wavelengths = _wavelengths(list(series[0]))
    first_path, *other_paths = series[0].values()
    bands = [_read_image(first_path)]
    if bands[0].ndim != 2:
        raise InputError(f"{first_path.name} is in colour, so it is not a band: name one file instead")
    check_size((*bands[0].shape, len(series[0])))
    for path in other_paths:
        bands.append(_read_image(path))
        if (bands[-1].shape, bands[-1].dtype) != (bands[0].shape, bands[0].dtype):
            raise InputError(
                f"{path.name} is {bands[-1].dtype} {bands[-1].shape} but {first_path.name} is "
                f"{bands[0].dtype} {bands[0].shape}: save all bands alike"
            )
    return StoredArray(np.stack(bands, axis=-1), band_axis=2, wavelengths=wavelengths)


def is_band_folder(folder: Path) -> bool:
    """Tell one cube from a collection of numbered photographs."""
    series, other_count = _numbered_series(folder)
    if not series or other_count > 2:  # room for a preview or two
        return False
    paths = list(series[0].values())
    if len(paths) > 1 and BAND_NAME.search(paths[0].stem):
        return True
    if len(paths) < 4:
        return False
    middle = len(paths) // 2  # the outermost bands are often dark and noisy
    try:
        images = [_read_image(path) for path in paths[middle - 2 : middle + 2]]
    except InputError:
        return False  # the damaged file is reported when its turn comes
    if any(image.ndim != 2 or image.shape != images[0].shape for image in images):
        return False
    return all(_edge_similarity(*pair) > 0.5 for pair in zip(images, images[1:], strict=False))


def _edge_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Near 1 for neighbouring bands, which have their edges in the same places; near 0 for photographs."""
    edges = [np.diff(image.astype(np.float64), axis=1).ravel() for image in (first, second)]
    norms = np.linalg.norm(edges[0]) * np.linalg.norm(edges[1])
    return float(edges[0] @ edges[1] / norms) if norms > 0 else 0.0


def _numbered_series(folder: Path) -> tuple[list[dict[float, Path]], int]:
    """Images whose names differ only in a number, longest series first; and how many are not in it."""
    images = list_files(folder, IMAGE_SUFFIXES)
    if len(images) < 2 and list_folders(folder) == [folder / folder.resolve().name]:
        images = list_files(list_folders(folder)[0], IMAGE_SUFFIXES)  # CAVE unpacks to name/name/
    groups: dict[tuple[str, ...], dict[float, Path]] = defaultdict(dict)
    for path in images:
        if match := NUMBERED_NAME.fullmatch(path.stem.casefold()):
            groups[match[1], match[3], path.suffix.lower()][float(match[2])] = path
    series = sorted((dict(sorted(files.items())) for files in groups.values()), key=len, reverse=True)
    return series, len(images) - (len(series[0]) if series else 0)


def _wavelengths(numbers: list[float]) -> tuple[float, ...] | None:
    """The files' numbers are either wavelengths in nm or a count, which must have no gaps."""
    steps = np.diff(numbers)
    if numbers[0] >= 200:
        return tuple(numbers)
    if (steps != 1).any():
        missing = numbers[(steps != 1).argmax()] + 1
        raise InputError(f"band {missing:g} is missing: add it, or number the bands without gaps")
    return CAVE_WAVELENGTHS if len(numbers) == len(CAVE_WAVELENGTHS) else None


def _read_image(path: Path) -> np.ndarray:
    with reading(path):
        return (read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else read_picture(path)).array
