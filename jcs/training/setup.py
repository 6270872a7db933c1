"""From an experiment to its data and its model before the first step."""

import dataclasses

import numpy as np
from flax import nnx

from jcs.data.patches import Patches
from jcs.data.pipeline import ScenePool, draw_batch, usable_signal
from jcs.data.signals import Signal, is_picture
from jcs.data.sources import Source, has_splits, open_source
from jcs.errors import InputError
from jcs.models import Model
from jcs.models.loading import load
from jcs.training.experiment import Experiment

# Validation takes the middle of at most this many scenes, so that it stays quick and compiles once.
VALIDATION_SCENES = 20
VALIDATION_SIZE = 256


@dataclasses.dataclass(frozen=True)
class TrainingData:
    description: str
    pools: list[ScenePool]
    validation: list[Signal]


def open_data(experiment: Experiment) -> TrainingData:
    train = open_source(experiment.data, "train")
    if experiment.val is not None or has_splits(experiment.data):
        val = open_source(experiment.val or experiment.data, "val")
    elif len(train) == 1:
        val = dataclasses.replace(train, description="the training scene itself, so pass --val for a fair score")
    else:
        held_out = _spread(len(train), -(-len(train) // 20))
        val = _subset(train, held_out, f"{len(held_out)} held out of them")
        train = _subset(train, sorted(set(range(len(train))) - set(held_out)), train.description)

    config = experiment.instrument
    sources = [train] + ([open_source(experiment.extra_data, "train")] if experiment.extra_data else [])

    def describe(source: Source) -> str:
        made_up = config.channels > 1 and usable_signal(source, 0, lambda scene: np.array(is_picture(scene)))
        return f"{'made-up cubes from ' if made_up else ''}{source.description}, {len(source)} scenes"

    signal_of, grey = config.training_signal, config.channels == 1
    return TrainingData(
        f"Training on {' and '.join(map(describe, sources))}; validating on {val.description}",
        [ScenePool(source, signal_of, grey, experiment.seed, experiment.extra_share) for source in sources],
        [_middle(usable_signal(val, index, signal_of)) for index in _spread(len(val), len(val))],
    )


def initial_model(experiment: Experiment, data: TrainingData) -> Model:
    def examples(count: int, size: int) -> np.ndarray:
        return draw_batch(data.pools, Patches(size=size), count, experiment.seed, 0)

    config = experiment.instrument
    donor = None if experiment.init is None else load(experiment.init)
    if donor is not None and (donor.instrument is None or donor.config.kind != experiment.model.kind):
        raise InputError(
            f"--init {experiment.init} is a {donor.config.kind} model, but the config trains {experiment.model.kind}"
        )
    old = None if donor is None else donor.instrument
    same_pattern = old is not None and config.keeps_pattern_of(old.config)
    kept = old.stored_pattern if old and same_pattern else None
    pattern = config.initial_pattern(examples, experiment.seed) if kept is None else kept
    model = experiment.model.build(config.build(pattern), nnx.Rngs(experiment.seed))
    return model if donor is None else model.adapted_from(donor, same_pattern)


def _spread(total: int, count: int) -> list[int]:
    return np.linspace(0, total - 1, min(count, VALIDATION_SCENES)).round().astype(int).tolist()


def _subset(source: Source, indices: list[int], description: str) -> Source:
    return Source(description, [source.names[i] for i in indices], lambda index: source[indices[index]])


def _middle(signal: Signal) -> Signal:
    top, left = (max(0, length - VALIDATION_SIZE) // 2 for length in signal.shape[:2])
    return signal[top : top + VALIDATION_SIZE, left : left + VALIDATION_SIZE].copy()
