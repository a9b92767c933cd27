"""Sums of pair products, at once and in chunks, beside the formula that stores the pairs."""

import numpy as np
import portile

tokens, d, dv = 4000, 32, 48
random = np.random.default_rng(0)
k = random.standard_normal((tokens, d), np.float32)
v = random.standard_normal((tokens, dv), np.float32)

at_once = portile.k_cross_mm(k, v)

in_chunks = np.zeros_like(at_once)
for start in range(0, tokens, 1000):
    chunk = slice(start, start + 1000)
    portile.k_cross_mm(k[chunk], v[chunk], beta=1, out=in_chunks)

i, j = np.triu_indices(d, 1)
exact = 2 * (k[:, i].astype(np.float64) * k[:, j]).T @ v
for result in (at_once, in_chunks):
    error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    assert error < 5e-6
    print(result.shape, f"matches NumPy to {error:.1e}")
