"""Watch a pipeline from outside, to strike at the right moment and see what is left."""

import json
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from safetensors.numpy import load

STOP_SIGNALS = (signal.SIGINT, signal.SIGHUP)
PARAMS = """\
sources: {gaussians: {}}
experiments:
  long:
    study: mosaic
    data: {path: data/gaussians, train: 1001, validation: 201, test: 200}
    train: {variants: [SM-2], seeds: [0, 1], epochs: 500, lr: 0.003}
    score: {}
compute: {checkpoint_seconds: 0.5}
"""


def wait_for(condition, seconds=240, every=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(every)
    return found


def metrics(root):
    return (root / "results/long/runs.parquet").read_bytes()


def checkpointed_epochs(root):
    epochs = {}
    for file in root.glob(".sdc/store/checkpoints/*.safetensors"):
        with suppress(FileNotFoundError):
            epochs[file.stem] = json.loads(load(file.read_bytes())["position/json"].tobytes())[
                "epoch"
            ]
    return epochs


def well_under_way(root):
    return any(epoch >= 100 for epoch in checkpointed_epochs(root).values())


def processes_in(folder):
    """Whatever a command starts inherits its folder, even after it has lost its parent."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [x for x in found if x.info["cwd"] and Path(x.info["cwd"]).is_relative_to(folder)]


def assert_nothing_left(folder):
    with suppress(AssertionError):
        wait_for(lambda: not processes_in(folder), seconds=30, every=0.2)
    assert [process.info["cmdline"] for process in processes_in(folder)] == []


def hiding(*folders, aside):
    """A prefix that runs a command with these folders empty, but for the Python environment."""
    aside.mkdir()
    prefix, aside = shlex.quote(sys.prefix), shlex.quote(str(aside))
    steps = [f"mount --bind {prefix} {aside}", f"exec 9< {aside}"]
    steps += [f"mount -t tmpfs tmpfs {shlex.quote(str(folder))}" for folder in folders]
    steps += [f"mkdir -p {prefix}", f"mount -c --bind /proc/self/fd/9 {prefix}", 'exec "$@"']
    return ["unshare", "--mount", "sh", "-c", " && ".join(steps), "sh"]


class Driver:
    def __init__(self, folder, words, env):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            words,
            cwd=folder,
            env=env,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            # A test run in the background would hand these down ignored.
            preexec_fn=lambda: [signal.signal(x, signal.SIG_DFL) for x in STOP_SIGNALS],
        )

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def wait_for(self, condition, every=0.02):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_for(met, every=every)

    def descendants(self, text):
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if text in " ".join(process.cmdline()) else []
        return found

    def finish(self, status=0):
        assert self.process.wait(timeout=400) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output
