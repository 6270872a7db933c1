"""SSM-Net's tables and figures. The papers' columns are quoted."""

from pathlib import Path

from matplotlib.figure import Figure

from jcs.errors import InputError
from jcs.evaluation.tables import Table
from jcs.reproduction.study import Study, Variants, summary
from jcs.training.experiment import Experiment
from jcs.training.validation import validation_history

RATES = (0.01, 0.04, 0.1, 0.25, 0.3, 0.4, 0.5)
NOISE_RATES, NOISE_VARIANCES = (0.04, 0.1, 0.25), (0.001, 0.002, 0.004)
# The paper's figures are for rate 0.1. It names Mamba-2 as a next step, and has no figure for it.
ABLATIONS: Variants = {
    "SSM-Net": ({}, 29.32),
    "Transformer in place of Mamba": ({"mixer": "transformer"}, 28.74),
    "No Mamba": ({"mixer": "none"}, 26.58),
    "No FISTA": ({"momentum": False}, 25.40),
    "Mamba-2 in place of Mamba": ({"scan": "mamba2"}, None),
}


def rates(study: Study) -> Table:
    """PSNR / SSIM for each test set and rate."""
    table: Table = [["Test set", "Rate", "Model", "PSNR / SSIM"]]
    for rate, name, models in _models_by_rate(study, RATES):
        table += [
            [Path(data).name, f"{rate:g}", name, summary(study.scores(models, data, rate=rate))]
            for data in study.plan.test
        ]
    return [table[0], *sorted(table[1:], key=lambda row: str(row[0]))]


def noise(study: Study) -> Table:
    """PSNR / SSIM under Gaussian noise on the measurement."""
    table: Table = [["Test set", "Rate", "Model", *(f"Variance {variance}" for variance in NOISE_VARIANCES)]]
    for rate, name, models in _models_by_rate(study, NOISE_RATES):
        for data in study.plan.test:
            cells = (summary(study.scores(models, data, rate=rate, noise=v**0.5)) for v in NOISE_VARIANCES)
            table.append([Path(data).name, f"{rate:g}", name, *cells])
    return table


def ablations(study: Study) -> Table:
    """The network with each of its parts taken out or replaced, at equal steps."""
    return study.compare(_ablation_recipe(study), ABLATIONS, "Paper")


def convergence(study: Study) -> Figure:
    """Validation PSNR against training time, for the ablations' runs or for the run folders given."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    runs = {name: [name] for name in study.plan.model} or study.variant_runs(_ablation_recipe(study), ABLATIONS)
    for index, (name, folders) in enumerate(runs.items()):
        for seed, folder in enumerate(folders):
            if not (history := validation_history(Path(folder) / "curves")):
                raise InputError(f"{folder}: there is no validation curve here: give a run folder")
            _, seconds, scores = zip(*history, strict=True)
            axes.plot(seconds, scores, f"C{index}.-", label=None if seed else name.replace("$", r"\$"))
    axes.set(xlabel="Training time (s)", ylabel="Validation PSNR (dB)")
    axes.legend()
    return figure


def _ablation_recipe(study: Study) -> Experiment:
    return study.recipe("ssmnet", rate=(study.plan.rates or (0.1,))[0])


def _models_by_rate(study: Study, default_rates: tuple[float, ...]) -> list[tuple[float, str, list[str]]]:
    chosen = study.plan.rates or default_rates
    if study.plan.model:
        return [(rate, name, [name]) for rate in chosen for name in study.plan.model]
    runs = study.runs({f"rate {rate:g}": study.recipe("ssmnet", rate=rate) for rate in chosen})
    return [(rate, "trained here", runs[f"rate {rate:g}"]) for rate in chosen]
