"""Filling in report.html, one self-contained page. It needs no model, so it does not import JAX."""

import base64
import io
import json
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jcs.evaluation.display import Display
from jcs.evaluation.labels import LINE_COLOURS

TEMPLATE = Path(__file__).with_name("report.html")
# A larger scene is thinned to keep its page small enough to open and to send.
MOST_VALUES = 2**23


def fill_page(content: dict[str, Any]) -> str:
    # With no "<" left, no name can end the script element that holds it.
    text = json.dumps(content | {"colours": LINE_COLOURS}).replace("<", "\\u003c")
    return TEMPLATE.read_text("utf-8").replace("@CONTENT@", text)


def scene_page(display: Display, name: str) -> str:
    """The report's page for one scene, with no scores."""
    height, width, bands = display.values.shape
    step = math.ceil(math.sqrt(display.values.size / MOST_VALUES))
    values = display.values[::step, ::step]
    colour = None if display.colour is None else display.colour[::step, ::step]
    about = f"{height} rows, {width} columns and {bands} band{'s' * (bands > 1)}, in the file's own units."
    if step > 1:
        about += f" The pictures keep one row and one column in {step}; the numbered points are exact."
    scene = {
        "name": name,
        "shape": values.shape,
        "step": step,
        "wavelengths": display.wavelengths,
        "bandNames": display.band_names,
        "limits": display.limits,
        "colourName": display.caption.lower(),
        "marks": [{"point": point, "spectrum": display.values[point].tolist()} for point in display.points],
        "views": [pack_view(values, colour, np.uint16)],
    }
    return fill_page({"title": name, "about": about, "peak": 1, "metrics": [], "runs": [], "scenes": [scene]})


def pack_view(values: np.ndarray, colour: np.ndarray | None, dtype: type[np.unsignedinteger]) -> dict[str, Any]:
    """Each band is rounded to `dtype` over its own range, so that no value is clipped."""
    lows = values.min((0, 1)).astype(float)
    steps = (values.max((0, 1)) - lows) / np.iinfo(dtype).max
    codes = np.rint((values - lows) / np.where(steps > 0, steps, 1)).astype(dtype).transpose(2, 0, 1).ravel()
    # Differences between neighbours compress far better. They wrap around, as the page's running sum does.
    differences = np.diff(codes, prepend=dtype(0)).astype(codes.dtype.newbyteorder("<"))
    return {
        "bytes": codes.itemsize,
        "lows": lows.tolist(),
        "steps": steps.tolist(),
        "codes": base64.b64encode(zlib.compress(differences.tobytes(), 3)).decode(),
        "colour": None if colour is None else _data_url(colour),
    }


def _data_url(pixels: np.ndarray) -> str:
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
