"""Causal attention over a sliding window and a global block, in one call on the device."""

import numpy as np
import portile

batch, heads, tokens, size, block, window = 2, 4, 512, 64, 32, 3
scale = size**-0.5
rows, cols = np.indices((tokens // block, tokens // block))
layout = (cols <= rows) & ((rows - cols < window) | (cols == 0))  # one layout for all heads

attend = portile.blocksparse.attention(layout, block)

host = np.random.default_rng(0).standard_normal((3, batch, heads, tokens, size), np.float32)
q, k, v = portile.to_device(host)
result = attend(q, k, v, is_causal=True)

exact_q, exact_k, exact_v = host.astype(np.float64)
is_seen = np.tril(layout.repeat(block, 0).repeat(block, 1))
exact_weights = np.exp(scale * exact_q @ exact_k.swapaxes(2, 3)) * is_seen
exact = exact_weights @ exact_v / exact_weights.sum(-1, keepdims=True)
error = np.linalg.norm(result.numpy() - exact) / np.linalg.norm(exact)
assert error < 5e-6
print(f"With {layout.mean():.0%} of the blocks, it matches NumPy's masked attention to {error:.1e}")
