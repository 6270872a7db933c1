"""How far long work has come. The library only keeps count here; the command line shows it."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence


@dataclasses.dataclass(eq=False)
class Loop:
    description: str
    total: int
    done: int = 0


_loops: list[Loop] = []  # outermost first


@contextlib.contextmanager
def counting(description: str, total: int) -> Iterator[Loop]:
    """A loop to keep up to date by hand. Loops may nest."""
    loop = Loop(description, total)
    if threading.current_thread() is threading.main_thread():
        _loops.append(loop)
    try:
        yield loop
    finally:
        if loop in _loops:
            _loops.remove(loop)


def track[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Yield the items, and count those that are done."""
    with counting(description, len(items)) as loop:
        for item in items:
            yield item
            loop.done += 1


def current() -> tuple[str, float | None]:
    """What is being done, and the fraction of the outermost loop that is done, if that is known."""
    loops, fraction = list(_loops), 0.0
    for loop in reversed(loops):
        fraction = (loop.done + fraction) / max(loop.total, 1)
    return ", ".join(loop.description for loop in loops if loop.total > 1), fraction or None
