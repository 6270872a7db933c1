"""Each network's latency and training step, against the machine's own matrix-product rate.

python benchmarks/networks.py [--config ssmnet mijun] [--precision float32 bfloat16]
"""

import argparse
import itertools

import jax
import numpy as np
from timing import best_time, hardware, print_row, print_titles, product_rate

from jcs.cli.process import keep_freed_memory
from jcs.evaluation.cost import cost, multiply_adds
from jcs.training.experiment import Experiment, load_experiment
from jcs.training.step import Layout, initial_state, make_step


def step_seconds(experiment: Experiment, repeats: int) -> tuple[float, int]:
    """The time of one step, and its bytes of temporaries."""
    model, layout, patches = experiment.untrained_model(), Layout(experiment), experiment.patches
    channels = len(experiment.instrument.band_centres or [0])
    shape = (experiment.batch_size, patches.size, patches.size * patches.row, channels)
    batch, rate = layout.shard(np.random.default_rng(0).random(shape, np.float32)), np.float32(1e-5)
    state = layout.replicate(initial_state(model, experiment))
    step = make_step(model, experiment, layout).lower(state, batch, rate).compile()

    def advance() -> jax.Array:
        nonlocal state
        state, loss = step(state, batch, rate)
        return loss

    return best_time(advance, repeats), step.memory_analysis().temp_size_in_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--config", nargs="+", default=["ssmnet", "ssmnet_fast", "mijun_fast", "mijun"])
    parser.add_argument("--precision", nargs="+", default=["float32"])
    parser.add_argument("--batch-size", type=int, help="default: the config's, but at most one microbatch on a CPU")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    rate = product_rate()
    print(f"{hardware()}; matrix products run at {rate / 1e9:.0f} GMAC/s\n")
    print_titles("Config", "Precision", "256² (ms)", "Of that rate", "Batch", "Step (ms)", "Of that rate", "Step (MB)")
    for name, precision in itertools.product(options.config, options.precision):
        experiment = load_experiment(name).replace(precision=precision)
        on_cpu = jax.default_backend() == "cpu"
        batch = options.batch_size or (Layout(experiment).microbatch if on_cpu else experiment.batch_size)
        experiment, patches = experiment.replace(batch_size=batch), experiment.patches
        model = experiment.untrained_model()
        cast = {k: w.astype(precision) if k.endswith("kernel") else w for k, w in model.weights().items()}
        forward = cost(model.with_weights(cast), repeats=options.repeats)
        seconds, temporaries = step_seconds(experiment, options.repeats)
        # A backward pass is counted as two forward ones, and recomputation is not counted.
        step_work = 3 * batch * patches.row * multiply_adds(model, patches.size)[0]
        print_row(
            *(name, precision, 1e3 * forward.seconds, f"{forward.multiply_adds / forward.seconds / rate:.0%}"),
            *(
                f"{batch} of {patches.size}x{patches.size * patches.row}",
                1e3 * seconds,
                f"{step_work / seconds / rate:.0%}",
            ),
            round(temporaries / 1e6),
        )


if __name__ == "__main__":
    main()
