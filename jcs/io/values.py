"""Settings that may be a file or the numbers themselves."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcs.io.checks import check_values
from jcs.io.read import read_array

Values = str | Path | float | Sequence[float] | np.ndarray | None

NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"


def is_file(values: Values) -> bool:
    return isinstance(values, Path) or isinstance(values, str) and not re.fullmatch(f"{NUMBER}(,{NUMBER})*", values)


def read_values(values: Values, ndim: tuple[int, ...], option: str = "FILE:NAME") -> np.ndarray:
    """From a file, an array, or text such as 450,460,470."""
    if is_file(values):
        return read_array(str(values), ndim=ndim, option=option)
    array = np.array(values.split(","), float) if isinstance(values, str) else np.atleast_1d(np.asarray(values))
    check_values(array)
    return array
