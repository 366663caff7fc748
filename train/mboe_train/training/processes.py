"""The processes that train together: this one alone, or those that `accelerate launch` started."""

from dataclasses import dataclass
from typing import Any


def accelerator_for(device: Any) -> Any:
    import torch
    from accelerate import Accelerator, DistributedDataParallelKwargs
    from accelerate.state import AcceleratorState
    from accelerate.utils import GradientAccumulationPlugin

    from mboe_train.devices import precision

    modes = {torch.bfloat16: "bf16", torch.float16: "fp16", None: "no"}
    # accelerate keeps one state for the whole process, and would refuse a second model on another device.
    # It has no public way to drop that, so pyproject.toml bounds its version.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(
        cpu=device.type == "cpu",
        device_placement=False,
        mixed_precision=modes[precision(device)],
        # The trainer accumulates by itself. A plain number here would give way to the launcher's, and divide the loss.
        gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
        # An encoder's pooler is never used, and neither is the entity branch in a batch without entities.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


@dataclass(frozen=True)
class Processes:
    """With no accelerator there is only this one, and torch is not loaded."""

    accelerator: Any = None

    @classmethod
    def on(cls, device: Any) -> "Processes":
        return cls(None if device is None else accelerator_for(device))

    @property
    def is_main(self) -> bool:
        return self.accelerator is None or bool(self.accelerator.is_main_process)

    def share(self, count: int) -> range:
        """The positions that fall to this process."""
        if self.accelerator is None:
            return range(count)
        return range(self.accelerator.process_index, count, self.accelerator.num_processes)

    def gathered(self, value: Any) -> list[Any]:
        """Each process's value."""
        if self.accelerator is None:
            return [value]
        from accelerate.utils import gather_object

        return list(gather_object([value]))

    def wait(self) -> None:
        if self.accelerator is not None:
            self.accelerator.wait_for_everyone()
