"""Run a torch network on a device: choose its precision and back ends, and report running out of memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from mboe_core.errors import MboeError

# A linear layer's input with fewer elements than this is not converted for oneDNN.
MIN_ONEDNN_ELEMENTS = 4096
# CUDA has an exception class for running out of memory. On MPS and the CPU, only the error's message tells.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "Invalid buffer size")


@contextmanager
def within_memory(device: torch.device, fix: str) -> Iterator[None]:
    """Turn an out-of-memory error in the block into an `MboeError` that ends with the advice `fix`."""
    try:
        yield
    except RuntimeError as error:
        has_memory_message = any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)
        if isinstance(error, torch.OutOfMemoryError) or has_memory_message:
            raise MboeError(f"{device} ran out of memory. {fix}") from error
        raise


def precision(device: torch.device) -> torch.dtype | None:
    """Return the dtype for mixed precision, or None for full precision.

    Mixed precision is used on CUDA, and on a CPU that has bfloat16 instructions.
    """
    if device.type != "cuda":
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
        return torch.bfloat16 if device.type == "cpu" and has_bfloat16 else None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def without_cudnn_attention(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context that turns off cuDNN's attention back end on CUDA.

    That back end builds a new plan for each input shape, and batches grouped by length have hundreds of shapes.
    """
    other_backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(other_backends) if device.type == "cuda" else nullcontext()


@contextmanager
def _in_mixed_precision(device: torch.device) -> Iterator[None]:
    """Run the block in mixed precision, and without cuDNN's attention."""
    with torch.autocast(device.type, precision(device)), without_cudnn_attention(device):
        yield


class _LinearByOneDnn(TorchFunctionMode):
    """A context in which large float32 linear layers run on oneDNN (formerly MKL-DNN).

    By default torch multiplies float32 matrices with Intel's MKL, which has half of oneDNN's speed on AMD's AVX-512.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Intercept a torch call. Everything but a large float32 `linear` passes through unchanged."""
        kwargs = kwargs or {}
        if func is torch.nn.functional.linear:
            inputs = args[0]
            if inputs.dtype == torch.float32 and inputs.numel() >= MIN_ONEDNN_ELEMENTS:
                return func(inputs.to_mkldnn(), *args[1:], **kwargs).to_dense()
        return func(*args, **kwargs)


def for_inference(device: torch.device, is_exact: bool = True) -> AbstractContextManager[Any]:
    """Return the context in which to run inference on this device.

    CUDA uses mixed precision. A CPU keeps full precision, so that a document's scores do not depend on the others in
    its batch, unless it has bfloat16 instructions and `is_exact` is false. In full precision, an AMD CPU with AVX-512
    runs its linear layers on oneDNN, which is faster there.
    """
    if device.type == "cuda" or (precision(device) and not is_exact):
        return _in_mixed_precision(device)
    cpu = torch.cpu.get_capabilities()
    is_amd_avx512 = device.type == "cpu" and "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f")
    return _LinearByOneDnn() if is_amd_avx512 and torch.backends.mkldnn.is_available() else nullcontext()
