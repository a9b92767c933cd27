"""Sums and products of arrays, element by element."""

from typing import Any, overload

from . import _core
from ._devices import DeviceLike
from ._routing import routed
from ._types import Array, Operand, OperandOrNumber, OutT, TensorT

run_add = routed(_core.add, "add")
run_mul = routed(_core.mul, "mul")


@overload
def add(a: OperandOrNumber, b: OperandOrNumber, *, out: OutT, device: DeviceLike = ...) -> OutT: ...
@overload
def add(a: Array, b: Array | float, *, out: None = ..., device: DeviceLike = ...) -> Array: ...
@overload
def add(
    a: TensorT, b: TensorT | float, *, out: None = ..., device: DeviceLike = ...
) -> TensorT: ...
@overload
def add(
    a: OperandOrNumber, b: OperandOrNumber, *, out: Operand | None = ..., device: DeviceLike = ...
) -> Any: ...
def add(
    a: OperandOrNumber, b: OperandOrNumber, *, out: Operand | None = None, device: DeviceLike = None
) -> Any:
    """a + b, with NumPy's broadcasting. `out` may be `a` or `b` itself.

    Either may be a number, which is taken as float32. The result has the array's type.
    """
    return run_add(a, b, out, device)


@overload
def mul(a: OperandOrNumber, b: OperandOrNumber, *, out: OutT, device: DeviceLike = ...) -> OutT: ...
@overload
def mul(a: Array, b: Array | float, *, out: None = ..., device: DeviceLike = ...) -> Array: ...
@overload
def mul(
    a: TensorT, b: TensorT | float, *, out: None = ..., device: DeviceLike = ...
) -> TensorT: ...
@overload
def mul(
    a: OperandOrNumber, b: OperandOrNumber, *, out: Operand | None = ..., device: DeviceLike = ...
) -> Any: ...
def mul(
    a: OperandOrNumber, b: OperandOrNumber, *, out: Operand | None = None, device: DeviceLike = None
) -> Any:
    """a * b, with NumPy's broadcasting. `out` may be `a` or `b` itself.

    Either may be a number, which is taken as float32. The result has the array's type.
    """
    return run_mul(a, b, out, device)
