"""The manual's examples, run as they stand."""

import os
import re

import pytest
from huggingface_hub import constants, try_to_load_from_cache

from sdc.tasks.audit.methods import registry
from sdc.tasks.core.fingerprint import PACKAGE
from support import code_blocks, command, typed

PUBLIC_MODELS = (
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
RUN_ELSEWHERE = {  # beside the workspace or the model that they need
    "pooling.md": "models/test_pooling.py",
    "reading.md": "tasks/metrics/test_own_maps.py",
    "speech.md": "tasks/audit/test_transcribe.py",
    "workbench.md": "flows/test_workbench.py",
    "your-maps.md": "tasks/stored/test_load.py",
    "your-mechanism.md": "tasks/core/test_plugins.py",
}
PAGES = sorted(x.name for x in (PACKAGE / "docs").glob("*.md") if code_blocks(x.name, "python"))


def skip_without_weights(text):
    for name in PUBLIC_MODELS:
        is_needed = name.partition("/")[2] in text
        if is_needed and not try_to_load_from_cache(name, "model.safetensors"):
            pytest.skip(f"{name} is not in the hub's cache")


@pytest.mark.parametrize("page", PAGES)
def test_the_python_examples(page, tmp_path, monkeypatch, capsys):
    if page in RUN_ELSEWHERE:
        assert f'code_blocks("{page}"' in (PACKAGE / "tests" / RUN_ELSEWHERE[page]).read_text()
        return
    skip_without_weights(code := "\n".join(code_blocks(page, "python")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_IN_THIS_PROCESS", {})
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    exec(code, names := {})
    assert names["found"]["model"]
    if shown := "".join(code_blocks(page, "text")):
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("steps", [1, pytest.param(None, marks=pytest.mark.cluster)])
def test_a_shortcut_is_found_and_cured_as_its_page_says(workspace, steps):
    """The sentences that the page shows must be printed. Their figures vary with the CPU."""
    skip_without_weights((PACKAGE / "examples/leaves.py").read_text())
    (workspace.root / "examples").symlink_to(PACKAGE / "examples")
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    for block in code_blocks("shortcuts.md", "console")[:steps]:
        output = command(workspace.root, "sh", "-c", typed(block), env=offline)
        for sentence in re.findall(r"^[A-Z].*\.$", block, flags=re.MULTILINE):
            assert sentence in output
    assert "answers into `blighted`" in (workspace.root / "before/summary.md").read_text()
