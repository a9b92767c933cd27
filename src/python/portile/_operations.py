"""The dense products.

A result is `out` if that is given; else a Tensor if any input is one; else a PyTorch tensor if any
input is one; else a NumPy array. With no `device`, a call follows its Tensor operands, or else runs
on the default device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, overload

from . import _core, _gradients
from ._devices import DeviceLike
from ._routing import routed
from ._types import (
    Activation,
    Array,
    DType,
    Operand,
    OutT,
    Precision,
    ProductOptions,
    Scale,
    TensorT,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


class MatmulOptions(ProductOptions, total=False):
    bias: Operand | None
    activation: Activation | None
    device: DeviceLike


class KCrossOptions(TypedDict, total=False):
    beta: Scale
    precision: Precision
    device: DeviceLike


run_matmul = routed(_core.matmul, "matmul")
run_k_cross_mm = routed(_core.k_cross_mm, "k_cross_mm")
run_k_cross_mm_backward = routed(_gradients.k_cross_mm_backward, "k_cross_mm_backward")


@overload
def matmul(a: Operand, b: Operand, *, out: OutT, **options: Unpack[MatmulOptions]) -> OutT: ...
@overload
def matmul(a: Array, b: Array, *, out: None = ..., **options: Unpack[MatmulOptions]) -> Array: ...
@overload
def matmul(
    a: TensorT, b: TensorT, *, out: None = ..., **options: Unpack[MatmulOptions]
) -> TensorT: ...
@overload
def matmul(
    a: Operand, b: Operand, *, out: Operand | None = ..., **options: Unpack[MatmulOptions]
) -> Any: ...
def matmul(
    a: Operand,
    b: Operand,
    *,
    bias: Operand | None = None,
    activation: Activation | None = None,
    alpha: Scale = 1,
    beta: Scale = 0,
    out: Operand | None = None,
    out_dtype: DType | None = None,
    precision: Precision = "default",
    device: DeviceLike = None,
) -> Any:
    """activation(alpha * (a @ b) + bias) + beta * out, by NumPy's shape rules.

    All of it is computed in float32 and rounded once. `a` and `b` share a type, which is also the
    result's unless `out` or `out_dtype` has another. With beta = 0, `out` is never read.

    bias: broadcasts to the result, and may have any float type.
    activation: "relu", "gelu", "gelu_tanh" or "silu".
    """
    return run_matmul(a, b, bias, out, device, alpha, beta, out_dtype, precision, activation)


@overload
def k_cross_mm(k: Operand, v: Operand, *, out: OutT, **options: Unpack[KCrossOptions]) -> OutT: ...
@overload
def k_cross_mm(
    k: Array, v: Array, *, out: None = ..., **options: Unpack[KCrossOptions]
) -> Array: ...
@overload
def k_cross_mm(
    k: TensorT, v: TensorT, *, out: None = ..., **options: Unpack[KCrossOptions]
) -> TensorT: ...
@overload
def k_cross_mm(
    k: Operand, v: Operand, *, out: Operand | None = ..., **options: Unpack[KCrossOptions]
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
    return run_k_cross_mm(k, v, out, device, beta, precision)


def k_cross_mm_backward(
    k: Operand,
    v: Operand,
    d_out: Operand,
    *,
    needs: tuple[bool, bool] = (True, True),
    precision: Precision = "default",
    device: DeviceLike = None,
) -> tuple[Any, Any]:
    """The gradients (d_k, d_v) of `k_cross_mm`, for d up to 256. `d_out` is float32.

    Each is a new array like its input, or None where `needs` is false.
    """
    if len(needs) != 2:
        raise ValueError(f"needs is {needs!r}; it must have one flag for each of k and v")
    return run_k_cross_mm_backward(k, v, d_out, device, precision, *needs)
