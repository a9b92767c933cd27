"""PyTorch's autograd. This is imported only once a call has met a tensor that wants a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from . import _core, _gradients, _torch
from ._devices import DeviceLike
from ._foreign import to_number
from ._layout import Layout, Product
from ._tensor import Tensor
from ._types import DType, Masking, Precision, Scale


def as_torch(operand: object, name: str) -> torch.Tensor:
    if isinstance(operand, torch.Tensor):
        return operand
    if isinstance(operand, Tensor):
        raise ValueError(
            f"{name} is a portile.Tensor, so the result would be one too, and another argument's "
            f"gradient would be lost; pass {name}.torch(), or detach the other"
        )
    copy: torch.Tensor = _torch.empty(*_core.outline(operand, name))
    _core.copy(operand, copy, "cpu", None)
    return copy


def apply(function: Any, *arguments: object) -> Any:
    """PyTorch has no annotations for this."""
    return function.apply(*arguments)


class FirstOrder(torch.autograd.Function):
    """Gradients that refuse to be differentiated, whichever of their inputs is asked about."""

    @staticmethod
    def forward(ctx: Any, name: str, compute: Callable[[], Any], *inputs: object) -> Any:
        ctx.name = name
        return compute()

    @staticmethod
    def backward(ctx: Any, *gradients: object) -> Any:
        raise NotImplementedError(f"Portile's {ctx.name} has no second derivative")


class Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, b: torch.Tensor, device: DeviceLike) -> Any:
        ctx.shapes = a.shape, b.shape
        return _core.add(a, b, None, device)

    @staticmethod
    def backward(ctx: Any, d_out: Any) -> Any:
        pairs = zip(ctx.shapes, ctx.needs_input_grad, strict=False)
        return *(d_out.sum_to_size(shape) if needed else None for shape, needed in pairs), None


class Options(NamedTuple):
    """A product's, in the C module's order."""

    alpha: float
    beta: float
    out_dtype: DType | None
    precision: Precision


def summed_product(like: torch.Tensor, left: torch.Tensor, right: torch.Tensor, ctx: Any) -> Any:
    """left @ right, summed to the shape of `like`. All three have the same rank.

    The batch axes along which `like` was broadcast join the inner one, so the sum is rounded once
    and the separate products are never stored.
    """
    row, col = like.ndim - 2, like.ndim - 1
    summed = [axis for axis in range(row) if like.shape[axis] == 1]
    kept = [axis for axis in range(row) if axis not in summed]
    left = left.permute(*kept, row, *summed, col).flatten(len(kept) + 1)
    right = right.permute(*kept, *summed, row, col).flatten(len(kept), -2)
    if left.dtype != right.dtype:
        left, right = left.float(), right.float()
    return apply(Matmul, left, right, ctx.device, ctx.options._replace(out_dtype=like.dtype))


class Matmul(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, a: torch.Tensor, b: torch.Tensor, device: DeviceLike, options: Options
    ) -> Any:
        ctx.save_for_backward(a, b)
        ctx.device, ctx.options = device, options
        return _core.matmul(a, b, None, device, *options)

    @staticmethod
    def backward(ctx: Any, d_out: Any) -> Any:
        a, b = ctx.saved_tensors
        a_shape, b_shape = a.shape, b.shape
        if b.ndim == 1:
            b, d_out = b.unsqueeze(-1), d_out.unsqueeze(-1)
        if a.ndim == 1:
            a, d_out = a.unsqueeze(-2), d_out.unsqueeze(-2)
        a, b = (x[(None,) * (d_out.ndim - x.ndim)] for x in (a, b))
        needs_a, needs_b = ctx.needs_input_grad[:2]
        d_a = summed_product(a, d_out, b.mT, ctx).reshape(a_shape) if needs_a else None
        d_b = summed_product(b, a.mT, d_out, ctx).reshape(b_shape) if needs_b else None
        return d_a, d_b, None, None


class SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        a: torch.Tensor,
        b: torch.Tensor,
        device: DeviceLike,
        options: Options,
        product: Product,
    ) -> Any:
        ctx.save_for_backward(a, b)
        ctx.product, ctx.options = product, (device, options.alpha, 0, options.precision)
        return _core.blocksparse_matmul(a, b, None, device, product, *options)

    @staticmethod
    def backward(ctx: Any, d_out: Any) -> Any:
        operands = (*ctx.saved_tensors, d_out)

        def compute() -> Any:
            needs = ctx.needs_input_grad[:2]
            return _gradients.product_backward(
                ctx.product, operands, (None, None), needs, *ctx.options
            )

        return *apply(FirstOrder, "block-sparse matmul", compute, *operands), None, None, None


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        a: torch.Tensor,
        rel_logits: torch.Tensor | None,
        scale: Any,
        device: DeviceLike,
        layout: Layout | None,
        masking: Masking,
    ) -> Any:
        ctx.scale = to_number(scale, "scale")
        out: Any = _core.softmax(a, rel_logits, None, device, layout, ctx.scale, masking)
        ctx.options = device, layout, masking
        needs_rel_logits, needs_scale = ctx.needs_input_grad[1:3]
        for_scale = (a, scale) if needs_scale else (None, None)
        ctx.save_for_backward(out, rel_logits if needs_rel_logits else None, *for_scale)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Any) -> Any:
        out, rel_logits, a, scale = ctx.saved_tensors
        device, layout, masking = ctx.options

        def gradients(d_a: object, factor: float) -> Any:
            found = _gradients.softmax_backward(
                out, d_out, d_a, rel_logits, device, layout, factor, masking
            )
            return (found, None) if rel_logits is None else found

        def compute() -> Any:
            if scale is None:
                return *gradients(None, ctx.scale), None
            d_logits, d_rel_logits = gradients(torch.empty_like(out, dtype=torch.float32), 1)
            # A masked entry may hold anything, such as -inf.
            d_scale = (d_logits * a).masked_fill_(d_logits == 0, 0).sum()
            d_a = d_logits.mul_(ctx.scale).to(a.dtype)
            return d_a, d_rel_logits, d_scale.to(scale).reshape(scale.shape)

        return *apply(FirstOrder, "softmax", compute, out, d_out), None, None, None


def add(a: object, b: object, device: DeviceLike) -> Any:
    return apply(Add, as_torch(a, "a"), as_torch(b, "b"), device)


def matmul(
    a: object,
    b: object,
    device: DeviceLike,
    alpha: Scale,
    beta: Scale,
    out_dtype: DType | None,
    precision: Precision,
    product: Product | None = None,
) -> Any:
    if to_number(beta, "beta") != 0:
        raise ValueError("beta is not 0, which needs out=, and that can't give a gradient")
    options = Options(to_number(alpha, "alpha"), 0, out_dtype, precision)
    arguments = as_torch(a, "a"), as_torch(b, "b"), device, options
    return apply(SparseMatmul, *arguments, product) if product else apply(Matmul, *arguments)


def softmax(
    a: object,
    rel_logits: object,
    device: DeviceLike,
    layout: Layout | None,
    scale: Scale,
    masking: Masking,
) -> Any:
    relative = None if rel_logits is None else as_torch(rel_logits, "rel_logits")
    # The backward call needs today's values, and a tensor or an array among them may change.
    masking = _core.read_masking(masking)
    if not isinstance(scale, torch.Tensor):
        scale = to_number(scale, "scale")
    return apply(Softmax, as_torch(a, "a"), relative, scale, device, layout, masking)
