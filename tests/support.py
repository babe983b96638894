"""Small data in official layouts, and short cuts through the stages."""

import gzip
import io
import json
import re
import shutil
import signal
import struct
import subprocess
import tarfile
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.fingerprint import PACKAGE
from sdc.tasks.core.results import Results
from sdc.tasks.core.storage import LocalFolder
from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.datasets.shards import open_cases
from sdc.tasks.datasets.sources import SOURCES, SourceSettings
from sdc.tasks.params.load import load_params
from sdc.tasks.params.plugins import find_plugins
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import Params, parse_params, source_at
from sdc.tasks.stages.pipeline import make_output
from sdc.tasks.stored.origin import Origins, write_origin
from sdc.tasks.stored.outputs import replacing
from sdc.tasks.training.loop import TrainingContext, train
from sdc.tasks.training.output import write_runs
from sdc.tasks.training.plan import place_runs, plan_runs
from sdc.tasks.training.runs import Hardware
from sdc.tasks.training.store import RunStore

CPU = torch.device("cpu")

TINY_PARAMS = """\
sources:
  gaussians: {}
experiments:
  tiny:  # a comment to keep
    study: mosaic
    data: {path: data/gaussians, train: 300, validation: 100, test: 200}
    train: {variants: [SM-0, ER-2], seeds: [0, 1], epochs: 6, batch_size: 50, lr: 1e-2}
    score: {examples: 50}
compute: {}
"""

EVERY_STUDY = """\
sources: {digits: {}, shapes: {}, shape-pairs: {}, marked-shapes: {}, shape-questions: {}, masked-shapes: {}}
experiments:
  mosaic:
    study: mosaic
    data: {path: data/digits, train: 50, validation: 50, test: 100}
    train: {variants: [SM-0, HA-1], seeds: [0, 1], epochs: 1}
    score: {}
  captioning:
    study: captioning
    data: {path: data/shapes, backbone: null, image_size: 24, train: 160, validation: 8, test: 40}
    train: {variants: [SM], epochs: 6, lr: 0.03, embedding_width: 16, state_width: 16, stem_width: 8}
    score: {beam: 1, max_words: 8}
  change:
    study: change
    data: {path: data/shape-pairs, format: drawn, image_size: 24, train: 16, validation: 4, test: 20}
    train: {variants: [TAB, TAB-heads, MHSA], epochs: 1, width: 8, heads: 2}
    score: {}
  pooling:
    study: pooling
    data: {path: data/marked-shapes, format: cub, image_size: 32, train: 16, validation: 8, test: 40}
    train: {variants: [Attention, Att-NetVLAD], epochs: 2, vlad_words: 2, stem_width: 4}
    score: {}
  vqa:
    study: vqa
    data: {path: data/shape-questions, format: drawn, parser: null, train: 200, validation: 40, test: 300}
    train: {variants: [GCN-aligned], epochs: 1, width: 16, layers: 1}
    score: {}
  capsules:
    study: capsules
    data: {path: data/digits, image_size: 16, canvas: 36, fragments: 1, train: 40, validation: 20, test: 100}
    train: {variants: [CapsNet, AA-Caps], epochs: 1, channels: 8, types: 2}
    score: {}
  guide:
    study: guide
    data: {path: data/masked-shapes, model: test_vit, weights: random, image_size: 64, plant: background, masks: 8, train: 48, validation: 8, test: 20}
    train: {variants: [Swap], epochs: 3, lr: 0.001}
    score: {}
"""  # noqa: E501


class Notes:
    """A display that remembers."""

    def __init__(self):
        self.notes, self.bars = [], []

    def note(self, text):
        self.notes.append(text)

    def progress(self, label, done, total):
        self.bars.append((label, done, total))


def make_experiment(source="gaussians", data=(), score=(), **settings):
    block = {
        "study": "mosaic",
        "data": {
            "path": f"data/{source}",
            "train": 200,
            "validation": 80,
            "test": 120,
            **dict(data),
        },
        "train": {"variants": ["SM-0"], "epochs": 3, "batch_size": 50, **settings},
        "score": dict(score),
    }
    return parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]


def from_preset(name, data=(), **train):
    """A preset, cut down."""
    block = dict(load_presets()[name].experiment)
    block |= {"data": {**block["data"], **dict(data)}, "train": {**block["train"], **train}}
    return parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]


def origins_of(root, *experiments, sources=None):
    """As if params.yaml had these experiments, and the sources that they use."""
    used = {source_at(x.data.path) for x in experiments} & {*SOURCES}
    params = Params(
        sources=sources or dict.fromkeys(used, SourceSettings()),
        experiments={x.name: x for x in experiments},
        compute=ComputeSettings(gpu=False),
    )
    return Origins(Workspace(root), params)


def stage_here(root, kind, experiment):
    """Run a stage in this process, and return what it noted."""
    make_output(origins_of(root, experiment), Stage(kind, experiment.name), display := Notes())
    return display.notes


def download_here(root, source, settings=None, display=None):
    origins = origins_of(root, sources={source: settings or SourceSettings()})
    make_output(origins, Stage("download", source), display or Notes())


def report_here(root, *experiments):
    make_output(origins_of(root, *experiments), Stage("report"), Notes())
    return Workspace(root).report.read_text()


def open_shards(root, experiment):
    return [
        *open_cases(Workspace(root).shards(experiment.name), experiment, root / "scratch").values()
    ]


def make_shards(root, experiment):
    if not (root / experiment.data.path).exists():
        download_here(root, experiment.data.path.removeprefix("data/"))
    stage_here(root, "shard", experiment)
    return open_shards(root, experiment)[0]


def train_here(root, experiment, **context):
    """Shard and train in this process, leaving what the train stage would."""
    make_shards(root, experiment)
    workspace, store, runs = Workspace(root), RunStore(LocalFolder(root / "store")), []
    for shards in open_shards(root, experiment):
        own = plan_runs(
            experiment.on(shards.info), shards.digest, find_plugins(workspace, experiment)
        )
        own = place_runs(own, shards, Hardware())
        train(own, TrainingContext(shards=shards, store=store, device=CPU, **context))
        runs += own
    stored, stage = [store.read_run(run.key) for run in runs], Stage("train", experiment.name)
    stored = [(replace(x, variant=run.name), y) for run, (x, y) in zip(runs, stored, strict=True)]
    with replacing(workspace, stage, Notes()) as folder:
        write_runs(folder, stored, Hardware())
        write_origin(folder, stage, origins_of(root, experiment).of_new_output(stage))
    return [record for record, _ in stored]


def score_here(root, experiment):
    stage_here(root, "score", experiment)
    return Results(Workspace(root).results(experiment.name))


def finish_here(root, experiment):
    """Every stage. Returns the results, and the report's text."""
    assert {record.status for record in train_here(root, experiment)} == {"ok"}
    return score_here(root, experiment), report_here(root, experiment)


def run_here(workspace):
    """Train and score all that params.yaml has, in this process."""
    for experiment in load_params(workspace).experiments.values():
        train_here(workspace.root, experiment)
        score_here(workspace.root, experiment)


def copy_package(folder):
    """The package installed somewhere else, where a test may edit it."""
    package = folder / "sdc"
    for name in ("flows", "models", "tasks"):
        shutil.copytree(
            PACKAGE / name, package / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("__init__.py", "study.py", "dvc.yaml"):
        shutil.copy(PACKAGE / name, package)
    return package


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def contents(root, *folders):
    files = [file for folder in folders for file in (root / folder).rglob("*") if file.is_file()]
    assert files
    return {file.relative_to(root): file.read_bytes() for file in files}


def assert_dvc_is_content(root):
    assert json.loads(command(root, "dvc", "status", "--json")) == {
        "fingerprint": ["always changed"]
    }


def code_blocks(page, language):
    text = (PACKAGE / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def typed(block):
    """Turn a console block of the manual into a script, without the output that it shows."""
    commands = re.findall(r"^\$ (.*(?:\n {4}\S.*)*)", block, flags=re.MULTILINE)
    return "\n".join(["set -e", *commands, ""])


def command(folder, *words, status=0, env=None):
    """Run a command as a user would, and return all that it printed."""
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    assert "Traceback" not in output
    return output


@contextmanager
def inspecting(folder, experiment):
    """`sdc inspect` and its address. It must end quietly."""
    words = ["sdc", "inspect", experiment, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, cwd=folder, **pipes) as server:
        try:
            yield server, server.stdout.readline().split()[3]
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=30)[0], server.returncode) == ("", 0)
        finally:
            server.kill()


def random_pictures(count, seed, shape=(3, 32, 32)):
    return np.random.default_rng(seed).integers(256, size=(count, *shape), dtype=np.uint8)


def cifar_records(planes, *labels):
    return np.column_stack([*labels, planes.reshape(len(planes), -1)]).astype(np.uint8).tobytes()


def cifar10_files(per_batch=20):
    names = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]
    return {
        f"cifar-10-batches-bin/{name}": cifar_records(
            random_pictures(per_batch, seed), np.arange(per_batch) % 10
        )
        for seed, name in enumerate(names)
    }


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def mnist_files(seed=0):
    files = {}
    for split, count in (("train", 60), ("t10k", 20)):
        pictures = random_pictures(count, seed + count, (6, 5))
        files[f"{split}-images-idx3-ubyte"] = idx(pictures)
        files[f"{split}-labels-idx1-ubyte"] = idx(np.arange(count, dtype=np.uint8) % 10)
    return files


def tar_gz(files, level=6):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(stream.getvalue(), level, mtime=0)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
