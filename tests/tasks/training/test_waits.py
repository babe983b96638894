"""No training step makes the host wait for a GPU. The meta device stands in for one.

A meta tensor has no values, so whatever would read one back raises by itself. The guards here
catch the rest: copies to the device, and kernels that read a value only on CUDA.
"""

import importlib
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sdc.tasks.doctor.agreement import open_trainer
from sdc.tasks.doctor.samples import SAMPLES
from sdc.tasks.training import learner
from sdc.tasks.training.collate import send

META = torch.device("meta")
aten = torch.ops.aten
# These read a value on CUDA, at least in their backward pass, and take another path on meta.
READING = {aten.prod, aten.cumprod, aten.masked_scatter, aten._linalg_check_errors, aten.histc}
PUTTING = {aten.index_put, aten.index_put_, aten._index_put_impl_}


class Waits(AssertionError):
    pass


def is_there(value):
    return torch.is_tensor(value) and value.is_meta


class NoTensorsFromPython(TorchFunctionMode):
    """PyTorch makes these on the host and copies them over, unseen by a dispatch mode."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, result = function.__name__, function(*args, **(kwargs or {}))
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            if is_there(result) and not is_there(args[name == "new_tensor"]):
                raise Waits(f"{name} copies to the device")
        elif name in ("__getitem__", "__setitem__") and is_there(args[0]):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            if any(isinstance(x, list | tuple | range | np.ndarray) for x in indices):
                raise Waits("a sequence is copied to the device, to serve as an index")
            if name == "__setitem__" and any(map(is_there, indices)) and not is_there(args[2]):
                raise Waits("a number is copied to the device, to be put at an index")
        return result


class NoHiddenCopies(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, function.overloadpacket
        result = function(*args, **kwargs)
        tensors = [x for x in tree_leaves([args, kwargs, result]) if torch.is_tensor(x)]
        if not any(map(is_there, tensors)):
            return result
        if kind in (aten._to_copy, aten.copy_):
            waits = not all(map(is_there, tensors)) and not kwargs.get("non_blocking")
        else:  # a kernel takes a single number from the host as an argument
            waits = any(x.dim() and not is_there(x) for x in tensors)
        has_mask = kind in PUTTING and any(is_there(x) and x.dtype == torch.bool for x in args[1])
        if waits or has_mask or kind in READING:
            raise Waits(function)
        return result


@contextmanager
def never_waiting():
    with NoTensorsFromPython(), NoHiddenCopies():
        yield


WAITING = {
    "a list as an index": lambda x: x[:, [1, 0]],
    "a tuple as an index": lambda x: x[:, (1, 0)],
    "an array as an index": lambda x: x[np.array([1, 0])],
    "an index on the host": lambda x: x[torch.arange(2)],
    "a mask as an index": lambda x: x[x > 0],
    "putting at a list": lambda x: x.__setitem__([0], x[0] + 1),
    "putting at a mask": lambda x: x.__setitem__(x[:, 0] > 0, x[0] + 1),
    "putting a number": lambda x: x.__setitem__(x.argmax(0), 1.0),
    "tensor": lambda x: torch.tensor([1.0], device=x.device),
    "new_tensor": lambda x: x.new_tensor([1.0]),
    "a copy": lambda x: torch.ones(2).to(x),
    "a copy of one number": lambda x: torch.ones(()).to(x),
    "a copy in place": lambda x: x.copy_(torch.ones(2, 2)),
    "a branch": lambda x: bool(x.any()),
    "nonzero": lambda x: x.nonzero(),
    "a product": lambda x: x.prod(),
    "an inverse": torch.linalg.inv,
}


@pytest.mark.parametrize("way", WAITING)
def test_the_guards_catch(way):
    WAITING[way](torch.eye(2))
    with pytest.raises((Waits, RuntimeError)), never_waiting():
        WAITING[way](torch.empty(2, 2, device=META))


def test_the_guards_allow_what_does_not_wait():
    x = torch.empty(2, 2, device=META)
    with never_waiting():
        assert (x[send(np.arange(2), META), None, :1] * torch.tensor(2.0)).is_meta


def every_variant(name):
    """A mechanism is tried in one model, since the models share them."""
    settings = importlib.import_module(f"sdc.tasks.studies.{SAMPLES[name].study}.settings")
    if name in ("points", "images"):
        return [
            f"{x}-{n}" for x in settings.METHODS for n in ((0, 2) if name == "points" else (4,))
        ]
    if name == "captioning":
        return [*settings.METHODS, f"SM{settings.CLOSED}"]
    if name == "vqa":
        prefixed = (f"{x}-GCN-aligned" for x in settings.MECHANISMS)
        return [*settings.MODELS, *settings.CONTROLS, *prefixed]
    return getattr(settings, "VARIANTS", settings.Train.METHODS)


OPTIONS = {"change": {"flip": True, "attention_loss": "cosine", "attention_target": "best-patch"}}


@pytest.mark.parametrize("name", SAMPLES)
def test_no_step_of_any_variant_waits_for_the_device(tmp_path, monkeypatch, name):
    monkeypatch.setattr(learner, "starting_model", lambda task, _, on: task.build_model().to(on))
    shards = (sample := SAMPLES[name]).write(tmp_path / name)
    runs = sample.runs(shards, variants=tuple(every_variant(name)), optimiser="sgd", clip=1.0)
    for run in runs + (sample.runs(shards, **OPTIONS[name]) if name in OPTIONS else []):
        trainer = open_trainer([run], shards, META)
        [own], step = trainer.learners, next(trainer.feed.batches([0], epoch=0))
        for phase in range(len(own.task.phase_starts) + 1):
            with never_waiting():
                gradients = trainer.gradients([own], step, phase)
                if run.settings.optimiser == "sgd":  # fused Adam has no kernel for meta
                    own.update(gradients[0, :-1], 0)
            assert gradients.is_meta
            assert gradients.shape == (1, len(own.weights) + 1)
