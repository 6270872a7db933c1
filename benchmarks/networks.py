"""Each network's latency and training step, against the machine's own matrix-product rate.

python benchmarks/networks.py [--config ssmnet mijun] [--scan mamba mamba2] [--precision float32 bfloat16]
"""

import argparse
import itertools
import time

import jax
import numpy as np
from timing import best_time, hardware, print_row, print_titles, product_rate

from jcs.cli.process import keep_freed_memory
from jcs.evaluation.cost import cost, multiply_adds
from jcs.models.loading import SHIPPED
from jcs.training.experiment import Experiment, load_experiment
from jcs.training.step import Layout, initial_state, make_step


def measure_step(experiment: Experiment, repeats: int, most_bytes: float) -> tuple[float | None, float, int]:
    """Seconds to run one step, if it needs no more than `most_bytes`; seconds to compile it; bytes of temporaries."""
    model, layout, patches = experiment.untrained_model(), Layout(experiment), experiment.patches
    channels = experiment.instrument.channels
    shape = (experiment.batch_size, patches.size, patches.size * patches.row, channels)
    batch, rate = layout.shard(np.random.default_rng(0).random(shape, np.float32)), np.float32(1e-5)
    state = layout.replicate(initial_state(model, experiment))
    started = time.perf_counter()
    step = make_step(model, experiment, layout).lower(state, batch, rate).compile()
    compiling, temporaries = time.perf_counter() - started, step.memory_analysis().temp_size_in_bytes

    def advance() -> jax.Array:
        nonlocal state
        state, loss = step(state, batch, rate)
        return loss

    return best_time(advance, repeats) if temporaries <= most_bytes else None, compiling, temporaries


def report(name: str, experiment: Experiment, options: argparse.Namespace, rate: float) -> None:
    on_cpu, patches = jax.default_backend() == "cpu", experiment.patches
    batch = options.batch_size or (Layout(experiment).microbatch if on_cpu else experiment.batch_size)
    model = experiment.untrained_model()
    cast = {k: w.astype(experiment.precision) if k.endswith("kernel") else w for k, w in model.weights().items()}
    forward = cost(model.with_weights(cast), options.size, options.repeats)
    most_bytes = 1e9 * options.cpu_gigabytes if on_cpu else np.inf
    seconds, compiling, temporaries = measure_step(experiment.replace(batch_size=batch), options.repeats, most_bytes)
    # A backward pass is counted as two forward ones, and recomputation is not counted.
    step_work = 3 * batch * patches.row * multiply_adds(model, patches.size)[0]
    print_row(
        *(name, experiment.precision, forward.multiply_adds / 1e9),
        *(1e3 * forward.seconds, f"{forward.multiply_adds / forward.seconds / rate:.0%}"),
        f"{batch} of {patches.size}x{patches.size * patches.row}",
        *(("not run", "") if seconds is None else (1e3 * seconds, f"{step_work / seconds / rate:.0%}")),
        *(round(temporaries / 1e6), compiling),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--config", nargs="+", default=list(SHIPPED))
    parser.add_argument("--scan", nargs="+", default=["mamba", "mamba2"], help="for the networks that have a choice")
    parser.add_argument("--precision", nargs="+", default=["float32"])
    parser.add_argument("--size", type=int, default=256, help="the side of the scene that is reconstructed")
    parser.add_argument("--batch-size", type=int, help="default: the config's, but at most one microbatch on a CPU")
    parser.add_argument("--cpu-gigabytes", type=float, default=4, help="a larger step is compiled and not run")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    rate = product_rate()
    print(f"{hardware()}; matrix products run at {rate / 1e9:.0f} GMAC/s.\n")
    print_titles(
        *("Config", "Precision", "GMAC", f"{options.size}² (ms)", "Share"),
        *("Batch", "Step (ms)", "Share", "Step (MB)", "Compiling it (s)"),
    )
    for name, precision in itertools.product(options.config, options.precision):
        experiment = load_experiment(name).replace(precision=precision)
        if not isinstance(getattr(experiment.model, "scan", None), str):
            report(name, experiment, options, rate)
            continue
        for scan in options.scan:
            report(f"{name}, {scan}", experiment.replace(model=experiment.model.replace(scan=scan)), options, rate)


if __name__ == "__main__":
    main()
