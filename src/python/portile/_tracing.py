"""A tracer records only operators, so it would miss a tensor that the C module reads or writes."""

import sys
from typing import Any

from ._errors import TracingError


def is_making_fx_graph(torch: Any) -> bool:
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracer is None:
        return False
    recorders = tracer.ProxyTorchDispatchMode, tracer.PreDispatchTorchFunctionMode
    modes = [
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
        *torch.overrides._get_current_function_mode_stack(),
    ]
    return any(isinstance(mode, recorders) for mode in modes)


def refuse_tracing(name: str) -> None:
    """For a PyTorch tensor that is about to be read or written outside an operator."""
    torch = sys.modules["torch"]
    if torch.jit.is_tracing() or is_making_fx_graph(torch):
        raise TracingError(
            f"{name} is being traced, but this use of it can't be recorded; pass PyTorch tensors "
            "for the arrays, and Python's numbers for the options"
        )
