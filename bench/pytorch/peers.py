"""How PyTorch and NumPy do each kind of work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from operands import OperandSet
from taylor import TaylorAttention
from workloads import Work


@dataclass(frozen=True)
class Peer:
    name: str
    kernel: str
    call: Callable[..., object]  # takes the inputs, and out=
    sets: Sequence[tuple[Any, ...]]  # the operands, in the form that `call` takes


def require_full_accuracy() -> None:
    """Portile keeps its sums in f32 and uses no TF32 unasked, so PyTorch may not either."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def stored_pairs(work: Work, sets: list[OperandSet]) -> Peer:
    first, second = torch.triu_indices(work.d, work.d, 1, device=sets[0][0].device)

    def call(k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        columns = k.mT.float().contiguous()
        pairs = columns[..., first, :] * columns[..., second, :]
        torch.matmul(pairs, v.float(), out=out).mul_(2)

    return Peer("pytorch", "stored pairs, torch.matmul", call, sets)


def matrix_by_vector(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mv(a, b[:, 0], out=out[:, 0])


def product(work: Work, sets: list[OperandSet]) -> Peer:
    if work.alpha == 1 and work.n == 1 and sets[0][0].ndim == 2:
        return Peer("pytorch", "torch.mv", matrix_by_vector, sets)
    if work.alpha == 1:
        routine = torch.mm if sets[0][0].ndim == 2 else torch.bmm
        return Peer("pytorch", f"torch.{routine.__name__}", routine, sets)

    def scaled(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        out.baddbmm_(a, b, beta=0, alpha=work.alpha)

    return Peer("pytorch", "torch.baddbmm", scaled, sets)


# PyTorch's softmax has no scale. A user would fold it into Q, so it is left out and not paid for.
def softmax(a: torch.Tensor, out: torch.Tensor) -> None:
    torch.softmax(a, -1, out=out)


def softmax_backward(weights: torch.Tensor, gradient: torch.Tensor, out: torch.Tensor) -> None:
    torch._softmax_backward_data(gradient, weights, -1, out.dtype, grad_input=out)


def fused_attention(work: Work, sets: list[OperandSet]) -> Peer:
    routine = torch.nn.functional.scaled_dot_product_attention

    def call(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        # It has no out=, and rebinding spares it a copy.
        out.data = routine(q, k, v, is_causal=work.is_causal, scale=work.alpha)

    # Its fused kernels take only four axes.
    return Peer("pytorch", routine.__name__, call, [tuple(x[None] for x in one) for one in sets])


def stored_features(work: Work, sets: list[OperandSet]) -> list[Peer]:
    chunks = (64, 128, 256) if work.is_causal else (512, 4096, work.n)
    return [
        Peer(
            "pytorch",
            f"stored features, torch.bmm, chunks of {chunk}",
            TaylorAttention(sets[0][0], work.alpha, work.is_causal, chunk),
            sets,
        )
        for chunk in dict.fromkeys(chunks)
    ]


def peers_for(work: Work, sets: list[OperandSet]) -> list[Peer]:
    """Of those that share a name, only the fastest in the warm-up is timed."""
    if work.operation == "softmax":
        return [Peer("pytorch", "torch.softmax, unscaled", softmax, sets)]
    if work.operation == "softmax_backward":
        return [Peer("pytorch", "torch._softmax_backward_data, unscaled", softmax_backward, sets)]
    if work.operation == "attention":
        return [fused_attention(work, sets)]
    if work.operation == "taylor_attention":
        return stored_features(work, sets)
    if work.operation == "k_cross_mm":
        return [stored_pairs(work, sets)]
    if work.operation == "matmul":
        return [product(work, sets)]
    peers = [Peer("pytorch", "torch.add", torch.add, sets)]
    if sets[0][0].device.type == "cpu":
        # NumPy gets arrays of its own making, as it asks the system for huge pages.
        # np.copy keeps a transposed operand transposed.
        arrays = [tuple(np.copy(x.numpy()) for x in one) for one in sets]
        peers.append(Peer("numpy", "numpy.add", np.add, arrays))
    return peers
