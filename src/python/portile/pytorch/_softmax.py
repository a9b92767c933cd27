"""The operators softmax and softmax_backward, dense or under a layout."""

from typing import Any

import torch

from .. import _core, _gradients
from .._devices import name_of
from .._layout import find_layout
from .._types import Masking
from ._arguments import can_serve, detour, flag, integer, number, serve, wants_gradient
from ._batching import as_batch_axis, as_part_of_z, padded
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import gradient, like, result

OPTIONS = (
    "str? device, str? layout, float scale, bool is_causal, SymInt query_offset, "
    "bool zero_masked_rows"
)


def c_options(call: Call, scale: object) -> tuple[Any, Any, Any, Masking]:
    masking = call.is_causal, call.query_offset, call.zero_masked_rows
    return call.device, find_layout(call.layout), scale, masking


def read_options(device: Any, layout: Any, scale: Any, masking: Any) -> tuple[object, ...]:
    return (
        name_of(device),
        None if layout is None else layout.name,
        number(scale, "scale"),
        flag(masking[0], "is_causal"),
        integer(masking[1], "query_offset"),
        flag(masking[2], "zero_masked_rows"),
    )


def compute(call: Call) -> Any:
    scale = call.scale if call.scale_tensor is None else call.scale_tensor
    return _core.softmax(call.a, call.rel_logits, call.out, *c_options(call, scale))


def batch_rows(op: Operator, call: Call, varying: set[str]) -> Any:
    if getattr(call, "scale_tensor", None) is not None:
        return None
    if call.rel_logits is not None:
        # Its gradient keeps its shape, so the backward call can't have it padded.
        rank = call[0].ndim
        if op is BACKWARD and call.rel_logits.ndim != rank:
            return None
        call = call._replace(rel_logits=padded(call.rel_logits, rank))
    if call.layout is not None:
        return as_part_of_z(op, call, varying, **dict.fromkeys(op.tensor_names, 4))
    has_positions = call.is_causal or call.rel_logits is not None
    return as_batch_axis(op, call, 2 if has_positions else 1)


def differentiate(call: Call, needs: Needs, out: Any, d_out: Any) -> Gradients:
    rel_logits = call.rel_logits if "rel_logits" in needs else None
    options = call[len(SOFTMAX.tensor_names) :]
    if call.scale_tensor is None:
        d_a, d_rel_logits = BACKWARD(out, d_out, rel_logits, None, *options)
        return {"a": d_a, "rel_logits": d_rel_logits}

    scale, wide = call.scale_tensor, out.new_zeros((), dtype=torch.float32).expand(out.shape)
    options = call._replace(scale=1.0)[len(SOFTMAX.tensor_names) :]
    d_logits, d_rel_logits = BACKWARD(out, d_out, rel_logits, wide, *options)
    found = {"a": (d_logits * scale.reshape(())).to(out.dtype), "rel_logits": d_rel_logits}
    if "scale_tensor" in needs:
        # A masked entry may hold anything, such as -inf.
        d_scale = (d_logits * call.a).masked_fill(d_logits == 0, 0).sum()
        found["scale_tensor"] = d_scale.to(scale.dtype).reshape(scale.shape)
    return found


def saves(needs: Needs) -> list[str]:
    saved = ["scale_tensor", "a"] if "scale_tensor" in needs else ["scale_tensor"]
    return [*saved, "rel_logits"] if "rel_logits" in needs else saved


# A tensor, which may want a gradient, takes the place of `scale` if it is given.
SOFTMAX = Operator(
    "softmax",
    "Tensor a, Tensor? rel_logits, Tensor? scale_tensor, Tensor? out",
    OPTIONS,
    "Tensor",
    kernel=compute,
    shape=lambda call: result(call.out, call.a, call.a.shape),
    batching=batch_rows,
    outputs=("out",),
    differentiable=("a", "rel_logits", "scale_tensor"),
    backward=differentiate,
    saves=saves,
    saves_results=True,
)


@detour
def softmax(
    a: Any, rel_logits: Any, out: Any, device: Any, layout: Any, scale: Any, masking: Any
) -> Any:
    is_operand = isinstance(scale, torch.Tensor) and (
        isinstance(a, torch.Tensor) or wants_gradient(scale)
    )
    if not can_serve(SOFTMAX, a, rel_logits, scale if is_operand else None, out):
        return None
    # The copy is what the backward pass reads, so the caller may change its own.
    operands = a, rel_logits, scale.to("cpu", copy=True) if is_operand else None, out
    options = read_options(device, layout, 1 if is_operand else scale, masking)
    return serve(SOFTMAX, operands, *options)


def compute_backward(call: Call) -> Any:
    operands = call.out, call.d_out, call.d_a, call.rel_logits
    found = _gradients.softmax_backward(*operands, *c_options(call, call.scale))
    return (found, None) if call.rel_logits is None else found


BACKWARD = Operator(
    "softmax_backward",
    "Tensor out, Tensor d_out, Tensor? rel_logits, Tensor? d_a",
    OPTIONS,
    "(Tensor, Tensor)",
    kernel=compute_backward,
    shape=lambda call: (gradient(call.d_a, call.out, True), like(call.rel_logits)),
    batching=batch_rows,
    outputs=("d_a",),
)


@detour
def softmax_backward(out: Any, d_out: Any, d_a: Any, rel_logits: Any, *options: Any) -> Any:
    operands = out, d_out, rel_logits, d_a
    if not can_serve(BACKWARD, *operands):
        return None
    pair = serve(BACKWARD, operands, *read_options(*options))
    return pair[0] if rel_logits is None else pair
