"""Taylor attention in PyTorch, with the features stored."""

import torch
from workloads import Work

ALIGNMENT = 8  # in elements: what the fastest GPU products need of a row


def find_pairs(k: torch.Tensor) -> torch.Tensor:
    return torch.triu_indices(k.shape[-1], k.shape[-1], 1, device=k.device)


def choose_chunks(work: Work) -> list[int]:
    """Those worth trying. A wider state pays for a longer causal chunk."""
    _, tokens, d = work.operands[1].shape
    chunks = (4 * d, 8 * d, 16 * d) if work.is_causal else (512, 4096, tokens)
    return list(dict.fromkeys(min(chunk, tokens) for chunk in chunks))


def widen(x: torch.Tensor, width: int) -> torch.Tensor:
    """An array whose rows have `width` unset columns, a one, and zeros up to the alignment."""
    wide = x.new_empty(*x.shape[:-1], width + ALIGNMENT - width % ALIGNMENT)
    wide[..., width] = 1
    wide[..., width + 1 :] = 0
    return wide


class TaylorAttention:
    """For (heads, tokens, width) tensors, in chunks of tokens.

    The features of x are x[i] * x[(i + turn) % d] for each turn up to d / 2, then x, then 1. That
    is about half the outer product, and still one broadcast multiplication with no gather.
    """

    def __init__(self, like: torch.Tensor, scale: float, is_causal: bool, chunk: int) -> None:
        self.scale, self.is_causal, self.chunk = scale, is_causal, chunk
        self.d = d = like.shape[-1]
        self.turns = d // 2 + 1
        self.pairs = self.turns * d
        # Turn 0 has the squares, and turn d / 2 has each of its pairs twice.
        halves = torch.tensor([0.5 if 2 * turn % d == 0 else 1.0 for turn in range(self.turns)])
        weights = widen(like[0, 0], self.pairs + d)
        weights[: self.pairs] = scale**2 * halves.repeat_interleave(d)
        weights[self.pairs : self.pairs + d] = scale
        self.weights = weights[:, None]
        self.triangle = like.new_ones(chunk, chunk).tril_() if is_causal else like.new_empty(0)

    def features(self, x: torch.Tensor) -> torch.Tensor:
        d, pairs = self.d, self.pairs
        features = widen(x, pairs + d)
        turned = torch.cat([x, x[..., : self.turns - 1]], -1).unfold(-1, d, 1)
        torch.mul(turned, x[..., None, :], out=features[..., :pairs].view(turned.shape))
        features[..., pairs : pairs + d] = x
        return features

    def in_chunks(self, x: torch.Tensor) -> torch.Tensor:
        return x.view(-1, self.chunk, x.shape[-1])

    def causal_sums(
        self, q: torch.Tensor, k: torch.Tensor, values: torch.Tensor, states: torch.Tensor
    ) -> torch.Tensor:
        earlier = torch.empty_like(states)
        earlier[:, 0] = 0
        torch.mul(states[:, :-1].cumsum(1, dtype=torch.float32), self.weights, out=earlier[:, 1:])
        q, k, values = map(self.in_chunks, (q, k, values))
        sums = torch.bmm(self.features(q), earlier.flatten(0, 1))
        # Within a chunk, w = ((1 + s)^2 + 1) / 2.
        shifted = torch.baddbmm(self.triangle, q, k.mT, alpha=self.scale).mul_(self.triangle)
        doubled = torch.addcmul(self.triangle, shifted, shifted, out=shifted)
        return sums.baddbmm_(doubled, values, alpha=0.5)

    def __call__(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor
    ) -> None:
        heads, tokens, dv = v.shape
        # A column of ones makes the same products give the denominator.
        values = widen(v, dv)
        values[..., :dv] = v
        states = torch.bmm(self.in_chunks(self.features(k)).mT, self.in_chunks(values))
        states = states.view(heads, -1, *states.shape[1:])
        if self.is_causal:
            sums = self.causal_sums(q, k, values, states).view(heads, tokens, -1)
        else:
            sums = torch.bmm(self.features(q), states.sum(1).mul_(self.weights))
        torch.div(sums[..., :dv], sums[..., dv, None], out=out)
