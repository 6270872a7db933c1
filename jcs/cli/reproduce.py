"""jcs reproduce"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tyro
from matplotlib.figure import Figure

from jcs.cli import options, process
from jcs.cli.evaluate import show
from jcs.cli.terminal import say
from jcs.cli.train import train_with_progress
from jcs.data.sources import open_source
from jcs.errors import InputError
from jcs.evaluation import tables
from jcs.evaluation.figures import save_figure
from jcs.io.atomic import check_output, write_text
from jcs.reproduction import mijun, ssmnet
from jcs.reproduction.costs import costs
from jcs.reproduction.study import Plan, Study

TABLES: dict[str, Callable[[Study], tables.Table]] = {
    "ssmnet-rates": ssmnet.rates,
    "ssmnet-noise": ssmnet.noise,
    "ssmnet-ablations": ssmnet.ablations,
    "mijun-scenes": mijun.scenes,
    "mijun-stages": mijun.stages,
    "mijun-unseen": mijun.unseen,
    "mijun-ablations": mijun.ablations,
    "cost": costs,
}
FIGURES: dict[str, Callable[[Study], Figure]] = {"ssmnet-convergence": ssmnet.convergence, "mijun-real": mijun.real}
FORMATS = {".csv": tables.to_csv, ".md": tables.to_markdown, ".tex": tables.to_latex}


@dataclasses.dataclass(frozen=True)
class Reproduce:
    """Regenerate a table or figure of either paper. Run it again to resume its training."""

    name: tyro.conf.Positional[str]
    """ssmnet-rates, -noise, -ablations or -convergence; mijun-scenes, -stages, -unseen, -ablations or -real; cost."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    out: Path = Path("results")
    """The folder for tables, figures and runs."""
    plugin: Path | None = None
    """A Python file that defines your own model, operator or instrument."""
    force: bool = False
    """Replace existing tables and figures."""

    def run(self) -> None:
        if self.name not in TABLES | FIGURES:
            raise InputError(f"there is no experiment '{self.name}': use one of {', '.join(TABLES | FIGURES)}")
        plan = Plan(**self.settings)
        process.keep_freed_memory()
        outputs = [self.out / f"{self.name}{suffix}" for suffix in ([".png"] if self.name in FIGURES else FORMATS)]
        for output in outputs:
            check_output(output, force=self.force)
        for data in plan.test:  # found missing now, not after the training
            open_source(data, "test")
        study = Study(plan, self.out / "runs", train_with_progress)
        if self.name in FIGURES:
            save_figure(FIGURES[self.name](study), outputs[0])
        else:
            show(table := TABLES[self.name](study))
            for output in outputs:
                write_text(output, FORMATS[output.suffix](table))
        say(f"Wrote {', '.join(map(str, outputs))}")


def main(arguments: list[str]) -> None:
    options.run_plugin(arguments)
    options.run(Reproduce, arguments, "reproduce", {"plan": dict.fromkeys(Plan.field_types(), Plan)})
