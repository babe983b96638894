"""The package as pip installs it, used far from the checkout."""

import os
import shutil
import sys

import numpy as np
import pytest

from cited_prompts import TEMPLATE, facts, saved_reader, write_lines
from sdc.tasks.core.fingerprint import PACKAGE
from support import TINY_PARAMS, command, copy_package

PIP = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")
NOTHING_ELSE = ("--no-deps", "--no-build-isolation", "--no-index")


def as_wheel(source):
    command(source, *PIP, "wheel", *NOTHING_ELSE, "--wheel-dir", "..", ".")
    [wheel] = source.parent.glob("*.whl")
    return wheel


def as_git_url(source):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], [*author, "commit", "--message", "Release"]):
        command(source, "git", *words)
    return f"sdc-bench[audit] @ git+file://localhost{source}"  # an old pip needs the host


@pytest.mark.parametrize("publish", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.cluster)])
def test_each_command_gives_its_page(publish, tmp_path):
    source, site, lab = copy_package(tmp_path), tmp_path / "site", tmp_path / "lab"
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", "py.typed", ".gitignore"):
        shutil.copy(PACKAGE / name, source)
    parts = (x for top in ("flows", "models", "tasks") for x in (source / top).rglob("*"))
    wanted = [x.relative_to(tmp_path) for x in parts if x.is_file()]
    wanted += ["sdc/study.py", "sdc/dvc.yaml"]
    command(tmp_path, *PIP, "install", *NOTHING_ELSE, "--target", site, publish(source))
    shutil.rmtree(source)
    assert [x for x in wanted if not (site / x).exists()] == []

    env = {**os.environ, "PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{os.environ['PATH']}"}
    command(tmp_path, "sdc", "init", lab, env=env)
    where = command(lab, sys.executable, "-c", "import sdc; print(sdc.__file__)", env=env)
    assert where.startswith(str(site))

    (lab / "params.yaml").write_text(TINY_PARAMS)
    np.save(lab / "maps.npy", np.random.default_rng(0).random((6, 4, 5)))
    np.save(lab / "masks.npy", np.tile(np.eye(4, 5, dtype=bool), (6, 1, 1)))
    saved_reader(lab / "model")
    write_lines(lab / "prompts.jsonl", facts(4))
    texts = [{"text": " ".join(x["sources"]), "evidence": x["answer"]} for x in facts(8)]
    write_lines(lab / "texts.jsonl", texts)
    pages = {
        "report": ["run"],
        "scored": ["score", "maps.npy", "--masks", "masks.npy", "--report", "scored"],
        "audit": ["audit", "model", "--data", "texts.jsonl"],
        "explained": ["explain", "model", "it is red . which colour"],
        "cited": ["cite", "model", "--data", "prompts.jsonl", "--template", TEMPLATE],
    }
    for folder, words in pages.items():
        assert f"{folder}/index.html" in command(lab, "sdc", *words, env=env)
        assert "</h1>" in (lab / folder / "index.html").read_text()
