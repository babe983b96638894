"""Where a model's weights lie, in which type, and how much memory is left beside them."""

import copy
import resource
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from ..core.errors import SdcError
from ..core.process import give_back_memory
from .stand_ins import map_tensors

Sizes = Sequence[tuple[torch.dtype, int]]  # each tensor's type, and its count of weights

LARGE = 2**29  # parameters, from which a model keeps its own type, and is held only once
HEADROOM = 1.15  # times the weights, for the least work that is done beside them
TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 8192}  # past which a larger batch is no faster
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class OutOfMemory(SdcError):
    """Something does not fit on its device. That is no fault of the model's."""


def is_out_of_memory(error: BaseException) -> bool:
    is_of_a_cpu = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return is_of_a_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError | OutOfMemory)


def free_memory(device: torch.device) -> int:
    """Count the bytes that this process can still take, within any limit of its own."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    own, rooms = psutil.Process().memory_info(), [psutil.virtual_memory().available]
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        rooms.append(limit - own.vms)
    with suppress(OSError, ValueError):  # a container's limit, if it has one
        rooms.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - own.rss)
    return min(rooms)


def lack_of_room(parameters: int, dtype: torch.dtype, device: torch.device) -> str | None:
    """Say why so many more weights do not fit on the device, or give None if they do."""
    needed, free = HEADROOM * parameters * dtype.itemsize, free_memory(device)
    if needed <= free:
        return None
    return (
        f"needs {needed / 1e9:.1f} GB in {name_of(dtype)}, and {device} has {free / 1e9:.1f} free"
    )


def check_room(name: str, parameters: int, dtype: torch.dtype, device: torch.device) -> None:
    if cause := lack_of_room(parameters, dtype, device):
        halve = (
            "Try --dtype bfloat16, or" if dtype == torch.float32 else "Choose another --device, or"
        )
        raise OutOfMemory(
            f"{name}: {cause}. {halve} load it yourself, quantised or with device_map, and call "
            "`sdc.audit(model, ...)`."
        )


def main_dtype(sizes: Sizes) -> torch.dtype:
    """Give the floating type that most weights have."""
    counts = dict.fromkeys((torch.float32, torch.bfloat16, torch.float16), 0)
    for dtype, count in (x for x in sizes if x[0] in counts):
        counts[dtype] += count
    return max(counts, key=counts.__getitem__)


def choose_dtype(sizes: Sizes, asked: str | None) -> torch.dtype:
    """A small model runs in float32, which holds any checkpoint's weights exactly."""
    if asked:
        return getattr(torch, asked)
    return main_dtype(sizes) if sum(x for _, x in sizes) >= LARGE else torch.float32


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tokens_at_once(module: nn.Module, dtype: torch.dtype, device: torch.device) -> int:
    """Size a batch for half of the free memory.

    For each token, a backward pass keeps about twice what goes into and out of each matrix.
    """
    sides = sum(sum(x.shape[:2]) for x in module.parameters() if x.ndim > 1)
    fitting = free_memory(device) // 2 // max(1, 2 * sides * dtype.itemsize)
    rounded = 2 ** (max(1, fitting).bit_length() - 1)  # so that a rerun makes the same batches
    return min(TOKENS_AT_ONCE.get(device.type, 1), rounded)


def is_quantised(module: nn.Module) -> bool:
    return (
        bool(getattr(module, "hf_quantizer", None))
        or any(type(x).__module__.startswith("torch.ao.") for x in module.modules())
        or any(not x.is_floating_point() and x.ndim > 1 for x in module.parameters())
        or any(x.dtype in (torch.int8, torch.uint8) and x.ndim == 2 for x in module.buffers())
        or any(type(x.data) is not Tensor for x in module.parameters())
    )


def is_spread(module: nn.Module) -> bool:
    """Say whether its layers lie on several devices, or are fetched from a disk as they run."""
    has_hooks = any(hasattr(x, "_hf_hook") for x in module.modules())
    return has_hooks or len({x.device for x in module.parameters()}) > 1


def first_device(module: nn.Module) -> torch.device:
    """Give the device on which it takes its inputs."""
    hooks = (getattr(x, "_hf_hook", None) for x in module.modules())
    known = (getattr(x, "execution_device", None) for x in hooks)
    own = (x.device for x in module.parameters())
    return torch.device(next((x for x in (*known, *own) if x is not None), "cpu"))


def sharing_weights(given: nn.Module) -> nn.Module:
    """Copy the modules, so that our hooks never reach the user's. No weight is copied."""
    if any(hasattr(x, "layers_are_rescaled") for x in given.modules()):  # RWKV divides its own
        return copy.deepcopy(given)
    stays = is_quantised(given) or is_spread(given)
    shared: list[Any] = [x._hf_hook for x in given.modules() if hasattr(x, "_hf_hook")]
    shared += [x for x in (*given.buffers(), *given.parameters()) if stays and not x.requires_grad]
    views = {
        id(x): nn.Parameter(x.detach(), requires_grad=False)
        for x in given.parameters()
        if type(x) is nn.Parameter and not x.is_inference()
    }
    return copy.deepcopy(given, {id(x): x for x in shared} | views)


def placed(module: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A table such as the rotary frequencies keeps its precision, as it does in transformers."""
    if dtype == torch.float32:
        return module.to(device, dtype)
    if main_dtype([(x.dtype, x.numel()) for x in module.parameters()]) != dtype:
        for part in module.modules():
            own = [*part.parameters(recurse=False)]
            for tensor in (*own, *part.buffers(recurse=False)) if own else ():
                tensor.data = tensor.data.to(dtype) if tensor.is_floating_point() else tensor.data
    return module.to(device)


def frozen(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Whatever its own type is, it then takes and gives float32."""
    for parameter in module.eval().parameters():
        parameter.requires_grad_(False)
    for norm in (x for x in module.modules() if isinstance(x, nn.BatchNorm2d)):
        norm.register_forward_pre_hook(_straighten_input)
        norm.register_forward_hook(_straighten_gradient)
    if dtype != torch.float32:
        for first in (module, *(x for x in module.modules() if isinstance(x, _CONVOLUTIONS))):
            first.register_forward_pre_hook(lambda _, *x: _cast(x, dtype), with_kwargs=True)
        module.register_forward_hook(lambda _, __, output: _cast(output, torch.float32))
    return module


def release(module: nn.Module) -> None:
    """Free its weights. The module stays, for all that refers to it."""
    is_large = sum(x.numel() for x in module.parameters()) >= LARGE
    for parameter in module.parameters():
        parameter.data = parameter.new_empty(0)
    if is_large:
        give_back_memory()


def _cast(value: Any, dtype: torch.dtype) -> Any:
    return map_tensors(value, lambda x: x.to(dtype) if x.is_floating_point() else x)


def _straighten_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """On a CPU, PyTorch 2.14's batch norm gives a lone picture a wrong gradient, if that and the
    input lie differently in memory. They do in CvT.
    """
    return (inputs[0].contiguous(),) if len(inputs[0]) == 1 else inputs


def _straighten_gradient(_: nn.Module, __: object, output: Tensor) -> None:
    if output.requires_grad and len(output) == 1:
        output.register_hook(lambda x: x if x is None else x.contiguous())
