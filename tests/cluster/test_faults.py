"""Things die on one machine. A rerun must give the metrics of an unbroken run."""

import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from faults import (
    PARAMS,
    assert_nothing_left,
    checkpointed_epochs,
    metrics,
    wait_for,
    well_under_way,
)
from sdc.flows.new_workspace import create_workspace
from support import assert_dvc_is_content, command

pytestmark = pytest.mark.cluster


def finish_without_going_back(driver, root, status=0):
    """A run that started again would write a checkpoint earlier than its last."""
    reached = checkpointed_epochs(root)
    assert reached

    def over():
        for key, epoch in checkpointed_epochs(root).items():
            assert epoch >= reached.get(key, 0)
            reached[key] = epoch
        return driver.process.poll() is not None

    wait_for(over, every=0.1)
    return driver.finish(status)


@pytest.mark.parametrize("with_prefect", [False, True])
def test_sigkill_in_each_stage(root, start, env, unbroken, with_prefect):
    for kind in ("download", "shard", "train", "score", "report"):
        driver = start(root, "sdc", "run", env=env if with_prefect else None)
        driver.wait_for(lambda: any(root.glob(f".sdc/activity/{kind}*")))  # noqa: B023
        if kind == "train":
            driver.wait_for(lambda: well_under_way(root))
        driver.process.kill()
        driver.finish(-signal.SIGKILL)
        assert_nothing_left(root)
    command(root, "sdc", "run")
    assert metrics(root) == unbroken
    assert_dvc_is_content(root)


@pytest.mark.in_ci
def test_a_killed_run_resumes(root, start, unbroken):
    driver = start(root, "sdc", "run")
    driver.wait_for(lambda: well_under_way(root))
    driver.process.kill()
    driver.finish(-signal.SIGKILL)
    assert_nothing_left(root)
    finish_without_going_back(start(root, "sdc", "run"), root)
    assert metrics(root) == unbroken


def test_ctrl_c(root, start, unbroken):
    driver = start(root, "sdc", "run")
    driver.wait_for(lambda: well_under_way(root))
    driver.process.send_signal(signal.SIGINT)
    assert "Run again to resume" in driver.finish(130)
    assert_nothing_left(root)
    finish_without_going_back(start(root, "sdc", "run"), root)
    assert metrics(root) == unbroken


def test_a_worker_is_killed(root, start, unbroken):
    driver = start(root, "sdc", "run")
    driver.wait_for(lambda: well_under_way(root))
    workers = [x for x in driver.descendants("forkserver") if not x.children()]
    assert workers
    for worker in workers:
        worker.kill()
    finish_without_going_back(driver, root)
    assert metrics(root) == unbroken
    assert_nothing_left(root)


def test_two_runs_at_once(root, start, env, unbroken):
    drivers = [start(root, "sdc", "run", env=env) for _ in range(2)]
    waited, worked = sorted((x.finish() for x in drivers), key=lambda output: "to train" in output)
    assert "Another run is using this workspace" in waited
    assert "Everything is up to date" in waited
    assert "runs: 2 to train" in worked
    assert metrics(root) == unbroken


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", str(tmp_path)]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", str(tmp_path)], check=True)


@pytest.mark.parametrize("with_prefect", [False, True])
def test_a_full_disk(small_disk, start, env, unbroken, with_prefect):
    env = env if with_prefect else None
    root, ballast = create_workspace(small_disk / "workspace").root, small_disk / "ballast"
    (root / "params.yaml").write_text(PARAMS)

    def fill():
        with suppress(OSError), ballast.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**16))

    driver = start(root, "sdc", "run", env=env)
    driver.wait_for(lambda: well_under_way(root))
    wait_for(lambda: fill() or driver.process.poll() is not None, every=0.1)
    assert "No space left on device" in driver.finish(1)
    assert_nothing_left(root)
    fill()
    assert "No space left on device" in command(root, "sdc", "run", env=env, status=1)
    ballast.unlink()
    finish_without_going_back(start(root, "sdc", "run", env=env), root)
    assert metrics(root) == unbroken
