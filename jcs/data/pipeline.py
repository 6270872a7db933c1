"""Training batches. Each depends only on the seed and its index, so a resumed run sees the same ones."""

import functools
from collections.abc import Sequence

import grain
import numpy as np
from jaxtyping import Float

from jcs.data.patches import Patches
from jcs.data.signals import Signal, as_signal
from jcs.data.sources import Source

# Decoded scenes kept in memory. Over a larger set, patches come from a window that slides through it.
CACHE_BYTES = 2**31
# Patches drawn before that window moves on by one scene: what one decoding pays for.
PATCHES_PER_SCENE = 16


class ScenePool:
    """Hands out random scenes as signals, decoding each rarely."""

    def __init__(self, source: Source, wavelengths: Sequence[float] | None, seed: int, share: float = 1.0):
        def decode(index: int) -> Signal:
            return as_signal(source[index], wavelengths)

        self.share = share
        self.grey = wavelengths is None
        self.order = np.random.default_rng(seed).permutation(len(source)).tolist()
        self.window = min(len(source), max(1, CACHE_BYTES // decode(self.order[0]).nbytes))
        self.decode = functools.lru_cache(self.window + self.window // 4 + 2)(decode)

    def pick(self, patches_drawn: int, rng: np.random.Generator) -> Signal:
        position = patches_drawn // PATCHES_PER_SCENE + int(rng.random() * self.window)
        signal = self.decode(self.order[position % len(self.order)])
        if self.grey and signal.shape[2] > 1:  # a multi-band raster: any band is a grey image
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
