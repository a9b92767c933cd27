"""The operators matmul, k_cross_mm and k_cross_mm_backward."""

from collections.abc import Callable
from typing import Any

import torch

from .. import _core, _gradients
from .._devices import name_of
from ._arguments import can_serve, detour, number, precision_name, product_options, serve
from ._batching import MAX_RANK, as_batch_axis, padded, unpadded
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import broadcast, gradient, require_axes, result


def shape_product(call: Call) -> Any:
    a, b = call.a, call.b
    require_axes(1, MAX_RANK, a=a, b=b)
    cols = b.shape[-1:] if b.ndim > 1 else ()
    shape = *broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *cols
    return result(call.out, a, shape, call.out_dtype)


def batch_product(op: Operator, call: Call, _: set[str]) -> Any:
    is_row, is_column = call.a.ndim == 2, call.b.ndim == 2
    if call.out is not None and (is_row or is_column):
        return None
    a, b = call.a[:, None] if is_row else call.a, call.b[..., None] if is_column else call.b
    if (bias := call.bias) is not None:
        bias = bias[..., None] if is_column else bias
        bias = padded(bias, 2).unsqueeze(-2) if is_row else padded(bias, 3)
    product = as_batch_axis(op, call._replace(a=a, b=b, bias=bias), 2)
    if product is not None and is_row:
        product = product.squeeze(-2)
    return product.squeeze(-1) if product is not None and is_column else product


THROUGH_ACTIVATION: dict[str, Callable[[Any, Any], Any]] = {
    "relu": lambda d_out, x: torch.ops.aten.threshold_backward(d_out, x, 0),
    "gelu": lambda d_out, x: torch.ops.aten.gelu_backward(d_out, x),
    "gelu_tanh": lambda d_out, x: torch.ops.aten.gelu_backward(d_out, x, approximate="tanh"),
    # PyTorch's silu_backward has no gradient of its own.
    "silu": lambda d_out, x: d_out * x.sigmoid() * (1 + x * (-x).sigmoid()),
}


def differentiate_product(call: Call, needs: Needs, d_out: Any) -> Gradients:
    def summed_product(like: Any, left: Any, right: Any) -> Any:
        """left @ right, summed to the shape of `like`. All three have the same rank.

        The batch axes along which `like` was broadcast join the inner one, so the sum is rounded
        once and the separate products are never stored.
        """
        row, col = like.ndim - 2, like.ndim - 1
        summed = [axis for axis in range(row) if like.shape[axis] == 1]
        kept = [axis for axis in range(row) if axis not in summed]
        left = left.permute(*kept, row, *summed, col).flatten(len(kept) + 1)
        right = right.permute(*kept, *summed, row, col).flatten(len(kept), -2)
        if left.dtype != right.dtype:
            left, right = left.float(), right.float()
        return MATMUL(*plain._replace(a=left, b=right, out_dtype=like.dtype))

    plain, d_sums = call._replace(bias=None, activation=None), d_out
    if call.activation is not None:
        # Computing its input again spares the forward call a second result.
        sums = MATMUL(*call._replace(activation=None, out_dtype=torch.float32))
        d_sums = THROUGH_ACTIVATION[call.activation](d_out.float(), sums)
        d_out = d_sums.to(d_out.dtype)
    d_bias = None
    if "bias" in needs:
        d_bias = d_sums.float().sum_to_size(call.bias.shape).to(call.bias.dtype)

    a, b = call.a, call.b
    if b.ndim == 1:
        b, d_out = b.unsqueeze(-1), d_out.unsqueeze(-1)
    if a.ndim == 1:
        a, d_out = a.unsqueeze(-2), d_out.unsqueeze(-2)
    a, b = (x[(None,) * (d_out.ndim - x.ndim)] for x in (a, b))
    d_a = summed_product(a, d_out, b.mT).reshape(call.a.shape) if "a" in needs else None
    d_b = summed_product(b, a.mT, d_out).reshape(call.b.shape) if "b" in needs else None
    return {"a": d_a, "b": d_b, "bias": d_bias}


MATMUL = Operator(
    "matmul",
    "Tensor a, Tensor b, Tensor? bias, Tensor? out",
    "str? device, float alpha, float beta, ScalarType? out_dtype, str precision, str? activation",
    "Tensor",
    kernel=lambda call: _core.matmul(*call),
    shape=shape_product,
    batching=batch_product,
    outputs=("out",),
    casts=("a", "b"),
    differentiable=("a", "b", "bias"),
    backward=differentiate_product,
    saves=lambda needs: ("a", "b", "bias"),
)


@detour
def matmul(a: Any, b: Any, bias: Any, out: Any, device: Any, *options: Any) -> Any:
    if not can_serve(MATMUL, a, b, bias, out):
        return None
    activation = options[-1]
    if not (activation is None or isinstance(activation, str)):
        raise TypeError(f"activation is {activation!r}; it must be a name such as 'relu', or None")
    options = name_of(device), *product_options(*options[:-1]), activation
    return serve(MATMUL, (a, b, bias, out), *options)


def shape_pair_sums(call: Call) -> Any:
    k, v = call.k, call.v
    require_axes(2, MAX_RANK, k=k, v=v)
    pairs = k.shape[-1] * (k.shape[-1] - 1) // 2
    shape = *broadcast(k.shape[:-2], v.shape[:-2]), pairs, v.shape[-1]
    return result(call.out, k, shape, torch.float32)


def differentiate_pair_sums(call: Call, needs: Needs, d_out: Any) -> Gradients:
    options = call.device, call.precision, "k" in needs, "v" in needs
    return dict(zip("kv", K_CROSS_BACKWARD(call.k, call.v, d_out, *options), strict=True))


K_CROSS_MM = Operator(
    "k_cross_mm",
    "Tensor k, Tensor v, Tensor? out",
    "str? device, float beta, str precision",
    "Tensor",
    kernel=lambda call: _core.k_cross_mm(*call),
    shape=shape_pair_sums,
    batching=lambda op, call, _: as_batch_axis(op, call, 2),
    outputs=("out",),
    casts=("k", "v"),
    differentiable=("k", "v"),
    backward=differentiate_pair_sums,
    saves=lambda needs: ("k", "v"),
)


@detour
def k_cross_mm(k: Any, v: Any, out: Any, device: Any, beta: Any, precision: Any) -> Any:
    if not can_serve(K_CROSS_MM, k, v, out):
        return None
    options = name_of(device), number(beta, "beta"), precision_name(precision)
    return serve(K_CROSS_MM, (k, v, out), *options)


def shape_pair_gradients(call: Call) -> Any:
    return gradient(None, call.k, call.needs_k), gradient(None, call.v, call.needs_v)


K_CROSS_BACKWARD: Operator = Operator(
    "k_cross_mm_backward",
    "Tensor k, Tensor v, Tensor d_out",
    "str? device, str precision, bool needs_k, bool needs_v",
    "(Tensor, Tensor)",
    kernel=lambda call: _gradients.k_cross_mm_backward(*call),
    shape=shape_pair_gradients,
    batching=lambda op, call, _: unpadded(as_batch_axis(op, call, 2), call.k, call.v),
    casts=("k", "v"),
)


@detour
def k_cross_mm_backward(*arguments: Any) -> Any:
    *operands, device, precision, needs_k, needs_v = arguments
    if not can_serve(K_CROSS_BACKWARD, *operands):
        return None
    options = name_of(device), precision_name(precision), bool(needs_k), bool(needs_v)
    return serve(K_CROSS_BACKWARD, operands, *options)
