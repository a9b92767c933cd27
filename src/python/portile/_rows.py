"""The operations on whole rows: the norms, rotary position embedding and row lookup."""

from typing import Any, SupportsIndex

from . import _core
from ._devices import DeviceLike
from ._routing import routed
from ._types import Operand, Scale, Table

run_rms_norm = routed(_core.rms_norm, "rms_norm")
run_layer_norm = routed(_core.layer_norm, "layer_norm")
run_rotary = routed(_core.rotary, "rotary")
run_take = routed(_core.take, "take")


def rms_norm(
    x: Operand,
    weight: Operand | None = None,
    *,
    eps: Scale = 1e-6,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight, over the last axis.

    `weight` broadcasts to x, and may have any float type. `out` may be x itself.
    """
    return run_rms_norm(x, weight, out, device, eps)


def layer_norm(
    x: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    eps: Scale = 1e-5,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis.

    `weight` and `bias` broadcast to x, and may have any float type. `out` may be x itself.
    """
    return run_layer_norm(x, weight, bias, out, device, eps)


def rotary(
    x: Operand,
    cos: Operand,
    sin: Operand,
    *,
    interleaved: bool = False,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """Turns r pairs among the first 2r values of x's last axis, and keeps the rest.

    `cos` and `sin` broadcast to (..., r), and may have any float type. Value i is paired with
    i + r, or if `interleaved` 2i with 2i + 1. A pair (a, b) becomes
    (a * cos - b * sin, b * cos + a * sin). `out` may be x itself.
    """
    return run_rotary(x, cos, sin, out, device, interleaved)


def take(
    table: Operand,
    indices: Table | SupportsIndex,
    *,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """The rows of `table` that `indices` names, in the shape indices.shape + table.shape[1:].

    `indices` is an integer, a list, an array of any integer type, or an int32 Tensor. An index
    that is negative or too great gives a row of NaN.
    """
    return run_take(table, indices, out, device)
