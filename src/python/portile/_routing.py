"""Whether a call goes straight to the C module, or through its PyTorch operator."""

from collections.abc import Callable
from functools import partial
from sys import modules
from typing import Any, TypeVar, cast

from . import _core
from ._torch import is_compiling

Operation = TypeVar("Operation", bound=Callable[..., object])


def through_operator(name: str, *arguments: object) -> Any:
    # torch.compile runs an import as it traces, so the operators exist before it meets them.
    from . import pytorch

    return pytorch.DETOURS[name](*arguments)


def routed(direct: Operation, name: str) -> Operation:
    """`name` is that of a `detour` in `pytorch`, with the same arguments."""
    eager = _core.with_detour(direct, partial(through_operator, name))

    # torch.compile can't look into the C module, so this much has to be Python.
    def run(*arguments: object) -> Any:
        if "torch._dynamo" in modules and is_compiling():
            result = through_operator(name, *arguments)
            if result is not None:
                return result
        return eager(*arguments)

    return cast(Operation, run)
