"""jcs evaluate"""

import dataclasses
import functools
import itertools
import json
from pathlib import Path
from typing import Any

import jax
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jcs.cli import instruments, options, process
from jcs.cli.terminal import say
from jcs.data.sources import open_source
from jcs.errors import InputError
from jcs.evaluation import tables
from jcs.evaluation.cost import multiply_adds
from jcs.evaluation.protocols import PROTOCOLS, ProtocolName
from jcs.evaluation.report import Report
from jcs.evaluation.scoring import Scores, evaluate, peak_of
from jcs.io.atomic import check_output, write_text
from jcs.models.loading import load
from jcs.progress import track


@dataclasses.dataclass(frozen=True)
class Evaluate:
    """Score models on a set of images or cubes, at each rate and noise level given."""

    model: tuple[str, ...]
    """Names, model files or run folders."""
    data: str = "samples"
    """A folder, a file, samples, bsd100 or tfds:NAME."""
    rate: tuple[float, ...] = ()
    """Block sensing: measurements per pixel. Default: the model's."""
    bpp: tuple[float, ...] = ()
    """Score compressed files of these bits per pixel and band instead."""
    noise: tuple[float, ...] = ()
    """Standard deviations of Gaussian noise on the measurement, on the scale where the peak is 1."""
    instrument: str | None = None
    """block, single-pixel, cassi, or a plugin's. Default: the one that the other options imply."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    peak: float | None = None
    """The value of white. Default: 1, or the set's own maximum if it leaves 0..1 or never reaches an eighth."""
    protocol: ProtocolName = "default"
    """How to score; docs/evaluation.md defines each."""
    seed: int = 0
    """Fixes the noise."""
    json: Path | None = None
    """Write all scores as JSON."""
    csv: Path | None = None
    """Write them as one CSV table."""
    markdown: Path | None = None
    """Write them as a Markdown table."""
    latex: Path | None = None
    """Write a booktabs table for a paper."""
    report: Path | None = None
    """Write one HTML page with scores, crops, error maps and spectra."""
    plot: Path | None = None
    """Draw PSNR against the rate, the bits per pixel or the noise, as a .png or .pdf."""
    plugin: Path | None = None
    """A Python file that defines your own model, operator or instrument."""
    distributed: bool = False
    """Join the other hosts of a cluster job."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        if self.distributed:
            process.join_hosts()
        outputs = [path for path in (self.json, self.csv, self.markdown, self.latex, self.report, self.plot) if path]
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise InputError("two outputs have the same name: give each its own")
        if not self.model:
            raise InputError("name a model, such as --model ssmnet-fast")
        swept = {"rate": self.rate, "bpp": self.bpp, "noise": self.noise}
        if self.plot and not (any(swept.values()) and self.plot.suffix.lower() in (".png", ".pdf")):
            raise InputError("--plot takes a .png or .pdf file, and needs values of --rate, --bpp or --noise")
        inputs = [self.data, *self.model, self.plugin, *instruments.files_among(self.settings)]
        for path in outputs:
            check_output(path, inputs=inputs, force=self.force)

        source, report, results = open_source(self.data, "test"), Report(), []
        peak = peak_of(source) if self.peak is None else self.peak
        say(f"{source.description}; peak {peak:g}; protocol {self.protocol}: {PROTOCOLS[self.protocol].summary}")
        score = functools.partial(evaluate, data=source, protocol=self.protocol, peak=peak, seed=self.seed)
        runs = list(itertools.product(self.model, itertools.product(*(values or [None] for values in swept.values()))))
        for model, values in track(runs, "models"):
            settings: dict[str, Any] = {"instrument": self.instrument} | self.settings
            settings |= zip(swept, values, strict=True)
            results.append(score(model, observe=report.observer() if self.report else None, **settings))
            say(f"\n{results[-1].label}")
            show([row[1:-1] for row in tables.score_table(results[-1:])])
        if len(results) > 1:
            say("")
            show([row[:-1] for row in tables.score_table(results, per_scene=False)])

        table = tables.score_table(results)
        for output, render in (
            (self.json, lambda: _to_json(results)),
            (self.csv, lambda: tables.to_csv(table)),
            (self.markdown, lambda: tables.to_markdown(table)),
            (self.latex, lambda: tables.scores_to_latex(list(map(_with_work, results)))),
            (self.report, lambda: report.html(results)),
        ):
            if output is not None and jax.process_index() == 0:
                write_text(output, render())
        if self.plot and jax.process_index() == 0:
            from jcs.evaluation.curves import psnr_curves  # Matplotlib is slow to import
            from jcs.evaluation.figures import save_figure

            save_figure(psnr_curves(results, max(swept, key=lambda name: len(swept[name]))), self.plot)


def show(table: tables.Table) -> None:
    shown = Table(box=None, pad_edge=False)
    for title, example in zip(table[0], table[-1], strict=True):
        shown.add_column(Text(str(title)), justify="left" if isinstance(example, str) else "right", overflow="fold")
    for row in table[1:]:
        shown.add_row(*(Text(tables.cell_text(cell)) for cell in row))
    with (console := Console()).capture() as text:
        console.print(shown)
    say(text.get().rstrip("\n"))


def _with_work(scores: Scores) -> Scores:
    """Only a network's work is fixed enough to count."""
    if not scores.parameters:
        return scores
    work = multiply_adds(load(scores.model), rate=scores.settings.get("rate"))
    return dataclasses.replace(scores, multiply_adds=sum(work))


def _to_json(results: list[Scores]) -> str:
    """The first result's fields stand at the top; with several, `results` lists them all."""
    several = {"results": [scores.to_dict() for scores in results]} if len(results) > 1 else {}
    return json.dumps(results[0].to_dict() | several, indent=2) + "\n"


def main(arguments: list[str]) -> None:
    options.run(Evaluate, arguments, "evaluate", instruments.simulation_groups(arguments))
