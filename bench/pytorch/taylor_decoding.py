"""The peer of one step of Taylor attention from a state: the plain recurrence, in f32."""

import torch
from operands import OperandSet
from peer import Peer, Sample
from torch.nn.functional import pad
from workloads import Work

PAST_KEYS = 8


class Recurrence:
    """The state has Portile's layout, with a row for each pair i <= j of (1, k)."""

    def __init__(self, work: Work, device: torch.device, dtype: torch.dtype) -> None:
        d = work.operands[0].shape[-1]
        self.j, self.i = torch.tril_indices(d + 1, d + 1, device=device)
        scales = torch.tensor([1] + [work.alpha] * d, dtype=dtype, device=device)
        is_square = (self.i == self.j) & (self.i > 0)
        self.weights = scales[self.i] * scales[self.j] / (1 + is_square)

    def features(self, x: torch.Tensor) -> torch.Tensor:
        x = pad(x.to(self.weights.dtype), (1, 0), value=1)
        return x[..., self.i] * x[..., self.j]

    def add_keys(self, k: torch.Tensor, v: torch.Tensor, state: torch.Tensor) -> None:
        state.baddbmm_(self.features(k).mT, pad(v.float(), (0, 1), value=1))

    def answer(self, q: torch.Tensor, state: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        sums = torch.bmm(self.features(q) * self.weights, state)
        return torch.div(sums[..., :-1], sums[..., -1:], out=out)

    def __call__(self, *inputs: torch.Tensor, out: torch.Tensor) -> None:
        q, k, v, state = inputs
        self.add_keys(k, v, state)
        self.answer(q, state, out)


def recurrence(work: Work, sets: list[OperandSet]) -> list[Peer]:
    step = Recurrence(work, sets[0][0].device, torch.float32)
    # Random values are no state of any keys, and could make a denominator 0.
    past = [x.new_empty(len(x), PAST_KEYS, x.shape[-1]).normal_() for x in sets[0][1:3]]
    for *_, state, _ in sets:
        step.add_keys(past[0], past[1], state.zero_())
    return [Peer("pytorch", "the recurrence, torch.baddbmm", step, sets)]


def sample(work: Work, operands: OperandSet) -> Sample:
    """From the state as the last call left it."""
    q, _, _, state, out = (x.double() for x in operands)
    return out, Recurrence(work, q.device, torch.float64).answer(q, state, torch.empty_like(out))
