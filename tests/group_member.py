"""One of several Gloo workers, without Ray. `train_as_group` starts them and gathers results."""

import json
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed

from sdc.tasks.core.storage import LocalFolder
from sdc.tasks.datasets.shards import open_cases
from sdc.tasks.params.schema import parse_params
from sdc.tasks.training.loop import Trainer, TrainingContext, open_learner
from sdc.tasks.training.plan import plan_runs
from sdc.tasks.training.store import RunStore
from sdc.tasks.training.worker_group import WorkerGroup


class Recording(Trainer):
    def train_step(self, step):
        loss = super().train_step(step)
        self.losses.append(loss.item())
        return loss


def train_as_group(root, blocks, size):
    """For experiments already sharded under `root`: each one's step losses and stored record."""
    command = [sys.executable, __file__, str(root), json.dumps(blocks), str(size)]
    members = [subprocess.Popen([*command, str(rank)]) for rank in range(size)]
    assert [member.wait(timeout=600) for member in members] == [0] * size
    return json.loads((root / f"group-{size}.json").read_text())


def work(root, blocks, group):
    torch.set_num_threads(1)
    rendezvous = (root / f"rendezvous-{group.size}").as_uri()
    torch.distributed.init_process_group("gloo", rendezvous, rank=group.rank, world_size=group.size)
    store, results = RunStore(LocalFolder(root / f"store-{group.size}")), {}
    for name, experiment in parse_params(
        {"sources": {}, "experiments": blocks}
    ).experiments.items():
        [shards] = open_cases(root / "shards" / name, experiment, root / "scratch").values()
        run = plan_runs(experiment, shards.digest)[0]
        context = TrainingContext(
            shards=shards, store=store, device=torch.device("cpu"), group=group
        )
        trainer = Recording([open_learner(run, context)], context)
        trainer.losses = []
        list(trainer.fit())
        if group.is_leader:
            results[name] = {"losses": trainer.losses, **vars(store.read_run(run.key)[0])}
    if group.is_leader:
        (root / f"group-{group.size}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    folder, experiments, size, rank = sys.argv[1:]
    work(Path(folder), json.loads(experiments), WorkerGroup(int(rank), int(size)))
