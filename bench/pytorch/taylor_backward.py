"""The peers of Taylor attention's and k_cross_mm's gradients: autograd through stored features."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import taylor
import torch
from operands import OperandSet
from peer import Peer, Sample, spread
from torch.nn.functional import pad
from workloads import Work

ERROR_BOUNDS = {"f32": 1e-5, "f16": 6e-4, "bf16": 4.8e-3}
ROWS = 1024  # those whose f64 weights exist at a time


class Backward:
    """A set has the inputs, d_out and the gradients. Every set's forward pass runs at the first
    call, which isn't timed."""

    def __init__(self, forward: Callable[..., torch.Tensor], sets: list[OperandSet]) -> None:
        self.forward, self.count = forward, len(sets[0]) // 2
        # There is no out=. Rebinding tensors of the peer's own spares it a copy.
        self.sets: list[OperandSet] = [
            (
                *(x.detach().requires_grad_() for x in one[: self.count]),
                one[self.count],
                *(x.new_empty(0) for x in one[self.count + 1 :]),
            )
            for one in sets
        ]

    @cached_property
    def results(self) -> dict[int, torch.Tensor]:
        with torch.enable_grad():
            return {id(one[0]): self.forward(*one[: self.count]) for one in self.sets}

    def __call__(self, *operands: torch.Tensor, out: torch.Tensor) -> None:
        inputs, (d_out, *gradients) = operands[: self.count], operands[self.count :]
        found = torch.autograd.grad(self.results[id(inputs[0])], inputs, d_out, retain_graph=True)
        for gradient, values in zip((*gradients, out), found, strict=True):
            gradient.data = values


def as_peer(kernel: str, forward: Callable[..., torch.Tensor], sets: list[OperandSet]) -> Peer:
    call = Backward(forward, sets)
    # Autograd would hand each call to a thread of its own, and wait for it.
    setting = partial(torch.autograd.set_multithreading_enabled, False)
    return Peer("pytorch", f"autograd, {kernel}", call, call.sets, setting)


def with_ones(*parts: torch.Tensor) -> torch.Tensor:
    """As taylor.widen, in a form that autograd can follow."""
    width = sum(x.shape[-1] for x in parts)
    tail = taylor.widen(parts[0].new_empty(0), width)[width:]
    return torch.cat([*parts, tail.expand(*parts[0].shape[:-1], -1)], -1)


class Differentiable(taylor.TaylorAttention):
    """The same steps, with none in place."""

    def features(self, x: torch.Tensor) -> torch.Tensor:
        turned = torch.cat([x, x[..., : self.turns - 1]], -1).unfold(-1, self.d, 1)
        return with_ones((turned * x[..., None, :]).flatten(-2), x)

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        heads, tokens, dv = v.shape
        k, values = self.in_chunks(k), self.in_chunks(with_ones(v))
        states = torch.bmm(self.features(k).mT, values)
        states = states.view(heads, -1, *states.shape[1:])
        if self.is_causal:
            totals = pad(states[:, :-1], (0, 0, 0, 0, 1, 0)).cumsum(1, dtype=torch.float32)
            earlier, q = (totals * self.weights).to(q.dtype).flatten(0, 1), self.in_chunks(q)
            shifted = torch.baddbmm(self.triangle, q, k.mT, alpha=self.scale) * self.triangle
            doubled = torch.addcmul(self.triangle, shifted, shifted)
            sums = torch.bmm(self.features(q), earlier).baddbmm(doubled, values, alpha=0.5)
        else:
            sums = torch.bmm(self.features(q), states.sum(1) * self.weights)
        sums = sums.view(heads, tokens, -1)
        return sums[..., :dv] / sums[..., dv, None]


def stored_features(work: Work, sets: list[OperandSet]) -> list[Peer]:
    return [
        as_peer(
            f"stored features, chunks of {chunk}",
            Differentiable(sets[0][0], work.alpha, work.is_causal, chunk).attend,
            sets,
        )
        for chunk in taylor.choose_chunks(work)
    ]


def bytes_of_features(work: Work, device: torch.device) -> int:
    """Three chunk sizes each keep their forward pass."""
    heads, tokens, d = work.operands[0].shape
    size = 4 if work.dtype == "f32" else 2
    return size * heads * tokens * (7 * d**2 + 100 * d + 24 * work.operands[-1].shape[-1])


def joined(got: OperandSet, inputs: list[torch.Tensor]) -> Sample:
    exact = [x.grad.flatten() for x in inputs if x.grad is not None]
    return torch.cat([x.double().flatten() for x in got]), torch.cat(exact)


@torch.enable_grad()
def sample(work: Work, operands: OperandSet) -> Sample:
    """All the gradients of the last head."""
    *given, d_out = (x[-1].detach().double() for x in operands[:4])
    q, k, v = inputs = [x.requires_grad_() for x in given]
    for first in range(0, len(q), ROWS):
        rows = slice(first, first + ROWS)
        s = work.alpha * q[rows] @ k.T
        weights = 1 + s + s * s / 2
        weights = weights.tril(first) if work.is_causal else weights
        torch.autograd.backward(weights @ v / weights.sum(-1, keepdim=True), d_out[rows])
    return joined(tuple(x[-1] for x in operands[4:]), inputs)


def pair_sums(k: torch.Tensor, v: torch.Tensor, pairs: torch.Tensor) -> torch.Tensor:
    columns = k.mT.to(torch.promote_types(k.dtype, torch.float32)).contiguous()
    products = columns.index_select(-2, pairs[0]) * columns.index_select(-2, pairs[1])
    return 2 * (products @ v.to(products.dtype))


def stored_pairs(work: Work, sets: list[OperandSet]) -> list[Peer]:
    forward = partial(pair_sums, pairs=taylor.find_pairs(sets[0][0]))
    return [as_peer("stored pairs, torch.matmul", forward, sets)]


def bytes_of_pairs(work: Work, device: torch.device) -> int:
    """Both gathered factors, their product, and the gradients of all three."""
    k, _, d_out, *_ = work.operands
    return 6 * 4 * math.prod(k.shape[:-1]) * d_out.shape[-2]


@torch.enable_grad()
def sample_pairs(work: Work, operands: OperandSet) -> Sample:
    """A token's gradients depend on no other token."""
    k, v, d_out, d_k, d_v = (x.detach().reshape(-1, *x.shape[-2:])[-1] for x in operands)
    rows = spread(len(k), 64, k.device)
    k, v = inputs = [x[rows].double().requires_grad_() for x in (k, v)]
    torch.autograd.backward(pair_sums(k, v, taylor.find_pairs(k)), d_out.double())
    return joined((d_k[rows], d_v[rows]), inputs)
