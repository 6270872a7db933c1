"""Sharing scenes out over every device of every host."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jcs.models import Model
from jcs.progress import track


def map_over_devices(function: Callable[[Model, int], Any], model: Model, items: Sequence[int]) -> list[Any]:
    """`function(model, item)` for each item, in order, with a thread and a copy of the model per local device."""
    devices = jax.local_devices()[: len(items)]

    def work(place: int) -> list[Any]:
        with jax.default_device(devices[place]):
            local = jax.device_put(model, devices[place])
            return [function(local, item) for item in track(items[place :: len(devices)], "scenes")]

    if len(devices) == 1:
        return work(0)  # in this thread, where Ctrl-C can reach it
    with ThreadPoolExecutor(max(1, len(devices))) as threads:
        return _interleave(list(threads.map(work, range(len(devices)))))


def map_over_hosts(function: Callable[[Model, int], Any], model: Model, items: Sequence[int]) -> list[Any]:
    """As `map_over_devices`, with each host taking a share. The results travel as JSON."""
    results = map_over_devices(function, model, items[jax.process_index() :: jax.process_count()])
    if jax.process_count() == 1:
        return results
    text = json.dumps(results).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    texts = multihost_utils.process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return _interleave([json.loads(row.tobytes()) for row in texts])


def _interleave(shares: list[list[Any]]) -> list[Any]:
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]
