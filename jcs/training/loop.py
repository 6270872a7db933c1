"""The training loop: steps, validation, curves and checkpoints."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from jcs.data.pipeline import batches
from jcs.errors import InputError
from jcs.io.run_folder import RunFolder
from jcs.models import Model
from jcs.models.loading import load
from jcs.training.experiment import Experiment
from jcs.training.run import claim, from_checkpoint, to_checkpoint
from jcs.training.setup import TrainingData, initial_model, open_data
from jcs.training.step import Layout, TrainState, initial_state, make_step
from jcs.training.validation import Curves, validate

# This many steps in a row that are not finite mean divergence, not one bad batch.
MAX_FAILURES = 10


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int
    fraction: float  # of the whole run
    loss: float


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which was saved first. The argument is the signal's number."""


def train(
    experiment: Experiment,
    workdir: str | Path,
    *,
    say: Callable[[str], None] = lambda message: None,
    on_step: Callable[[Progress], None] = lambda progress: None,
) -> Model:
    """Train a model, and return it as it was when it scored best on validation.

    Args:
        experiment: What to train, on what, and how.
        workdir: The run's folder. If it holds this run already, the run resumes.
        say: Gets each message.
        on_step: Gets the step, the fraction done and the loss, after each step.

    >>> from jcs.configs.ssmnet_short import config
    >>> train(config.replace(steps=100), "run").config.kind  # doctest: +SKIP
    'ssmnet'
    """
    data = open_data(experiment)
    say(data.description)
    model, layout = initial_model(experiment, data), Layout(experiment)
    with claim(workdir, experiment) as run, _signals_noted() as signals, Curves(run.path / "curves") as curves:
        _Training(experiment, model, layout, data, run, curves, say).run(signals, on_step)
    return load(run.path)


class _Training:
    def __init__(
        self,
        experiment: Experiment,
        model: Model,
        layout: Layout,
        data: TrainingData,
        folder: RunFolder,
        curves: Curves,
        say: Callable[[str], None],
    ):
        self.experiment, self.model, self.layout, self.data = experiment, model, layout, data
        self.folder, self.curves, self.say = folder, curves, say
        state, self.seconds = initial_state(model, experiment), 0.0
        if latest := folder.restore("latest"):
            state, self.seconds = from_checkpoint(latest, state, model)
            say(f"Resuming {folder.path} from step {state.step}")
        best = folder.restore("best")
        self.best_score = float(best["training"]["score"]) if best else -math.inf
        self.step, self.state = int(state.step), layout.replicate(state)

    @property
    def fraction(self) -> float:
        return min(1, max(self.step / self.experiment.steps, self.seconds / 60 / (self.experiment.minutes or math.inf)))

    def run(self, signals: list[int], on_step: Callable[[Progress], None]) -> None:
        experiment = self.experiment
        if self.fraction == 1:
            self.say("This run is complete; raise --steps or --minutes to go on")
            return
        self.say(
            f"{experiment.model.kind}: {self.model.parameter_count():,} parameters, batches of {experiment.batch_size} "
            f"({self.layout.microbatch} at once) on {self.layout.mesh.size} {jax.default_backend()} device(s)"
        )
        if experiment.lighter_config and jax.default_backend() == "cpu":
            self.say(f"This recipe is meant for an accelerator: on a CPU, try --config {experiment.lighter_config}")
        if experiment.init and self.step == 0:  # so that the best weights are never worse than the given ones
            self._validate(jax.device_get(self.state))
        assert self.model.instrument is not None
        variants, first_step = self.model.instrument.variants(), self.step
        compiled: dict[int, Callable] = {}
        stream = batches(
            self.data.pools, experiment.patches, experiment.batch_size, experiment.seed, self.step, experiment.steps
        )
        started = time.monotonic()
        for batch in stream:
            rate = experiment.optimiser.rate_at(self.fraction)
            arguments = (self.state, self.layout.shard(batch), np.float32(rate))
            variant = variants[self.step % len(variants)]
            if id(variant) not in compiled:  # apart, so that it does not count as training time
                step = make_step(
                    self.model, experiment, self.layout, None if variant is self.model.instrument else variant
                )
                compiled[id(variant)], started = step.lower(*arguments).compile(), time.monotonic()
            self.state, mean_loss = compiled[id(variant)](*arguments)
            loss, elapsed = float(mean_loss), time.monotonic() - started
            self.step += 1
            elapsed, stop = _agree(elapsed, max(signals, default=0))
            self.seconds += elapsed
            if self.step == first_step + 1:
                self.say(f"A step takes about {elapsed:.3g} s")
            self.curves.scalars(self.step, loss=loss, learning_rate=rate)
            on_step(Progress(self.step, self.fraction, loss))
            self._validate_and_save(loss, stopping=bool(stop))
            if stop:
                self.say(f"Stopped at step {self.step}; run the same command to resume")
                raise Interrupted(int(stop))
            if self.fraction == 1:
                break
            started = time.monotonic()

    def _validate_and_save(self, loss: float, stopping: bool) -> None:
        if not math.isfinite(loss) and (self.fraction == 1 or int(self.state.failures) >= MAX_FAILURES):
            raise InputError(
                f"the loss is not finite at step {self.step}: lower --optimiser.learning-rate in a new --workdir"
            )
        due = self.fraction == 1 or self.step % self.experiment.validate_every == 0
        if not (due or stopping or self.step % self.experiment.save_every == 0) or not math.isfinite(loss):
            return
        state: TrainState = jax.device_get(self.state)
        if due:
            self._validate(state)
        self.folder.save("latest", self.step, to_checkpoint(state, self.seconds))

    def _validate(self, state: TrainState) -> None:
        model = self.model.with_weights(state.weights())
        score = validate(model, self.data.validation, self.curves, self.step, self.seconds)
        self.say(f"Step {self.step}: {score:.2f} dB on validation{' (best)' if score > self.best_score else ''}")
        if score > self.best_score:
            self.best_score = score
            self.folder.save("best", self.step, {"weights": state.weights(), "training": {"score": np.array(score)}})


def _agree(*values: float) -> list[float]:
    """The largest of each value over all hosts, so that they all take the same decisions."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).max(0).tolist()


@contextlib.contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """Note SIGINT and SIGTERM, so that the step can finish and be saved. A second signal acts at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, previous[number])

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {int(number): signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
