"""An existing Ray cluster with its run store on S3, and runs with several workers."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import psutil
import pytest
import s3fs
import yaml
from ray.autoscaler._private.fake_multi_node import node_provider as fake

import sdc
from faults import PARAMS, assert_nothing_left, checkpointed_epochs, hiding, metrics, wait_for
from group_member import train_as_group
from local_stack import Stack
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.fingerprint import PACKAGE
from support import assert_dvc_is_content, code_blocks, command
from text_models import AUDITS, assert_same_numbers, saved

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def head(services):
    services.start_ray_head()
    yield
    services.stop("ray-head")


@pytest.fixture
def cluster(services, head):
    """A head with no CPUs. A test adds the worker nodes that it wants."""
    before = set(services.services)
    yield services
    for name in set(services.services) - before:
        services.stop(name)


@pytest.fixture
def run_there(env, remote):
    return "sdc", "run", "--set", f"compute.address={env['SDC_RAY_ADDRESS']}"


@pytest.fixture
def has_checkpoints(env, remote):
    s3 = s3fs.S3FileSystem(
        key=env["AWS_ACCESS_KEY_ID"],
        secret=env["AWS_SECRET_ACCESS_KEY"],
        endpoint_url=env["SDC_S3_ENDPOINT"],
        use_listings_cache=False,
    )
    return lambda count: len(s3.find(f"{remote}/store/checkpoints")) >= count


def test_a_worker_that_sees_neither_workspace_nor_checkout(
    cluster, root, run_there, env, unbroken, tmp_path
):
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    blind = hiding(PACKAGE, root, aside=tmp_path / "aside")
    assert command("/", *blind, "ls", "-A", str(root)) == ""
    probe = subprocess.run(
        [*blind, sys.executable, "-c", "import sdc.tasks"], cwd="/", capture_output=True
    )
    assert b"ModuleNotFoundError" in probe.stderr
    cluster.start_ray_worker("blind", cpus=2, wrapper=blind)
    command(root, *run_there, env=env)
    assert metrics(root) == unbroken
    assert not (root / ".sdc/store/runs").exists()
    secrets = [
        env[x].encode() for x in ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "RAY_AUTH_TOKEN")
    ]
    files = [file for file in root.rglob("*") if file.is_file()]
    assert [file for file in files if any(x in file.read_bytes() for x in secrets)] == []


def test_a_plugin_and_a_sweep_reach_such_a_worker(cluster, root, run_there, env, tmp_path):
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    sharp = code_blocks("your-mechanism.md", "python")[0].replace("(4 *", "(COLD *")
    (root / "plugins/sharp.py").write_text(f"from neighbour import COLD\n{sharp}")
    (root / "plugins/neighbour.py").write_text("COLD = 4")
    cluster.start_ray_worker(
        "blind-too", cpus=2, wrapper=hiding(PACKAGE, root, aside=tmp_path / "aside")
    )
    train = "{variants: Sharp-2, plugins: plugins/sharp.py, epochs: 20}"
    edit = f"experiments.long={{data: {{segments: [3, 4]}}, train: {train}}}"
    command(root, *run_there, "--set", edit, env=env)
    runs = pd.read_parquet(root / "results/long/runs.parquet").query("split == 'test'")
    assert runs.segments.tolist() == [3, 3, 4, 4]
    assert (runs.accuracy > 0.9).all()


def test_a_gpu_worker_gets_the_backbone_and_the_scoring(cluster, root, run_there, env, start):
    """Its GPU is only declared, so it says that it cannot use it, and computes on its CPU."""
    data = "{backbone: resnet10t, weights: random, stride: 16, train: 40, validation: 20, test: 20}"
    edit = f"experiments.tour-pooling={{data: {data}, train: {{seeds: 0, epochs: 1}}}}"
    cluster.start_ray_worker("gpu", cpus=1, gpus=1)
    node, seen = psutil.Process(cluster.processes["gpu"].pid), set()
    driver = start(root, *run_there, "tour-pooling", "--set", edit, env=env)

    def watch():
        with suppress(psutil.Error):
            seen.update(" ".join(x.cmdline()).strip() for x in node.children(recursive=True))
        return driver.process.poll() is not None

    wait_for(watch, every=0.1)
    assert "using CPUs, since on a worker PyTorch has no GPU to use" in driver.finish()
    assert {"ray::_run_backbone", "ray::_measure_there"} <= seen


def test_audits_share_such_a_worker_and_are_pulled_without_weights(
    cluster, root, run_there, env, tmp_path, monkeypatch
):
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    (root / "params.yaml").write_text(AUDITS + "  second: {model: inputs/second, data: ioi}\n")
    saved("GPT-2", root / "inputs/first")
    saved("Llama", root / "inputs/second")
    blind = hiding(PACKAGE, root, aside=tmp_path / "aside")
    cluster.start_ray_worker("blind-auditor", cpus=2, wrapper=blind)
    assert "audit@second: slices: " in command(root, *run_there, "--push", env=env)
    assert_dvc_is_content(root)
    clone = create_workspace(tmp_path.with_name(f"{tmp_path.name}-clone")).root
    for name in ("params.yaml", "dvc.lock", ".dvc/config"):
        shutil.copy(root / name, clone / name)
    command(clone, "dvc", "pull", env=env)
    monkeypatch.chdir(root)
    assert_same_numbers(clone / "results/first", sdc.audit("inputs/first", "ioi", limit=40))
    assert_same_numbers(clone / "results/second", sdc.audit("inputs/second", "ioi"))


def test_an_audit_outlives_a_worker_and_resumes_after_a_kill(root, start, monkeypatch):
    (root / "params.yaml").write_text(AUDITS.replace("40", "1500, maps: last"))
    saved("GPT-2", root / "inputs/first")

    def stored():
        return len([*root.glob(".sdc/store/audits/*/*/*.safetensors")])

    driver = start(root, "sdc", "run")
    driver.wait_for(lambda: stored() > 2)
    driver.wait_for(lambda: driver.descendants("ray::_do"))[0].kill()
    driver.wait_for(lambda: stored() > 20)
    driver.process.kill()
    assert_nothing_left(root)
    assert not (root / "results/first").exists()
    kept = stored() // 2  # a slice has a file of its own, and one for its map
    assert f" {kept} in the store" in command(root, "sdc", "run", "--set", "compute.cpus=1")
    monkeypatch.chdir(root)
    assert_same_numbers(
        root / "results/first", sdc.audit("inputs/first", "ioi", limit=1500, maps="last")
    )


def test_a_node_is_removed(cluster, root, run_there, env, start, has_checkpoints, unbroken):
    for name in ("stays", "goes"):
        cluster.start_ray_worker(name, cpus=1)
    driver = start(root, *run_there, env=env)
    driver.wait_for(lambda: has_checkpoints(2), every=0.2)
    for process in psutil.Process(cluster.processes["goes"].pid).children(recursive=True):
        process.kill()
    driver.finish()
    assert metrics(root) == unbroken


def test_s3_goes_down_and_then_every_node(
    cluster, root, run_there, env, start, has_checkpoints, unbroken
):
    cluster.start_ray_worker("first", cpus=2)
    driver = start(root, *run_there, env=env)
    driver.wait_for(lambda: has_checkpoints(1), every=0.2)
    cluster.stop("s3")
    try:
        assert "training stopped: cannot use s3://" in driver.finish(1)
    finally:
        cluster.start_s3()

    driver = start(root, *run_there, env=env)
    node = psutil.Process(cluster.processes["first"].pid)
    driver.wait_for(lambda: "to train" in driver.output)
    driver.wait_for(lambda: any("ImplicitFunc" in x.name() for x in node.children(True)), every=0.2)
    cluster.stop("first")
    assert "the cluster has lost nodes" in driver.finish(1)

    cluster.start_ray_worker("second", cpus=2)
    command(root, *run_there, env=env)
    assert metrics(root) == unbroken
    assert_nothing_left(root)


def test_asking_for_too_much_names_the_shortfall(cluster, root, run_there, env):
    cluster.start_ray_worker("small", cpus=2)
    output = command(root, *run_there, "--set", "compute.workers=3", env=env, status=2)
    assert "needs 3 workers with 1 CPU each, but Ray has room for 2" in output
    output = command(
        root, "sdc", "stage", "train", "long", env={**env, "RAY_AUTH_TOKEN": "no"}, status=1
    )
    assert "cannot join the Ray cluster" in output


@pytest.fixture
def autoscaling(tmp_path):
    """Ray's real autoscaler, which may start one node with one CPU, as local processes."""
    with Stack(tmp_path / "autoscaling") as stack:
        head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
        config = {
            "cluster_name": "test",
            "max_workers": 1,
            "provider": {
                "type": "external",
                "module": f"{fake.__name__}.FakeMultiNodeProvider",
                "gcs_address": stack.env["SDC_RAY_ADDRESS"],
                "head_node_id": fake.FAKE_HEAD_NODE_ID,
                **dict.fromkeys(("use_node_id_as_ip", "launch_multiple"), True),
                **dict.fromkeys(("disable_node_updaters", "disable_launch_config_check"), True),
            },
            "head_node_type": fake.FAKE_HEAD_NODE_TYPE,
            "available_node_types": {
                fake.FAKE_HEAD_NODE_TYPE: head,
                "cpu": {**head, "resources": {"CPU": 1}, "max_workers": 1},
            },
            "file_mounts": {},
            **{f"{x}_commands": [] for x in ("setup", "head_setup", "worker_setup")},
            **{
                f"{x}_commands": []
                for x in ("initialization", "head_start_ray", "worker_start_ray")
            },
            "cluster_synced_files": [],
        }
        (stack.folder / "config.json").write_text(json.dumps(config))
        env = {**os.environ, **stack.env}
        stack.env |= {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_NODE_TYPE_NAME": fake.FAKE_HEAD_NODE_TYPE,
            "RAY_CLOUD_INSTANCE_ID": fake.FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": fake.FAKE_HEAD_NODE_ID,
        }
        stack.start_ray_head("--autoscaling-config=config.json")
        yield env


def test_an_autoscaler_is_waited_for_only_within_its_limits(root, autoscaling):
    def train(compute, status):
        where = f"address: '{autoscaling['SDC_RAY_ADDRESS']}', store: shared, {compute}"
        params = PARAMS.replace("epochs: 500", "epochs: 2").replace(
            "checkpoint_seconds: 0.5", where
        )
        (root / "params.yaml").write_text(params)
        return command(root, "dvc", "repro", "train@long", env=autoscaling, status=status)

    assert "0 GPUs, and its autoscaler cannot add enough" in train("gpu: true", status=255)
    assert "asking the autoscaler for 1 worker with 1 CPU each" in train("", status=0)
    assert len(list(root.glob("runs/long/*/weights.safetensors"))) == 2


def test_two_workers_under_ray_train_survive_losing_one(root, start, env):
    params = PARAMS.replace("epochs: 500", "epochs: 200").replace(
        "compute: {", "compute: {workers: 2, cpus: 2, "
    )
    (root / "params.yaml").write_text(params)
    driver = start(root, "sdc", "run", env=env)
    driver.wait_for(lambda: checkpointed_epochs(root))
    driver.descendants("ray::RayTrainWorker")[-1].kill()
    driver.finish()
    wait_for(lambda: not checkpointed_epochs(root))
    assert_nothing_left(root)

    record = json.loads(next(root.glob("runs/long/*seed0*/run.json")).read_text())
    blocks = yaml.safe_load(params)["experiments"]
    assert record["weights_sha256"] == train_as_group(root, blocks, 2)["long"]["weights_sha256"]
    alone = train_as_group(root, blocks, 1)["long"]
    assert record["curve"][0] == pytest.approx(alone["curve"][0], abs=1e-4)
