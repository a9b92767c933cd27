"""The explicit backward calls, for any kind of array.

The library sums a product's gradients into float32 only; they are converted here.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from . import _core
from ._devices import DeviceLike
from ._dtypes import F32, NAMES
from ._layout import Layout, Product
from ._tensor import Tensor
from ._types import Masking, Precision, Scale

Shape: TypeAlias = tuple[int, ...]


class Outline(NamedTuple):
    """In place of an output, this asks the C module for a new array."""

    shape: Shape
    dtype: int


def outline_of(operand: object, name: str) -> Outline:
    return Outline(*_core.outline(operand, name))


def converted(x: Any, dtype: int) -> Any:
    if outline_of(x, "x").dtype == dtype:
        return x
    return _core.copy(x, None, None if isinstance(x, Tensor) else "cpu", NAMES[dtype])


def destination(given: object, name: str, otherwise: Outline) -> object:
    if given is None:
        return otherwise
    outline_of(given, name)  # refuses a tuple, which would pass for an outline
    return given


def softmax_backward(
    out: object,
    d_out: object,
    d_a: object,
    rel_logits: object,
    device: DeviceLike,
    layout: Layout | None,
    scale: Scale,
    masking: Masking,
) -> Any:
    target = destination(d_a, "d_a", outline_of(out, "out"))
    relative = None if rel_logits is None else outline_of(rel_logits, "rel_logits")
    pair = _core.softmax_backward(out, d_out, target, relative, device, layout, scale, masking)
    return pair[0] if relative is None else pair


def is_shared(product: Product, side: int, shapes: list[Shape]) -> bool:
    """Whether several of Z or of the heads read this input. `shapes` are a's, b's and d_out's."""
    if any(len(shape) != 4 for shape in shapes):
        return False
    (z, length), (own_z, own_length) = shapes[2][:2], shapes[side][:2]
    if own_z != z:
        return True
    if product.letters[1 + side] == "s":
        return False
    if product.letters == "sdd":
        length = product.layout.count_heads(length, otherwise=max(shapes[0][1], shapes[1][1]))
    return own_length != length


def product_backward(
    a: object,
    b: object,
    d_out: object,
    given_a: object,
    given_b: object,
    device: DeviceLike,
    product: Product,
    alpha: Scale,
    beta: Scale,
    precision: Precision,
    *needs: bool,
) -> tuple[Any, Any]:
    operands, given = (a, b, d_out), (given_a, given_b)
    outlines = list(map(outline_of, operands, ("a", "b", "d_out")))
    shapes = [outline.shape for outline in outlines]
    # Only float32 holds both types exactly.
    if outlines[0].dtype == outlines[1].dtype != outlines[2].dtype:
        a, b, d_out = (converted(operand, F32) for operand in operands)

    def target(side: int, name: str) -> object:
        if given[side] is None and not needs[side]:
            return None
        dtype = F32 if is_shared(product, side, shapes) else outlines[side].dtype
        return destination(given[side], name, Outline(shapes[side], dtype))

    targets = target(0, "d_a"), target(1, "d_b")
    gradients = _core.blocksparse_matmul_backward(
        a, b, d_out, *targets, device, product, alpha, beta, None, precision
    )
    d_a, d_b = (
        converted(gradient, own.dtype) if isinstance(asked, Outline) else gradient
        for gradient, asked, own in zip(gradients, targets, outlines, strict=False)
    )
    return d_a, d_b


def attention_backward(*arguments: Any) -> tuple[Any, Any, Any]:
    """Takes the C function's arguments without d_q, d_k and d_v, and then which to make."""
    operands, (*options, needs) = arguments[:13], arguments[13:]
    if len(needs) != 3:
        raise ValueError(f"needs is {needs!r}; it must have one flag for each of q, k and v")
    wanted = zip(operands, "qkv", needs, strict=False)
    targets = [outline_of(x, name) if is_needed else None for x, name, is_needed in wanted]
    return _core.attention_backward(*operands, *targets, *options)
