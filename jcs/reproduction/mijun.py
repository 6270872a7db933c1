"""MiJUN's tables and figures. The papers' columns are quoted."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jcs.errors import InputError
from jcs.evaluation.preview import preview
from jcs.evaluation.tables import Table
from jcs.instruments.cassi.rig import Rig
from jcs.pipeline.reconstruction import reconstruct
from jcs.reproduction.study import Study, Variants, summary

# The paper's PSNR on KAIST, by stages.
STAGES = {5: 40.60, 7: 40.70, 9: 40.86}
# Read upwards, each row adds one part; the slowest comes first.
ABLATIONS: Variants = {
    "With mode-k Mamba": ({}, 40.60),
    "With plain Mamba": ({"mamba": "channels"}, 40.25),
    "With the Mamba-inspired Transformer": ({"mamba": "none"}, 39.89),
    "With GLAM": ({"mamba": "none", "attention": "glam"}, 39.64),
    "With acceleration": ({"mamba": "none", "attention": "local"}, 38.60),
    "Baseline (local attention)": ({"mamba": "none", "attention": "local", "momentum": 0.0}, 38.59),
}
BANDS_SHOWN = 4


def scenes(study: Study) -> Table:
    """PSNR / SSIM for each scene."""
    models = study.models(lambda: {"MiJUN": study.recipe("mijun")})
    table: Table = [["Scene", *models]]
    for data in study.plan.test:
        results = [study.scores(runs, data) for runs in models.values()]
        table += [[item["name"], *(summary(r, i) for r in results)] for i, item in enumerate(results[0][0].items)]
        table.append([f"Mean of {Path(data).name}", *map(summary, results)])
    return table


def unseen(study: Study) -> Table:
    """Mean PSNR / SSIM on sets that the model was not trained on, such as ICVL."""
    models = study.models(lambda: {"MiJUN": study.recipe("mijun")})
    return study.means(models, "Model")


def stages(study: Study) -> Table:
    """The network with 5, 7 and 9 stages, at equal steps."""
    rows = {f"{count} stages": ({"stages": count}, STAGES[count]) for count in sorted(STAGES, reverse=True)}
    return _compare(study, rows)


def ablations(study: Study) -> Table:
    """The network built up part by part, at equal steps."""
    return _compare(study, ABLATIONS)


def real(study: Study) -> Figure:
    """Each real capture's reconstruction, in colour and in a few bands."""
    if study.plan.mask is None:
        raise InputError("real captures need their mask: pass --mask, and the captures as --test")
    rig = Rig(mask=study.plan.mask)
    measurements = {Path(path).stem: rig.measurement(path) for path in study.plan.test}
    models = study.models(lambda: {"MiJUN real": study.recipe("mijun_real", shot_bits=11)})
    rows = [(name, model) for name in measurements for model in models]
    figure = Figure(figsize=(2.6 * (BANDS_SHOWN + 1), 2.8 * len(rows)), layout="constrained")
    for panels, (name, model) in zip(figure.subplots(len(rows), BANDS_SHOWN + 1, squeeze=False), rows, strict=True):
        cube, wavelengths = reconstruct(measurements[name], models[model][0]), measurements[name].source.wavelengths
        pictures = {f"{name}, {Path(model).name}": preview(cube, wavelengths)}
        for band in np.linspace(0, cube.shape[2] - 1, BANDS_SHOWN + 2)[1:-1].round().astype(int):
            pictures[f"{wavelengths[band]:.0f} nm" if wavelengths else f"band {band + 1}"] = cube[..., band]
        for panel in panels:
            panel.set_axis_off()
        for panel, (caption, picture) in zip(panels, pictures.items(), strict=False):
            panel.imshow(picture, cmap="gray", vmin=0, vmax=np.percentile(cube, 99.8))
            panel.set_title(caption, fontsize=10, parse_math=False)
    return figure


def _compare(study: Study, variants: Variants) -> Table:
    titles, *rows = study.compare(study.recipe("mijun"), variants, "Paper on KAIST")
    return [titles, *reversed(rows)]
