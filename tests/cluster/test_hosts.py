"""Several hosts, each with a network namespace of its own: under plain Ray, and under Slurm."""

import os
import shutil
import socket
from pathlib import Path

import pytest
import s3fs

from faults import hiding, metrics, wait_for
from local_stack import Stack
from sdc.tasks.core.fingerprint import PACKAGE
from support import command

pytestmark = pytest.mark.cluster

ADDRESSES = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3"}
HEAD, WORKERS = ADDRESSES["head"], ("one", "two")
CLUSTERED = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.fixture
def hosts(start, tmp_path):
    """The head is this namespace, with a bridge. Gives a prefix that runs a command on a worker."""
    if os.geteuid() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs root, and a network of loopback alone, as under `unshare --net`")
    names = tmp_path / "hosts"
    lines = [f"{ip} {name}" for name, ip in ADDRESSES.items()]
    names.write_text("\n".join(["127.0.0.1 localhost", *lines, ""]))
    setup = "ip link add hub type bridge && ip addr add $0/24 dev hub && ip link set hub up"
    command("/", "sh", "-c", setup, HEAD)
    prefixes = {}
    for name in WORKERS:
        script = f"hostname {name}; umount -q /etc/hosts; mount --bind $0 /etc/hosts"
        script += " && echo up && exec sleep infinity"
        holder = start("/", "unshare", "--net", "--mount", "--uts", "sh", "-c", script, names)
        holder.wait_for(lambda: "up" in holder.output)  # noqa: B023
        pid = str(holder.process.pid)
        command("/", *f"ip link add {name} type veth peer name eth0 netns {pid}".split())
        command("/", *f"ip link set {name} master hub up".split())
        prefixes[name] = ["nsenter", "--target", pid, "--net", "--mount", "--uts"]
        inside = "ip addr add $0/24 dev eth0 && ip link set eth0 up && ip link set lo up"
        command("/", *prefixes[name], "sh", "-c", inside, ADDRESSES[name])
    yield prefixes
    for link in (*WORKERS, "hub"):
        command("/", "ip", "link", "delete", link)


def test_a_worker_is_cut_off(hosts, root, unbroken, tmp_path, start):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    with Stack(tmp_path / "stack", HEAD) as stack:
        stack.env |= CLUSTERED
        stack.start_s3()
        stack.start_ray_head()
        for name, prefix in hosts.items():
            blind = hiding(PACKAGE, Path("/tmp"), aside=tmp_path / name)
            stack.start_ray_worker(name, 1, [*prefix, *blind], ADDRESSES[name])
        env, endpoint = {**os.environ, **stack.env}, stack.env["SDC_S3_ENDPOINT"]
        keys = {"key": env["AWS_ACCESS_KEY_ID"], "secret": env["AWS_SECRET_ACCESS_KEY"]}
        s3 = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False, **keys)
        command(root, "sdc", "remote", "s3://sdc/hosts", "--endpoint", endpoint)
        address = f"compute.address={env['SDC_RAY_ADDRESS']}"
        driver = start(root, "sdc", "run", "--set", address, env=env)
        driver.wait_for(lambda: len(s3.find("sdc/hosts/store/checkpoints")) == 2, every=0.2)
        command("/", "ip", "link", "set", "two", "down")
        assert not s3.find("sdc/hosts/store/runs")
        driver.finish()
    assert metrics(root) == unbroken


@pytest.fixture
def slurm(hosts, tmp_path, start):
    """Debian's, with a node on each worker. Gives the environment for its commands."""
    if not shutil.which("slurmctld"):
        pytest.skip("needs slurmctld, slurmd and slurm-client")
    settings = f"""ClusterName=test
SlurmctldHost={socket.gethostname().partition(".")[0]}({HEAD})
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
StateSaveLocation={tmp_path}/state
SlurmdSpoolDir={tmp_path}/spool-%n
SlurmctldPidFile={tmp_path}/controller.pid
SlurmdPidFile={tmp_path}/%n.pid
NodeName=one NodeAddr={ADDRESSES["one"]} CPUs=2
NodeName=two NodeAddr={ADDRESSES["two"]} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""
    (tmp_path / "slurm.conf").write_text(settings)
    env = {**os.environ, **CLUSTERED, "SLURM_CONF": str(tmp_path / "slurm.conf")}
    start(tmp_path, "slurmctld", "-D", env=env)
    for name, prefix in hosts.items():
        start(tmp_path, *prefix, "slurmd", "-D", "-N", name, env=env)
    states = ("sinfo", "--noheader", "--format=%D %t")
    wait_for(lambda: command("/", *states, env=env).strip() == "2 idle", 60, every=1)
    return env


@pytest.mark.parametrize(("script", "nodes"), [("one-node", 1), ("several-nodes", 2)])
def test_the_job_scripts(slurm, root, unbroken, script, nodes):
    options = "--wait", f"--cpus-per-task={2 // nodes}", "--output=job.log"
    try:
        command(root, "sbatch", *options, PACKAGE / f"infra/slurm/{script}.sbatch", env=slurm)
    finally:
        print(said := (root / "job.log").read_text())
    assert said.count("Ray runtime started") == (nodes if nodes > 1 else 0)
    assert metrics(root) == unbroken
