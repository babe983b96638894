"""Our speed on a device, as ratios to plain PyTorch there. Each is timed for some seconds."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from ..audit.loading import load_model
from ..audit.pictures import PictureBatch, examine
from ..audit.trace import trace_attention
from ..training.plan import place_runs
from ..training.runs import Hardware
from .agreement import open_trainer
from .samples import Sample


def over_a_plain_loop(
    sample: Sample,
    folder: Path,
    examples: int,
    machine: Hardware,
    seconds: float,
    **settings: object,
) -> float:
    """The plain loop has the same model and loss in float32, with its batches on the device."""
    shards, device = sample.write(folder, examples), torch.device(machine.device)
    runs = place_runs(sample.runs(shards, **settings), shards, machine)
    ours, alone = (open_trainer(x, shards, device) for x in (runs, runs[:1]))
    task, model = alone.learners[0].task, alone.learners[0].model
    batches = [task.collate("train", x.rows) for x in alone.feed.batches([0], 0) if x.rows]
    optimiser = torch.optim.Adam(model.parameters())

    def plain_epoch() -> None:
        for batch in batches:
            optimiser.zero_grad()
            task.loss(model, batch).mean().backward()
            optimiser.step()

    return len(runs) * _time(plain_epoch, seconds) / _time(ours.train_epoch, seconds)


@torch.no_grad()
def rows_over_a_plain_pass(name: str, batch: int, device: torch.device, seconds: float) -> float:
    import timm

    pixels = torch.randn(batch, 3, 224, 224, device=device)
    model = load_model(timm.create_model(name), device)
    layout, _ = examine(model, PictureBatch.of(pixels[:2]))
    pictures = PictureBatch.of(pixels, layout).to(device)
    run = pictures.bind(model)
    return _time(lambda: trace_attention(run, pictures), seconds) / _time(run, seconds)


def _time(work: Callable[[], object], seconds: float) -> float:
    """The mean by the clock, after a first call that may compile."""

    def finish() -> float:
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    times = [finish(), finish()]
    while times[-1] - times[0] < seconds:
        times.append(finish())
    return (times[-1] - times[0]) / (len(times) - 1)
