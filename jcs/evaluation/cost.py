"""What a reconstruction costs: parameters, multiply-adds, memory and time."""

import dataclasses
import math
import time
from typing import Any

import jax
import jax.extend
import numpy as np

from jcs.io.scene import Scene
from jcs.jit import network_jit
from jcs.models import Model
from jcs.operators import readings
from jcs.pipeline.simulation import simulate
from jcs_kernels import default_implementation

# For each state value: the decay, the input and the read-out. Either scan is counted as its plain recurrence.
SCAN_MULTIPLY_ADDS = 3


@dataclasses.dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_adds: int  # of matrix products and convolutions, counted as if done directly
    scan_multiply_adds: int
    memory: int  # bytes of weights, inputs, temporaries and output
    seconds: float


def cost(model: Model, size: int = 256, repeats: int = 3, **settings: Any) -> Cost:
    """For one square scene, on the default device. `settings` are those of `simulate`."""
    y, operator = _problem(model, size, settings)
    compiled = network_jit(_solve).lower(model, y, operator).compile()
    memory: Any = compiled.memory_analysis()
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        compiled(model, y, operator).block_until_ready()
        times.append(time.perf_counter() - started)
    used = memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
    return Cost(model.parameter_count(), *multiply_adds(model, size, **settings), used, min(times[1:]))


def multiply_adds(model: Model, size: int = 256, **settings: Any) -> tuple[int, int]:
    """Those outside the selective scans, and those in them. Nothing is run."""
    with default_implementation("cpu"):
        dense, scans = _count(jax.make_jaxpr(_solve)(model, *_problem(model, size, settings)).jaxpr)
    return int(dense), int(scans)


def _solve(model: Model, y: Any, operator: Any) -> Any:
    return model.solve(y, operator)


def _problem(model: Model, size: int, settings: dict[str, Any]) -> tuple[np.ndarray, Any]:
    measurement = simulate(Scene(np.full((size, size), 0.5, np.float32)), model, **settings)
    y, operator, _ = measurement.operator.canonical(readings.as_batch(measurement.y))
    return jax.device_put((y, operator))


def _count(jaxpr: Any) -> np.ndarray:
    total = np.zeros(2, np.int64)
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(jax.extend.core.jaxprs_in_params(equation.params))
        if name in ("custom_vjp_call", "jit"):
            name = inner[0].debug_info.func_name
        inputs = [variable.aval.shape for variable in equation.invars[equation.params.get("num_consts", 0) :]]
        outputs = math.prod(equation.outvars[0].aval.shape) if equation.outvars else 0
        if name == "dot_general":
            total[0] += outputs * math.prod(inputs[0][axis] for axis in equation.params["dimension_numbers"][0][0])
        elif name in ("conv_general_dilated", "_winograd", "_depthwise"):
            total[0] += outputs * math.prod(inputs[1][:-1])
        elif name == "_scan_batch":
            total[1] += SCAN_MULTIPLY_ADDS * outputs * inputs[0][1]
        elif name == "_ssd_rows":
            total[1] += SCAN_MULTIPLY_ADDS * outputs * inputs[1][2]
        else:
            total += equation.params.get("length", 1) * sum(map(_count, inner), np.zeros(2, np.int64))
    return total
