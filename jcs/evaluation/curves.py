"""A figure of scores against a setting."""

from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from jcs.evaluation.figures import PAGE_WIDTH, PRINT_DPI, PRINT_STYLE, line_colour
from jcs.evaluation.labels import run_label, shared_settings, short_paths
from jcs.evaluation.scoring import Scores


def psnr_curves(results: Sequence[Scores], setting: str) -> Figure:
    """Against "rate", "noise" or "bpp", of which the files' own is drawn."""
    curves: dict[str, list[tuple[Any, Any]]] = {}
    unsaid = {setting, *shared_settings([scores.settings for scores in results])}
    for scores, model in zip(results, short_paths([scores.model for scores in results]), strict=True):
        point = scores.mean("bpp") if setting == "bpp" else scores.settings[setting], scores.mean("psnr")
        curves.setdefault(run_label(model, scores.settings, unsaid), []).append(point)
    names = {"rate": "Measurements per pixel", "bpp": "Bits per pixel and band", "noise": "Noise (standard deviation)"}
    with matplotlib.rc_context(PRINT_STYLE | {"text.parse_math": False}):
        figure = Figure(figsize=(PAGE_WIDTH / 2, 2.6), dpi=PRINT_DPI, layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": names[setting], "ylabel": "PSNR (dB)"})
        lines = [
            axes.plot(*zip(*sorted(points), strict=True), "o-", markersize=3, color=line_colour(index))[0]
            for index, points in enumerate(curves.values())
        ]
        axes.grid(linewidth=0.3)
        axes.legend(lines, curves, frameon=False)
        return figure
