"""The dense operations.

A result is `out` if that is given; else a Tensor if any input is one; else a PyTorch tensor if any
input is one; else a NumPy array. With no `device`, a call follows its Tensor operands, or else runs
on the default device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, overload

from . import _core
from ._autograd import Needs, Recorded, differentiable
from ._devices import DeviceLike
from ._foreign import to_number
from ._types import Array, DType, Operand, OutT, Precision, ProductOptions, Scale, TensorT

if TYPE_CHECKING:
    from typing_extensions import Unpack


class MatmulOptions(ProductOptions, total=False):
    device: DeviceLike


class KCrossOptions(TypedDict, total=False):
    beta: Scale
    precision: Precision
    device: DeviceLike


class TaylorOptions(TypedDict, total=False):
    scale: Scale | None
    causal: bool
    device: DeviceLike


def record_add(needs: Needs, a: Any, b: Any, device: DeviceLike) -> Recorded:
    shapes = a.shape, b.shape

    def backward(d_out: Any) -> list[Any]:
        return [d_out.sum_to_size(shapes[i]) if needs[i] else None for i in (0, 1)]

    return _core.add(a, b, None, device), (), backward


run_add = differentiable(_core.add, "Add", ("a", "b"), record_add)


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
    return run_add(a, b, out, device)


def read_factors(alpha: Scale, beta: Scale) -> tuple[float, float]:
    if to_number(beta, "beta") != 0:
        raise ValueError("beta is not 0, which needs out=, and that can't give a gradient")
    return to_number(alpha, "alpha"), 0


def read_matmul_options(
    device: DeviceLike, alpha: Scale, beta: Scale, *rest: object
) -> tuple[object, ...]:
    return device, *read_factors(alpha, beta), *rest


def record_matmul(needs: Needs, a: Any, b: Any, device: DeviceLike, *options: Any) -> Recorded:
    alpha, _, _, precision = options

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
        return run_matmul(left, right, None, device, alpha, 0, like.dtype, precision)

    def backward(a: Any, b: Any, d_out: Any) -> tuple[Any, Any]:
        a_shape, b_shape = a.shape, b.shape
        if b.ndim == 1:
            b, d_out = b.unsqueeze(-1), d_out.unsqueeze(-1)
        if a.ndim == 1:
            a, d_out = a.unsqueeze(-2), d_out.unsqueeze(-2)
        a, b = (x[(None,) * (d_out.ndim - x.ndim)] for x in (a, b))
        d_a = summed_product(a, d_out, b.mT).reshape(a_shape) if needs[0] else None
        d_b = summed_product(b, a.mT, d_out).reshape(b_shape) if needs[1] else None
        return d_a, d_b

    return _core.matmul(a, b, None, device, *options), (a, b), backward


run_matmul = differentiable(_core.matmul, "Matmul", ("a", "b"), record_matmul, read_matmul_options)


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
    return run_matmul(a, b, out, device, alpha, beta, out_dtype, precision)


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
    return _core.k_cross_mm(k, v, out, device, beta, precision)


@overload
def taylor_attention(
    q: Operand, k: Operand, v: Operand, *, out: OutT, **options: Unpack[TaylorOptions]
) -> OutT: ...
@overload
def taylor_attention(
    q: Array, k: Array, v: Array, *, out: None = ..., **options: Unpack[TaylorOptions]
) -> Array: ...
@overload
def taylor_attention(
    q: TensorT, k: TensorT, v: TensorT, *, out: None = ..., **options: Unpack[TaylorOptions]
) -> TensorT: ...
@overload
def taylor_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    out: Operand | None = ...,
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
