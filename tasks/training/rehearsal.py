"""Try a plug-in's parts on a few examples, so that a fault is named before anything trains."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...models.shared.contract import AttentionModel, Output
from ..core.errors import InputError
from ..core.plugins import Plugin
from ..core.settings import Value, method_of
from ..datasets.shards import Shards
from .checkpoint import dump_weights
from .feed import in_order
from .own_parts import check_shape
from .runs import Run
from .task import Batch, Task

EXAMPLES = 13  # unlike the usual sizes of other axes, so that a mixed-up axis shows
TOLERANCE = 1e-3


def check_mechanism(plugin: Plugin, variant: str, parameters: Mapping[str, Value]) -> None:
    """It needs no data, so `sdc run` can do this first of all."""
    name = method_of(variant)
    parts = plugin.load()[name]
    # A module may be sized for the experiment's own segments. `rehearse` covers it.
    if parts.mechanism is None or isinstance(parts.mechanism, type):
        return
    scores = torch.randn(EXAMPLES, 5, generator=torch.Generator().manual_seed(0))
    scores = torch.cat([scores, 5 * scores, -scores.abs()])
    valid = torch.ones_like(scores, dtype=torch.bool)
    with plugin.blame(name):
        mechanism: Any = parts.with_values(parameters).mechanism
        _check_attention(mechanism()(scores, valid), valid)


def rehearse(run: Run, plugin: Plugin, shards: Shards) -> None:
    """Take a step of training, then hold the model to the contract."""
    task = run.open_task(shards, torch.device("cpu"))
    batch = task.collate("train", next(in_order(shards, "train", EXAMPLES)))
    torch.manual_seed(run.seed)
    with plugin.blame(run.variant):
        model = task.build_model()
        with torch.no_grad():
            for parameter in model.parameters():  # a layer of zeros would hide an override
                parameter.add_(torch.randn_like(parameter), alpha=0.01)
            _check_contract(model.eval(), task, batch)
        _check_loss(model.train(), task, batch)
        dump_weights(model)


def _check_contract(model: AttentionModel[Any, Any], task: Task, batch: Batch) -> None:
    encoded = model.encode(batch.inputs)
    output = model.decode(encoded)
    _require(isinstance(output, Output), "decode must return an sdc.Output.")
    check_shape("the attention", output.attention, task.judge(batch, output).evidence.shape)
    check_shape("valid", output.valid, output.attention.shape)
    _require(output.valid.dtype == torch.bool, "valid must be a tensor of booleans.")
    _check_attention(output.attention, output.valid, model.may_sum_under_one)

    def logits(attention: Tensor | None) -> Tensor:
        prediction = model.decode(encoded, attention).prediction
        return getattr(prediction, "logits", prediction)  # a change's caption has its words too

    _require(
        torch.allclose(logits(output.attention), logits(None), atol=TOLERANCE),
        "handed its own attention, decode predicts something else.",
    )
    if model.only_blocks:
        return
    ranks = output.valid.cumsum(-1) * output.valid
    first, last = (ranks == 1, (ranks == ranks.amax(-1, keepdim=True)) & output.valid)
    _require(
        not torch.equal(logits(first.float()), logits(last.float())),
        "decode ignores its `attention` argument, which must replace the model's own.",
    )


def _check_loss(model: AttentionModel[Any, Any], task: Task, batch: Batch) -> None:
    loss = task.loss(model, batch, len(task.phase_starts))
    check_shape("the loss, one for each example,", loss, batch.label.shape[:1])
    _require(bool(loss.isfinite().all()), "the loss is not finite.")
    _require(loss.requires_grad, "the loss has no gradient.")
    loss.mean().backward()
    for name, parameter in model.named_parameters():
        finite = parameter.grad is None or bool(parameter.grad.isfinite().all())
        _require(finite, f"the gradient of {name} is not finite.")


def _check_attention(attention: Any, valid: Tensor, may_sum_under_one: bool = False) -> None:
    check_shape("the attention", attention, valid.shape)
    _require(bool(attention.isfinite().all()), "the attention is not finite.")
    _require(attention.min() >= 0, f"the attention has a negative weight, {attention.min():.3g}.")
    sums = (attention * valid).sum(-1)[valid.any(-1)]
    sums = sums.clamp(min=1) if may_sum_under_one else sums
    worst = sums[(sums - 1).abs().argmax()]
    _require(
        abs(worst - 1) <= TOLERANCE,
        f"the weights must sum to 1 over the last axis, but a row sums to {worst:.4g}.",
    )


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)
