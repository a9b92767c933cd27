"""Softmax over dense rows, and what the block-sparse one shares with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from . import _core, _gradients
from ._devices import DeviceLike
from ._routing import routed
from ._types import Array, Operand, OutT, Scale, SoftmaxOptions, TensorT

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DenseOptions(SoftmaxOptions, total=False):
    device: DeviceLike


run_softmax = routed(_core.softmax, "softmax")
run_softmax_backward = routed(_gradients.softmax_backward, "softmax_backward")


@overload
def softmax(
    a: Operand, *, rel_logits: Operand | None = ..., out: OutT, **options: Unpack[DenseOptions]
) -> OutT: ...
@overload
def softmax(
    a: Array, *, rel_logits: Array | None = ..., out: None = ..., **options: Unpack[DenseOptions]
) -> Array: ...
@overload
def softmax(
    a: TensorT,
    *,
    rel_logits: TensorT | None = ...,
    out: None = ...,
    **options: Unpack[DenseOptions],
) -> TensorT: ...
@overload
def softmax(
    a: Operand,
    *,
    rel_logits: Operand | None = ...,
    out: Operand | None = ...,
    **options: Unpack[DenseOptions],
) -> Any: ...
def softmax(
    a: Operand,
    *,
    scale: Scale = 1.0,
    is_causal: bool = False,
    query_offset: SupportsIndex = 0,
    rel_logits: Operand | None = None,
    zero_masked_rows: bool = False,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """Softmax over each row of (..., M, N), or over a vector. `out` may be `a` itself.

    With p = m + query_offset, row m and column n have the logit
    scale * a[m, n] + rel_logits[m, E - 1 - p + n], where E is the length of rel_logits' last axis
    and an index outside it adds nothing. `is_causal` masks n > p. A row that is wholly masked gives
    NaN, or zeros with `zero_masked_rows`.
    """
    masking = is_causal, query_offset, zero_masked_rows
    return run_softmax(a, rel_logits, out, device, None, scale, masking)


def softmax_backward(
    out: Operand,
    d_out: Operand,
    *,
    scale: Scale = 1.0,
    is_causal: bool = False,
    query_offset: SupportsIndex = 0,
    rel_logits: Operand | None = None,
    zero_masked_rows: bool = False,
    d_a: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """The gradient of `a`, from softmax's result, the gradient of that, and the same options.

    It goes to `d_a` if that is given, which may be `out` or `d_out` itself. With `rel_logits`, of
    which only the shape and type are read, this returns the pair (d_a, d_rel_logits).
    """
    masking = is_causal, query_offset, zero_masked_rows
    return run_softmax_backward(out, d_out, d_a, rel_logits, device, None, scale, masking)
