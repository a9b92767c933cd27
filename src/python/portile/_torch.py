"""PyTorch's tensors. Nothing here runs, or imports PyTorch, until a caller has one."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from ._dtypes import NAMES
from ._errors import OutOfMemoryError
from ._tracing import refuse_tracing


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_compiling() -> bool:
    """True only as torch.compile or a strict torch.export traces this."""
    check = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", None)
    return check is not None and check()


def refuse_tangent(tensor: Any, name: str) -> None:
    forward = sys.modules["torch"].autograd.forward_ad
    # Looking for a tangent is slow, and there are none outside a dual level.
    may_be_dual = getattr(forward, "_current_level", 0) >= 0
    if may_be_dual and forward.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} wants a gradient in forward mode, which Portile doesn't have")


def refuse_gradient(tensor: Any, name: str) -> None:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{name} wants a gradient, which this call would lose; pass {name}.detach(), or call "
            "under torch.no_grad(). There is none with out=, for a mask, a state or an option, or "
            "through to_device or a backward call"
        )
    refuse_tangent(tensor, name)


def refuse_replay(state: Any) -> None:
    """A checkpoint repeats a call during the backward pass, when its state has moved on."""
    torch = sys.modules.get("torch")
    if torch is None or is_compiling() or torch._C._current_graph_task_id() == -1:
        return
    if torch.is_grad_enabled() and not (is_tensor(state) and state._version == 0):
        raise ValueError(
            "a checkpoint would add the keys to state a second time; inside the checkpointed "
            "function, give each call its own state.clone() of a PyTorch tensor"
        )


def check_readable(tensor: Any, name: str) -> None:
    refuse_tracing(name)
    # Such a subclass decides for itself what its memory means, if it has any.
    if type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        raise not_plain(tensor, name)


def check_number(tensor: Any, name: str) -> None:
    """For a tensor that an option such as `alpha` is read from."""
    refuse_gradient(tensor, name)
    # An outer transform may want a gradient of which this level's wrapper knows nothing.
    if sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise not_plain(tensor, name)


def not_plain(tensor: Any, name: str) -> TypeError:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return TypeError(f"{name} is a nested tensor; pass its parts, from {name}.unbind()")
    if tensor.layout != torch.strided:
        return TypeError(f"{name} is not a plain strided tensor; pass {name}.to_dense()")
    if tensor.is_quantized:
        return TypeError(f"{name} is a quantized tensor; pass {name}.dequantize()")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return TypeError(f"{name} is inside a transform of torch.func, which can't follow this use")
    return TypeError(
        f"{name} is a {type(tensor).__name__} whose values may not be in its own memory; pass a "
        "plain tensor"
    )


def fits_storage(tensor: Any) -> bool:
    """A storage can be resized under its tensors."""
    storage = tensor.untyped_storage()
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in steps)
    # The tensor's own address won't do: with no storage, it is still off zero by its offset.
    return bool(storage.data_ptr() and (last + 1) * tensor.element_size() <= storage.nbytes())


def export(tensor: Any, name: str, is_output: bool) -> object:
    """Plain tensors don't come here, so a new check may need its like in core/pytorch.c."""
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(
            f"{name} is on PyTorch's device '{tensor.device}'; move it with {name}.cpu(), and use "
            "portile.to_device to keep data on a GPU"
        )
    refuse_gradient(tensor, name)
    check_readable(tensor, name)
    # DLPack has no place for the sign of a lazily negated view.
    if tensor.is_neg():
        if is_output:
            raise ValueError(f"{name} is a lazily negated view; write to {name}.resolve_neg()")
        tensor = tensor.resolve_neg()
    try:
        if fits_storage(tensor) or tensor.numel() == 0:
            return torch.utils.dlpack.to_dlpack(tensor)
    except (RuntimeError, BufferError) as error:
        if not tensor._is_zerotensor():
            raise not_plain(tensor, name) from error
    # Autograd passes these for gradients that it knows to be zero.
    if tensor._is_zerotensor() and not is_output:
        return torch.utils.dlpack.to_dlpack(tensor.clone())
    raise not_plain(tensor, name)


@cache
def allocation_options(dtype_code: int) -> dict[str, object]:
    torch = import_module("torch")
    return {"dtype": getattr(torch, NAMES[dtype_code]), "device": torch.device("cpu")}


def empty(shape: tuple[int, ...], dtype_code: int) -> Any:
    options = allocation_options(dtype_code)
    try:
        return sys.modules["torch"].empty(size=shape, **options)
    except RuntimeError as error:
        raise OutOfMemoryError(f"no host memory for a result of shape {shape}") from error


def bump_version(tensor: Any) -> None:
    """Lets autograd notice that a tensor which it saved has changed."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)
