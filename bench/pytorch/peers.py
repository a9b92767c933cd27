"""How PyTorch and NumPy run each operation, and the f64 values that they are held to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import attention
import attention_backward
import numpy as np
import rows as row_operations
import taylor_backward
import taylor_decoding
import torch
from operands import OperandSet
from peer import Peer, Sample, spread
from taylor import TaylorAttention, choose_chunks, find_pairs
from workloads import Work


def require_full_accuracy() -> None:
    """Portile keeps its sums in f32 and uses no TF32 unasked, so PyTorch may not either."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


# ---- Add ----


def add(work: Work, sets: list[OperandSet]) -> list[Peer]:
    peers = [Peer("pytorch", "torch.add", torch.add, sets)]
    if sets[0][0].device.type == "cpu":
        # NumPy gets arrays of its own making, as it asks the system for huge pages.
        # np.copy keeps a transposed operand transposed.
        arrays = [tuple(np.copy(x.numpy()) for x in one) for one in sets]
        peers.append(Peer("numpy", "numpy.add", np.add, arrays))
    return peers


def sample_add(work: Work, operands: OperandSet) -> Sample:
    places = spread(operands[2].numel(), 2048, operands[2].device)
    a, b, out = (x.expand_as(operands[2]).take(places).double() for x in operands)
    return out, a + b


# ---- GEMM ----


def matrix_by_vector(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mv(a, b[:, 0], out=out[:, 0])


def matmul(work: Work, sets: list[OperandSet]) -> list[Peer]:
    result = sets[0][-1]
    if work.alpha == 1 and result.shape[-1] == 1 and result.ndim == 2:
        return [Peer("pytorch", "torch.mv", matrix_by_vector, sets)]
    if work.alpha == 1:
        routine = torch.mm if result.ndim == 2 else torch.bmm
        return [Peer("pytorch", f"torch.{routine.__name__}", routine, sets)]

    def scaled(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        out.baddbmm_(a, b, beta=0, alpha=work.alpha)

    return [Peer("pytorch", "torch.baddbmm", scaled, sets)]


ACTIVATIONS = {"gelu_matmul": torch.ops.aten.gelu_, "silu_matmul": torch.ops.aten.silu_}


def activated_matmul(work: Work, sets: list[OperandSet]) -> list[Peer]:
    def call(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, out: torch.Tensor) -> None:
        ACTIVATIONS[work.operation](torch.addmm(bias, a, b, alpha=work.alpha, out=out))

    return [Peer("pytorch", "torch.addmm, then the activation", call, sets)]


def sample_activated(work: Work, operands: OperandSet) -> Sample:
    a, b, bias, out = operands
    rows, cols = spread(len(out), 32, out.device), spread(len(bias), 64, out.device)
    sums = work.alpha * a[rows].double() @ b[:, cols].double() + bias[cols].double()
    return out[rows][:, cols].double(), ACTIVATIONS[work.operation](sums)


def stored_pairs(work: Work, sets: list[OperandSet]) -> list[Peer]:
    first, second = find_pairs(sets[0][0])

    def call(k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        columns = k.mT.float().contiguous()
        pairs = columns[..., first, :] * columns[..., second, :]
        torch.matmul(pairs, v.float(), out=out).mul_(2)

    return [Peer("pytorch", "stored pairs, torch.matmul", call, sets)]


def bytes_of_pairs(work: Work, device: torch.device) -> int:
    """Both gathered factors and their product are alive at once."""
    k, _, out = work.operands
    return 3 * 4 * math.prod(k.shape[:-1]) * out.shape[-2]


def sample_gemm(work: Work, operands: OperandSet) -> Sample:
    a, b, out = (x.reshape(-1, *x.shape[-2:]) for x in operands)
    batches = spread(len(out), 2, out.device)
    rows = spread(out.shape[1], 32, out.device)
    cols = spread(out.shape[2], 2048 // len(rows), out.device)
    a, b, out = a[batches], b[batches], out[batches]
    if work.operation == "k_cross_mm":
        first, second = find_pairs(a)[:, rows]
        left = 2 * a.mT[:, first].double() * a.mT[:, second].double()
    else:
        left = work.alpha * a[:, rows].double()
    return out[:, rows][:, :, cols].double(), left @ b[:, :, cols].double()


# ---- Softmax ----


# PyTorch's softmax has no scale. A user would fold it into Q, so it is left out and not paid for.
def softmax(work: Work, sets: list[OperandSet]) -> list[Peer]:
    def call(a: torch.Tensor, out: torch.Tensor) -> None:
        torch.softmax(a, -1, out=out)

    return [Peer("pytorch", "torch.softmax, unscaled", call, sets)]


def softmax_backward(work: Work, sets: list[OperandSet]) -> list[Peer]:
    def call(weights: torch.Tensor, gradient: torch.Tensor, out: torch.Tensor) -> None:
        torch._softmax_backward_data(gradient, weights, -1, out.dtype, grad_input=out)

    return [Peer("pytorch", "torch._softmax_backward_data, unscaled", call, sets)]


def sample_softmax(work: Work, operands: OperandSet) -> Sample:
    rows = spread(operands[0][..., 0].numel(), 32, operands[0].device)
    *inputs, out = (x.flatten(0, -2)[rows].double() for x in operands)
    if work.operation == "softmax":
        return out, inputs[0].softmax(-1)
    weights, gradient = inputs
    return out, weights * (gradient - (weights * gradient).sum(-1, keepdim=True))


# ---- Whole layers ----


def dense_layer(work: Work, sets: list[OperandSet]) -> list[Peer]:
    routine = torch.nn.functional.scaled_dot_product_attention

    def call(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        # It has no out=, and rebinding spares it a copy.
        out.data = routine(q, k, v, is_causal=work.is_causal, scale=work.alpha)

    # Its fused kernels take only four axes.
    return [Peer("pytorch", routine.__name__, call, [tuple(x[None] for x in one) for one in sets])]


def stored_features(work: Work, sets: list[OperandSet]) -> list[Peer]:
    if work.has_state:
        return taylor_decoding.recurrence(work, sets)
    q = sets[0][0]
    return [
        Peer(
            "pytorch",
            f"stored features, torch.bmm, chunks of {chunk}",
            TaylorAttention(q, work.alpha, work.is_causal, chunk),
            sets,
        )
        for chunk in choose_chunks(work)
    ]


def bytes_of_features(work: Work, device: torch.device) -> int:
    heads, tokens, d = work.operands[0].shape
    return 4 * heads * tokens * (2 * d**2 + 12 * work.operands[-1].shape[-1])


def sample_layer(work: Work, operands: OperandSet) -> Sample:
    device = operands[0].device
    head_count, tokens, _ = work.operands[0].shape
    heads, rows = spread(head_count, 2, device), spread(tokens, 16, device)
    q, k, v, out = (x.flatten(0, -3)[heads].double() for x in operands)
    s = work.alpha * q[:, rows] @ k.mT
    weights = s.exp() if work.operation == "attention" else 1 + s + s * s / 2
    if work.is_causal:
        weights *= torch.arange(tokens, device=device) <= rows[:, None]
    return out[:, rows], weights @ v / weights.sum(-1, keepdim=True)


def sample_taylor(work: Work, operands: OperandSet) -> Sample:
    return (taylor_decoding.sample if work.has_state else sample_layer)(work, operands)


@dataclass(frozen=True)
class Operation:
    # Of the peers that share a name, only the fastest in the warm-up is timed.
    peers: Callable[[Work, list[OperandSet]], list[Peer]]
    sample: Callable[[Work, OperandSet], Sample]
    # A bound on what PyTorch holds during a call, beyond the operands.
    temporary_bytes: Callable[[Work, torch.device], int] = lambda work, device: 0
    # On the relative Frobenius error, by the result's type.
    bounds: dict[str, float] = field(
        default_factory=lambda: {"f32": 5e-6, "f16": 3e-4, "bf16": 2.4e-3}
    )


OPERATIONS = {
    **dict.fromkeys(
        ("mul", "rms_norm", "layer_norm", "rotary", "take"),
        Operation(row_operations.peers, row_operations.sample),
    ),
    "add": Operation(add, sample_add),
    "matmul": Operation(matmul, sample_gemm),
    **dict.fromkeys(ACTIVATIONS, Operation(activated_matmul, sample_activated)),
    "k_cross_mm": Operation(stored_pairs, sample_gemm, bytes_of_pairs),
    "softmax": Operation(softmax, sample_softmax),
    "softmax_backward": Operation(softmax_backward, sample_softmax),
    "attention": Operation(dense_layer, sample_layer),
    "fused_attention": Operation(attention.dense, attention.sample, bounds=attention.ERROR_BOUNDS),
    "sparse_attention": Operation(
        attention.sparse, attention.sample, attention.bytes_of_mask, attention.ERROR_BOUNDS
    ),
    "attention_backward": Operation(
        attention_backward.dense, attention_backward.sample, bounds=attention_backward.ERROR_BOUNDS
    ),
    "taylor_attention": Operation(stored_features, sample_taylor, bytes_of_features),
    "taylor_attention_backward": Operation(
        taylor_backward.stored_features,
        taylor_backward.sample,
        taylor_backward.bytes_of_features,
        taylor_backward.ERROR_BOUNDS,
    ),
    "k_cross_mm_backward": Operation(
        taylor_backward.stored_pairs,
        taylor_backward.sample_pairs,
        taylor_backward.bytes_of_pairs,
        taylor_backward.ERROR_BOUNDS,
    ),
}
