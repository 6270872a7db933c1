"""jcs train: train a model from a config, any field of which can be set on the command line."""

import argparse
from pathlib import Path

import tyro

from jcs.cli.options import parse, wants_help
from jcs.cli.process import join_hosts, keep_freed_memory
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.models.loading import load
from jcs.progress import counting
from jcs.training.experiment import Experiment, load_experiment
from jcs.training.loop import Progress, train

# Short forms of --instrument.rate and so on.
SHORTCUTS = ("rate", "matrix", "mask", "noise")
# The run is counted in this many parts.
PARTS = 10_000
# At a config's full learning rate, a few minutes of small batches take about 1 dB from trained weights.
ADAPTING_SLOWDOWN = 8


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "jcs train",
        description="Train a model, or resume its run. Add --help after --config to see the config's fields.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("--config", help="a path, or a bundled config such as ssmnet.py; --init alone implies one")
    parser.add_argument("--workdir", type=Path, help="the run's folder (default: runs/CONFIG)")
    parser.add_argument("--init", help="start from this model's weights")
    parser.add_argument("--distributed", action="store_true", help="join the other hosts of a cluster job")
    options, overrides = parser.parse_known_args(arguments)
    if options.config is None and options.init is None:
        if wants_help(overrides):
            return parser.print_help()
        raise InputError("name a config, such as --config ssmnet.py")
    keep_freed_memory()
    if options.distributed:
        join_hosts()

    name, experiment = _base_experiment(options.config, options.init)
    experiment = parse(
        Experiment, [expand_shortcut(word) for word in overrides], "train", experiment, tyro.conf.AvoidSubcommands
    )
    workdir = options.workdir or Path("runs") / Path(name).stem
    train_with_progress(experiment, workdir)
    return say(
        f"Done. Use it as --model {workdir}, or write a model file with jcs export {workdir} -o MODEL.safetensors"
    )


def _base_experiment(config: str | None, init: str | None) -> tuple[str, Experiment]:
    """With --init, the network's own sizes replace the config's. With no config it adapts, at a lower rate."""
    if init is None:
        return str(config), load_experiment(str(config))
    experiment = None if config is None else load_experiment(config)  # first, as it may define the model
    model = load(init).config
    if experiment is None:
        experiment = load_experiment(model.kind)
        rate = experiment.optimiser.learning_rate / ADAPTING_SLOWDOWN
        experiment = experiment.replace(optimiser=experiment.optimiser.replace(learning_rate=rate))
    same_kind = experiment.model.kind == model.kind
    return config or model.kind, experiment.replace(init=init, model=model if same_kind else experiment.model)


def expand_shortcut(word: str) -> str:
    return f"--instrument.{word[2:]}" if word.startswith("--") and word[2:].split("=")[0] in SHORTCUTS else word


def train_with_progress(experiment: Experiment, workdir: Path) -> None:
    with counting("preparing and compiling", PARTS) as loop:

        def show(progress: Progress) -> None:
            loop.description = f"step {progress.step}, loss {progress.loss:.4g}"
            loop.done = round(PARTS * progress.fraction)

        train(experiment, workdir, say=say, on_step=show)
