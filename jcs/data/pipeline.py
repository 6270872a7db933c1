"""Training batches. Each depends only on the seed and its index, so a resumed run sees the same ones."""

import functools
from collections.abc import Callable, Sequence

import grain
import numpy as np
from jaxtyping import Float

from jcs.data.patches import Patches
from jcs.data.signals import Signal
from jcs.data.sources import Source
from jcs.errors import InputError, announce
from jcs.io.scene import Scene

# Decoded scenes kept in memory. Over a larger set, patches come from a window that slides through it.
CACHE_BYTES = 2**31
# Patches drawn before that window moves on by one scene: what one decoding pays for.
PATCHES_PER_SCENE = 16
# So many bad scenes in a row mean the wrong data, not a damaged file.
MOST_SKIPPED = 10


def usable_signal(source: Source, index: int, signal_of: Callable[[Scene], Signal]) -> Signal:
    """That scene's signal. One that is no use is skipped by name, and the next takes its place."""
    problems: list[str] = []
    for step in range(min(len(source), MOST_SKIPPED)):
        name = source.names[place := (index + step) % len(source)]
        try:
            signal = signal_of(source[place])
        except InputError as error:
            problems.append(str(error) if name in str(error).split(": ")[0] else f"{name}: {error}")
            continue
        for problem in problems:
            announce(f"skipping {problem}")
        return signal
    raise InputError(problems[0])


class ScenePool:
    """Hands out random scenes as signals, decoding each rarely. If `grey`, any band of a scene is a signal."""

    def __init__(self, source: Source, signal_of: Callable[[Scene], Signal], grey: bool, seed: int, share: float = 1.0):
        decode = functools.partial(usable_signal, source, signal_of=signal_of)
        self.share, self.grey = share, grey
        self.order = np.random.default_rng(seed).permutation(len(source)).tolist()
        self.window = min(len(source), max(1, CACHE_BYTES // decode(self.order[0]).nbytes))
        self.decode = functools.lru_cache(self.window + self.window // 4 + 2)(decode)

    def pick(self, patches_drawn: int, rng: np.random.Generator) -> Signal:
        position = patches_drawn // PATCHES_PER_SCENE + int(rng.random() * self.window)
        signal = self.decode(self.order[position % len(self.order)])
        if self.grey and signal.shape[2] > 1:
            return signal[..., rng.integers(signal.shape[2]), None]
        return signal


def draw_batch(
    pools: Sequence[ScenePool], patches: Patches, size: int, seed: int, index: int
) -> Float[np.ndarray, "batch height width channels"]:
    """With two pools, the second gives its share of the patches."""
    rng = np.random.default_rng((seed, index))

    def pick_scene() -> Signal:
        return pools[-1 if rng.random() < pools[-1].share else 0].pick(index * size, rng)

    return np.stack([patches.draw(pick_scene, rng) for _ in range(size)], dtype=np.float32)


def batches(
    pools: Sequence[ScenePool], patches: Patches, size: int, seed: int, start: int, stop: int
) -> grain.IterDataset:
    """Batches `start` to `stop`, made ahead in threads. Grain maps whole batches, as it is slow per item."""
    dataset = grain.MapDataset.range(start, stop).map(functools.partial(draw_batch, pools, patches, size, seed))
    return dataset.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))
