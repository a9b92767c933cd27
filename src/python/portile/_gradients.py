"""The explicit backward calls, for any kind of array.

The library sums a product's gradients into float32 only, and some others not along every axis. They
are given their inputs' shapes and types here.
"""

from __future__ import annotations

import math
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


def device_near(x: object) -> str | None:
    return None if isinstance(x, Tensor) else "cpu"


def converted(x: Any, dtype: int) -> Any:
    if outline_of(x, "x").dtype == dtype:
        return x
    return _core.copy(x, None, device_near(x), NAMES[dtype])


def with_batch(own: Outline, batch: Shape) -> Outline:
    """What to ask for where the library gives a gradient these batch axes."""
    is_summed = math.prod(batch) != math.prod(own.shape[:-2])
    return Outline(batch + own.shape[-2:], F32 if is_summed else own.dtype)


def summed_to(own: Outline, x: Any) -> Any:
    """For a gradient that was made by `with_batch`, which this overwrites."""
    shape, size, device = tuple(x.shape), math.prod(own.shape), device_near(x)
    if shape == own.shape:
        return converted(x, own.dtype)
    if math.prod(shape) == size:
        return converted(x.reshape(own.shape), own.dtype)
    if 0 in shape:  # a product with no terms makes zeros in the same kind of array
        factors = x.reshape(size, 0), x.reshape(0)
        zeros = _core.matmul(*factors, None, None, device, 1, 0, NAMES[own.dtype], "default", None)
        return zeros.reshape(own.shape)
    for axis in range(-len(shape), -2):
        while (length := x.shape[axis]) > length_along(own.shape, axis):
            half = length // 2
            first = part(x, axis, 0, half)
            _core.add(first, part(x, axis, length - half, length), first, device)
            x = part(x, axis, 0, length - half)
    return _core.copy(x[(0,) * (len(shape) - len(own.shape))], None, device, NAMES[own.dtype])


def part(x: Any, axis: int, start: int, end: int) -> Any:
    return x[(slice(None),) * (x.ndim + axis) + (slice(start, end),)]


def length_along(shape: Shape, axis: int) -> int:
    """`axis` is negative, and missing axes have length 1."""
    return shape[axis] if -axis <= len(shape) else 1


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


def taylor_attention_backward(
    q: object,
    k: object,
    v: object,
    key_mask: object,
    state: object,
    d_out: object,
    *options: Any,
) -> tuple[Any, Any, Any]:
    inputs = list(map(outline_of, (q, k, v), "qkv"))
    batch = outline_of(d_out, "d_out").shape[:-2]
    of_keys = [own.shape[:-2] for own in inputs[1:]]
    if key_mask is not None:
        of_keys.append(_core.outline(key_mask, "key_mask", True)[0][:-1])
    if state is not None:
        of_keys.append(outline_of(state, "state").shape[:-2])
    # The library sums along the axes where only the queries differ.
    key_batch = tuple(
        1 if all(length_along(shape, axis) == 1 for shape in of_keys) else batch[axis]
        for axis in range(-len(batch), 0)
    )
    targets = map(with_batch, inputs, (batch, key_batch, key_batch))
    found = _core.taylor_attention_backward(q, k, v, key_mask, state, d_out, *targets, *options)
    d_q, d_k, d_v = map(summed_to, inputs, found)
    return d_q, d_k, d_v


def k_cross_mm_backward(
    k: object, v: object, d_out: object, device: DeviceLike, precision: Precision, *needs: bool
) -> tuple[Any, Any]:
    inputs, batch = list(map(outline_of, (k, v), "kv")), outline_of(d_out, "d_out").shape[:-2]
    wanted = zip(inputs, needs, strict=True)
    targets = [with_batch(own, batch) if is_needed else None for own, is_needed in wanted]
    found = _core.k_cross_mm_backward(k, v, d_out, *targets, device, precision)
    d_k, d_v = (x if x is None else summed_to(own, x) for own, x in zip(inputs, found, strict=True))
    return d_k, d_v
