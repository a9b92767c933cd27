"""The operators attention, attention_backward and merge_attention, dense or under a layout."""

from typing import Any

import torch

from .. import _core, _gradients
from .._devices import name_of
from .._layout import find_layout
from ._arguments import (
    can_serve,
    detour,
    flag,
    integer,
    number,
    optional_number,
    serve,
    wants_gradient,
)
from ._batching import MAX_RANK, as_batch_axis, as_part_of_z, padded
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import broadcast, gradient, require_axes, result

TABLES = "key_lengths", "page_table", "query_starts", "key_starts"
INPUT_NAMES = "q", "k", "v", "mask", "sinks", *TABLES
INPUT_COUNT = len(INPUT_NAMES)
INPUTS = "Tensor q, Tensor k, Tensor v, " + ", ".join(f"Tensor? {x}" for x in INPUT_NAMES[3:])
OPTIONS = (
    "str? device, str? layout, float? scale, bool is_causal, SymInt query_offset, "
    "SymInt? window_left, SymInt? window_right, float softcap"
)


def c_options(call: Call) -> tuple[Any, ...]:
    place, window = (call.device, find_layout(call.layout)), (call.window_left, call.window_right)
    return *place, call.scale, call.is_causal, call.query_offset, window, call.softcap


def read_options(
    device: Any, layout: Any, scale: Any, is_causal: Any, offset: Any, window: Any, softcap: Any
) -> tuple[object, ...]:
    if window is not None and not (isinstance(window, (tuple, list)) and len(window) == 2):
        raise TypeError(f"window is {window!r}; it must be a pair (left, right)")
    left, right = (None, None) if window is None else window
    return (
        name_of(device),
        None if layout is None else layout.name,
        optional_number(scale, "scale"),
        flag(is_causal, "is_causal"),
        integer(offset, "query_offset"),
        None if left is None else integer(left, "window's left side"),
        None if right is None else integer(right, "window's right side"),
        number(softcap, "softcap"),
    )


def compute(call: Call) -> Any:
    arguments: Any = *call[:INPUT_COUNT], call.out, True, *c_options(call)
    return _core.attention(*arguments)


def shape_attention(call: Call) -> Any:
    q, k, v = call.q, call.k, call.v
    require_axes(4, 4, q=q, k=k, v=v)
    keys = (k, v) if call.page_table is None else (call.page_table,)
    is_packed = call.query_starts is not None
    batch = (1,) if is_packed else broadcast(*(x.shape[:1] for x in (q, *keys)))
    out = result(call.out, q, (*batch, *q.shape[1:3], v.shape[3]))
    return out, out.new_empty(out.shape[:-1], dtype=torch.float32)


def batch_attention(op: Operator, call: Call, varying: set[str]) -> Any:
    if call.page_table is not None or call.query_starts is not None:
        return None
    if call.mask is not None:
        call = call._replace(mask=padded(call.mask, 5))
    ranks = dict.fromkeys(("q", "k", "v", "mask", "out", "d_out"), 4)
    return as_part_of_z(op, call, varying, **ranks, lse=3, d_lse=3, key_lengths=1)


def differentiate(
    call: Call, needs: Needs, out: Any, lse: Any, d_out: Any, d_lse: Any
) -> Gradients:
    if d_out is None:
        d_out = out.new_zeros(()).expand(out.shape)
    found: Gradients = {}
    wanted = [name in needs for name in "qkv"]
    if any(wanted):
        inputs, options = call[:INPUT_COUNT], call[INPUT_COUNT + 1 :]
        gradients = BACKWARD(*inputs, out, lse, d_out, d_lse, *options, *wanted)
        found.update(zip("qkv", gradients, strict=True))
    if "sinks" in needs:
        # A sink is a key whose value is 0.
        d_weight = (0 if d_lse is None else d_lse) - (d_out.float() * out).sum(-1)
        terms = (call.sinks.float()[:, None] - lse).exp() * d_weight
        found["sinks"] = terms.masked_fill(lse.isneginf(), 0).sum((0, 2)).to(call.sinks.dtype)
    return found


ATTENTION = Operator(
    "attention",
    f"{INPUTS}, Tensor? out",
    OPTIONS,
    "(Tensor, Tensor)",
    kernel=compute,
    shape=shape_attention,
    batching=batch_attention,
    outputs=("out",),
    tables=TABLES,
    casts=("q", "k", "v"),
    differentiable=("q", "k", "v", "sinks"),
    backward=differentiate,
    saves=lambda needs: INPUT_NAMES,
    saves_results=True,
)


@detour
def attention(*arguments: Any) -> Any:
    operands, (return_lse, *options) = arguments[: INPUT_COUNT + 1], arguments[INPUT_COUNT + 1 :]
    if not can_serve(ATTENTION, *operands):
        return None
    is_paged = operands[INPUT_NAMES.index("page_table")] is not None
    if is_paged and any(wants_gradient(x) for x in operands):
        raise ValueError("there is no gradient through a page_table; call under torch.no_grad()")
    returns_lse = flag(return_lse, "return_lse")
    pair = serve(ATTENTION, operands, *read_options(*options))
    return pair if returns_lse else pair[0]


def compute_backward(call: Call) -> Any:
    operands = call[: len(BACKWARD.tensor_names)]
    needs = call.needs_q, call.needs_k, call.needs_v
    return _gradients.attention_backward(*operands, *c_options(call), needs)


def shape_gradients(call: Call) -> Any:
    pairs = (call.q, call.needs_q), (call.k, call.needs_k), (call.v, call.needs_v)
    return tuple(gradient(None, x, is_needed) for x, is_needed in pairs)


BACKWARD: Operator = Operator(
    "attention_backward",
    f"{INPUTS}, Tensor out, Tensor lse, Tensor d_out, Tensor? d_lse",
    f"{OPTIONS}, bool needs_q, bool needs_k, bool needs_v",
    "(Tensor, Tensor, Tensor)",
    kernel=compute_backward,
    shape=shape_gradients,
    batching=batch_attention,
    tables=TABLES,
    casts=("q", "k", "v", "d_out"),
)


@detour
def attention_backward(*arguments: Any) -> Any:
    count = len(BACKWARD.tensor_names)
    operands, (*options, (needs_q, needs_k, needs_v)) = arguments[:count], arguments[count:]
    if not can_serve(BACKWARD, *operands):
        return None
    needs = bool(needs_q), bool(needs_k), bool(needs_v)
    return serve(BACKWARD, operands, *read_options(*options), *needs)


def shape_merged(call: Call) -> Any:
    a, b = call.out_a, call.out_b
    require_axes(2, MAX_RANK, out_a=a, out_b=b)
    rows = *broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2]
    out = a.new_empty((*rows, a.shape[-1]), dtype=torch.promote_types(a.dtype, b.dtype))
    return out, a.new_empty(rows, dtype=torch.float32)


def differentiate_merge(call: Call, needs: Needs, d_out: Any, d_lse: Any) -> Gradients:
    """A side whose lse is -inf has no share, whatever its out holds."""
    has_a, has_b = ~call.lse_a.isneginf(), ~call.lse_b.isneginf()
    gap = (call.lse_a - call.lse_b).where(has_a | has_b, 0)
    share_a, share_b = gap.sigmoid() * has_a, (-gap).sigmoid() * has_b
    d_out = call.out_a.new_zeros(call.out_a.shape[-1]) if d_out is None else d_out
    found = {"out_a": share_a[..., None] * d_out, "out_b": share_b[..., None] * d_out}
    if "lse_a" in needs or "lse_b" in needs:
        apart = (call.out_a.float() - call.out_b).where((has_a & has_b)[..., None], 0)
        d_gap = share_a * share_b * (d_out * apart).sum(-1)
        d_lse = 0 if d_lse is None else d_lse
        found |= {"lse_a": share_a * d_lse + d_gap, "lse_b": share_b * d_lse - d_gap}
    inputs = {name: getattr(call, name) for name in needs}
    return {name: found[name].sum_to_size(x.shape).to(x.dtype) for name, x in inputs.items()}


SIDES = "out_a", "lse_a", "out_b", "lse_b"
MERGE = Operator(
    "merge_attention",
    ", ".join(f"Tensor {name}" for name in SIDES),
    "str? device",
    "(Tensor, Tensor)",
    kernel=lambda call: _core.merge_attention(*call),
    shape=shape_merged,
    batching=lambda op, call, _: as_batch_axis(op, call, 2, lse_a=1, lse_b=1),
    differentiable=SIDES,
    backward=differentiate_merge,
    saves=lambda needs: SIDES,
)


@detour
def merge_attention(*arguments: Any) -> Any:
    *operands, device = arguments
    return serve(MERGE, operands, name_of(device)) if can_serve(MERGE, *operands) else None
