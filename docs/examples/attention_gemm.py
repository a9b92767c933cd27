"""Attention's two products, on (batch, tokens, heads, size) arrays that stay on the device."""

import numpy as np
import portile

batch, tokens, heads, size = 2, 256, 4, 64
scale = size**-0.5
random = np.random.default_rng(0)
host = [random.standard_normal((batch, tokens, heads, size)).astype(np.float16) for _ in range(3)]

q, k, v = (portile.to_device(x).swapaxes(1, 2) for x in host)
scores = portile.matmul(q, k.mT, alpha=scale)
result = portile.to_device(np.empty_like(host[0]))
portile.matmul(scores, v, out=result.swapaxes(1, 2))

exact_q, exact_k, exact_v = (x.astype(np.float64).swapaxes(1, 2) for x in host)
exact = (scale * exact_q @ exact_k.swapaxes(2, 3) @ exact_v).swapaxes(1, 2)
error = np.linalg.norm(result.numpy() - exact) / np.linalg.norm(exact)
assert error < 6e-4  # two roundings to float16
print(result, f"matches NumPy to {error:.1e}")
