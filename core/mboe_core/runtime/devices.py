"""Choosing the device that runs a network. This imports torch, so import it only where one is about to run."""

import os
from pathlib import Path

import torch

from mboe_core.errors import MboeError
from mboe_core.runtime.machine import thread_limit
from mboe_core.runtime.progress import warn

NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")
_HOW_TO_FIX_TORCH = (
    "`nvidia-smi` gives the card, and the newest CUDA that its driver runs. "
    "Install the torch that https://pytorch.org/get-started lists for them, or use --device cpu."
)


def _test_device(device: str) -> torch.device:
    """Run a small computation on a device, and return the device as torch resolves it. Torch raises if it is unusable.

    Creating a tensor is no test: that succeeds even on a GPU for which this build of torch has no code.
    """
    result = torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)
    result.sum().item()  # Reading the value waits for the device, so that any error is raised here.
    return result.device


def _best_device() -> str:
    """Return "cuda" if an NVIDIA GPU is usable, else "mps" for Apple's GPU, else "cpu"."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def choose_device(name: str | torch.device | None) -> torch.device:
    """Return the named device, or by default the best available one, after checking that it works.

    This also keeps torch's threads within a container's CPU quota, which torch itself does not notice.
    """
    threads = thread_limit()  # None if no quota applies, or if the user has set OMP_NUM_THREADS
    if threads and threads < torch.get_num_threads():
        torch.set_num_threads(threads)
    best = _best_device()
    are_gpus_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not name and best == "cpu" and NVIDIA_DRIVER.exists() and not are_gpus_hidden:
        warn(
            f"torch {torch.__version__} cannot use this machine's NVIDIA driver, so it runs on the CPU. "
            f"{_HOW_TO_FIX_TORCH}"
        )
    chosen = str(name or best)
    # Under torchrun or `accelerate launch`, each process takes its own GPU.
    if chosen == "cuda" and "LOCAL_RANK" in os.environ:
        chosen = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return _test_device(chosen)
    except (RuntimeError, AssertionError) as error:  # A torch that was built without CUDA raises AssertionError.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        has_gpu = chosen.startswith("cuda") and (best == "cuda" or NVIDIA_DRIVER.exists())
        fix = _HOW_TO_FIX_TORCH if has_gpu else f"Use '{best}', or leave out --device."
        raise MboeError(
            f"The device {chosen!r} is not available to torch {torch.__version__}: {cause}. {fix}"
        ) from error
