"""Fused attention over dense, paged or packed keys."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from . import _core, _gradients
from ._devices import DeviceLike
from ._routing import routed
from ._types import AttentionOptions, Operand, OutT, Scale, Table, TensorT, Window

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DenseOptions(AttentionOptions, total=False):
    page_table: Table | None
    query_starts: Table | None
    key_starts: Table | None
    device: DeviceLike


run_attention = routed(_core.attention, "attention")
run_attention_backward = routed(_gradients.attention_backward, "attention_backward")
run_merge = routed(_core.merge_attention, "merge_attention")


@overload
def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    return_lse: Literal[True],
    out: Operand | None = ...,
    **options: Unpack[DenseOptions],
) -> tuple[Any, Any]: ...
@overload
def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    return_lse: Literal[False] = ...,
    out: OutT,
    **options: Unpack[DenseOptions],
) -> OutT: ...
@overload
def attention(
    q: TensorT,
    k: TensorT,
    v: TensorT,
    *,
    return_lse: Literal[False] = ...,
    out: None = ...,
    **options: Unpack[DenseOptions],
) -> TensorT: ...
@overload
def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    return_lse: bool = ...,
    out: Operand | None = ...,
    **options: Unpack[DenseOptions],
) -> Any: ...
def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    scale: Scale | None = None,
    mask: Operand | None = None,
    is_causal: bool = False,
    query_offset: SupportsIndex = 0,
    window: Window | None = None,
    softcap: Scale = 0,
    sinks: Operand | None = None,
    key_lengths: Table | None = None,
    page_table: Table | None = None,
    query_starts: Table | None = None,
    key_starts: Table | None = None,
    return_lse: bool = False,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """softmax(scale * q @ k.mT) @ v in one pass, with no array of M x N.

    q is (Z, H, M, d), k (Z, Hkv, N, d) and v (Z, Hkv, N, dv), and the result is (Z, H, M, dv). Hkv
    divides H, and Z = 1 broadcasts. Row m has the position p = m + query_offset. A row that sees no
    key gives 0, and a key that a row can't see doesn't reach it, whatever that key holds.

    scale: 1/sqrt(d) by default.
    mask: broadcasts to (Z, H, M, N). A bool keeps where it is true, and a float is added.
    is_causal: masks the keys n > p.
    window: (left, right) keeps p - left <= n <= p + right. Either side may be None.
    softcap: if not 0, a logit becomes softcap * tanh(logit / softcap), before any mask.
    sinks: (H,), one more logit in each row's denominator.
    key_lengths: (Z,). Later keys don't exist, and length - M is added to p.
    page_table: (Z, pages in each), with key_lengths. k and v are (pages, Hkv, page size, width).
    query_starts, key_starts: for sequences that are packed along the token axis, with Z = 1. Each
        has one entry more than there are sequences. A sequence's keys less its queries is added
        to p.
    return_lse: returns (out, lse), with the log of each row's denominator as float32 (Z, H, M).

    A table is a list, an array of any integer type, or an int32 Tensor. A bad entry gives NaN in
    the rows that it concerns.
    """
    inputs = q, k, v, mask, sinks, key_lengths, page_table, query_starts, key_starts
    options = scale, is_causal, query_offset, window, softcap
    return run_attention(*inputs, out, return_lse, device, None, *options)


def attention_backward(
    q: Operand,
    k: Operand,
    v: Operand,
    out: Operand,
    lse: Operand,
    d_out: Operand,
    *,
    d_lse: Operand | None = None,
    needs: tuple[bool, bool, bool] = (True, True, True),
    scale: Scale | None = None,
    mask: Operand | None = None,
    is_causal: bool = False,
    query_offset: SupportsIndex = 0,
    window: Window | None = None,
    softcap: Scale = 0,
    sinks: Operand | None = None,
    key_lengths: Table | None = None,
    page_table: Table | None = None,
    query_starts: Table | None = None,
    key_starts: Table | None = None,
    device: DeviceLike = None,
) -> tuple[Any, Any, Any]:
    """The gradients (d_q, d_k, d_v), from the forward call's inputs, results and options.

    `d_out` is the gradient of `out`, in q's type, and `d_lse` that of `lse` if it has one. Each
    result is a new array like its input, or None where `needs` is false. A page table is refused.
    """
    inputs = q, k, v, mask, sinks, key_lengths, page_table, query_starts, key_starts
    options = scale, is_causal, query_offset, window, softcap
    return run_attention_backward(*inputs, out, lse, d_out, d_lse, device, None, *options, needs)


def merge_attention(
    out_a: Operand, lse_a: Operand, out_b: Operand, lse_b: Operand, *, device: DeviceLike = None
) -> tuple[Any, Any]:
    """The (out, lse) of attention over two sets of keys together, from its results over each.

    The outs are (..., M, dv) and the lses float32 (..., M). The new out has their type, or float32
    if they differ. Sinks count on both sides, so give them to only one of the two calls.
    """
    return run_merge(out_a, lse_a, out_b, lse_b, device)
