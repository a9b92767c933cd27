"""The explicit backward calls, for any kind of array.

The library sums into float32 only, and never over relative logits; the rest is done here.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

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


@cache
def one_on(device: _core.DeviceHandle) -> Tensor:
    return _core.upload(np.float32(1), device)


def sum_axis(x: Any, axis: int) -> Any:
    """Of a row-major float32 array. The axis stays, with length 1."""
    if not isinstance(x, Tensor):
        return x.sum(axis, keepdims=True)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    ones = one_on(x._handle)._restride(0, [(length, 0)])
    terms = x.reshape(math.prod(before), length, math.prod(after))
    sums: Any = _core.matmul(ones, terms, None, None, 1, 0, None, "ieee")
    return sums.reshape(*before, 1, *after)


def reduced(x: Any, wanted: Outline) -> Any:
    """Sums over the axes along which the wanted array was broadcast."""
    for axis, length in enumerate(with_rank(wanted.shape, x.ndim)):
        if length != x.shape[axis]:
            x = sum_axis(x, axis)
    return converted(x.reshape(wanted.shape), wanted.dtype)


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def outline_per_row(relative: Outline, rows: Shape) -> Outline:
    shape = (*rows, *relative.shape[-1:])
    padded = with_rank(relative.shape, len(shape))
    fits = 0 < len(relative.shape) <= len(shape) and all(
        own in (1, length) for own, length in zip(padded, shape, strict=True)
    )
    if not fits:
        raise ValueError(
            f"rel_logits is {relative.shape}; it must broadcast to the rows' shape {rows}, "
            "and then one axis"
        )
    return Outline(shape, relative.dtype if padded == shape else F32)


def sparse_rows(layout: Layout, blocks: Shape, relative: Shape) -> Shape:
    """(Z, H, M) for an array of stored blocks."""
    if len(blocks) != 4:
        raise ValueError(f"out is {blocks}; it must be (Z, nnz, block, block)")
    heads = layout.count_heads(blocks[1], otherwise=with_rank(relative, 4)[-3])
    return blocks[0], heads, layout.mask.shape[1] * layout.block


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
    weights = outline_of(out, "out")
    target = destination(d_a, "d_a", weights)
    if rel_logits is None:
        return _core.softmax_backward(out, d_out, target, None, device, layout, scale, masking)[0]
    relative = outline_of(rel_logits, "rel_logits")
    shape = (weights if d_a is None else outline_of(d_a, "d_a")).shape
    rows = shape[:-1] if layout is None else sparse_rows(layout, shape, relative.shape)
    d_a, per_row = _core.softmax_backward(
        out, d_out, target, outline_per_row(relative, rows), device, layout, scale, masking
    )
    return d_a, reduced(per_row, relative)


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
    product: Product,
    operands: tuple[object, object, object],
    given: tuple[object, object],
    needs: tuple[bool, bool],
    device: DeviceLike,
    alpha: Scale,
    beta: Scale,
    precision: Precision,
) -> tuple[Any, Any]:
    """`operands` are a, b and d_out; `given` are d_a and d_b."""
    outlines = list(map(outline_of, operands, ("a", "b", "d_out")))
    shapes = [outline.shape for outline in outlines]
    a, b, d_out = operands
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
