"""Both papers' cost tables."""

import jax
from flax import nnx

from jcs.evaluation.cost import cost
from jcs.evaluation.tables import Table
from jcs.models import Model
from jcs.models.loading import SHIPPED, load
from jcs.reproduction.study import Study
from jcs.training.experiment import load_experiment


def costs(study: Study) -> Table:
    """Parameters, multiply-adds, memory and latency for one 256² scene. Nothing is trained."""
    models = {name: load(name) for name in study.plan.model or (() if study.plan.config else SHIPPED)}
    if not study.plan.model:
        models[study.plan.config or "mijun"] = _untrained(study.plan.config or "mijun")
    device = jax.devices()[0].device_kind
    table: Table = [["Model", "Parameters", "GMAC", "GMAC in scans", "Memory (MB)", f"Latency on {device} (ms)"]]
    for name, model in models.items():
        found = cost(model)
        work = (f"{count / 1e9:.2f}" for count in (found.multiply_adds, found.scan_multiply_adds))
        table.append([name, f"{found.parameters:,}", *work, round(found.memory / 1e6), f"{1000 * found.seconds:.1f}"])
    return table


def _untrained(config: str) -> Model:
    recipe = load_experiment(config)
    model = recipe.model.build(recipe.instrument.build(recipe.instrument.initial_pattern()), nnx.Rngs(0))
    model.eval()
    return jax.device_put(model)
