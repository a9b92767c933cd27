"""A batch of sequences decodes a token each, from a KV cache of pages that stays on the device."""

import numpy as np
import portile

heads, kv_heads, size, pages, page_size = 8, 2, 64, 32, 16
lengths = [37, 5, 64]  # with the new tokens
page_table = np.array([[9, 4, 30, -1], [17, -1, -1, -1], [0, 21, 2, 11]], np.int32)

# Slots that no sequence has filled may hold anything.
random = np.random.default_rng(0)
cache = portile.to_device(np.full((2, pages, kv_heads, page_size, size), np.nan, np.float32))
history = [random.standard_normal((2, kv_heads, length, size), np.float32) for length in lengths]
for row, tokens in zip(page_table, history, strict=True):
    for page, start in zip(row, range(0, tokens.shape[2], page_size), strict=False):
        piece = tokens[:, :, start : start + page_size]
        cache[:, page, :, : piece.shape[2]] = piece

q = random.standard_normal((len(lengths), heads, 1, size), np.float32)
table = portile.to_device(page_table)
result = portile.attention(q, cache[0], cache[1], page_table=table, key_lengths=lengths).numpy()

for query, tokens, answer in zip(q, history, result, strict=True):
    keys, values = tokens.repeat(heads // kv_heads, 1).astype(np.float64)
    weights = np.exp(size**-0.5 * query @ keys.swapaxes(1, 2))
    exact = weights @ values / weights.sum(-1, keepdims=True)
    error = np.linalg.norm(answer - exact) / np.linalg.norm(exact)
    assert error < 5e-6
    print(f"The sequence of {keys.shape[1]} tokens matches NumPy to {error:.1e}")
