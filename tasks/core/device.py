"""Whether this machine has a GPU that PyTorch can use, and how its CPU rounds."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import torch

from .display import Display
from .errors import InputError

LEAST_DRIVER = {"12": 525, "13": 580}  # NVIDIA's release, by CUDA's major version
_CPU_PRODUCTS: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def count_gpus(may_use_gpu: bool = True) -> int:
    return torch.cuda.device_count() if may_use_gpu and not gpu_fault() else 0


def best_device(may_use_gpu: bool = True) -> torch.device:
    return torch.device("cuda" if count_gpus(may_use_gpu) else "cpu")


def find_device(name: str | torch.device | None) -> torch.device | None:
    """Check the device that a user named, if any."""
    if name is None:
        return None
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d{1,4}))?", str(name).strip().lower())):
        raise InputError(f"--device: must be cpu, cuda or such as cuda:1, not {str(name)!r}.")
    if found[0] != "cpu" and int(found[1] or 0) >= count_gpus():
        cause = lack_of_gpu() or f"there are {count_gpus()} GPUs, which are counted from 0."
        raise InputError(f"--device {name}: {cause}")
    return torch.device(found[0])


def check_gpu(wanted: bool | None, display: Display) -> None:
    """Say why a GPU is unusable. It is then hidden, so that no later stage says so again."""
    if wanted is False or not torch.cuda.device_count() or not (fault := gpu_fault()):
        return
    if wanted:
        raise InputError(f"params.yaml: compute.gpu: {fault}")
    display.note(f"using the CPU, since {fault}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """A sharp softmax has gradients under 1e-38, on which a CPU's products are far slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def in_full_precision() -> Iterator[None]:
    """Multiply float32 in float32, whichever of PyTorch's two APIs has allowed TF32 or bfloat16.

    Their rounding blurs gradients. Only the newer API can be read after either was used.
    """
    libraries: Any = torch.backends
    exact = [libraries.cuda.matmul, libraries.cudnn.conv, libraries.cudnn.rnn]
    exact += [libraries.mkldnn.conv, libraries.mkldnn.rnn]
    with _precisions(dict.fromkeys(exact, "ieee")), fast_cpu_products():
        yield


def fast_cpu_products() -> AbstractContextManager[None]:
    """Multiply float32 exactly, with whichever library is faster for large matrices."""
    return _precisions({_CPU_PRODUCTS: _fastest_exact_products()})


def multiplies_with_onednn() -> bool:
    """Say whether `fast_cpu_products` is in force, on a CPU where it changes the library."""
    has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return has_bfloat16 and _CPU_PRODUCTS.fp32_precision == "bf16"


@contextmanager
def _precisions(wanted: dict[Any, str]) -> Iterator[None]:
    before = {backend: backend.fp32_precision for backend in wanted}
    try:
        for backend, precision in wanted.items():
            backend.fp32_precision = precision
        yield
    finally:
        for backend, precision in before.items():
            backend.fp32_precision = "none"  # it follows the global setting again, if it did
            if backend.fp32_precision != precision:
                backend.fp32_precision = precision


@cache
def _fastest_exact_products() -> str:
    """Allowing bfloat16 sends products to oneDNN, which on AMD's CPUs is twice as fast as MKL.

    Only CPUs with Intel's AMX then round, so we allow it wherever a product shows no rounding.
    """
    values = torch.linspace(1, 2, 256**2, dtype=torch.float32, device="cpu").view(256, 256)
    with _precisions({_CPU_PRODUCTS: "bf16"}), torch.autocast("cpu", enabled=False):
        return "bf16" if torch.equal(values @ torch.eye(256).to(values), values) else "ieee"


def lack_of_gpu() -> str | None:
    """Say why no GPU can be used, or give None if one can."""
    return None if count_gpus() else gpu_fault() or "PyTorch has no GPU to use."


@cache
def gpu_fault() -> str | None:
    """PyTorch counts GPUs that it cannot use, so only a kernel can tell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if torch.cuda.device_count():
                torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        cuda = (torch.version.cuda or "").partition(".")[0]
        needs = f" This one needs driver R{x} or later." if (x := LEAST_DRIVER.get(cuda)) else ""
        return (
            f"PyTorch {torch.__version__} cannot use the GPU ({cause}).{needs} Update the driver, "
            "or install the build that suits it and the GPU: https://pytorch.org/get-started/locally/"
        )
    return None
