"""A training run's folder: run.json, Orbax checkpoints in latest/ and best/, and TensorBoard curves."""

import json
import shutil
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jcs.errors import InputError
from jcs.io.atomic import write_text
from jcs.io.checks import one_line, reading
from jcs.io.versions import check_stamp, stamp

Checkpoint = dict[str, dict[str, np.ndarray]]
Series = Literal["latest", "best"]

# The one before the newest stays, in case the newest turns out to be damaged.
CHECKPOINTS_KEPT = 2


class RunFolder:
    def __init__(self, path: str | Path):
        self.path = Path(path).absolute()
        self.config_file = self.path / "run.json"

    def read_config(self) -> dict[str, Any]:
        if not self.config_file.exists():
            raise InputError(f"{self.path}: not a run folder, as it has no run.json: check the path")
        with reading(self.config_file):
            stored = json.loads(self.config_file.read_bytes())
            check_stamp(stored, "run")
            return stored["config"]

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config_file, json.dumps(stamp("run") | {"config": config}, indent=2))

    def steps(self, series: Series) -> list[int]:
        """Orbax writes under another name and renames, so these are the finished checkpoints."""
        return sorted(int(folder.name) for folder in (self.path / series).glob("*") if folder.name.isdecimal())

    def save(self, series: Series, step: int, checkpoint: Checkpoint) -> None:
        """Every process of a run calls this; the first one writes."""
        import jax
        import orbax.checkpoint as ocp

        try:
            with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
                checkpointer.save(self.path / series / str(step), checkpoint, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"{self.path}: cannot write a checkpoint ({one_line(error)[:120]}): free some space and run the "
                "same command to resume"
            ) from error
        if jax.process_index() == 0:
            kept = [str(s) for s in self.steps(series) if s <= step][-CHECKPOINTS_KEPT:]
            for folder in (self.path / series).iterdir():
                if folder.name not in kept:
                    shutil.rmtree(folder, ignore_errors=True)

    def restore(self, series: Series) -> Checkpoint | None:
        """The newest checkpoint that can be read, or None if there are none at all."""
        import orbax.checkpoint as ocp

        steps = self.steps(series)
        for step in reversed(steps):
            try:
                with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
                    return checkpointer.restore(self.path / series / str(step))
            except Exception:  # damage shows as many kinds of error, and all mean: try the one before
                continue
        if steps:
            raise InputError(f"{self.path / series}: every checkpoint here is damaged: train in a new --workdir")
        return None
