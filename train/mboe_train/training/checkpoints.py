"""Save and restore the state of a training run, so that an interrupted run can resume.

The state is one safetensors file, which each save replaces. accelerate's own checkpoints are not used, since they are
pickles.
"""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mboe_core.errors import writing_to
from mboe_core.runtime.progress import warn
from mboe_core.saving.files import remove, replacing

SECONDS = 300.0  # between saves
FILE = "state.safetensors"

# Tensors by group and name, such as groups["weights"]["classifier.bias"]. In the file, each key is "group/name".
TensorGroups = dict[str, dict[str, Any]]


@dataclass
class Checkpoint:
    """The folder in which one run keeps its state, and when that was last saved."""

    folder: Path
    identity: str  # a hash of the run's data, settings and entity vectors
    saved_at: float = field(default_factory=time.monotonic)

    def is_due(self) -> bool:
        """Return whether it is time to save again."""
        return time.monotonic() - self.saved_at >= SECONDS

    def save(self, groups: TensorGroups, position: dict[str, Any]) -> None:
        """Replace the file atomically. `position` holds JSON values that say how far training has come."""
        from safetensors.torch import save_file

        # safetensors refuses a tensor that is not contiguous in memory.
        tensors = {f"{group}/{name}": value.contiguous() for group in groups for name, value in groups[group].items()}
        # An interrupted save leaves its temporary file behind.
        for stale in self.folder.glob(".*tmp*"):
            remove(stale)
        with writing_to(self.folder), replacing(self.folder / FILE) as draft:
            save_file(tensors, draft, metadata={"identity": self.identity, "position": json.dumps(position)})
        self.saved_at = time.monotonic()

    def load(self) -> tuple[TensorGroups, dict[str, Any]] | None:
        """Return the arguments of the last `save`, or None if the file is missing, damaged or another run's."""
        from safetensors import SafetensorError, safe_open

        if not (self.folder / FILE).exists():
            return None
        groups: TensorGroups = {}
        try:
            with safe_open(self.folder / FILE, framework="pt") as file:
                if file.metadata()["identity"] != self.identity:
                    warn(f"The checkpoint in {self.folder} has other settings or data, so training starts afresh.")
                    return None
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    # The clone does not depend on the memory-mapped file, which the next save replaces.
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return groups, json.loads(file.metadata()["position"])
        except SafetensorError as error:
            warn(f"The checkpoint in {self.folder} is damaged ({error}), so training starts afresh.")
            return None
