"""The published CIFAR architecture, cut down and swept, through `sdc run`."""

import pandas as pd

from support import cifar10_files, command, tar_gz, write_files


def test_cifar_paper_cut_down_on_a_users_copy(workspace, tmp_path):
    own = write_files(tmp_path / "own copy", {"cifar.tar.gz": tar_gz(cifar10_files())})
    cuts = {
        "data": "{train: 8, validation: 4, test: 4, test_seen: 4, segments: [2, 3]}",
        "train": "{variants: [SM-0, HA-6], seeds: 0, epochs: 1, batch_size: 4, lr: [0.001, 1e30]}",
    }
    options = [f"--set=experiments.cifar-paper.{key}={value}" for key, value in cuts.items()]
    output = command(workspace.root, "sdc", "run", "cifar-paper", "--data", str(own), *options)
    assert "download" not in output
    assert "HA-6 (seed 0, lr 1e+30) diverged" in output
    runs = pd.read_parquet(workspace.results("cifar-paper") / "runs.parquet")
    assert runs.segments.value_counts().to_dict() == {2: 8, 3: 8}
    assert (runs.ft_chance == 1 / runs.segments).all()
    assert "With segments at 2, " in output
    assert set(runs.split) == {"train", "validation", "test", "test_seen"}
    assert set(zip(runs.status, runs.lr, strict=True)) == {("ok", 0.001)}
