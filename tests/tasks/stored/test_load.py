import os
import shutil
import socket
import sys

import httpx
import psutil
import pytest
import torch
from playwright.sync_api import expect

import sdc
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.results import Results
from support import code_blocks, inspecting, run_here

PARAMS = """\
sources: {digits: {}, line: {}}
experiments:
  digits:
    study: mosaic
    data: {path: data/digits, train: 1000, validation: 50, test: 200}
    train:
      variants: [SM-0, Sharp-2]
      plugins: plugins/sharp.py
      seeds: [0, 1]
      epochs: 4
      batch_size: 50
      lr: 0.01
    score: {}
  sweep:
    study: mosaic
    data: {path: data/line, segments: [2, 3], train: 50, validation: 9, test: 9}
    train: {variants: [SM-0], epochs: 1}
    score: {}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("trained"))
    workspace.params.write_text(PARAMS)
    (workspace.root / "plugins/sharp.py").write_text(code_blocks("your-mechanism.md", "python")[0])
    run_here(workspace)
    return workspace


@pytest.mark.filterwarnings("error:.* is out of date")
def test_a_loaded_model_scores_as_the_results_say(trained, monkeypatch):
    monkeypatch.chdir(trained.root / "plugins")
    names = {}
    exec(code_blocks("your-maps.md", "python")[1], names)
    runs = Results(trained.results("digits")).runs.set_index(["variant", "seed", "split"])
    row = runs.loc["SM-0", 1, "test"]
    assert names["scores"] == pytest.approx({x: row[x] for x in names["scores"]}, abs=1e-6)
    assert names["accuracy"] == pytest.approx(row.accuracy)
    assert (names["told"].prediction.argmax(-1) == names["test"].label).float().mean() == (
        pytest.approx(row.accuracy_oracle)
    )


def test_a_sweep_needs_its_value(trained):
    _, test = sdc.load("sweep", at=3, examples=4, workspace=trained.root)
    assert (test.evidence.shape, test.classes) == ((4, 1, 3), ["fg1", "fg2"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("digit",), "Did you mean 'digits'"),
        (("digits", "sm-0"), "Did you mean 'SM-0'"),
        (("digits", "SM-0", 5), "Choose from: 0, 1"),
        (("sweep",), "sweeps segments. Give `at`: 2, 3"),
    ],
)
def test_what_is_not_there_is_named(trained, arguments, message):
    with pytest.raises(InputError, match=message):
        sdc.load(*arguments, workspace=trained.root)


def test_later_edits_never_give_another_model(trained, tmp_path):
    root = shutil.copytree(trained.root, tmp_path / "copy", symlinks=True)
    (root / "params.yaml").write_text(PARAMS.replace("epochs: 4", "standardise: false"))
    before = sdc.load("digits", workspace=trained.root)
    with pytest.warns(UserWarning, match="out of date: .*standardise was true and is now false"):
        after = sdc.load("digits", workspace=root)
    with inspecting(root, "digits") as (server, url):
        assert "digits is out of date" in server.stdout.readline()
        assert "digits is out of date" in httpx.get(url, trust_env=False).text
    assert torch.equal(before.test.inputs.segments, after.test.inputs.segments)
    plugin = root / "plugins/sharp.py"
    plugin.write_text(plugin.read_text().replace("4 *", "5 *"))
    with (
        pytest.raises(InputError, match="plug-in has changed since it was trained"),
        pytest.warns(),
    ):
        sdc.load("digits", "Sharp-2", workspace=root)


@pytest.fixture(scope="module")
def served(trained):
    with inspecting(trained.root, "digits") as served:
        yield served


def test_inspect_in_a_browser(trained, served, page):
    model, test = sdc.load("digits", "Sharp-2", 1, examples=2, workspace=trained.root)
    foreground = int(test.evidence[1].argmax())
    other = (foreground + 1) % 9

    def expect_answer_for(*segments):
        attention = torch.eye(9)[list(segments)].mean(0).expand(2, 1, 9) if segments else None
        shares = model(test.inputs, attention).prediction[1].softmax(-1).tolist()
        expect(page.locator(".shares td:nth-child(2)")).to_have_text([f"{x:.1%}" for x in shares])
        expect(page.locator(".answer")).to_contain_text(f"answers {shares.index(max(shares))},")

    page.goto(served[1])
    page.locator("#run").select_option(label="Sharp-2, seed 1")
    page.get_by_role("button", name="Next", exact=True).click()
    expect_answer_for()
    segments = page.locator(".segment")
    segments.nth(other).click()
    expect_answer_for(other)
    expect(page.locator(".answer")).to_contain_text("0.0% of the weight")
    segments.nth(foreground).press("Enter")
    expect_answer_for(other, foreground)
    expect(segments.nth(foreground)).to_be_focused()
    expect(segments.nth(foreground)).to_have_attribute("aria-pressed", "true")
    for button, picked in {
        "On the evidence": [foreground],
        "Flat": range(9),
        "Its own": [],
    }.items():
        page.get_by_role("button", name=button).click()
        expect_answer_for(*picked)
        expect(page.locator(".picture .edit")).to_have_count(len(picked))
    page.get_by_role("button", name="Off the evidence").click()
    expect(page.locator(".answer")).to_contain_text(". 0.0% of the weight")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_inspect_keeps_to_loopback_and_refuses_bad_questions(served):
    server, url = served
    sockets = psutil.Process(server.pid).net_connections()
    assert [x.laddr.ip for x in sockets if x.status == "LISTEN"] == ["127.0.0.1"]
    with httpx.Client(base_url=url, trust_env=False) as client:
        assert client.get("/", headers={"Host": "example.test"}).status_code == 400
        for change in (
            {"run": 4},
            {"example": -1},
            {"attention": [1]},
            {"attention": "on:x"},
            {"attention": [-1] * 9},
        ):
            reply = client.post("/ask", json={"run": 0, "example": 0, **change})
            assert reply.status_code == 400
            assert next(iter(change)) in reply.json()["detail"]


@pytest.mark.skipif(os.geteuid() or sys.platform != "linux", reason="needs root, on Linux")
def test_inspect_refuses_another_user(served):
    url = httpx.URL(served[1])
    os.seteuid(65534)
    try:
        connection = socket.socket()
    finally:
        os.seteuid(0)
    with connection:
        connection.connect((url.host, url.port))
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 403"
