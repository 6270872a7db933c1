"""How the tables of the compressed format were fitted. Version 1's are frozen: new ones need a new version.

python benchmarks/fit_code_tables.py PHOTOS CUBES tables.safetensors
"""

import sys
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
from scipy.optimize import nnls

from jcs.data.sources import open_source
from jcs.instruments.block.codec import entropy, quantiser, tables
from jcs.instruments.block.codec.tables import CLASS_BITS, LAYOUT_ROWS, LAYOUTS, PIXELS, SIDE, SPLITS, split_index
from jcs.instruments.block.components import principal_components
from jcs.layers.blocks import to_blocks

TAPS, CANDIDATES, WEIGHT_UNIT = 12, 32, 96
LEVEL_STARTS = np.unique(np.r_[0, np.rint(1.33 ** np.arange(3, 24)), 2 ** np.arange(10, 16)]).astype(np.int32)
# Counts of the whole level that each context starts from, so that a rare one is no gamble.
PRIOR = 60


def order_of(split: int) -> np.ndarray:
    """From low to high frequencies, with the squares of one frequency together."""
    down, across = np.indices((SIDE, SIDE))
    speed = ((down // split) ** 1.25 + (across // split) ** 1.25).round(6)
    speed[:split, :split] = (down + across)[:split, :split] / 100
    return np.lexsort([key.ravel() for key in (across, down, down // split, speed)])


def distances(split: int) -> np.ndarray:
    """Between coefficients, in frequency and in space. Only earlier ones but the mean are near."""
    frequencies, squares = np.divmod(np.stack(np.divmod(order_of(split), SIDE), 1), split)
    apart = [np.linalg.norm(places[:, None] - places, axis=2) for places in (frequencies, squares)]
    return np.where(np.tri(PIXELS, k=-1) * np.arange(PIXELS) > 0, apart[0] + 1.8 * apart[1], np.inf)


def zones() -> np.ndarray:
    """By the split, the number of rows, and how far among them a coefficient comes."""
    progress = np.digitize(np.arange(PIXELS) / LAYOUT_ROWS[:, None], [0.03, 0.12, 0.35, 0.7])
    length = np.digitize(LAYOUT_ROWS, [17, 100, 400, 1000])
    return (split_index(np.arange(LAYOUTS)) * 5 + length)[:, None] * 5 + progress


def fitted_taps(index: int, tiles: list[entropy.Integers]) -> tuple[np.ndarray, np.ndarray]:
    """Least squares, relative to the neighbours' size, and drawn towards weights that fall with distance."""
    members = [values for tile in tiles for layout, values in tile.values.items() if split_index(layout) == index]
    members.sort(key=len, reverse=True)
    rows = np.concatenate([[len(values)] * values.shape[1] for values in members])
    sizes = np.hstack([np.pad(entropy.SIZES[entropy.classes_of(v)], ((0, PIXELS - len(v)), (0, 0))) for v in members])
    taps, weights = np.zeros((2, PIXELS, TAPS), np.uint16)
    for place, far in enumerate(distances(SPLITS[index])[2:], 2):
        near = np.argsort(far, kind="stable")[: min(place - 1, CANDIDATES)]
        known, size = (np.float64(sizes[chosen, : (rows > place).sum()]) for chosen in (near, place))
        for _ in range(2):
            usual = far[near] ** -2 / (far[near] ** -2).sum()
            scale = usual @ known + 0.3
            pull = 25 * np.eye(len(near))
            found = nnls(np.vstack([(known / scale).T, pull]), np.r_[size / scale, pull @ usual])[0]
            best = np.argsort(-found)[:TAPS]
            near, known, found = near[best], known[best], found[best]
        taps[place, : len(near)] = near
        weights[place, : len(near)] = np.rint(WEIGHT_UNIT * found / max(1, found.sum() / 1.25))
    return taps, weights


def normalised(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    shares = counts + PRIOR * prior / prior.sum(-1, keepdims=True)
    whole = 1 + np.floor(shares / shares.sum(-1, keepdims=True) * (2**16 - counts.shape[-1])).astype(int)
    spare = 2**16 - whole.sum(-1, keepdims=True)
    return (whole + spare * (np.arange(counts.shape[-1]) == whole.argmax(-1)[..., None])).astype(np.uint16)


def fitted_counts(tiles: list[entropy.Integers]) -> dict[str, np.ndarray]:
    values = np.zeros((zones().max() + 1, len(LEVEL_STARTS), len(CLASS_BITS)))
    means, layouts = np.zeros((LAYOUTS, len(CLASS_BITS))), np.zeros((LAYOUTS + 1, LAYOUTS))
    for tile in tiles:
        np.add.at(layouts, (entropy.layouts_above(tile.layouts), tile.layouts), 1)
        np.add.at(means, (tile.layouts, entropy.classes_of(entropy.mean_changes(tile.means))), 1)
        for layout, own in tile.values.items():
            classes = entropy.classes_of(own)
            np.add.at(values.reshape(-1, len(CLASS_BITS)), (entropy.contexts(layout, classes)[1:], classes[1:]), 1.0)
    # Levels that photographs never reach fall back on a Laplacian of the foretold size.
    scale = (LEVEL_STARTS[:, None] + 4) / WEIGHT_UNIT * 1.5
    laplacian = -np.diff(np.exp(-tables.CLASS_STARTS / scale), append=0) + 1e-4
    return {
        "value_counts": normalised(values, values.sum(0) + 10 * laplacian),
        "mean_counts": normalised(means, means.sum(0) + 50),
        "layout_counts": normalised(layouts, layouts.sum(0) + 1),
    }


def quantised(folders: list[str]) -> Iterator[entropy.Integers]:
    """Each scene at one step: mostly those of 0.1 to 2 bits per pixel, and some far finer."""
    rng = np.random.default_rng(0)
    for source in (open_source(folder, "train") for folder in folders):
        for index in range(len(source)):
            x = np.atleast_3d(source[index].values)
            x = x[: len(x) // SIDE * SIDE, : x.shape[1] // SIDE * SIDE][:512, :512] - x.mean((0, 1))
            x = (
                x
                @ principal_components(np.tensordot(*[np.diff(x, axis=0)] * 2, ((0, 1), (0, 1))))[
                    : 1 if index % 4 else 6
                ].T
            )
            finer = 30 ** rng.random() if index % 10 == 0 else 1
            step = np.abs(np.diff(x[..., 0])).mean() ** 0.7 * 0.5 * 7 ** rng.random() / finer
            yield quantiser.quantise(to_blocks(x[None], SIDE)[0], step).integers


def main(*arguments: str) -> None:
    *folders, output = arguments

    def use(**fitted: np.ndarray) -> None:
        known.update(fitted)
        safetensors.numpy.save_file({name: np.ascontiguousarray(table) for name, table in known.items()}, output)
        tables.TABLES_FILE = output
        for cached in (tables.tables, quantiser._thresholds):
            cached.cache_clear()

    known = {
        "order": np.uint16([order_of(split) for split in SPLITS]),
        "level_starts": LEVEL_STARTS,
        "zones": np.uint8(zones()),
    }
    # The quantiser asks the tables what a value costs, so the first round starts from even ones.
    no_taps, even = np.zeros((len(SPLITS), PIXELS, TAPS), np.uint16), fitted_counts([])
    use(taps=no_taps, weights=no_taps, **{name: np.ones_like(counts) for name, counts in even.items()})
    for _ in range(2):
        tiles = list(quantised(folders))
        taps, weights = zip(*(fitted_taps(index, tiles) for index in range(len(SPLITS))), strict=True)
        use(taps=np.stack(taps), weights=np.stack(weights))
        use(**fitted_counts(tiles))


if __name__ == "__main__":
    main(*sys.argv[1:])
