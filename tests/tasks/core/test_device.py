import os

import pytest
import torch

from sdc.tasks.core import device
from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.errors import InputError
from sdc.tasks.stages.capacity import local_machine, needs_ray
from support import Notes


@pytest.fixture(autouse=True)
def old_driver(monkeypatch):
    """PyTorch counts the GPU through NVML, and fails at the first tensor."""

    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). See")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(os.environ["CUDA_VISIBLE_DEVICES"]))
    monkeypatch.setattr(torch, "ones", refuse)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    device.gpu_fault.cache_clear()
    yield
    device.gpu_fault.cache_clear()


def test_work_goes_to_the_cpu_and_the_remedy_is_given_once():
    assert local_machine(ComputeSettings()).device == device.best_device().type == "cpu"
    assert not needs_ray(ComputeSettings())
    display = Notes()
    for wanted in (False, None, None):
        device.check_gpu(wanted, display)
    [note] = display.notes
    assert "too old (found version 12040)). This one needs driver R580 or later. Update" in note


def test_a_gpu_that_is_asked_for_is_not_replaced():
    with pytest.raises(InputError, match=r"compute\.gpu: PyTorch .* cannot use the GPU"):
        device.check_gpu(True, Notes())
