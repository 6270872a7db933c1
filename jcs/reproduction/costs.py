"""Both papers' cost tables."""

from pathlib import Path

import jax

from jcs.evaluation.cost import cost
from jcs.evaluation.tables import Table
from jcs.models.loading import SHIPPED, load
from jcs.reproduction.study import Study
from jcs.training.experiment import load_experiment


def costs(study: Study) -> Table:
    """Parameters, multiply-adds, memory and latency for one 256² scene. Nothing is trained."""
    models = {name: load(name) for name in study.plan.model or (() if study.plan.config else SHIPPED)}
    if not study.plan.model:
        config = study.plan.config or "mijun"
        models[f"{Path(config).stem}.py"] = load_experiment(config).untrained_model()
    device = jax.devices()[0].device_kind
    table: Table = [["Model", "Parameters", "GMAC", "GMAC in scans", "Memory (MB)", f"Latency on {device} (ms)"]]
    for name, model in models.items():
        found = cost(model)
        work = (f"{count / 1e9:.2f}" for count in (found.multiply_adds, found.scan_multiply_adds))
        table.append([name, f"{found.parameters:,}", *work, round(found.memory / 1e6), f"{1000 * found.seconds:.1f}"])
    return table
