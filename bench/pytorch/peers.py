"""How PyTorch and NumPy do each kind of work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from operands import OperandSet
from workloads import Work


@dataclass(frozen=True)
class Peer:
    name: str
    kernel: str
    call: Callable[..., object]  # takes (a, b, out=)
    sets: Sequence[tuple[Any, Any, Any]]  # the operands, in the form that `call` takes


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


def peers_for(work: Work, sets: list[OperandSet]) -> list[Peer]:
    if work.operation == "k_cross_mm":
        return [stored_pairs(work, sets)]
    if work.operation == "matmul":
        return [product(work, sets)]
    peers = [Peer("pytorch", "torch.add", torch.add, sets)]
    if sets[0][0].device.type == "cpu":
        # NumPy gets arrays of its own making, as it asks the system for huge pages.
        # np.copy keeps a transposed operand transposed.
        arrays = [(np.copy(a.numpy()), np.copy(b.numpy()), np.copy(c.numpy())) for a, b, c in sets]
        peers.append(Peer("numpy", "numpy.add", np.add, arrays))
    return peers
