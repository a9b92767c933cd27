"""PyTorch's tracers record its own operators, so they would see a result made but never filled."""

import sys
import threading
from functools import cache
from typing import Any

from ._errors import JitTracingError, TracingError

ADVICE = "call Portile outside the traced function, or use torch.compile without fullgraph"

calling = threading.local()
defining = threading.Lock()


def refuse_replay() -> None:
    if not getattr(calling, "is_live", False):
        raise TracingError(
            f"this replays a record that lacks a call to Portile, as no mode can see one; {ADVICE}"
        )


@cache
def define_marker(torch: Any) -> Any:
    """The operator lasts as long as the library that is returned."""
    library = torch.library.Library("portile", "FRAGMENT")
    library.define("unrecorded_call() -> ()")
    library.impl("unrecorded_call", refuse_replay, "CompositeExplicitAutograd")
    return library


def mark_call(torch: Any) -> None:
    """A mode that records can't be told from one that counts. So each is shown an operator that
    does nothing now, and fails if it is replayed."""
    with defining:
        define_marker(torch)
    calling.is_live = True
    try:
        torch.ops.portile.unrecorded_call.default()
    finally:
        calling.is_live = False


def is_making_fx_graph(torch: Any) -> bool:
    """PyTorch's own recorders are refused at once."""
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracer is None:
        return False
    recorders = tracer.ProxyTorchDispatchMode, tracer.PreDispatchTorchFunctionMode
    modes = [
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
        *torch.overrides._get_current_function_mode_stack(),
    ]
    return any(isinstance(mode, recorders) for mode in modes)


def is_replayed_by_jit(torch: Any) -> bool:
    """A trace calls an autograd.Function's forward again, unless ONNX's exporter inlines it."""
    # Only such a forward, and inference mode, switch forward gradients off.
    is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return is_in_function and not torch.onnx.is_in_onnx_export()


def refuse_tracing(name: str) -> None:
    """For a PyTorch tensor that is about to be read or written behind PyTorch's back."""
    torch = sys.modules["torch"]
    state = torch._C
    has_mode = state._len_torch_dispatch_stack() or state._is_torch_function_mode_enabled()
    if has_mode and is_making_fx_graph(torch):
        raise TracingError(
            f"{name} is being traced, as by make_fx or torch.export, which can't record Portile's "
            f"calls; {ADVICE}"
        )
    if state._is_tracing() and not is_replayed_by_jit(torch):
        raise JitTracingError(
            f"{name} is being traced by torch.jit.trace, which can't record this use; {ADVICE}"
        )
    if has_mode:
        mark_call(torch)
