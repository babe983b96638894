"""The services of compose.yaml as local processes: S3, a Ray head and workers, and Prefect.

    python infra/local_stack.py FOLDER

It writes FOLDER/env once everything answers, and runs until Ctrl-C. All of it binds to loopback.
It needs SeaweedFS's `weed` on PATH.
"""

import inspect
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import botocore.session
import httpx
import typer
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from sdc.flows.guard import guarded
from sdc.flows.server import AUTH_VARIABLE, closed_server_settings
from sdc.tasks.stages import ray_internals

HOST, BUCKET = "127.0.0.1", "sdc"
STARTUP_SECONDS = 180

# The module's text, since a worker node need not have our package.
RAY_ON_LOOPBACK = f"{inspect.getsource(ray_internals)}\ncommand_line_on_loopback()"


class Stack:
    """Each service can be stopped and started alone, which is how the tests cause faults."""

    def __init__(self, folder: Path, host: str = HOST) -> None:
        self.folder, self.host = folder.resolve(), host
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.services: dict[str, ExitStack] = {}
        self.processes: dict[str, subprocess.Popen[str]] = {}
        # Not in the folder, because the paths of Ray's sockets must be short.
        self._ray_files = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        self.ports = _free_ports(["ray", "prefect", "s3", "master", "volume", "filer"])
        self.env = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: stay on loopback
            "SDC_S3_ENDPOINT": f"http://{host}:{self.ports['s3']}",
            "SDC_RAY_ADDRESS": f"{host}:{self.ports['ray']}",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.services)):
            self.stop(name)
        self._ray_files.cleanup()

    def start_s3(self) -> None:
        (self.folder / "s3").mkdir(exist_ok=True)
        command = ["weed", "server", f"-dir={self.folder / 's3'}", f"-ip={self.host}", "-s3"]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=1024"]
        command += ["-volume.preStopSeconds=0", "-volume.minFreeSpace=100MiB"]
        for name in ("s3", "master", "volume", "filer"):
            command += [f"-{name}.port={self.ports[name]}"]
            command += [f"-{name}.port.grpc={self.ports[f'{name} grpc']}"]
        # Behind S3, its filer and its volumes speak plain HTTP. These keys close them too.
        locks = ("SIGNING_KEY", "SIGNING_READ_KEY", "FILER_SIGNING_KEY", "FILER_SIGNING_READ_KEY")
        keys = {f"WEED_JWT_{name}": secrets.token_hex(32) for name in locks}
        self._start("s3", command, self._bucket_takes_writes, keys)

    def start_ray_head(self, *options: str) -> None:
        head = ["--head", f"--port={self.ports['ray']}", f"--temp-dir={self._ray_files.name}"]
        self._start_ray("ray-head", [*head, "--include-dashboard=false", "--num-cpus=0", *options])

    def start_ray_worker(
        self, name: str, cpus: int, wrapper: Sequence[str] = (), host: str = "", gpus: int = 0
    ) -> None:
        options = [f"--address={self.env['SDC_RAY_ADDRESS']}", f"--num-cpus={cpus}"]
        self._start_ray(name, [*options, f"--num-gpus={gpus}"], wrapper, host)

    def start_prefect(self) -> None:
        closed = closed_server_settings(self.ports["prefect"], f"sdc:{secrets.token_hex(32)}")
        self.env |= {name: closed[name] for name in ("PREFECT_API_URL", AUTH_VARIABLE)}
        url = self.env["PREFECT_API_URL"]
        command = [sys.executable, "-m", "prefect", "server", "start", f"--host={HOST}"]
        settings = {
            "PREFECT_HOME": str(self.folder / "prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            **closed,
        }
        command += [f"--port={self.ports['prefect']}"]
        self._start("prefect", command, lambda: _answers(f"{url}/health"), settings)

    def stop(self, name: str) -> None:
        self.services.pop(name).close()

    def _start_ray(
        self, name: str, options: list[str], wrapper: Sequence[str] = (), host: str = ""
    ) -> None:
        # Ray probes cloud metadata addresses unless its home has this file.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": str(self.folder),
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
            "PYTHONUNBUFFERED": "1",
        }
        ray = ["-c", RAY_ON_LOOPBACK] if self.host == HOST else ["-m", "ray.scripts.scripts"]
        command = [*wrapper, sys.executable, *ray, "start", "--block"]
        command += [*options, f"--node-ip-address={host or self.host}", "--disable-usage-stats"]
        command += ["--object-store-memory=200000000", "--dashboard-agent-listen-port=0"]
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        log = self.folder / f"{name}.log"
        self._start(name, command, lambda: "Ray runtime started" in log.read_text(), settings)

    def _start(
        self,
        name: str,
        command: Sequence[str],
        is_ready: Callable[[], bool],
        settings: Mapping[str, str] | None = None,
    ) -> None:
        service = self.services[name] = ExitStack()
        log = service.enter_context((self.folder / f"{name}.log").open("w"))
        env = {**self.env, **(settings or {})}
        process = self.processes[name] = service.enter_context(
            guarded(command, self.folder, env, log)
        )
        deadline = time.monotonic() + STARTUP_SECONDS
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{name} did not start; see {log.name}")
            time.sleep(0.3)

    def _bucket_takes_writes(self) -> bool:
        s3 = botocore.session.get_session().create_client(
            "s3",
            endpoint_url=self.env["SDC_S3_ENDPOINT"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            config=Config(retries={"total_max_attempts": 1}),
        )
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):  # it is still there after a restart
                s3.create_bucket(Bucket=BUCKET)
            s3.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return True
        return False


def _free_ports(services: Sequence[str]) -> dict[str, int]:
    """A port for each service, and one for its gRPC."""
    names = [*services, *(f"{service} grpc" for service in services)]
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((HOST, 0))) for _ in names]
        return {name: x.getsockname()[1] for name, x in zip(names, listeners, strict=True)}


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


def main(folder: Path, workers: int = 1, cpus: int = 2) -> None:
    """Start S3, Prefect, a Ray head, and WORKERS Ray nodes with CPUS each."""
    if not shutil.which("weed"):
        raise SystemExit("`weed` is not on PATH. Install SeaweedFS; conda-forge has it.")
    with Stack(folder) as stack, suppress(KeyboardInterrupt):
        env_file = stack.folder / "env"
        env_file.unlink(missing_ok=True)
        stack.start_s3()
        stack.start_prefect()
        stack.start_ray_head()
        for number in range(1, workers + 1):
            stack.start_ray_worker(f"ray-worker-{number}", cpus)
        os.umask(0o077)  # it holds secrets
        env_file.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in stack.env.items()))
        print(f"Ready. In another terminal: source {env_file}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    typer.run(main)
