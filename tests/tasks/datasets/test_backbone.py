from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.torch import save_file

from sdc.tasks.core.settings import SettingError
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.datasets import backbone
from sdc.tasks.datasets.backbone import Backbone
from sdc.tasks.datasets.shard_writer import ShardJob
from support import Notes, random_pictures


@pytest.fixture
def job(tmp_path):
    workspace = Workspace(tmp_path)
    return ShardJob(
        path=tmp_path, writer=None, workspace=workspace, display=Notes(), may_use_gpu=False
    )


def test_a_file_of_weights_gives_timms_own_features(job):
    torch.manual_seed(5)
    network, pictures = timm.create_model("resnet10t").eval(), random_pictures(2, 0, (64, 64, 3))
    save_file(network.state_dict(), job.path / "own.safetensors")
    pixels = (pictures / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = network.forward_features(torch.tensor(pixels).float().permute(0, 3, 1, 2)).detach()
    found = Backbone("resnet10t", "own.safetensors", 64, None, job)(pictures)
    np.testing.assert_allclose(found, expected.permute(0, 2, 3, 1), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "stride", "shape"),
    [
        ("timm/resnet10t.c3_in1k", 16, (4, 4, 256)),
        ("vit_tiny_patch16_224", None, (4, 4, 192)),
        ("swin_tiny_patch4_window7_224", 16, (4, 4, 384)),
    ],
)
def test_any_kind_of_backbone_gives_a_grid(job, name, stride, shape):
    assert Backbone(name, "random", 64, stride, job).shape == shape


def test_clip_comes_from_open_clips_file(monkeypatch):
    def download(repository, file):
        if file != "open_clip_model.safetensors":
            raise RemoteEntryNotFoundError("404", response=Mock())
        return f"{repository}/{file}"

    monkeypatch.setattr(backbone, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(backbone, "hf_hub_download", download)
    found = backbone._fetch("vit_base_patch16_clip_quickgelu_224.openai")
    assert found == "timm/vit_base_patch16_clip_224.openai/open_clip_model.safetensors"


def test_each_picture_passes_through_once(job):
    pictures, sizes = random_pictures(3, 0, (32, 32, 3)), []
    first = Backbone("resnet10t", "random", 32, None, job)(pictures[:2])
    again = Backbone("resnet10t", "random", 32, None, job)
    again.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    np.testing.assert_array_equal(again(pictures)[:2], first)
    next(again.folder.rglob("*.npy")).write_bytes(b"damaged")
    again(pictures)
    assert sizes == [1, 1]
    assert Backbone("resnet10t", "random", 32, 16, job).folder != again.folder


@pytest.mark.parametrize(
    ("name", "weights", "stride", "message"),
    [
        ("resnet18x", "random", None, "Did you mean 'resnet18"),
        ("resnet10t", "random", 12, r"strides \[2, 4, 8, 16, 32\], not 12"),
        ("resnet10t", "pickled.pth", None, "no safetensors file"),
        ("resnet10t", "other.safetensors", None, "with other.safetensors weights"),
    ],
)
def test_faults_are_named(job, name, weights, stride, message):
    torch.save({"a": torch.ones(1)}, job.path / "pickled.pth")
    save_file({"a": torch.ones(1)}, job.path / "other.safetensors")
    with pytest.raises(SettingError, match=message):
        Backbone(name, weights, 32, stride, job)
