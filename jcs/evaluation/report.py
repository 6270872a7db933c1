"""One self-contained HTML page that compares models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jcs.data.signals import Signal
from jcs.evaluation.labels import METRIC_UNITS, band_names, run_label, setting_names, shared_settings, short_paths
from jcs.evaluation.page import fill_page, pack_view
from jcs.evaluation.preview import preview, spans_visible
from jcs.evaluation.protocols import PROTOCOLS
from jcs.evaluation.scoring import METRICS, Observer, Scores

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
            cropped = max(truth.shape[:2]) > LARGEST_SIDE
            truth, estimate = (x[:LARGEST_SIDE, :LARGEST_SIDE] for x in (truth, estimate))
            bands = truth.shape[2]

            def view(signal: Signal) -> dict[str, Any]:
                # JSON cannot hold the NaN of a model that has diverged.
                signal = np.nan_to_num(signal, posinf=0, neginf=0)
                return pack_view(signal, preview(signal, wavelengths, truth) if bands > 1 else None, np.uint8)

            if index not in self.scenes:
                self.scenes[index] = {
                    "shape": truth.shape,
                    "step": 1,
                    "cropped": cropped,
                    "wavelengths": wavelengths,
                    "bandNames": band_names(bands, wavelengths),
                    "limits": (min(float(truth.min()), 0), max(float(truth.max()), 0) or 1),
                    "colourName": "colour" if spans_visible(wavelengths) else "false colour",
                    "marks": [],
                    "views": [view(truth)],
                }
            scene = self.scenes[index]
            if scene["shape"] == truth.shape:  # a grey image's estimate cannot be laid over a cube
                scene["views"].append(view(estimate) | {"run": run})

        return observe

    def html(self, results: Sequence[Scores]) -> str:
        first = results[0]
        about = (
            f"Data: {short_paths([first.data])[0]}. Protocol: {first.protocol} ({PROTOCOLS[first.protocol].summary})."
        )
        shared = shared_settings([scores.settings for scores in results])
        if shared:
            about += f" Settings: {', '.join(setting_names(shared))}."
        if first.peak != 1:
            about += f" PSNR and SSIM take {first.peak:g} for white."
        if len(first.items) > SCENES_SHOWN:
            about += f" All {len(first.items)} scenes are scored, and the first {SCENES_SHOWN} are pictured."
        metrics = [
            {"key": metric, "name": name, "unit": METRIC_UNITS.get(metric)}
            for metric, name in METRICS.items()
            if any(scores.mean(metric) is not None for scores in results)
        ]
        models = short_paths([scores.model for scores in results])
        runs = [_run(s, run_label(model, s.settings, shared)) for s, model in zip(results, models, strict=True)]
        scenes = [scene | {"name": first.items[index]["name"]} for index, scene in sorted(self.scenes.items())]
        content = {"title": "jcs report", "about": about, "peak": first.peak}
        return fill_page(content | {"metrics": metrics, "runs": runs, "scenes": scenes})


def _run(scores: Scores, label: str) -> dict[str, Any]:
    """Only what the page shows, so that no path is sent along with it."""

    def finite(value: float | None) -> float | None:
        return float(value) if value is not None and np.isfinite(value) else None

    return {
        "label": label,
        "parameters": scores.parameters,
        "multiplyAdds": scores.multiply_adds,
        "means": {metric: finite(scores.mean(metric)) for metric in METRICS},
        "items": [{"name": item["name"]} | {key: finite(item[key]) for key in METRICS} for item in scores.items],
    }
