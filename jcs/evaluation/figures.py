"""Pictures side by side."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jcs.io.atomic import atomic_output


def side_by_side(pictures: Mapping[str, np.ndarray], title: str = "") -> Figure:
    """Each picture under its caption. Grey ones span 0..1."""
    widths = [picture.shape[1] / picture.shape[0] for picture in pictures.values()]
    figure = Figure(figsize=(3.2 * sum(widths), 3.5 + 0.3 * bool(title)), layout="constrained")
    axes = figure.subplots(1, len(pictures), width_ratios=widths, squeeze=False)[0]
    for panel, (caption, picture) in zip(axes, pictures.items(), strict=True):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
        panel.set_title(caption, fontsize=11, parse_math=False)
        panel.set_axis_off()
    figure.suptitle(title, parse_math=False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_output(path) as temporary:
        figure.savefig(temporary, dpi=100)
