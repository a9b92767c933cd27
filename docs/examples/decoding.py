"""One decoding step with grouped-query heads, on the caller's PyOpenCL queue and KV cache."""

import numpy as np
import portile
import pyopencl
import pyopencl.array

kv_heads, group, size, capacity, position = 2, 4, 64, 512, 300
scale = size**-0.5
random = np.random.default_rng(0)
host_cache = random.standard_normal((2, capacity, kv_heads, size), np.float32)
host_entry = random.standard_normal((2, kv_heads, size), np.float32)
host_query = random.standard_normal((kv_heads * group, size), np.float32)

# What the caller has already. $PYOPENCL_CTX chooses the device.
queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
arrays = [pyopencl.array.to_device(queue, x) for x in (host_cache, host_entry, host_query)]
result = pyopencl.array.empty_like(arrays[-1])

cache, entry, query, out = map(portile.opencl.wrap_array, (*arrays, result))
cache[:, position] = entry
keys, values = cache[:, None, : position + 1].swapaxes(2, 3)  # (1, kv_heads, tokens, size)
portile.attention(query[None, :, None], keys, values, out=out[None, :, None])
answer = result.get()  # on the same queue, so it follows Portile's work

host_cache[:, position] = host_entry
exact_keys, exact_values = host_cache[:, : position + 1].repeat(group, 2).astype(np.float64)
exact_weights = np.exp(scale * np.einsum("hd,nhd->hn", host_query, exact_keys))
exact = np.einsum("hn,nhd->hd", exact_weights, exact_values) / exact_weights.sum(1, keepdims=True)
error = np.linalg.norm(answer - exact) / np.linalg.norm(exact)
assert error < 5e-6
print(f"Token {position} on {out.device.description} matches NumPy to {error:.1e}")
