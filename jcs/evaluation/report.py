"""One self-contained HTML page that compares models."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jcs.data.signals import Signal
from jcs.evaluation.preview import preview
from jcs.evaluation.protocols import PROTOCOLS
from jcs.evaluation.scoring import METRICS, Observer, Scores

TEMPLATE = Path(__file__).with_name("report.html")
# Every scene is scored. These limits on the pictures keep the page small enough to open and to send.
SCENES_SHOWN = 12
LARGEST_SIDE = 512


class Report:
    """Pass `observer()` to each `evaluate` in turn, then their results to `html`."""

    def __init__(self) -> None:
        self.scenes: dict[int, dict[str, Any]] = {}
        self.runs = 0

    def observer(self) -> Observer:
        run, self.runs = self.runs, self.runs + 1

        def observe(index: int, truth: Signal, estimate: Signal, wavelengths: tuple[float, ...] | None) -> None:
            if index >= SCENES_SHOWN:
                return
            truth, estimate = (x[:LARGEST_SIDE, :LARGEST_SIDE] for x in (truth, estimate))
            peak = max(float(truth.max()), 1e-9)
            height, width, bands = truth.shape
            scene = {"height": height, "width": width, "bands": bands, "wavelengths": wavelengths, "peak": peak}
            scene = self.scenes.setdefault(index, scene | {"truth": _views(truth, peak, wavelengths), "runs": {}})
            if scene["bands"] == bands:  # a grey image's estimate cannot be laid over a cube
                scene["runs"][run] = _views(estimate, peak, wavelengths)

        return observe

    def html(self, results: Sequence[Scores]) -> str:
        content = {
            "data": results[0].data,
            "protocol": f"{results[0].protocol} ({PROTOCOLS[results[0].protocol].summary})",
            "metrics": METRICS,
            "runs": [scores.to_dict() | {"label": scores.label} for scores in results],
            "scenes": self.scenes,
        }
        # With no "<" left, no name can end the script element that holds it.
        return TEMPLATE.read_text("utf-8").replace("@CONTENT@", json.dumps(content).replace("<", "\\u003c"))


def _views(signal: Signal, peak: float, wavelengths: tuple[float, ...] | None) -> dict[str, str]:
    """The bands, one below the other in 8 bits; and a cube's colours."""
    bands = np.round(255 * np.clip(signal / peak, 0, 1)).astype(np.uint8).transpose(2, 0, 1)
    pictures = {"bands": bands.reshape(-1, signal.shape[1])}
    if signal.shape[2] > 1:
        pictures["colour"] = preview(signal, wavelengths)
    return {name: _data_url(pixels) for name, pixels in pictures.items()}


def _data_url(pixels: np.ndarray) -> str:
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
