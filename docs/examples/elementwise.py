"""Adds vectors, matrices and 3-D arrays: one call, whatever the rank and the strides."""

import numpy as np
import portile

random = np.random.default_rng(0)
for shape in [(1024,), (127, 255), (128, 127, 255)]:
    a = random.standard_normal(shape, np.float32)
    b = random.standard_normal(shape[::-1], np.float32).T  # its strides are not a's
    assert np.array_equal(portile.add(a, b), a + b)
    print(shape, "matches NumPy")
