"""One of several Gloo workers, without Ray. `train_as_team` starts them and gathers the results."""

import json
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed

from sdc.tasks.params.schema import parse_params
from sdc.tasks.shard.reader import Shards
from sdc.tasks.storage import LocalFolder
from sdc.tasks.train.loop import Site, Trainer, open_learner
from sdc.tasks.train.runs import plan_runs
from sdc.tasks.train.store import RunStore
from sdc.tasks.train.team import Team


class Watched(Trainer):
    def train_step(self, step):
        loss = super().train_step(step)
        self.losses.append(loss.item())
        return loss


def train_as_team(root, blocks, size):
    """For experiments already sharded under `root`: each one's step losses and stored record."""
    command = [sys.executable, __file__, str(root), json.dumps(blocks), str(size)]
    members = [subprocess.Popen([*command, str(rank)]) for rank in range(size)]
    assert [member.wait(timeout=600) for member in members] == [0] * size
    return json.loads((root / f"team-{size}.json").read_text())


def work(root, blocks, team):
    torch.set_num_threads(1)
    rendezvous = (root / f"rendezvous-{team.size}").as_uri()
    torch.distributed.init_process_group("gloo", rendezvous, rank=team.rank, world_size=team.size)
    store, results = RunStore(LocalFolder(root / f"store-{team.size}")), {}
    for name, experiment in parse_params(
        {"sources": {}, "experiments": blocks}
    ).experiments.items():
        shards = Shards(root / "shards" / name, root / "scratch")
        run = plan_runs(experiment, shards.digest)[0]
        site = Site(shards=shards, store=store, device=torch.device("cpu"), team=team)
        trainer = Watched([open_learner(run, site)], site)
        trainer.losses = []
        list(trainer.fit())
        if team.leads:
            results[name] = {"losses": trainer.losses, **vars(store.read_run(run.key)[0])}
    if team.leads:
        (root / f"team-{team.size}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    folder, experiments, size, rank = sys.argv[1:]
    work(Path(folder), json.loads(experiments), Team(int(rank), int(size)))
