"""The operators add and mul, their forms with a number, and copy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .._devices import name_of
from ._arguments import can_serve, detour, number, serve
from ._batching import as_batch_axis
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import broadcast, result

NUMBERS = int, float, torch.SymInt, torch.SymFloat, np.integer, np.floating


def wider_dtype(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    return torch.promote_types(tensors[0].dtype, tensors[1].dtype)


def on_tensors(name: str, kernel: Callable[..., Any], **rules: Any) -> Operator:
    return Operator(
        name,
        "Tensor a, Tensor b, Tensor? out",
        "str? device",
        "Tensor",
        kernel=lambda call: kernel(*call),
        shape=lambda call: result(call.out, call.a, broadcast(call.a.shape, call.b.shape)),
        batching=lambda op, call, _: as_batch_axis(op, call, 0),
        outputs=("out",),
        casts=("a", "b"),
        cast_to=wider_dtype,
        differentiable=("a", "b"),
        **rules,
    )


def with_number(name: str, kernel: Callable[..., Any], d_a: Callable[[Call, Any], Any]) -> Operator:
    return Operator(
        name,
        "Tensor a, Tensor? out",
        "str? device, float b",
        "Tensor",
        kernel=lambda call: kernel(call.a, call.b, call.out, call.device),
        shape=lambda call: result(call.out, call.a, call.a.shape),
        batching=lambda op, call, _: as_batch_axis(op, call, 0),
        outputs=("out",),
        differentiable=("a",),
        backward=lambda call, needs, d_out: {"a": d_a(call, d_out)},
    )


def differentiate_sum(call: Call, needs: Needs, d_out: Any) -> Gradients:
    return {name: d_out.sum_to_size(getattr(call, name).shape) for name in needs}


def differentiate_product(call: Call, needs: Needs, d_out: Any) -> Gradients:
    def through(own: Any, other: Any) -> Any:
        if own.shape == d_out.shape:
            return MUL(d_out, other, None, call.device)
        # In float32, so that the sum is rounded once.
        terms = MUL(d_out.float(), other.float(), None, call.device)
        return terms.sum_to_size(own.shape).to(own.dtype)

    return {name: through(getattr(call, name), getattr(call, other_than(name))) for name in needs}


def other_than(name: str) -> str:
    return "b" if name == "a" else "a"


ADD = on_tensors("add", _core.add, backward=differentiate_sum)
MUL: Operator = on_tensors(
    "mul",
    _core.mul,
    backward=differentiate_product,
    saves=lambda needs: [other_than(name) for name in needs if name != "out"],
)
ADD_NUMBER = with_number("add_number", _core.add, lambda call, d_out: d_out)
MUL_NUMBER: Operator = with_number(
    "mul_number", _core.mul, lambda call, d_out: MUL_NUMBER(d_out, None, call.device, call.b)
)


def serve_either(op: Operator, number_op: Operator, a: Any, b: Any, out: Any, device: Any) -> Any:
    if isinstance(a, NUMBERS):
        a, b = b, a
    if not isinstance(b, NUMBERS):
        return serve(op, (a, b, out), name_of(device)) if can_serve(op, a, b, out) else None
    if not can_serve(number_op, a, out):
        return None
    return serve(number_op, (a, out), name_of(device), number(b, "b"))


@detour
def add(*arguments: Any) -> Any:
    return serve_either(ADD, ADD_NUMBER, *arguments)


@detour
def mul(*arguments: Any) -> Any:
    return serve_either(MUL, MUL_NUMBER, *arguments)


COPY: Operator = Operator(
    "copy",
    "Tensor x",
    "str? device, ScalarType dtype",
    "Tensor",
    kernel=lambda call: _core.copy(call.x, None, call.device, call.dtype),
    shape=lambda call: result(None, call.x, call.x.shape, call.dtype),
    batching=lambda op, call, _: as_batch_axis(op, call, 0),
    differentiable=("x",),
    backward=lambda call, needs, d_out: {"x": COPY(d_out, call.device, call.x.dtype)},
)
