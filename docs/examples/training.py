"""Gradient descent through a sparse attention layer. Only the loss comes back to the host."""

import itertools

import numpy as np
import portile
from portile import Tensor

heads, tokens, size, block, window, rate = 2, 256, 32, 32, 2, 0.002
rows, cols = np.indices((tokens // block, tokens // block))
layout = (cols <= rows) & ((rows - cols < window) | (cols == 0))

attend = portile.blocksparse.attention(layout, block)

random = np.random.default_rng(0)
host = random.standard_normal((1, heads, tokens, size), np.float32)
x = portile.to_device(host)
minus_target = portile.to_device(-host)  # the layer learns to repeat its input
projections = portile.to_device(
    size**-0.5 * random.standard_normal((3, 1, heads, size, size), np.float32)
)


def take_step() -> Tensor:
    q, k, v = portile.matmul(x, projections)
    out, lse = attend(q, k, v, is_causal=True, return_lse=True)
    miss: Tensor = portile.add(out, minus_target)

    # The loss is half the sum of the squared misses, so the result's gradient is the miss itself.
    gradients = attend.backward(q, k, v, out, lse, miss, is_causal=True)
    for projection, gradient in zip(projections, gradients, strict=True):
        portile.matmul(x.mT, gradient, alpha=-rate, beta=1, out=projection)
    return portile.matmul(miss.reshape(-1), miss.reshape(-1), alpha=0.5)


losses = [float(take_step().numpy()) for _ in range(8)]
assert all(later < earlier for earlier, later in itertools.pairwise(losses))
print("The loss falls:", ", ".join(f"{loss:.0f}" for loss in losses))
