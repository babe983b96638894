"""Time and peak memory of sharding, training and scoring, as mosaics or segments grow (Linux)."""

import tempfile
from pathlib import Path

from common import (
    fresh_processes,
    make_shards,
    memory_mb,
    open_context,
    preset,
    publish,
    run_stage,
    runs_for,
    seconds,
)
from needs import sized

from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.training.loop import train
from sdc.tasks.training.output import write_runs
from sdc.tasks.training.runs import Hardware

MOSAICS, SEGMENTS = sized(20_000, tiny=40), 9


def pipeline(root: Path, name: str, mosaics: int, segments: int) -> dict[str, float]:
    sizes = {"train": mosaics, "validation": mosaics // 4, "test": mosaics, "segments": segments}
    experiment = preset(name, sizes, variants=["SM-0"], seeds=[0], epochs=3, compile=False)

    def work() -> None:
        make_shards(root, experiment)
        context = open_context(root, experiment)
        records = train(runs_for(experiment, context), context)
        (folder := Workspace(root).runs(name)).mkdir(parents=True)
        write_runs(folder, (context.store.read_run(x.key) for x in records), Hardware())
        run_stage(root, experiment, Stage("score", name))

    return {"seconds": round(seconds(work), 1), "peak_mb": round(memory_mb("VmHWM"))}


def in_fresh_process(*arguments: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, fresh_processes(1) as fresh:
        return fresh.submit(pipeline, Path(folder), *arguments).result()


if __name__ == "__main__":
    base = {"base": (MOSAICS, SEGMENTS)}
    grown = {
        "ten_times_the_mosaics": (10 * MOSAICS, SEGMENTS),
        "ten_times_the_segments": (MOSAICS, 10 * SEGMENTS),
    }
    figures = {
        name: {
            case: in_fresh_process(name, *x) for case, x in sized(base | grown, tiny=base).items()
        }
        for name in ("gaussians", "digits")
    }
    publish("growth", figures)
