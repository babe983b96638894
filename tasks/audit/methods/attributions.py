"""The maps that need no attention, and so serve any model that gives an answer."""

import torch
from torch import Tensor

from ..features import Features
from .attention import by_token
from .call import MapCall
from .registry import Need, register_map

STEPS = 32  # of integrated gradients


@register_map("grad-cam", needs=[Need.ANSWER, Need.GRID], is_default=lambda x: Need.ATTENTION in x)
def grad_cam(call: MapCall) -> Tensor:
    """Each cell's features, weighted by their mean gradient (Selvaraju et al. 2017)."""
    if features := call.batch.features:
        return _cam_of_features(call, features)
    trace = call.attention(with_gradients=True)
    layer, last = trace.layers[-1], trace.calls[-1]
    with torch.no_grad():  # the features are the last attention's values: ∂s/∂V = Aᵀ ∂s/∂(AV)
        slopes = by_token(layer, trace.weights(-1).mT @ trace.gradients[-1])
        slopes = slopes[:, :, layer.segments[0] >= 0].mean(2, keepdim=True)
        return layer.to_segments((by_token(layer, last.values) * slopes).sum((1, 3)).relu())


@register_map("input-x-gradient", needs=[Need.ANSWER, Need.GRADIENTS])
def input_times_gradient(call: MapCall) -> Tensor:
    """The size of each input times the score's gradient by it (Shrikumar et al. 2016)."""
    inputs = call.inputs.requires_grad_()
    (gradient,) = torch.autograd.grad(call.score(inputs).sum(), inputs)
    return (inputs * gradient).abs()


@register_map(
    "integrated-gradients",
    needs=[Need.ANSWER, Need.GRADIENTS],
    is_default=lambda x: Need.ATTENTION in x and Need.GRID in x,
)
def integrated_gradients(call: MapCall) -> Tensor:
    """The gradient, summed on the way from a blank input to this one (Sundararajan et al. 2017)."""
    from captum.attr import IntegratedGradients

    return IntegratedGradients(call.score).attribute(
        call.inputs, call.baseline, n_steps=STEPS, internal_batch_size=call.copies_at_once
    )


@register_map(
    "occlusion",
    needs=[Need.ANSWER],
    is_default=lambda x: {Need.ATTENTION, Need.GRID, Need.GRADIENTS} <= {*x},
)
def occlusion(call: MapCall) -> Tensor:
    """How far the score falls when each segment in turn is taken out (Zeiler and Fergus 2014)."""
    segments = torch.arange(-1, call.segments, device=call.inputs.device)  # first, none of them
    parts = (x[:, None] == segments[1:] for x in segments.split(call.copies_at_once))
    scores = torch.cat([call.score_without(x) for x in parts])
    return (scores[0] - scores[1:])[None]


def _cam_of_features(call: MapCall, features: Features) -> Tensor:
    kept = []

    def keep(_: object, __: object, output: Tensor) -> Tensor:
        kept.append(output.detach().requires_grad_())
        return kept[0].clone()  # the next module may work in place

    with call.model.get_submodule(features.layer).register_forward_hook(keep):
        [slopes] = torch.autograd.grad(call.score(call.inputs).sum(), kept)
    cam = (features.cells(kept[0]) * features.cells(slopes).mean(1, keepdim=True)).sum(2).relu()
    return cam.unflatten(1, features.grid)
