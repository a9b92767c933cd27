"""One operator's rules, and their places in PyTorch's dispatcher."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch

from .. import _core, _torch
from . import _batching

Call: TypeAlias = Any  # a named tuple of an operator's arguments
Needs: TypeAlias = Collection[str]  # the names of those that want a gradient
Gradients: TypeAlias = dict[str, Any]

library: Any = torch.library.Library("portile", "DEF")  # type: ignore[no-untyped-call]


class Unsaved(NamedTuple):
    """What a backward rule gets for a tensor that it didn't save."""

    shape: torch.Size
    dtype: torch.dtype


def without_autocast() -> Any:
    return torch.autocast("cpu", enabled=False) if _core.is_autocasting() else nullcontext()


def autocast_dtype(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    return torch.get_autocast_dtype("cpu")


@dataclass(eq=False)
class Operator:
    """Defines `torch.ops.portile.<name>`. Calling it passes the arguments in the schema's order.

    No operator writes to an argument. Given one of its `outputs`, it returns the values that the
    call would leave there, in a new tensor. So it does for its `state`, as the last result.
    """

    name: str
    tensors: str  # in the schema, where they come first
    options: str
    returns: str  # a gradient that isn't needed is None, as in PyTorch's own backward operators
    kernel: Callable[[Call], Any]
    shape: Callable[[Call], Any]  # returns empty tensors
    batching: _batching.Rule
    outputs: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()  # the tensors that hold integers, and may come as lists
    state: str = ""  # a tensor that the public call updates in place, and that has no gradient
    # Autocast converts these to one type.
    casts: tuple[str, ...] = ()
    cast_to: Callable[[Sequence[torch.Tensor]], torch.dtype] = autocast_dtype
    # backward(call, needs, *results if saved, *their gradients) gives those of `differentiable`.
    differentiable: tuple[str, ...] = ()
    backward: Callable[..., Gradients] = lambda *_: {}
    saves: Callable[[Needs], Collection[str]] = lambda needs: ()
    saves_results: bool = False

    def __post_init__(self) -> None:
        self.tensor_names, option_names = (
            tuple(argument.split()[1] for argument in part.split(","))
            for part in (self.tensors, self.options)
        )
        self.output_places = [(name, self.tensor_names.index(name)) for name in self.outputs]
        self.call_type: Any = namedtuple("Call", self.tensor_names + option_names)  # type: ignore[misc]
        self.eager_function, self.transform_function = self.define_functions()

        # torch.library.register_autograd would do, but that torch.func's transforms refuse it, and
        # that it drops a gradient in forward mode.
        library.define(f"{self.name}({self.tensors}, {self.options}) -> {self.returns}")
        self.overload = getattr(torch.ops.portile, self.name).default
        kernels: dict[str, Callable[..., Any]] = {
            "CompositeExplicitAutograd": self.compute,
            "Meta": self.outline,
            "Autograd": lambda *arguments: self.record(self.below_autograd, *arguments),
            "AutocastCPU": lambda *arguments: self.autocast(self.overload, *arguments),
            "FuncTorchDynamicLayerFrontMode": lambda *arguments: self.transform(*arguments),
        }
        for key, kernel in kernels.items():
            library.impl(self.name, kernel, key)

    def __call__(self, *arguments: Any) -> Any:
        if _torch.is_compiling() or _core.is_watched(*arguments):
            return self.overload(*arguments)
        return self.record(self.compute, *arguments)

    def compute(self, *arguments: Any) -> Any:
        call = self.call_type(*arguments)
        for name in self.outputs:
            if (given := getattr(call, name)) is not None:
                fresh = given.new_empty(given.shape)
                is_read = getattr(call, "beta", 0) != 0
                call = call._replace(**{name: fresh.copy_(given) if is_read else fresh})
        if self.state and (state := getattr(call, self.state)) is not None:
            call = call._replace(**{self.state: state.new_empty(state.shape).copy_(state)})
        return self.kernel(call)

    def outline(self, *arguments: Any) -> Any:
        # One meta tensor brings a call here, and the result would be real but never filled.
        for name, x in zip(self.tensor_names, arguments, strict=False):
            if x is not None and not x.is_meta:
                raise TypeError(f"{name} is on '{x.device}', but another tensor is on 'meta'")
        return self.shape(self.call_type(*arguments))

    def autocast(self, then: Callable[..., Any], *arguments: Any) -> Any:
        """As in PyTorch, float64 and calls with out= are left alone."""
        call = self.call_type(*arguments)
        tensors = {name: getattr(call, name) for name in self.casts}
        floats = torch.float32, torch.float16, torch.bfloat16
        is_cast = tensors and all(x.dtype in floats for x in tensors.values())
        with torch.autocast("cpu", enabled=False):
            if is_cast and all(getattr(call, name) is None for name in self.outputs):
                dtype = self.cast_to(list(tensors.values()))
                call = call._replace(**{name: x.to(dtype) for name, x in tensors.items()})
            return then(*call)

    def transform(self, *arguments: Any) -> Any:
        if self.state and torch.is_grad_enabled():
            tensors = arguments[: len(self.tensor_names)]
            if any(x is not None and x.requires_grad for x in tensors):
                arguments = self.with_snapshot(arguments)
        # The casts must come first, so that the backward rule sees what the kernel saw.
        if torch.is_autocast_enabled("cpu"):
            return self.autocast(self.transform_function.apply, *arguments)
        return self.transform_function.apply(*arguments)

    def below_autograd(self, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*arguments)

    def record(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        wants_gradient = False
        for name, x in zip(self.tensor_names, arguments, strict=False):
            if x is not None:
                _torch.refuse_tangent(x, name)
                wants_gradient |= x.requires_grad
        if wants_gradient and torch.is_grad_enabled():
            return self.eager_function.apply(*self.with_snapshot(arguments), compute)
        return compute(*arguments)

    def with_snapshot(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The backward pass needs the state from before its update."""
        if not self.state or (state := arguments[self.tensor_names.index(self.state)]) is None:
            return arguments
        # A compiler would drop a clone(), or put it off until the state has changed.
        snapshot = torch.ops.portile.copy(state, "cpu", state.dtype)
        return tuple(self.call_type(*arguments)._replace(**{self.state: snapshot}))

    def save(self, ctx: Any, arguments: Sequence[Any], results: Any) -> None:
        names = self.tensor_names
        tensors = dict(zip(names, arguments, strict=False))
        ctx.needs = [name for name, need in zip(names, ctx.needs_input_grad, strict=False) if need]
        ctx.saved_names = self.saves(ctx.needs)
        outlines = (None if x is None else Unsaved(x.shape, x.dtype) for x in tensors.values())
        ctx.call = self.call_type(*outlines, *arguments[len(names) :])
        results = results if isinstance(results, tuple) else (results,)
        saved = [tensors[name] for name in ctx.saved_names]
        ctx.save_for_backward(*saved, *(results if self.saves_results else ()))
        ctx.set_materialize_grads(len(results) == 1)
        if self.state and results[-1] is not None:
            ctx.mark_non_differentiable(results[-1])

    def differentiate(self, ctx: Any, *d_results: Any) -> tuple[Any, ...]:
        if self.name.endswith("_backward"):
            operation = self.name.removesuffix("_backward")
            raise NotImplementedError(f"Portile's {operation} has no second derivative")
        for name in ctx.needs:
            if name not in self.differentiable:
                raise NotImplementedError(f"Portile's {self.name} has no gradient for {name}")
        if any(getattr(ctx.call, name) is not None for name in self.outputs):
            raise NotImplementedError(f"Portile's {self.name} has no gradient with out=")
        saved = ctx.saved_tensors
        call = ctx.call._replace(**dict(zip(ctx.saved_names, saved, strict=False)))
        with without_autocast():
            found = self.backward(call, ctx.needs, *saved[len(ctx.saved_names) :], *d_results)
        gradients = [found[name] if name in ctx.needs else None for name in self.tensor_names]
        return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))

    def define_functions(self) -> tuple[Any, Any]:
        """torch.func needs the form with `setup_context`, which costs several times as much."""

        def forward(ctx: Any, *arguments: Any) -> Any:
            results = arguments[-1](*arguments[:-1])
            self.save(ctx, arguments[:-1], results)
            return results

        def define(**methods: Callable[..., Any]) -> type:
            members = {name: staticmethod(method) for name, method in methods.items()}
            return type(self.name.title().replace("_", ""), (torch.autograd.Function,), members)

        return define(forward=forward, backward=self.differentiate), define(
            forward=lambda *arguments: self.overload(*arguments),
            setup_context=self.save,
            backward=self.differentiate,
            vmap=partial(_batching.run, self),
        )
