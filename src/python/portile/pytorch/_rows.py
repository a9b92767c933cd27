"""The operators rms_norm, layer_norm, rotary and take."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import _core
from .._devices import name_of
from ._arguments import can_serve, detour, flag, number, serve
from ._batching import MAX_RANK, as_batch_axis
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import require_axes, result


def shape_like_x(call: Call) -> Any:
    return result(call.out, call.x, call.x.shape)


def batch_rows(op: Operator, call: Call, _: set[str]) -> Any:
    """A sample with no axes is left to be refused, as the batch would become its row."""
    return as_batch_axis(op, call, 0) if call.x.ndim > 1 else None


def differentiate_norm(centres: bool, call: Call, needs: Needs, d_out: Any) -> Gradients:
    """In float64, where no square overflows and a large mean costs no digits."""

    def centred(values: Any) -> Any:
        return values - values.mean(-1, keepdim=True) if centres else values

    x, d_out = centred(call.x.double()), d_out.double()
    scale = (x.square().mean(-1, keepdim=True) + call.eps).rsqrt()
    normed = x * scale
    found = {"bias": d_out}
    if "weight" in needs:
        found["weight"] = d_out * normed
    if "x" in needs:
        d_normed = d_out if call.weight is None else d_out * call.weight
        found["x"] = scale * centred(d_normed - normed * (d_normed * normed).mean(-1, keepdim=True))
    inputs = {name: getattr(call, name) for name in needs}
    return {name: found[name].sum_to_size(own.shape).to(own.dtype) for name, own in inputs.items()}


def define_norm(name: str, kernel: Callable[..., Any], *parameters: str, centres: bool) -> Operator:
    return Operator(
        name,
        ", ".join(["Tensor x", *(f"Tensor? {each}" for each in (*parameters, "out"))]),
        "str? device, float eps",
        "Tensor",
        kernel=lambda call: kernel(*call),
        shape=shape_like_x,
        batching=batch_rows,
        outputs=("out",),
        differentiable=("x", *parameters),
        backward=partial(differentiate_norm, centres),
        saves=lambda needs: ("x", "weight"),
    )


RMS_NORM = define_norm("rms_norm", _core.rms_norm, "weight", centres=False)
LAYER_NORM = define_norm("layer_norm", _core.layer_norm, "weight", "bias", centres=True)


def serve_norm(op: Operator, *arguments: Any) -> Any:
    *operands, device, eps = arguments
    if not can_serve(op, *operands):
        return None
    return serve(op, operands, name_of(device), number(eps, "eps"))


@detour
def rms_norm(*arguments: Any) -> Any:
    return serve_norm(RMS_NORM, *arguments)


@detour
def layer_norm(*arguments: Any) -> Any:
    return serve_norm(LAYER_NORM, *arguments)


def turn_back(call: Call, needs: Needs, d_out: Any) -> Gradients:
    return {"x": ROTARY(*call._replace(x=d_out, sin=-call.sin))}


ROTARY = Operator(
    "rotary",
    "Tensor x, Tensor cos, Tensor sin, Tensor? out",
    "str? device, bool interleaved",
    "Tensor",
    kernel=lambda call: _core.rotary(*call),
    shape=shape_like_x,
    batching=batch_rows,
    outputs=("out",),
    differentiable=("x",),
    backward=turn_back,
    saves=lambda needs: ("cos", "sin"),
)


@detour
def rotary(x: Any, cos: Any, sin: Any, out: Any, device: Any, interleaved: Any) -> Any:
    if not can_serve(ROTARY, x, cos, sin, out):
        return None
    return serve(ROTARY, (x, cos, sin, out), name_of(device), flag(interleaved, "interleaved"))


def shape_taken(call: Call) -> Any:
    require_axes(1, MAX_RANK, table=call.table)
    return result(call.out, call.table, (*call.indices.shape, *call.table.shape[1:]))


def batch_indices(op: Operator, call: Call, varying: set[str]) -> Any:
    if "table" in varying or call.indices.ndim + call.table.ndim - 2 > MAX_RANK:
        return None
    return op(*call._replace(table=call.table[0]))


def add_rows(call: Call, needs: Needs, d_out: Any) -> Gradients:
    """A bad index took no row of the table, so its gradient goes to a spare one."""
    rows, *row_shape = call.table.shape
    indices = call.indices.flatten().long()
    indices = indices.masked_fill((indices < 0) | (indices >= rows), rows)
    terms = d_out.float().reshape(indices.shape[0], *row_shape)
    sums = torch.zeros(rows + 1, *row_shape, dtype=terms.dtype, device=terms.device)
    return {"table": sums.index_add(0, indices, terms)[:rows].to(call.table.dtype)}


TAKE = Operator(
    "take",
    "Tensor table, Tensor indices, Tensor? out",
    "str? device",
    "Tensor",
    kernel=lambda call: _core.take(*call),
    shape=shape_taken,
    batching=batch_indices,
    outputs=("out",),
    tables=("indices",),
    differentiable=("table",),
    backward=add_rows,
    saves=lambda needs: ("indices",),
)


@detour
def take(table: Any, indices: Any, out: Any, device: Any) -> Any:
    if not can_serve(TAKE, table, indices, out):
        return None
    return serve(TAKE, (table, indices, out), name_of(device))
