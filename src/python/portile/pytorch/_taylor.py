"""The operators taylor_attention and taylor_attention_backward."""

from functools import partial
from typing import Any

import torch

from .. import _core, _dtypes, _gradients, _torch
from .._devices import name_of
from .._tensor import Tensor
from ._arguments import as_tensor, can_serve, detour, flag, optional_number, serve, wants_gradient
from ._batching import MAX_RANK, as_batch_axis, unpadded
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import broadcast, like, require_axes, result

INPUT_NAMES = "q", "k", "v", "key_mask", "state"
INPUTS = "Tensor q, Tensor k, Tensor v, Tensor? key_mask, Tensor? state"
OPTIONS = "str? device, float? scale, bool causal"


def read_options(device: Any, scale: Any, causal: Any) -> tuple[object, ...]:
    return name_of(device), optional_number(scale, "scale"), flag(causal, "causal")


def shape_attention(call: Call) -> Any:
    q, k, v = call.q, call.k, call.v
    require_axes(2, MAX_RANK, q=q, k=k, v=v)
    batch = broadcast(*(x.shape[:-2] for x in (q, k, v, call.state) if x is not None))
    return result(call.out, q, (*batch, q.shape[-2], v.shape[-1])), like(call.state)


def batch_attention(op: Operator, call: Call, _: set[str]) -> Any:
    return unpadded(as_batch_axis(op, call, 2, key_mask=1), call.out, call.state)


def differentiate(call: Call, needs: Needs, d_out: Any, _: None) -> Gradients:
    if d_out is None:
        return dict.fromkeys(needs)
    return dict(zip("qkv", BACKWARD(*call._replace(out=d_out)), strict=True))


ATTENTION = Operator(
    "taylor_attention",
    f"{INPUTS}, Tensor? out",
    OPTIONS,
    "(Tensor, Tensor)",
    kernel=lambda call: (_core.taylor_attention(*call), call.state),
    shape=shape_attention,
    batching=batch_attention,
    outputs=("out",),
    state="state",
    casts=("q", "k", "v"),
    differentiable=("q", "k", "v"),
    backward=differentiate,
    saves=lambda needs: INPUT_NAMES,
)


def with_foreign_state(state: Any, call: Call) -> Any:
    """No operator can update a state that isn't PyTorch's, but autograd and autocast can still
    follow the other tensors."""
    if torch._C._are_functorch_transforms_active():
        raise TypeError("inside a transform of torch.func, state must be a PyTorch tensor")
    call = call._replace(**{name: as_tensor(getattr(call, name), name) for name in INPUT_NAMES})
    if isinstance(state, Tensor) and call.device is None:
        call = call._replace(device=state.device.name)
    if any(map(wants_gradient, call)):
        call = call._replace(state=as_tensor(state, "state"))

    def compute(*arguments: Any) -> Any:
        return _core.taylor_attention(*call._make(arguments)._replace(state=state)), None

    record = partial(ATTENTION.record, compute)
    is_cast = torch.is_autocast_enabled("cpu")
    return (ATTENTION.autocast(record, *call) if is_cast else record(*call))[0]


@detour
def taylor_attention(q: Any, k: Any, v: Any, mask: Any, state: Any, out: Any, *options: Any) -> Any:
    # The state has no say in what kind of array the result is.
    if not can_serve(ATTENTION, q, k, v, mask, None, out):
        return None
    options = read_options(*options)
    if state is None:
        return serve(ATTENTION, (q, k, v, mask, None, out), *options)[0]
    if not isinstance(state, torch.Tensor):
        if out is not None:
            return None
        call: Any = with_foreign_state
        if _torch.is_compiling():
            call = torch.compiler.disable(call)  # type: ignore[no-untyped-call]
        return call(state, ATTENTION.call_type(q, k, v, mask, None, None, *options))
    if state.dtype != torch.float32:
        raise TypeError(f"state is {_dtypes.name_of(state.dtype)}, but it must be float32")
    if wants_gradient(state):
        _torch.refuse_gradient(state, "state")
    found, later = serve(ATTENTION, (q, k, v, mask, state, out), *options)
    state.copy_(later)
    return found


def batch_backward(op: Operator, call: Call, _: set[str]) -> Any:
    return unpadded(as_batch_axis(op, call, 2, key_mask=1), call.q, call.k, call.v)


BACKWARD: Operator = Operator(
    "taylor_attention_backward",
    f"{INPUTS}, Tensor d_out",
    OPTIONS,
    "(Tensor, Tensor, Tensor)",
    kernel=lambda call: _gradients.taylor_attention_backward(*call),
    shape=lambda call: (like(call.q), like(call.k), like(call.v)),
    batching=batch_backward,
    casts=("q", "k", "v", "d_out"),
)


@detour
def taylor_attention_backward(*arguments: Any) -> Any:
    *operands, device, scale, causal = arguments
    if not can_serve(BACKWARD, *operands):
        return None
    return serve(BACKWARD, operands, *read_options(device, scale, causal))
