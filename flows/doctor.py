"""`sdc doctor`: what this machine has, and whether its GPU gives the CPU's numbers."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import torch

from ..tasks.core.counts import counted
from ..tasks.core.device import count_gpus, lack_of_gpu
from ..tasks.core.errors import SdcError, describe
from ..tasks.core.process import prepare_process
from ..tasks.core.version import __version__
from ..tasks.studies import BUILT_IN
from .terminal import Terminal

PACKAGES = ("torch", "torchvision", "ray", "dvc", "prefect", "timm", "transformers")
EXTRAS = {"audit": ("captum", "timm", "transformers"), **{k: x for k, x in BUILT_IN.items() if x}}
PROGRAMS = {"git": "workspaces", "g++": "compiled steps", "java": "METEOR"}


def run_doctor(try_gpu: bool) -> None:
    terminal = Terminal()
    terminal.show_table(["this machine", ""], [*_survey()], justify="left")
    if not try_gpu:
        return
    if not count_gpus():
        raise SdcError(f"--gpu: {lack_of_gpu()}")
    if faults := try_device(torch.device("cuda"), terminal):
        raise SdcError(f"the GPU failed {counted(len(faults), 'check[s]')}: {', '.join(faults)}.")
    terminal.say("The GPU agrees with the CPU.")


def try_device(device: torch.device, terminal: Terminal) -> list[str]:
    """Gives the names of the checks that failed. On a CPU the sizes are a token."""
    prepare_process()
    torch.set_num_threads(1)
    faults = []
    with tempfile.TemporaryDirectory(prefix="sdc-") as scratch:
        terminal.say("\nRelative gaps to the CPU, the waits of a step, and speed", style="bold")
        for name, check in _checks(device, Path(scratch)):
            try:
                passed, found = check()
            except Exception as error:  # the other checks may still tell something
                passed, found = False, describe(error)
            terminal.say(f"{'ok    ' if passed else 'FAILED'} {name}: {found}")
            faults += [] if passed else [name]
    return faults


def _checks(device: torch.device, scratch: Path) -> Iterator[tuple[str, Callable[[], tuple]]]:
    from ..tasks.doctor import large_model, speed
    from ..tasks.doctor.agreement import Figure, check_audit, check_citations, check_run
    from ..tasks.doctor.samples import IMAGES, POINTS, SAMPLES
    from ..tasks.doctor.tiny_models import TINY_AUDITS, TINY_WRITERS
    from ..tasks.stages.capacity import WIDEST_ON_GPU, gpu_precision
    from ..tasks.training.runs import Hardware

    def judged(figures: Iterable[Figure]) -> tuple[bool, str]:
        figures = [*figures]
        return all(x.passes for x in figures), ", ".join(f"{x.name} {x.value:.2g}" for x in figures)

    def timed(measure: Callable[..., float], *given: object, **settings: object) -> Callable:
        return lambda: (True, f"{measure(*given, seconds=10 * is_gpu, **settings):.2f} times")

    for name, sample in SAMPLES.items():
        for run in sample.runs(shards := sample.write(scratch / name)):
            yield f"{name} {run.variant}", partial(judged, check_run(run, shards, device))
    for task in TINY_AUDITS:
        yield f"audit, {task}", partial(judged, check_audit(task, device))
    for kind in TINY_WRITERS:
        yield f"citations, {kind}", partial(judged, check_citations(kind, device))

    is_gpu = device.type == "cuda"
    sizes = large_model.LLAMA_7B if is_gpu else large_model.TINY_LLAMA

    def large() -> tuple[bool, str]:
        if cause := large_model.why_not(sizes, device):
            return True, f"not tried, since {cause}"
        return judged(large_model.check_large_model(sizes, device))

    yield "audit, a large model in bfloat16", large
    machine = Hardware("cuda", gpu_precision()) if is_gpu else Hardware()
    grid = {"variants": ("SM-0",), "seeds": tuple(range(WIDEST_ON_GPU)), "batch_size": 250}
    on_points = POINTS, scratch / "grid", 3000 if is_gpu else 50, machine
    on_images = IMAGES, scratch / "cnn", 5000 if is_gpu else 16, machine
    vit = ("vit_base_patch16_224", 32) if is_gpu else ("vit_tiny_patch16_224", 2)
    ratio = speed.over_a_plain_loop
    yield "the grid, faster than a plain loop", timed(ratio, *on_points, **grid, compile=is_gpu)
    yield "images, likewise", timed(ratio, *on_images, batch_size=250, shared_backgrounds=0)
    yield "every head's row, over a plain pass", timed(speed.rows_over_a_plain_pass, *vit, device)


def _survey() -> Iterator[list[str]]:
    yield ["sdc-bench", __version__]
    yield ["Python", f"{platform.python_version()}, on {platform.platform()}"]
    for name in PACKAGES:
        yield [name, _version(name)]
    for name, modules in EXTRAS.items():
        lacking = ", ".join(x for x in modules if not find_spec(x))
        yield [name, f"lacks {lacking}: pip install 'sdc-bench[{name}]'" if lacking else "ready"]
    for name, use in PROGRAMS.items():
        yield [name, shutil.which(name) or f"not on PATH; it is for {use}"]
    gpus = ", ".join(map(torch.cuda.get_device_name, range(count_gpus())))
    yield ["device", gpus or f"the CPU, since {lack_of_gpu()}"]
    folders = {"here": Path.cwd(), "home": Path.home(), "temporary": Path(tempfile.gettempdir())}
    for name, folder in folders.items():
        free = f"{shutil.disk_usage(folder).free / 1e9:,.1f} GB free" if folder.exists() else "none"
        yield [
            f"disk, {name}",
            f"{folder}: {free}{'' if os.access(folder, os.W_OK) else ', read-only'}",
        ]


def _version(package: str) -> str:
    with suppress(PackageNotFoundError):
        return version(package)
    return "not installed"
