"""jcs evaluate"""

import dataclasses
import itertools
import json
from pathlib import Path

import jax
from rich.table import Table
from rich.text import Text

from jcs.cli import common
from jcs.cli.sensing import Sensing
from jcs.data.sources import open_source
from jcs.errors import InputError
from jcs.evaluation import tables
from jcs.evaluation.protocols import PROTOCOLS, ProtocolName
from jcs.evaluation.report import Report
from jcs.evaluation.scoring import Scores, evaluate
from jcs.io.atomic import check_output, write_text


@dataclasses.dataclass(frozen=True)
class Evaluate:
    """Score models on a set of images or cubes, at each rate and noise level given."""

    model: tuple[str, ...]
    """Names, model files or run folders."""
    data: str = "samples"
    """A folder, a file, samples, bsd100 or tfds:NAME."""
    rate: tuple[float, ...] = ()
    """Block sensing: measurements a pixel. Default: the model's."""
    noise: tuple[float, ...] = ()
    """Deviations of Gaussian noise on the measurement."""
    sensing: Sensing = Sensing()
    protocol: ProtocolName = "default"
    """How to score; docs/evaluation.md defines each."""
    seed: int = 0
    """Fixes the noise."""
    json: Path | None = None
    """Write all scores as JSON."""
    csv: Path | None = None
    markdown: Path | None = None
    latex: Path | None = None
    report: Path | None = None
    """Write one HTML page with scores, crops, error maps and spectra."""
    plugin: Path | None = None
    """A Python file that defines your own model or operator."""
    distributed: bool = False
    """Join the other hosts of a cluster job."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        if self.distributed:
            common.join_hosts()
        common.run_plugin(self.plugin)
        outputs = [path for path in (self.json, self.csv, self.markdown, self.latex, self.report) if path]
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise InputError("two outputs have the same name: give each its own")
        if not self.model:
            raise InputError("name a model, such as --model ssmnet-fast")
        for path in outputs:
            check_output(path, inputs=[self.data, *self.model, *self.sensing.files], force=self.force)

        source, report, results = open_source(self.data, "test"), Report(), []
        common.say(f"{source.description}; protocol {self.protocol}: {PROTOCOLS[self.protocol].summary}")
        for model, rate, noise in itertools.product(self.model, self.rate or [None], self.noise or [None]):
            settings = self.sensing.settings() | {"rate": rate, "noise": noise}
            observe = report.observer() if self.report else None
            results.append(evaluate(model, source, protocol=self.protocol, seed=self.seed, observe=observe, **settings))
            common.say(f"\n{results[-1].label}")
            show([row[1:-1] for row in tables.score_table(results[-1:])])
        if len(results) > 1:
            common.say("")
            show([row[:-1] for row in tables.score_table(results, per_scene=False)])

        table = tables.score_table(results)
        for output, render in (
            (self.json, lambda: _to_json(results)),
            (self.csv, lambda: tables.to_csv(table)),
            (self.markdown, lambda: tables.to_markdown(table)),
            (self.latex, lambda: tables.to_latex(table)),
            (self.report, lambda: report.html(results)),
        ):
            if output is not None and jax.process_index() == 0:
                write_text(output, render())


def show(table: tables.Table) -> None:
    shown = Table(box=None, pad_edge=False)
    for title, example in zip(table[0], table[-1], strict=True):
        shown.add_column(Text(str(title)), justify="left" if isinstance(example, str) else "right", overflow="fold")
    for row in table[1:]:
        shown.add_row(*(Text(tables.cell_text(cell)) for cell in row))
    common.console.print(shown)


def _to_json(results: list[Scores]) -> str:
    """The first result's fields stand at the top; with several, `results` lists them all."""
    several = {"results": [scores.to_dict() for scores in results]} if len(results) > 1 else {}
    return json.dumps(results[0].to_dict() | several, indent=2) + "\n"


def main(arguments: list[str]) -> None:
    common.run(Evaluate, arguments, "evaluate")
