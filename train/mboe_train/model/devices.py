"""The device that runs a network, and what goes wrong with it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from mboe_core.errors import MboeError
from mboe_core.machine import thread_limit
from mboe_core.progress import warn

NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")
MANY_INPUTS = 4096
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


@contextmanager
def within_memory(device: torch.device, fix: str) -> Iterator[None]:
    """CUDA has an exception of its own for running out of memory. MPS and the CPU have only their messages."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and not any(
            sign in str(error) for sign in ("out of memory", "can't allocate memory", "Invalid buffer size")
        ):
            raise
        raise MboeError(f"{device} ran out of memory. {fix}") from error


def precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision: on CUDA, and on a CPU that has bfloat16 instructions."""
    if device.type != "cuda":
        is_native = torch.cpu.get_capabilities().get("avx512_bf16")
        return torch.bfloat16 if device.type == "cpu" and is_native else None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, precision(device)) if precision(device) else nullcontext()


class _LinearByOneDnn(TorchFunctionMode):
    """Torch multiplies in full precision with Intel's MKL, which on AMD's processors has half of oneDNN's speed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and args[0].dtype == torch.float32 and args[0].numel() >= MANY_INPUTS:
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})


def for_prediction(device: torch.device) -> AbstractContextManager[Any]:
    """In full precision, a document's scores do not depend on the others in its batch. A GPU gives that up."""
    if device.type == "cuda":
        return autocast(device)
    is_amd = device.type == "cpu" and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    return _LinearByOneDnn() if is_amd and torch.backends.mkldnn.is_available() else nullcontext()
