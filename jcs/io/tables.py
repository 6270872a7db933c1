"""Numbers as text: CSV and its relatives, one row of an array on each line."""

import csv
import re
from pathlib import Path

import numpy as np

from jcs.errors import InputError, announce
from jcs.io.stored import StoredArray

MAX_BYTES = 2**28  # text has no header to give its shape
# What spreadsheets and statistics packages write for a missing number: never a title or a comment.
MISSING_VALUE = re.compile(r"\s*(#[A-Z/0]+[!?]|#?N/?A\b|n/a\b|null\b|NULL\b)")


def read_table(path: Path) -> StoredArray:
    """A 2-D float64 array. Blank lines, `#` comments, and titles above the numbers are skipped."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES >> 20} MiB for text: save it as .npy or .mat")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("it is not UTF-8 text: save it as CSV UTF-8")
    lines = {
        number: line
        for number, line in enumerate(text.splitlines(), start=1)
        if re.search(r'[^\s,;"]', line) and (MISSING_VALUE.match(line) or not line.lstrip().startswith("#"))
    }
    last_line = next(reversed(lines.values()), "").strip()
    separator = next((mark for mark in ";\t," if mark in last_line), " ")

    rows: list[np.ndarray] = []
    for number, line in lines.items():
        cells = _split(line, separator)
        if not rows and _is_title(cells):
            continue
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            bad_cell = next(cell for cell in cells if not _is_number(cell))
            raise InputError(f"line {number} has {bad_cell[:30]!r}: leave only numbers in it") from error
        if len(cells) != len(rows[0]):
            raise InputError(
                f"line {number} has {len(cells)} values, but the first row has {len(rows[0])}: "
                "make the rows equally long"
            )
    if not rows:
        raise InputError("it holds no numbers: write one row a line, with commas between the values")
    _check_single_column(path, text.splitlines(), list(lines)[-len(rows) :], len(rows[0]))
    return StoredArray(np.stack(rows))


def _check_single_column(path: Path, lines: list[str], numbers: list[int], columns: int) -> None:
    """With no separator to go by, a decimal comma passes for two columns, and an empty cell for a blank line."""
    rows = {number: lines[number - 1].strip() for number in numbers} if columns == 2 else {}
    if all(re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", row) for row in rows.values()):
        for number, row in rows.items():
            if re.search(r",0\d", row):
                raise InputError(f"line {number} has {row[:30]!r}, which looks like one number: use decimal points")
    if columns == 1:
        is_even = len(set(np.diff(numbers))) <= 1  # as double spacing is
        for number, line in enumerate(lines[: numbers[-1]], start=1):
            is_inside = number > numbers[0] and not line.strip(" \t,;")
            if line.strip() == '""' or is_inside and not is_even:
                announce(f"{path}: skipping empty line {number}: fill it in if a value is missing there")
                return


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\N{MINUS SIGN}", "-").rstrip().rstrip(separator)
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    if separator != ",":
        line = line.replace(",", ".")  # where commas do not separate values, they are decimal marks
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_title(cells: list[str]) -> bool:
    """Words and no numbers. A first row with one mistyped value must be reported, not skipped."""
    starts_like_a_number = re.compile(r"\s*[-+]?\.?\d")
    return not any(_is_number(cell) or starts_like_a_number.match(cell) or MISSING_VALUE.match(cell) for cell in cells)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
