"""Running a network on a device: its precision, and running out of its memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from mboe_core.errors import MboeError

MANY_INPUTS = 4096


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


def without_cudnn_attention(device: torch.device) -> AbstractContextManager[Any]:
    """That back end plans again for each new shape, and batches that are grouped by length have hundreds."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


@contextmanager
def _on_cuda(device: torch.device) -> Iterator[None]:
    with torch.autocast(device.type, precision(device)), without_cudnn_attention(device):
        yield


class _LinearByOneDnn(TorchFunctionMode):
    """Torch multiplies in full precision with Intel's MKL, which has half of oneDNN's speed on AMD's AVX-512."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and args[0].dtype == torch.float32 and args[0].numel() >= MANY_INPUTS:
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})


def for_prediction(device: torch.device) -> AbstractContextManager[Any]:
    """In full precision, a document's scores do not depend on the others in its batch. A GPU gives that up."""
    if device.type == "cuda":
        return _on_cuda(device)
    cpu = torch.cpu.get_capabilities()
    is_amd = device.type == "cpu" and "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f")
    return _LinearByOneDnn() if is_amd and torch.backends.mkldnn.is_available() else nullcontext()
