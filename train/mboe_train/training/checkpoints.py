"""The state of a run under way, in one file that is replaced as it goes. accelerate's own would be a pickle."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mboe_core.errors import writing_to
from mboe_core.runtime.progress import warn
from mboe_core.saving.files import remove, replacing

SECONDS = 300.0
FILE = "state.safetensors"

Groups = dict[str, dict[str, Any]]  # of tensors


@dataclass
class Checkpoint:
    folder: Path
    identity: str  # of the run: its data, settings and vectors
    saved_at: float = field(default_factory=time.monotonic)

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS

    def save(self, groups: Groups, position: dict[str, Any]) -> None:
        from safetensors.torch import save_file

        tensors = {f"{group}/{name}": value.contiguous() for group in groups for name, value in groups[group].items()}
        for stale in self.folder.glob(".*tmp*"):
            remove(stale)
        with writing_to(self.folder), replacing(self.folder / FILE) as draft:
            save_file(tensors, draft, {"identity": self.identity, "position": json.dumps(position)})
        self.saved_at = time.monotonic()

    def load(self) -> tuple[Groups, dict[str, Any]] | None:
        from safetensors import SafetensorError, safe_open

        if not (self.folder / FILE).exists():
            return None
        groups: Groups = {}
        try:
            with safe_open(self.folder / FILE, "pt") as file:
                if file.metadata()["identity"] != self.identity:
                    warn(f"The checkpoint in {self.folder} has other settings or data, so training starts afresh.")
                    return None
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return groups, json.loads(file.metadata()["position"])
        except SafetensorError as error:
            warn(f"The checkpoint in {self.folder} is damaged ({error}), so training starts afresh.")
            return None
