"""Fused attention in float64, one sequence at a time and with all the logits stored."""

import ml_dtypes
import numpy as np
from support import wide

BOUNDS = {np.float32: 5e-6, np.float16: 4.5e-4, ml_dtypes.bfloat16: 3.6e-3}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def one_sequence(
    q,
    k,
    v,
    mask,
    shift,
    scale=None,
    is_causal=False,
    query_offset=0,
    window=None,
    softcap=0,
    sinks=None,
):
    """q is (H, M, d), and k and v hold only keys that exist."""
    q, k, v = wide(q), *(wide(x).repeat(len(q) // len(x), 0) for x in (k, v))
    logits = q @ k.swapaxes(1, 2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        logits = softcap * np.tanh(logits / softcap)
    ahead = np.arange(k.shape[1]) - np.arange(q.shape[1])[:, None] - query_offset - shift
    left, right = (np.inf if side is None else side for side in window or (None, None))
    is_seen = (-left <= ahead) & (ahead <= (0 if is_causal else right))
    logits = np.where(is_seen, logits, -np.inf)
    logits = np.where(mask, logits, -np.inf) if mask.dtype == bool else logits + wide(mask)
    lse = np.logaddexp.reduce(logits, -1, initial=-np.inf)
    if sinks is not None:
        lse = np.logaddexp(lse, wide(sinks)[:, None])
    return np.exp(logits - np.where(lse == -np.inf, 0, lse)[..., None]) @ v, lse


def reference(
    q,
    k,
    v,
    *,
    mask=None,
    key_lengths=None,
    page_table=None,
    query_starts=None,
    key_starts=None,
    **options,
):
    """The (out, lse) of portile.attention."""
    if page_table is not None:
        pages = np.clip(page_table, 0, len(k) - 1)
        k, v = (np.stack([np.concatenate(x[row], 1) for row in pages]) for x in (k, v))
    is_packed = query_starts is not None
    batch = 1 if is_packed else max(len(q), len(k), len(v))
    sequences = len(query_starts) - 1 if is_packed else batch
    shape = batch, *q.shape[1:3]
    mask = np.broadcast_to(True if mask is None else mask, (*shape, k.shape[2]))
    out, lse = np.zeros((*shape, v.shape[-1])), np.full(shape, -np.inf)
    for s in range(sequences):
        rows = range(*query_starts[s : s + 2]) if is_packed else range(q.shape[2])
        keys = range(k.shape[2]) if key_starts is None else range(*key_starts[s : s + 2])
        keys = keys if key_lengths is None else keys[: key_lengths[s]]
        shift = len(keys) - len(rows) if is_packed or key_lengths is not None else 0
        z, rows, keys = s % batch, slice(rows.start, rows.stop), slice(keys.start, keys.stop)
        own = q[s % len(q), :, rows], k[s % len(k), :, keys], v[s % len(v), :, keys]
        out[z, :, rows], lse[z, :, rows] = one_sequence(
            *own, mask[z, :, rows, keys], shift, **options
        )
    return out, lse


def assert_near(got, exact, dtype=np.float32):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    assert np.linalg.norm(wide(got) - exact) <= BOUNDS[dtype] * np.linalg.norm(exact)


def assert_pair_near(got, exact, dtype=np.float32):
    out, lse = map(np.asarray, got)
    assert_near(out, exact[0], dtype)
    assert (lse.shape, lse.dtype) == (exact[1].shape, np.float32)
    np.testing.assert_allclose(lse, exact[1], rtol=1e-5, atol=BOUNDS[dtype] * 4)
