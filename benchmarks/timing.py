"""What the benchmarks share."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np


def best_times(functions: Sequence[Callable[[], Any]], repeats: int = 3, queued: int = 1) -> np.ndarray:
    """Each function's quickest call, after one that warms up. They take turns, so that all meet the same load.

    Calls that are `queued` are timed together, which hides an accelerator's round trip as a network's layers do.
    """
    times = np.zeros((1 + repeats, len(functions)))
    for turn, index in np.ndindex(times.shape):
        started = time.perf_counter()
        jax.block_until_ready([functions[index]() for _ in range(queued)])
        times[turn, index] = (time.perf_counter() - started) / queued
    return times[1:].min(0)


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    return float(best_times([function], repeats)[0])


def product_rate(size: int = 2048) -> float:
    """Multiply-adds a second in a square float32 matrix product."""
    matrix, multiply = jax.device_put(np.ones((size, size), np.float32)), jax.jit(lambda a: a @ a)
    return size**3 / best_time(lambda: multiply(matrix), 5)


def hardware() -> str:
    device, info = jax.devices()[0], Path("/proc/cpuinfo")
    if device.platform != "cpu":
        return f"{device.device_kind}, JAX {jax.__version__}"
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {name}, JAX {jax.__version__}"


def print_row(*cells: Any) -> None:
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else _whole(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_titles(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def _whole(cell: Any) -> str:
    return f"{cell:,.0f}" if isinstance(cell, float) else str(cell)
