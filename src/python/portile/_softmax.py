"""Softmax over dense rows, and what the block-sparse one shares with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from . import _core, _gradients, _torch
from ._autograd import Needs, Recorded, differentiable
from ._devices import DeviceLike
from ._dtypes import F32
from ._foreign import to_number
from ._layout import Layout
from ._types import Array, Masking, Operand, OutT, Scale, SoftmaxOptions, TensorT

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DenseOptions(SoftmaxOptions, total=False):
    device: DeviceLike


def read_options(
    device: DeviceLike, layout: Layout | None, scale: Scale, masking: Masking
) -> tuple[object, ...]:
    """A tensor stays the scale, as it may want a gradient."""
    scale = scale if _torch.is_tensor(scale) else to_number(scale, "scale")
    return device, layout, scale, _core.read_masking(masking)


def record(needs: Needs, a: Any, rel_logits: Any, *options: Any) -> Recorded:
    device, layout, scale, masking = options
    _, needs_rel_logits, _, _, needs_scale, _ = needs
    factor = to_number(scale, "scale")

    def backward(out: Any, rel_logits: Any, a: Any, scale: Any, d_out: Any) -> Any:
        def gradients(d_a: object, factor: float) -> Any:
            found = _gradients.softmax_backward(
                out, d_out, d_a, rel_logits, device, layout, factor, masking
            )
            return (found, None) if rel_logits is None else found

        if scale is None:
            return gradients(None, factor)
        d_logits, d_rel_logits = gradients(_torch.empty(out.shape, F32), 1)
        # A masked entry may hold anything, such as -inf.
        d_scale = (d_logits * a).masked_fill_(d_logits == 0, 0).sum()
        d_a = d_logits.mul_(factor).to(a.dtype)
        return d_a, d_rel_logits, None, None, d_scale.to(scale).reshape(scale.shape)

    out = _core.softmax(a, rel_logits, None, device, layout, factor, masking)
    for_scale = (a, scale) if needs_scale else (None, None)
    return out, (out, rel_logits if needs_rel_logits else None, *for_scale), backward


run_softmax = differentiable(
    _core.softmax, "Softmax", ("a", "rel_logits"), record, read_options, first_order="softmax"
)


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
    return _gradients.softmax_backward(out, d_out, d_a, rel_logits, device, None, scale, masking)
