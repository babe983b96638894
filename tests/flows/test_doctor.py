import os
import sys

import pytest
import torch

from sdc.tasks.doctor import agreement, large_model
from sdc.tasks.doctor.samples import POINTS, SAMPLES
from sdc.tasks.doctor.tiny_models import TINY_AUDITS, TINY_WRITERS
from sdc.tasks.studies import BUILT_IN
from support import CPU, command

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
# What a machine with only PyTorch's usual companions lacks.
ABSENT = """ray dvc prefect webdataset pydantic ruamel platformdirs tenacity pylatexenc dotenv s3fs
fastapi uvicorn tensorboardX captum pycocotools pycocoevalcap ijson spacy
soundfile praatio sentencex"""


def test_it_needs_no_workspace_and_no_gpu(tmp_path):
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    said = command(tmp_path, "sdc", "doctor", env=env)
    assert all(x in said for x in (torch.__version__.partition("+")[0], "the CPU", "GB free"))
    assert "has no GPU" in command(tmp_path, "sdc", "doctor", "--gpu", env=env, status=1)
    assert not any(tmp_path.iterdir())


def test_every_check_runs_with_few_libraries(tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT.split()}))
import torch
from sdc.flows import cli, doctor, terminal
sys.exit(len(doctor.try_device(torch.device("cpu"), terminal.Terminal())))
"""
    said = command(tmp_path, sys.executable, "-c", program)
    variants = sum(len(x.variants) for x in SAMPLES.values())
    assert said.count("\nok ") == variants + len(TINY_AUDITS) + len(TINY_WRITERS) + 1 + 3
    assert "not tried" not in said
    assert {x.study for x in SAMPLES.values()} == {*BUILT_IN}


def test_a_device_that_computes_otherwise_fails(tmp_path, monkeypatch):
    def with_fault(runs, shards, device, opened=agreement.open_trainer):
        trainer = opened(runs, shards, CPU)
        if device != CPU:
            trainer.learners[0].task._std *= 2
        return trainer

    monkeypatch.setattr(agreement, "open_trainer", with_fault)
    run = POINTS.runs(shards := POINTS.write(tmp_path / "shards"))[0]
    figures = agreement.check_run(run, shards, torch.device("meta"))
    assert {"attention", "gradient"} <= {x.name for x in figures if not x.passes}


@pytest.mark.parametrize(("noise", "passes"), [(1e-5, True), (0.1, False)])
@pytest.mark.parametrize(
    ("check", "case", "loader"),
    [("check_audit", "rerank", "load_model"), ("check_citations", "causal", "load_generator")],
)
def test_audits_and_citations_allow_rounding_and_no_more(
    monkeypatch, check, case, loader, noise, passes
):
    def with_noise(module, device, *given, load=getattr(agreement, loader), **options):  # noqa: B008
        for weights in module.parameters() if device != CPU else ():
            weights.data *= 1 + noise * torch.randn_like(weights)
        return load(module, CPU, *given, **options)

    monkeypatch.setattr(agreement, loader, with_noise)
    figures = [*getattr(agreement, check)(case, torch.device("meta"))]
    assert len(figures) >= 3
    assert {x.passes for x in figures} == {passes}


def test_the_large_model_is_left_out_of_a_card_without_room(monkeypatch):
    monkeypatch.setattr("sdc.tasks.audit.placement.free_memory", lambda _: 16e9)
    assert "needs 23.2 GB in bfloat16" in large_model.why_not(large_model.LLAMA_7B, CPU)
    monkeypatch.setattr("sdc.tasks.audit.placement.free_memory", lambda _: 24e9)
    assert large_model.why_not(large_model.LLAMA_7B, CPU) is None


def test_the_large_model_fails_if_its_attention_is_misread(monkeypatch):
    monkeypatch.setattr(large_model, "_last_row", lambda _, tokens: torch.ones(tokens.size(1)))
    figures = large_model.check_large_model(large_model.TINY_LLAMA, CPU)
    assert [x.name for x in figures if not x.passes] == ["attention"]


@needs_cuda
def test_the_gpu_agrees_and_no_step_waits_for_it(tmp_path):
    assert "The GPU agrees with the CPU" in command(tmp_path, "sdc", "doctor", "--gpu")
