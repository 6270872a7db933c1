"""The order in which patterns are shown. A lower rate takes the first ones of a higher rate.

Labs' captures depend on these exact orders, ties included.
"""

import functools
from collections.abc import Sequence

import numpy as np

from jcs.errors import InputError, announce
from jcs.instruments.single_pixel.bases import Basis, Numbers, by_frequency, check_size
from jcs.io.values import Values, is_file, read_values

ORDERS: dict[Basis, tuple[str, ...]] = {
    "hadamard": ("cake", "zigzag", "variable", "sequency", "natural"),
    "cosine": ("cake", "zigzag", "variable"),
}


def is_named(order: Values) -> bool:
    return isinstance(order, str) and order in ORDERS["hadamard"]


def pattern_numbers(basis: Basis, order: Values, size: Sequence[int], rate: float | None = None) -> Numbers:
    """The patterns to show, in turn.

    Args:
        basis: "hadamard" or "cosine".
        order: A name, or a file or array with a pattern on each row: its number, or how often it changes sign down
            and across.
        size: The image's height and width.
        rate: Patterns per pixel. Default: all of the order.

    >>> pattern_numbers("hadamard", "cake", (4, 4), rate=0.25).tolist()
    [0, 2, 8, 3]
    """
    height, width = map(int, size)
    check_size(basis, (height, width))
    if rate is not None and not 0 < rate <= 1:
        raise InputError(f"rate must be above 0 and at most 1, not {rate}")
    numbers = _named(basis, str(order), height, width) if is_named(order) else _own(basis, order, height, width)
    count = len(numbers) if rate is None else max(1, int(rate * height * width + 1e-9))
    if count > len(numbers):
        raise InputError(f"the order lists {len(numbers)} patterns but the rate needs {count}: lower --rate")
    return numbers[:count]


@functools.lru_cache(4)
def _named(basis: Basis, order: str, height: int, width: int) -> Numbers:
    if order not in ORDERS[basis]:
        raise InputError(f"{basis} patterns have no {order} order: use {', '.join(ORDERS[basis])} or a file")
    # How often each pattern changes its sign, down and across.
    down, across = np.meshgrid(*(np.argsort(by_frequency(basis, n)) for n in (height, width)), indexing="ij")
    rank: np.ndarray
    match order:
        case "cake":  # by the number of pieces
            rank = (down + 1) * (across + 1)
        case "zigzag":  # JPEG's, with the diagonals turned to suit the sides
            diagonal = down * width + across * height
            rank = 2 * height * diagonal + np.where((down + across) % 2, down, -down)
        case "variable":  # beyond some frequency, a pattern's odds fall with its fourth power
            luck = np.random.RandomState(0).random_sample((height, width))  # NumPy has frozen this stream
            rank = ((down / height) ** 2 + (across / width) ** 2) ** 2 * luck
        case "sequency":  # by the changes along the whole pattern, read row by row
            rank = across * height + np.where(across % 2, height - 1 - down, down)
        case _:
            rank = np.zeros((height, width))
    numbers = np.argsort(rank.ravel(), kind="stable").astype(np.int32)
    numbers.flags.writeable = False
    return numbers


def _own(basis: Basis, order: Values, height: int, width: int) -> Numbers:
    if is_file(order) and "." not in str(order):
        raise InputError(f"there is no order '{order}': use {', '.join(ORDERS[basis])} or a file")
    listed = read_values(order, (1, 2))
    listed = listed.T if listed.ndim == 2 and listed.shape[1] != 2 else listed
    if listed.shape[1:] not in ((), (2,)) or (listed % 1).any():
        raise InputError("an order lists whole numbers: each pattern's number, or its sign changes down and across")
    if listed.min() == 1:  # it would lack the all-on pattern, and so any mean
        announce("the order is taken to count from 1, as MATLAB does: list a 0 if it counts from 0")
        listed = listed - 1
    if listed.min() < 0 or (listed >= (height * width if listed.ndim == 1 else (height, width))).any():
        raise InputError(f"the order lists a pattern that a {height} x {width} image does not have: check --size")
    numbers = listed.astype(np.int32)
    if numbers.ndim == 2:
        numbers = by_frequency(basis, height)[numbers[:, 0]] * width + by_frequency(basis, width)[numbers[:, 1]]
    if len(np.unique(numbers)) < len(numbers):
        raise InputError("the order lists a pattern twice: list it once, and average its values")
    return numbers.astype(np.int32)
