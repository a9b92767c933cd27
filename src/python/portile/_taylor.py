"""Taylor attention, its state and its gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict, overload

from . import _core, _gradients, _torch
from ._devices import DeviceLike
from ._routing import routed
from ._tensor import Tensor, read_length, read_shape, zeros
from ._types import Array, Operand, OutT, Scale, ShapeLike, TensorT

if TYPE_CHECKING:
    from typing_extensions import Unpack

MAX_WIDTH = 256


class TaylorOptions(TypedDict, total=False):
    scale: Scale | None
    causal: bool
    state: Operand | None
    key_mask: Operand | None
    device: DeviceLike


run_attention = routed(_core.taylor_attention, "taylor_attention")
run_backward = routed(_gradients.taylor_attention_backward, "taylor_attention_backward")


def taylor_state(
    batch_shape: ShapeLike,
    d: SupportsIndex,
    dv: SupportsIndex,
    device: DeviceLike = None,
) -> Tensor:
    """The state of no keys: float32 zeros of the shape (*batch_shape, (d+1)(d+2)/2, dv+1).

    `batch_shape` has the batch axes of k and v, and d and dv are their widths. A state is plain
    sums, so `add` joins those of two shards, `copy.copy` forks one, and `state[i] = 0` starts
    sequence i anew.
    """
    batch = read_shape(batch_shape, "batch_shape")
    d, dv = read_length(d, "d"), read_length(dv, "dv")
    if d > MAX_WIDTH:
        raise ValueError(f"d is {d}; the limit is {MAX_WIDTH}")
    shape = *batch, (d + 1) * (d + 2) // 2, dv + 1
    return zeros(shape, "float32", device)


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
    state: Operand | None = None,
    key_mask: Operand | None = None,
    out: Operand | None = None,
    device: DeviceLike = None,
) -> Any:
    """Attention with the weights 1 + s + s*s/2 in place of exp(s), in time linear in the tokens.

    For q (..., M, d), k (..., N, d) and v (..., N, dv), the result is (..., M, dv).
    s is scale * dot(q[m], k[n]). The batch axes broadcast, and shared keys are summed once.

    scale: 1/sqrt(d) by default.
    causal: query m sees the keys n <= m. M must equal N, unless there is a state and either is 0.
    state: stands for all earlier keys; see `taylor_state`. Every query sees it, and the call then
        adds its own keys to it, in place. It may be any writable float32 array of that shape.
    key_mask: a bool that broadcasts to (..., N). False keys don't exist, and a row that is left
        with none gives 0.
    """
    if state is not None:
        _torch.refuse_replay(state)
    return run_attention(q, k, v, key_mask, state, out, device, scale, causal)


def taylor_attention_backward(
    q: Operand,
    k: Operand,
    v: Operand,
    d_out: Operand,
    *,
    scale: Scale | None = None,
    causal: bool = False,
    state: Operand | None = None,
    key_mask: Operand | None = None,
    device: DeviceLike = None,
) -> tuple[Any, Any, Any]:
    """The gradients (d_q, d_k, d_v), from the forward call's inputs and options.

    `d_out` is the gradient of its result, in q's type. `state` must be a copy from before that
    call; it is only read, and has no gradient. Each result is a new array like its input.
    """
    return run_backward(q, k, v, key_mask, state, d_out, device, scale, causal)
