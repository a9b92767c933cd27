"""Taylor attention and the gradients of k_cross_mm by their definitions, in float64."""

import ml_dtypes
import numpy as np
from support import wide

BOUNDS = {np.float32: 5e-6, np.float16: 3e-4, ml_dtypes.bfloat16: 2.4e-3}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_near(got, exact, dtype=np.float32):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    assert np.linalg.norm(wide(got) - exact) <= BOUNDS[dtype] * np.linalg.norm(exact)


def turned(x):
    return x.swapaxes(-2, -1)


def summed_to(x, like):
    x = x.sum(tuple(range(x.ndim - like.ndim)))
    return x.sum(tuple(axis for axis, n in enumerate(like.shape) if n == 1), keepdims=True)


def state(k, v, key_mask=True):
    x = np.concatenate([np.ones((*k.shape[:-1], 1)), k], -1)
    values = np.concatenate([v, np.ones((*v.shape[:-1], 1))], -1)
    j, i = np.tril_indices(x.shape[-1])
    return turned(x[..., i] * x[..., j] * np.asarray(key_mask)[..., None]) @ values


def weigh(q, k, scale=None, causal=False, key_mask=True):
    """The weights, and their derivatives by q.k, both over each row's sum. With `causal`, the
    queries are the last tokens."""
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    s = scale * wide(q) @ turned(wide(k))
    rows, cols = s.shape[-2:]
    is_seen = np.tri(rows, cols, cols - rows if causal else cols, bool)
    is_seen = is_seen & np.atleast_1d(key_mask)[..., None, :]
    weights = (1 + s + s * s / 2) * is_seen
    total = np.maximum(weights.sum(-1, keepdims=True), 0.5)  # no weight is less than that
    return weights / total, scale * (1 + s) * is_seen / total


def attention(q, k, v, **options):
    return weigh(q, k, **options)[0] @ wide(v)


def gradients(q, k, v, d_out, **options):
    weights, slopes = weigh(q, k, **options)
    q, k, v, d_out = map(wide, (q, k, v, d_out))
    d_weights = d_out @ turned(v)
    d_dots = slopes * (d_weights - (weights * d_weights).sum(-1, keepdims=True))
    found = d_dots @ k, turned(d_dots) @ q, turned(weights) @ d_out
    return list(map(summed_to, found, (q, k, v)))


def k_cross_gradients(k, v, d_out):
    k, v, d = wide(k), wide(v), k.shape[-1]
    i, j = np.triu_indices(d, 1)
    square = np.zeros((*d_out.shape[:-2], d, d, v.shape[-1]))
    square[..., i, j, :] = square[..., j, i, :] = d_out
    d_k = 2 * np.einsum("...ijc,...nj,...nc->...ni", square, k, v)
    d_v = np.einsum("...ijc,...ni,...nj->...nc", square, k, k)
    return summed_to(d_k, k), summed_to(d_v, v)
