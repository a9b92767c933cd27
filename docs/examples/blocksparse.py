"""A dense matrix times a block-sparse one, beside the dense product."""

import numpy as np
import portile

heads, m, n, k, block = 2, 64, 1024, 1024, 32
random = np.random.default_rng(0)
layout = random.integers(2, size=(heads, k // block, n // block))
a = random.standard_normal((1, heads, m, k)).astype(np.float16)
b = random.standard_normal((1, heads, k, n)).astype(np.float16)

# A view of b as (Z, H, block row, block column, block, block), from which the layout picks.
blocks = b.reshape(1, heads, k // block, block, n // block, block).swapaxes(3, 4)
blocks[:, layout == 0] = 0
packed = blocks[:, layout == 1]

product = portile.blocksparse.matmul(layout, block, "dds")
exact = a.astype(np.float64) @ b.astype(np.float64)
for name, result in [("dds", product(a, packed)), ("dense", portile.matmul(a, b))]:
    error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    assert error < 3e-4
    print(f"{name} matches NumPy to {error:.1e}")
