"""Each case has a process of its own, since PyTorch cannot undo these settings."""

import sys

import pytest

from support import command

PROGRAM = """
import torch
from torch import backends
from sdc.tasks.core.device import in_full_precision

def settings():
    kinds = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    return [x.fp32_precision for x in kinds]

x = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
exact = x.double() @ x.double()
{turn_on}
before = settings()
assert before[0] == "tf32"
with in_full_precision():
    assert settings()[:3] == ["ieee"] * 3
    assert (x @ x - exact).abs().max() < 1e-3  # TF32 would be off by 0.02
assert settings() == before
{turn_off}
assert settings()[0] == "ieee"
"""
WAYS = {
    "as transformers does": ("backends.fp32_precision = {!r}", "tf32", "ieee"),
    "by the older API": ("torch.set_float32_matmul_precision({!r})", "high", "highest"),
    "with bfloat16 on the CPU": ("torch.set_float32_matmul_precision({!r})", "medium", "highest"),
}


@pytest.mark.parametrize("way", WAYS)
def test_tf32_is_off_inside_the_guard_and_as_it_was_afterwards(tmp_path, way):
    line, on, off = WAYS[way]
    program = PROGRAM.format(turn_on=line.format(on), turn_off=line.format(off))
    command(tmp_path, sys.executable, "-c", program)
