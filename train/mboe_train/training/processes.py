"""Data-parallel training: the processes that train together, which are this one or those of `accelerate launch`."""

from dataclasses import dataclass
from typing import Any


def accelerator_for(device: Any) -> Any:
    """Return a new accelerate `Accelerator` for the torch device, with the mixed precision that suits the device.

    This resets accelerate's process-wide state.
    """
    import torch
    from accelerate import Accelerator, DistributedDataParallelKwargs
    from accelerate.state import AcceleratorState
    from accelerate.utils import GradientAccumulationPlugin

    from mboe_train.devices import precision

    modes = {torch.bfloat16: "bf16", torch.float16: "fp16", None: "no"}
    # accelerate keeps one state for the whole process, and would refuse a second model on another device.
    # It has no public way to reset that state, so pyproject.toml bounds its version.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(
        cpu=device.type == "cpu",
        device_placement=False,
        mixed_precision=modes[precision(device)],  # `precision` gives a dtype, or None for full precision
        # The trainer accumulates gradients by itself. With a plain `gradient_accumulation_steps=1`, the launcher's
        # setting would take precedence, and accelerate would divide the loss by it.
        gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
        # An encoder's pooler is never used, and neither is the entity branch in a batch without entities.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


@dataclass(frozen=True)
class Processes:
    """The group of training processes. With no accelerator there is only this process, and torch is not imported."""

    accelerator: Any = None

    @classmethod
    def on(cls, device: Any) -> "Processes":
        """Return the processes that train on a torch device. A `device` of None means that torch is not in use."""
        return cls(None if device is None else accelerator_for(device))

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.accelerator is None or bool(self.accelerator.is_main_process)

    def own_indexes(self, count: int) -> range:
        """Return the indexes below `count` that this process handles. They are dealt out to the processes in turn."""
        if self.accelerator is None:
            return range(count)
        return range(self.accelerator.process_index, count, self.accelerator.num_processes)

    def gather(self, value: Any) -> list[Any]:
        """Return a list of the `value` that each process passes. Every process must call this."""
        if self.accelerator is None:
            return [value]
        from accelerate.utils import gather_object

        return list(gather_object([value]))

    def wait(self) -> None:
        """Block until every process has reached this call."""
        if self.accelerator is not None:
            self.accelerator.wait_for_everyone()
