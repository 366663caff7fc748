"""Choosing the device that runs a network. This imports torch, so import it only where one is about to run."""

import os
from pathlib import Path

import torch

from mboe_core.errors import MboeError
from mboe_core.runtime.machine import thread_limit
from mboe_core.runtime.progress import warn

NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")
_OTHER_TORCH = (
    "`nvidia-smi` gives the card, and the newest CUDA that its driver runs. "
    "Install the torch that https://pytorch.org/get-started lists for them, or use --device cpu."
)


def _run_something(device: str) -> torch.device:
    """Making a tensor succeeds even on a card for which torch has no code."""
    result = torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)
    result.sum().item()
    return result.device


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device to work on. Torch's threads are kept within a container's quota, which it does not notice."""
    if (threads := thread_limit()) and threads < torch.get_num_threads():
        torch.set_num_threads(threads)
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not name and best == "cpu" and NVIDIA_DRIVER.exists() and not is_hidden:
        warn(
            f"torch {torch.__version__} cannot use this machine's NVIDIA driver, so it runs on the CPU. {_OTHER_TORCH}"
        )
    chosen = str(name or best)
    if chosen == "cuda" and "LOCAL_RANK" in os.environ:
        chosen = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return _run_something(chosen)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        has_card = chosen.startswith("cuda") and (best == "cuda" or NVIDIA_DRIVER.exists())
        fix = _OTHER_TORCH if has_card else f"Use '{best}', or leave out --device."
        raise MboeError(
            f"The device {chosen!r} is not available to torch {torch.__version__}: {cause}. {fix}"
        ) from error
