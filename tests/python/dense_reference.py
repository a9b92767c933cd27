"""Portile's operations as dense PyTorch in float64, and the comparison of gradients with them."""

import numpy as np
import torch

BOUNDS = {torch.float32: 5e-6, torch.float16: 3e-4, torch.bfloat16: 2.4e-3}


def normal(*shape, dtype=torch.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return torch.as_tensor(values).to(dtype)


def assert_close(got, exact, dtype=torch.float32, bound=None):
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    assert (got.double() - exact).norm() <= (bound or BOUNDS[dtype]) * exact.norm()


def assert_same_gradients(ours, reference, *inputs, bound=None, out_dtype=None):
    """Both functions take the inputs, and the reference gets them in float64."""
    own = [x.detach().requires_grad_() for x in inputs]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    got, exact = ours(*own), reference(*wide)
    assert_close(got, exact, out_dtype or inputs[0].dtype, bound)
    d_out = normal(*got.shape, dtype=got.dtype, seed=9)
    gradients = torch.autograd.grad(got, own, d_out)
    exact_gradients = torch.autograd.grad(exact, wide, d_out.double())
    for x, gradient, exact_gradient in zip(inputs, gradients, exact_gradients, strict=True):
        assert_close(gradient, exact_gradient, x.dtype, bound)


class Blocks:
    """Converts between dense matrices and a layout's stored blocks."""

    def __init__(self, layout, block, heads):
        self.stored = torch.as_tensor(layout).bool().expand(heads, -1, -1)
        self.block = block
        self.heads, self.rows, self.cols = heads, *(n * block for n in self.stored.shape[1:])

    def shape(self, z):
        return z, int(self.stored.sum()), self.block, self.block

    def pack(self, dense):
        tiles = dense.unflatten(3, (-1, self.block)).unflatten(2, (-1, self.block))
        return tiles.transpose(3, 4)[:, self.stored]

    def unpack(self, packed, absent=0.0):
        tiles = packed.new_full((len(packed), *self.stored.shape, self.block, self.block), absent)
        tiles[:, self.stored] = packed
        return tiles.transpose(3, 4).reshape(len(packed), self.heads, self.rows, self.cols)

    def matmul(self, a, b, mode, transposes):
        a, b = (
            self.unpack(x) if letter == "s" else x.repeat_interleave(self.heads // x.shape[1], 1)
            for x, letter in zip((a, b), mode[1:], strict=True)
        )
        c = (a.mT if transposes[0] else a) @ (b.mT if transposes[1] else b)
        c = c.mT if transposes[2] else c
        return self.pack(c) if mode == "sdd" else c

    def softmax(self, a, rel_logits=None, **options):
        is_absent = self.unpack(torch.zeros_like(a), absent=1.0).bool()
        return self.pack(softmax(self.unpack(a), rel_logits, is_absent, **options))


def softmax(a, rel_logits=None, is_masked=False, scale=1.0, is_causal=False, query_offset=0):
    """Of (..., M, N). A row that is wholly masked gives zeros."""
    rows, cols = a.shape[-2:]
    distance = torch.arange(cols) - torch.arange(rows)[:, None] - query_offset
    logits = scale * a
    if rel_logits is not None:
        extent = rel_logits.shape[-1]
        index = distance + extent - 1
        inside = index.clamp(0, extent - 1)
        spread = rel_logits.expand(*a.shape[:-1], extent).gather(-1, inside.expand(a.shape))
        logits = logits + spread * (index == inside)
    is_masked = (distance > 0) & is_causal | is_masked
    return logits.masked_fill(is_masked, -1e300).softmax(-1) * ~is_masked
