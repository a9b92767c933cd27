"""The peers of attention's backward pass: autograd through scaled_dot_product_attention."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import attention
import torch
from operands import OperandSet
from peer import Peer, Sample
from workloads import Work

ERROR_BOUNDS = {dtype: 2 * bound for dtype, bound in attention.ERROR_BOUNDS.items()}
CHUNK = 1024  # the rows whose f64 logits exist at a time


@contextmanager
def on_this_thread(backend: str) -> Iterator[None]:
    """Autograd would hand each call to a thread of its own, and wait for it."""
    with attention.only(backend), torch.autograd.set_multithreading_enabled(False):
        yield


class Backward:
    """Every set's forward pass runs at the first call, which isn't timed."""

    def __init__(self, work: Work, sets: list[OperandSet]) -> None:
        self.work = work
        # There is no out=. Rebinding tensors of the peer's own spares it a copy.
        self.sets: list[OperandSet] = []
        for q, k, v, d_out, *gradients in sets:
            inputs = (x.detach().requires_grad_() for x in (q, k, v))
            self.sets.append((*inputs, d_out, *(x.new_empty(0) for x in gradients)))

    @cached_property
    def results(self) -> dict[int, torch.Tensor]:
        heads, key_heads = (x.shape[1] for x in self.work.operands[:2])
        grouping: dict[str, Any] = {"enable_gqa": True} if heads != key_heads else {}
        routine = partial(
            torch.nn.functional.scaled_dot_product_attention,
            is_causal=self.work.is_causal,
            scale=self.work.alpha,
        )
        with torch.enable_grad():
            return {id(q): routine(q, k, v, **grouping) for q, k, v, *_ in self.sets}

    def __call__(self, *operands: torch.Tensor, out: torch.Tensor) -> None:
        q, k, v, d_out, d_q, d_k = operands
        d_q.data, d_k.data, out.data = torch.autograd.grad(
            self.results[id(q)], (q, k, v), d_out, retain_graph=True
        )


def dense(work: Work, sets: list[OperandSet]) -> list[Peer]:
    peers = []
    for name, backend in attention.choose_backends(work, sets[0][0].device).items():
        call, setting = Backward(work, sets), partial(on_this_thread, backend)
        peers.append(Peer(name, f"sdpa's backward, {backend}", call, call.sets, setting))
    return peers


@torch.enable_grad()
def exact_gradients(work: Work, operands: OperandSet) -> list[Any]:
    """Of one key head, whose queries have the shape (heads, M, d)."""
    q, k, v = (x.detach().double().requires_grad_() for x in operands[:3])
    for first in range(0, q.shape[1], CHUNK):
        rows = slice(first, first + CHUNK)
        logits = work.alpha * q[:, rows] @ k.T
        if work.is_causal:
            logits = logits + torch.full_like(logits[0], -math.inf).triu(first + 1)
        torch.autograd.backward(logits.softmax(-1) @ v, operands[3][:, rows].double())
    return [q.grad, k.grad, v.grad]


def sample(work: Work, operands: OperandSet) -> Sample:
    """All the gradients of the last key head."""
    q, k, v, d_out, d_q, d_k, d_v = (x[-1] for x in operands)
    heads = slice(-(len(q) // len(k)), None)
    got = d_q[heads], d_k[-1], d_v[-1]
    exact = exact_gradients(work, (q[heads], k[-1], v[-1], d_out[heads]))
    return torch.cat([x.double().flatten() for x in got]), torch.cat([x.flatten() for x in exact])
