"""The one wrapper through which an operation takes part in PyTorch's autograd.

A call goes straight to the C module, and comes here only if a tensor wants a gradient. PyTorch is
not imported before then.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

from . import _core, _torch

Operation = TypeVar("Operation", bound=Callable[..., object])
Needs: TypeAlias = tuple[bool, ...]
# A call's result, the tensors to save, and the function that gives the arguments' gradients from
# those tensors and the result's gradient. That function must itself hold on to no tensor.
Recorded: TypeAlias = tuple[Any, Sequence[Any], Callable[..., Sequence[Any]]]


def as_torch(operand: object, name: str) -> object:
    if operand is None or _torch.is_tensor(operand):
        return operand
    if isinstance(operand, _core.TensorBase):
        raise ValueError(
            f"{name} is a portile.Tensor, so the result would be one too, and another argument's "
            f"gradient would be lost; pass {name}.torch(), or detach the other"
        )
    copy = _torch.empty(*_core.outline(operand, name))
    _core.copy(operand, copy, "cpu", None)
    return copy


@cache
def function_class(name: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    import torch

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (torch.autograd.Function,), methods)


def run_backward(ctx: Any, operation: str, backward: Callable[..., Any], *tensors: object) -> Any:
    ctx.operation = operation
    return backward(*tensors)


def refuse_second_derivative(ctx: Any, *gradients: object) -> Any:
    raise NotImplementedError(f"Portile's {ctx.operation} has no second derivative")


def recorder(
    name: str, record: Callable[..., Recorded], first_order: str | None
) -> Callable[..., Any]:
    def forward(ctx: Any, *arguments: object) -> Any:
        result, saved, ctx.find_gradients = record(ctx.needs_input_grad, *arguments)
        ctx.save_for_backward(*saved)
        return result

    def backward(ctx: Any, *d_results: object) -> Any:
        tensors = *ctx.saved_tensors, *d_results
        if first_order is None:
            gradients = ctx.find_gradients(*tensors)
        else:
            refuser = function_class("FirstOrder", run_backward, refuse_second_derivative)
            gradients = refuser.apply(first_order, ctx.find_gradients, *tensors)
        return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))

    return lambda *arguments: function_class(name, forward, backward).apply(*arguments)


def differentiable(
    operation: Operation,
    name: str,
    inputs: tuple[str, ...],
    record: Callable[..., Recorded],
    read_options: Callable[..., tuple[object, ...]] = lambda *options: options,
    first_order: str | None = None,
) -> Operation:
    """Gives gradients to a function of the C module that takes (*inputs, out, *options).

    `read_options` turns the options into values that can't change before the backward call.
    `record(needs, *inputs, *options)` makes the forward call; `needs` tells which of those
    arguments want a gradient. `name` is for the result's `grad_fn`. If the gradients can't be
    differentiated again, `first_order` is what the error calls the operation.
    """

    apply = recorder(name, record, first_order)

    def through_autograd(*arguments: object) -> Any:
        out, *options = arguments[len(inputs) :]
        if out is not None:
            return None
        settled = read_options(*options)
        tensors = map(as_torch, arguments, inputs)
        return apply(*tensors, *settled)

    return _core.with_fallback(operation, through_autograd)
