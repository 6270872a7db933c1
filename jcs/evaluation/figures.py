"""Figures: pictures side by side, one scene with its bands and spectra, and curves of scores."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from PIL import Image

from jcs.evaluation.display import Display
from jcs.evaluation.labels import LINE_COLOURS
from jcs.io.atomic import atomic_output

PRINT_DPI = 300
# In inches: the text of a two-column page, the colour bar beside the bands, and the line that labels a band.
PAGE_WIDTH, BAR_WIDTH, LABEL_HEIGHT = 7.0, 0.8, 0.16
# A band narrower than this, in inches, cannot hold its label, so the figure grows instead.
NARROWEST_BAND = 0.56
PRINT_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": True,
}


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


def scene_figure(display: Display) -> Figure:
    """The colour picture and the spectra at its points, above every band. A grey image is one panel."""
    height, width, bands = display.values.shape
    # A line scan would be a hair's breadth at its true shape.
    shape = min(max(height / width, 0.125), 4)
    with matplotlib.rc_context(PRINT_STYLE):
        if bands == 1:
            figure = Figure(figsize=(4.5, min(3.2 * shape, 6) + 0.6), dpi=PRINT_DPI, layout="compressed")
            axes = figure.subplots()
            _colour_bar(figure, _draw_picture(axes, display, shape), display)
            return figure

        rows = min(bands, max(1, int(math.sqrt(bands / (1.5 * shape)))))
        columns = math.ceil(bands / rows)
        page = max(PAGE_WIDTH, NARROWEST_BAND * columns + BAR_WIDTH)
        band_width = min((page - BAR_WIDTH) / columns, 2.5 / shape)
        heights = (0.4 * page, math.ceil(bands / columns) * (band_width * shape + LABEL_HEIGHT) + 0.1)
        figure = Figure(figsize=(page, sum(heights)), dpi=PRINT_DPI, layout="constrained")
        above, below = figure.subfigures(2, 1, height_ratios=heights, squeeze=False)[:, 0]
        picture, spectra = above.subplots(1, 2, width_ratios=(min(max(1 / shape, 0.6), 1.6), 1.6))
        _draw_picture(picture, display, shape)
        _draw_spectra(spectra, display)
        above.legend(loc="outside upper right", ncols=4, frameon=False, fontsize=7, handlelength=1.5, columnspacing=1)
        _colour_bar(below, _draw_bands(below.subplots(), display, columns, band_width, band_width * shape), display)
        return figure


def save_figure(figure: Figure, path: Path) -> None:
    # Publishers refuse Matplotlib's default Type 3 fonts.
    with atomic_output(path) as temporary, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary, dpi="figure")


def _draw_picture(axes: Axes, display: Display, shape: float) -> AxesImage:
    pixels = display.values[..., 0] if display.colour is None else display.colour
    image = axes.imshow(pixels, cmap="gray", vmin=display.limits[0], vmax=display.limits[1], aspect="auto")
    axes.set(title=display.caption, xlabel="Column", ylabel="Row", box_aspect=shape)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    for index, (row, column) in enumerate(display.points):
        axes.plot(
            column, row, "o", color=line_colour(index), markersize=4, markeredgecolor="white", markeredgewidth=0.7
        )
        label = f"{display.values[row, column, 0]:.5g}" if display.colour is None else str(index + 1)
        # Towards the centre, so that a label stays inside the picture.
        right, up = (1 if 2 * column < pixels.shape[1] else -1), (-1 if 2 * row < pixels.shape[0] else 1)
        box = {"boxstyle": "round,pad=0.2", "facecolor": line_colour(index), "edgecolor": "white", "linewidth": 0.6}
        axes.annotate(
            label, (column, row), (5 * right, 7 * up), textcoords="offset points", color="white", size=7, bbox=box,
            ha="left" if right > 0 else "right", va="center",
        )  # fmt: skip
    return image


def _draw_spectra(axes: Axes, display: Display) -> None:
    bands = display.values.shape[2]
    positions = np.array(display.wavelengths or range(1, bands + 1))
    order = np.argsort(positions)
    for index, (row, column) in enumerate(display.points):
        dashes = ("-", "--", ":")[index // len(LINE_COLOURS) % 3]
        style: dict[str, Any] = {"color": line_colour(index), "label": f"{index + 1}: row {row}, column {column}"}
        marker = "." if bands <= 16 else ""
        axes.plot(positions[order], display.values[row, column, order], marker + dashes, linewidth=1.2, **style)
    axes.set(xlabel="Wavelength (nm)" if display.wavelengths else "Band", ylabel="Value")
    if display.is_rgb:
        axes.set_xticks(positions, display.band_names)
    elif display.wavelengths is None:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_bands(axes: Axes, display: Display, columns: int, width: float, height: float) -> AxesImage:
    """All in one pair of axes, measured in inches: laying out hundreds of axes would take a minute."""
    low, high = display.limits
    for band, name in enumerate(display.band_names):
        left, top = band % columns * width, band // columns * (height + LABEL_HEIGHT) + LABEL_HEIGHT
        pixels = Image.fromarray(display.values[..., band])
        size = (min(pixels.width, math.ceil(width * PRINT_DPI)), min(pixels.height, math.ceil(height * PRINT_DPI)))
        extent = (left + 0.02 * width, left + 0.98 * width, top + 0.96 * height, top)
        shrunk = np.asarray(pixels.resize(size, Image.Resampling.BOX))
        image = axes.imshow(shrunk, cmap="viridis", vmin=low, vmax=high, extent=extent, interpolation="none")
        axes.text(left + width / 2, top - 0.03, name, ha="center", size=7 if width > 0.7 else 6, in_layout=False)
    axes.set(xlim=(0, columns * width), ylim=(top + height, 0))
    axes.set_axis_off()
    return image


def _colour_bar(figure: Figure | SubFigure, image: AxesImage, display: Display) -> None:
    """An arrow at either end says that some values lie beyond it."""
    below, above = display.values.min() < display.limits[0], display.values.max() > display.limits[1]
    extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
    figure.colorbar(image, ax=image.axes, label="Value", extend=extend, fraction=0.03, aspect=30, pad=0.02)


def line_colour(index: int) -> str:
    return LINE_COLOURS[index % len(LINE_COLOURS)]
