"""The dense operations.

A result is `out` if that is given; else a Tensor if any input is one; else a PyTorch tensor if any
input is one; else a NumPy array. With no `device`, a call follows its Tensor operands, or else runs
on the default device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from . import _core, _torch
from ._devices import DeviceLike
from ._errors import GradientError
from ._types import (
    Array,
    DType,
    Operand,
    OutT,
    Precision,
    ProductOptions,
    Scale,
    TaylorOptions,
    TensorT,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


@overload
def add(a: Operand, b: Operand, *, out: OutT, device: DeviceLike = ...) -> OutT: ...
@overload
def add(a: Array, b: Array, *, out: None = ..., device: DeviceLike = ...) -> Array: ...
@overload
def add(a: TensorT, b: TensorT, *, out: None = ..., device: DeviceLike = ...) -> TensorT: ...
@overload
def add(a: Operand, b: Operand, *, out: Operand | None = ..., device: DeviceLike = ...) -> Any: ...
def add(a: Operand, b: Operand, *, out: Operand | None = None, device: DeviceLike = None) -> Any:
    """a + b, with NumPy's broadcasting. `out` may be `a` or `b` itself."""
    try:
        return _core.add(a, b, out, device)
    except GradientError:
        if out is not None:
            raise
    return _torch.autograd().add(a, b, device)


@overload
def matmul(
    a: Operand,
    b: Operand,
    *,
    out: OutT,
    device: DeviceLike = ...,
    **options: Unpack[ProductOptions],
) -> OutT: ...
@overload
def matmul(
    a: Array,
    b: Array,
    *,
    out: None = ...,
    device: DeviceLike = ...,
    **options: Unpack[ProductOptions],
) -> Array: ...
@overload
def matmul(
    a: TensorT,
    b: TensorT,
    *,
    out: None = ...,
    device: DeviceLike = ...,
    **options: Unpack[ProductOptions],
) -> TensorT: ...
@overload
def matmul(
    a: Operand,
    b: Operand,
    *,
    out: Operand | None = ...,
    device: DeviceLike = ...,
    **options: Unpack[ProductOptions],
) -> Any: ...
def matmul(
    a: Operand,
    b: Operand,
    *,
    alpha: Scale = 1,
    beta: Scale = 0,
    out: Operand | None = None,
    out_dtype: DType | None = None,
    precision: Precision = "default",
    device: DeviceLike = None,
) -> Any:
    """alpha * (a @ b) + beta * out, by NumPy's shape rules.

    Sums are kept in float32 and rounded once, after scaling. `a` and `b` share a type, which is
    also the result's unless `out` or `out_dtype` has another. With beta = 0, `out` is never read.
    """
    try:
        return _core.matmul(a, b, out, device, alpha, beta, out_dtype, precision)
    except GradientError:
        if out is not None:
            raise
    return _torch.autograd().matmul(a, b, device, alpha, beta, out_dtype, precision)


@overload
def k_cross_mm(
    k: Operand,
    v: Operand,
    *,
    beta: Scale = ...,
    out: OutT,
    precision: Precision = ...,
    device: DeviceLike = ...,
) -> OutT: ...
@overload
def k_cross_mm(
    k: Array,
    v: Array,
    *,
    beta: Scale = ...,
    out: None = ...,
    precision: Precision = ...,
    device: DeviceLike = ...,
) -> Array: ...
@overload
def k_cross_mm(
    k: TensorT,
    v: TensorT,
    *,
    beta: Scale = ...,
    out: None = ...,
    precision: Precision = ...,
    device: DeviceLike = ...,
) -> TensorT: ...
@overload
def k_cross_mm(
    k: Operand,
    v: Operand,
    *,
    beta: Scale = ...,
    out: Operand | None = ...,
    precision: Precision = ...,
    device: DeviceLike = ...,
) -> Any: ...
def k_cross_mm(
    k: Operand,
    v: Operand,
    *,
    beta: Scale = 0,
    out: Operand | None = None,
    precision: Precision = "default",
    device: DeviceLike = None,
) -> Any:
    """For k (..., N, d) and v (..., N, dv), the float32 array (..., d(d-1)/2, dv).

    Its row for the pair i < j, with pairs in row-major order, is
    2 * sum(k[n, i] * k[n, j] * v[n] for n in range(N)) + beta * out.
    """
    return _core.k_cross_mm(k, v, out, device, beta, precision)


@overload
def taylor_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    out: OutT,
    device: DeviceLike = ...,
    **options: Unpack[TaylorOptions],
) -> OutT: ...
@overload
def taylor_attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    out: None = ...,
    device: DeviceLike = ...,
    **options: Unpack[TaylorOptions],
) -> Array: ...
@overload
def taylor_attention(
    q: TensorT,
    k: TensorT,
    v: TensorT,
    *,
    out: None = ...,
    device: DeviceLike = ...,
    **options: Unpack[TaylorOptions],
) -> TensorT: ...
@overload
def taylor_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    out: Operand | None = ...,
    device: DeviceLike = ...,
    **options: Unpack[TaylorOptions],
) -> Any: ...
def taylor_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    scale: Scale | None = None,
    causal: bool = False,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """Attention with the weights 1 + s + s*s/2 in place of exp(s), in time linear in the tokens.

    For q (..., M, d), k (..., N, d) and v (..., N, dv), the result is (..., M, dv).
    s is scale * dot(q[m], k[n]), and `scale` defaults to 1/sqrt(d). With `causal`, query m sees the
    keys n <= m, and M must equal N.
    """
    return _core.taylor_attention(q, k, v, out, device, scale, causal)
