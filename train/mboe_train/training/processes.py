"""The processes that train together: this one alone, or those that `accelerate launch` started."""

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import GradientAccumulationPlugin

from mboe_train.model.devices import precision

_MODES = {torch.bfloat16: "bf16", torch.float16: "fp16", None: "no"}


def accelerator_for(device: torch.device) -> Accelerator:
    # accelerate keeps one state for the whole process, and would refuse a second model on another device.
    # It has no public way to drop that, so pyproject.toml bounds its version.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(
        cpu=device.type == "cpu",
        device_placement=False,
        mixed_precision=_MODES[precision(device)],
        # The trainer accumulates by itself. A plain number here would give way to the launcher's, and divide the loss.
        gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
        # An encoder's pooler is never used, and neither is the entity branch in a batch without entities.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
