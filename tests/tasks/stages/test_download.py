import hashlib
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest

from sdc.flows.checks import check_disk
from sdc.flows.in_process import run_here
from sdc.tasks.core.errors import InputError, SdcError
from sdc.tasks.core.workspace import Stage
from sdc.tasks.datasets.read import read_dataset
from sdc.tasks.datasets.sources import SOURCES, RemoteFile, Source, SourceSettings, fetch
from support import Notes, cifar10_files, download_here, from_preset, make_shards, tar_gz

ARCHIVE = tar_gz(cifar10_files())
FILE = RemoteFile("cifar.tar.gz", len(ARCHIVE), f"sha256:{hashlib.sha256(ARCHIVE).hexdigest()}")


class Mirror(BaseHTTPRequestHandler):
    """Answers each request as the next entry of the server's script says."""

    def do_GET(self):
        action = self.server.script.pop(0)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if isinstance(action, int):
            self.send_error(action)
            return
        start = 0 if action == "no ranges" else start
        body = {"wrong": bytes(len(ARCHIVE)), "endless": ARCHIVE * 2}.get(action, ARCHIVE)[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: 2**16] if action == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch, workspace):
    monkeypatch.setattr(fetch, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setitem(SOURCES, "cifar10", Source(files=(FILE,)))
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.starts, server.display = [], Notes()

        def download_with(*script):
            server.script = list(script)
            settings = SourceSettings(mirror=f"http://127.0.0.1:{server.server_port}/files/")
            download_here(workspace.root, "cifar10", settings, server.display)
            return (workspace.source("cifar10") / FILE.name).read_bytes()

        server.download_with = download_with
        yield server
        server.shutdown()


def test_a_download_shows_progress_and_is_not_repeated(mirror, workspace):
    assert mirror.download_with("whole") == ARCHIVE
    assert mirror.display.bars[-1] == (FILE.name, FILE.size, FILE.size)
    assert read_dataset(workspace.source("cifar10")).name == "CIFAR-10"
    assert mirror.download_with() == ARCHIVE
    assert mirror.starts == [0]


@pytest.mark.parametrize(
    ("script", "starts"),
    [
        ([503, "cut", "cut", "whole"], [0, 0, 2**16, 2**17]),
        (["cut", "no ranges"], [0, 2**16]),
        (["wrong", "whole"], [0, 0]),
    ],
)
def test_it_retries_from_where_it_stopped(mirror, script, starts):
    assert mirror.download_with(*script) == ARCHIVE
    assert mirror.starts == starts


def test_giving_up_leaves_nothing_half_written_and_a_rerun_resumes(mirror, workspace):
    with pytest.raises(SdcError, match=r"cifar\.tar\.gz: the download failed"):
        mirror.download_with(*["cut"] * 4)
    assert not any(workspace.root.glob("data/*"))
    assert mirror.download_with("whole") == ARCHIVE
    assert mirror.starts[-1] == 4 * 2**16


@pytest.mark.parametrize("action", ["wrong", "endless"])
def test_other_bytes_are_refused(mirror, workspace, action):
    with pytest.raises(InputError, match=f"not the official file.*expected.*{FILE.checksum}"):
        mirror.download_with(*[action] * 4)
    assert not any(workspace.root.glob("data/*"))


def test_a_download_is_on_the_disk_once(mirror, workspace, monkeypatch):
    monkeypatch.setattr("sdc.flows.in_process.STARTED", time.time())  # other tests write modules
    mirror.script, stage = ["whole"], Stage("download", "cifar10")
    workspace.private.mkdir(exist_ok=True)
    source = f"cifar10: {{mirror: 'http://127.0.0.1:{mirror.server_port}'}}"
    workspace.params.write_text(f"sources: {{{source}}}\nexperiments: {{}}")
    run_here(workspace, [stage], [stage], debug=True)
    copies = [x for x in workspace.root.rglob("*") if x.stat().st_size == len(ARCHIVE)]
    assert {x.relative_to(workspace.root).parts[0] for x in copies} == {".dvc", ".sdc", "data"}
    assert len({x.stat().st_ino for x in copies}) == 1


def test_room_is_checked_first(mirror, workspace, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=len(ARCHIVE) - 1))
    with pytest.raises(SdcError, match=r"cifar\.tar\.gz would take .* GB free\. Make room"):
        mirror.download_with()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=21e9))
    check_disk(workspace, [Stage("download", "coco")])
    with pytest.raises(SdcError, match=r"the downloads would take 21\.56 GB .* has 21\.00 GB"):
        check_disk(workspace, [Stage("download", x) for x in ("coco", "cub")])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=1e7))
    with pytest.raises(SdcError, match=r"25,200 pictures' shards would take 0\.15 GB"):
        make_shards(workspace.root, from_preset("tour-change"))


def test_a_missing_file_is_not_asked_for_twice(mirror):
    with pytest.raises(SdcError, match="404"):
        mirror.download_with(404)
    assert mirror.starts == [0]


def test_mnist_checksums_are_torchvisions():
    from torchvision.datasets import MNIST

    ours = {(file.name, file.checksum.removeprefix("md5:")) for file in SOURCES["mnist"].files}
    assert ours == set(MNIST.resources)
    assert SOURCES["mnist"].url in MNIST.mirrors


@pytest.mark.parametrize(("name", "classes"), [("gaussians", 10), ("line", 3), ("digits", 10)])
def test_generated_sources_are_the_same_bytes_every_time(workspace, name, classes):
    versions = []
    for _ in range(2):
        download_here(workspace.root, name)
        versions.append({file.name: file.read_bytes() for file in workspace.source(name).iterdir()})
    assert versions[0] == versions[1]
    assert len(read_dataset(workspace.source(name)).classes) == classes
