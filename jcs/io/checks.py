"""The checks and the error reporting that every reader shares."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from jcs.errors import InputError

MAX_VALUES = 2**30  # 4 GiB as float32


def check_size(shape: Sequence[int]) -> None:
    """Refuse an absurd array from its header, before any memory is set aside for it."""
    if math.prod(int(length) for length in shape) > MAX_VALUES:
        raise InputError(
            f"the array's shape {tuple(shape)} is over the limit of {MAX_VALUES:,} values: crop or split it"
        )


def check_values(array: np.ndarray) -> None:
    """Accept only real numbers that stay finite as float32."""
    if array.dtype.kind not in "buif":
        raise InputError(f"the array holds {array.dtype} values: save real numbers instead")
    if array.size == 0:
        raise InputError(f"the array is empty, with shape {array.shape}: save it again with its values")
    if array.dtype.kind == "f":
        usable = np.abs(array) <= np.finfo(np.float32).max
        if not usable.all():
            first = tuple(int(index) for index in np.unravel_index(usable.argmin(), array.shape))
            raise InputError(
                f"the array has NaN or infinite values ({array.size - usable.sum()}, the first at {first}): "
                "replace them with numbers"
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while `path` is read as one line that starts with its name."""
    try:
        if not path.exists():
            raise InputError("no such file or folder: check the path")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty: copy or save it again")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path}: permission denied: make it readable") from error
    except ImportError:
        raise  # a broken installation, not a broken file
    except Exception as error:  # decoders raise nearly every type there is on a damaged file
        raise InputError(
            f"{path}: the file is truncated, damaged or not what its suffix says ({one_line(error)}): "
            "copy or save it again"
        ) from error


def one_line(error: Exception) -> str:
    """A library's message, made fit to quote in ours."""
    return " ".join(str(error).split())[:200] or type(error).__name__
