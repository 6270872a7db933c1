"""What every reproduction shares: its data, and training a set of variants on equal terms."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jcs.config import Config
from jcs.errors import InputError
from jcs.evaluation.scoring import Scores, evaluate
from jcs.evaluation.tables import Table
from jcs.io.run_folder import RunFolder
from jcs.training.experiment import Experiment, load_experiment

# With a budget, these stand in for the papers' recipes.
SMALL_PRESETS = {"ssmnet": "ssmnet_short", "mijun": "mijun_small"}

# For each row of a table: its changes to the model's config, and the paper's PSNR if it has one.
Variants = Mapping[str, tuple[dict[str, Any], float | None]]


class Plan(Config, kind="plan"):
    model: tuple[str, ...] = ()
    """Use these models and train nothing."""
    config: str | None = None
    """Train this config in place of the paper's."""
    budget: float | None = None
    """Minutes of training in all, on a small preset. Default: the paper's full recipe, which needs GPUs."""
    steps: int | None = None
    """Steps a run, on the small preset, in place of --budget."""
    seeds: int = 1
    """Runs a variant."""
    data: str = "samples"
    """Scenes to train on."""
    val: str | None = None
    """Scenes that choose each run's best checkpoint."""
    test: tuple[str, ...] = ("samples",)
    """Sets to score on; for mijun-real, the captures."""
    mask: str | None = None
    """The CASSI mask. Default: a seeded random one."""
    rates: tuple[float, ...] = ()
    """Default: the paper's."""
    protocol: str = "default"
    """How to score; docs/evaluation.md defines each."""

    def __post_init__(self) -> None:
        self.require_positive("budget", "steps", "seeds")


@dataclasses.dataclass(frozen=True)
class Study:
    plan: Plan
    folder: Path  # for the runs, which resume
    train: Callable[[Experiment, Path], Any]

    def recipe(self, paper: str, **instrument: Any) -> Experiment:
        plan = self.plan
        small = plan.budget is not None or plan.steps is not None
        recipe = load_experiment(plan.config or (SMALL_PRESETS[paper.split("_")[0]] if small else paper))
        if "mask" in recipe.instrument.field_types():
            instrument["mask"] = plan.mask
        recipe = recipe.replace(data=plan.data, val=plan.val, instrument=recipe.instrument.replace(**instrument))
        return recipe.replace(steps=plan.steps or recipe.steps)

    def runs(self, variants: Mapping[str, Experiment]) -> dict[str, list[str]]:
        """Each variant's run folders, one a seed. The first run spends its part of the budget and sets all steps."""
        plan, steps, folders = self.plan, None, {}
        minutes = plan.budget and not plan.steps and plan.budget / (len(variants) * plan.seeds)
        for name, recipe in variants.items():
            folders[name] = [self.folder / f"{_slug(name)}-seed{seed}" for seed in range(plan.seeds)]
            for seed, folder in enumerate(folders[name]):
                if steps is None and minutes:
                    self.train(recipe.replace(seed=seed, minutes=minutes, steps=10**9, validate_every=100), folder)
                    steps = RunFolder(folder).steps("latest")[-1]
                else:
                    length = steps or recipe.steps
                    every = min(recipe.validate_every, max(1, length // 5))
                    self.train(recipe.replace(seed=seed, steps=length, validate_every=every), folder)
        return {name: list(map(str, paths)) for name, paths in folders.items()}

    def models(self, variants: Callable[[], Mapping[str, Experiment]]) -> dict[str, list[str]]:
        """The models given, or else these variants, trained."""
        return {name: [name] for name in self.plan.model} or self.runs(variants())

    def variant_runs(self, recipe: Experiment, variants: Variants) -> dict[str, list[str]]:
        if self.plan.model:
            raise InputError("this table trains its own variants: leave --model out, or give --config")
        models = {name: recipe.model.replace(**changes) for name, (changes, _) in variants.items()}
        return self.runs({name: recipe.replace(model=model) for name, model in models.items()})

    def compare(self, recipe: Experiment, variants: Variants, source: str) -> Table:
        """The variants at equal steps, beside the figures quoted from `source`."""
        titles, *rows = self.means(self.variant_runs(recipe, variants), "Variant")
        return [[*titles, f"{source} (quoted)"], *([*row, variants[str(row[0])][1]] for row in rows)]

    def means(self, models: dict[str, list[str]], title: str) -> Table:
        """A row for each model and a column for each test set."""
        table: Table = [[title, *(Path(data).name for data in self.plan.test)]]
        for name, runs in models.items():
            table.append([name, *(summary(self.scores(runs, data)) for data in self.plan.test)])
        return table

    def scores(self, models: list[str], data: str, **settings: Any) -> list[Scores]:
        return [evaluate(model, data, protocol=self.plan.protocol, mask=self.plan.mask, **settings) for model in models]


def summary(results: list[Scores], scene: int | None = None) -> str:
    """PSNR / SSIM, with half of the PSNR's range if there are several seeds."""
    psnr, ssim = (
        np.array([r.mean(metric) if scene is None else r.items[scene][metric] for r in results])
        for metric in ("psnr", "ssim")
    )
    spread = f" ± {np.ptp(psnr) / 2:.2f}" if len(results) > 1 else ""
    return f"{psnr.mean():.2f}{spread} / {ssim.mean():.4f}"


def _slug(name: str) -> str:
    return "-".join("".join(c if c.isalnum() or c == "." else " " for c in name.lower()).split())
