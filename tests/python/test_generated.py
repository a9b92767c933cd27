"""Generated shapes, strides and types, against NumPy."""

import numpy as np
import portile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import DTYPES, assert_same, integers, wide

dtypes = st.sampled_from(DTYPES)
SUM_SHAPES = npst.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=5)
PRODUCT_SHAPES = npst.mutually_broadcastable_shapes(
    signature=np.matmul.signature, max_dims=2, min_side=0, max_side=9
)


@st.composite
def views(draw, shape, dtype, is_output=False):
    """A view with its axes in any order and direction, maybe with gaps or repeats, and its base."""
    order = draw(st.permutations(range(len(shape))))
    choices = [1, -1, 2, -3] if is_output else [1, -1, 2, -3, 0]
    steps = [draw(st.sampled_from(choices)) for _ in shape]
    lengths = [shape[axis] * abs(steps[axis]) if steps[axis] else 1 for axis in order]
    base = integers(*lengths, dtype=dtype, seed=draw(st.integers(0, 9)))
    view = base.transpose(np.argsort(order))[(*(slice(None, None, s or 1) for s in steps), ...)]
    return (view if is_output else np.broadcast_to(view, shape)), base


def assert_only_view_changed(out, base, base_before, exact):
    assert_same(out.copy(), exact, out.dtype)
    after = base.copy()
    base[...] = base_before
    out[...] = exact
    assert_same(after, base, base.dtype)


def check_matmul(data, device, dtype, out_dtype):
    shapes = data.draw(PRODUCT_SHAPES)
    a, b = (data.draw(views(shape, dtype))[0] for shape in shapes.input_shapes)
    exact = wide(a) @ wide(b)
    assert_same(portile.matmul(a, b, out_dtype=out_dtype, device=device), exact, out_dtype)

    out, base = data.draw(views(shapes.result_shape, out_dtype, is_output=True))
    alpha, beta = data.draw(st.sampled_from([(1, 0), (-0.5, 1), (2, -3)]))
    exact, before = alpha * exact + beta * wide(out), base.copy()
    assert portile.matmul(a, b, alpha=alpha, beta=beta, out=out, device=device) is out
    assert_only_view_changed(out, base, before, exact)


@given(st.data(), SUM_SHAPES, dtypes)
def test_add(device, data, shapes, dtype):
    a, b = (data.draw(views(shape, dtype))[0] for shape in shapes.input_shapes)
    exact = wide(a) + wide(b)
    assert_same(portile.add(a, b, device=device), exact, dtype)

    out, base = data.draw(views(shapes.result_shape, dtype, is_output=True))
    before = base.copy()
    assert portile.add(a, b, out=out, device=device) is out
    assert_only_view_changed(out, base, before, exact)


@settings(max_examples=200)
@given(st.data(), dtypes, dtypes)
def test_matmul_on_cpu(data, dtype, out_dtype):
    check_matmul(data, "cpu", dtype, out_dtype)


# One type, as each further one has its own kernels to compile.
@settings(max_examples=40)
@given(st.data())
def test_matmul_on_opencl(opencl, data):
    check_matmul(data, opencl, np.float32, np.float32)


@given(st.data(), SUM_SHAPES, dtypes, st.tuples(*[st.integers(0, 6)] * 3))
def test_k_cross_mm(data, batches, dtype, sizes):
    tokens, d, dv = sizes
    k = data.draw(views((*batches.input_shapes[0][-2:], tokens, d), dtype))[0]
    v = data.draw(views((*batches.input_shapes[1][-2:], tokens, dv), dtype))[0]
    i, j = np.triu_indices(d, 1)
    exact = 2 * (wide(k)[..., i] * wide(k)[..., j]).swapaxes(-1, -2) @ wide(v)
    assert_same(portile.k_cross_mm(k, v, device="cpu"), exact)


@given(st.data(), npst.array_shapes(min_dims=0, max_dims=4, min_side=0), dtypes)
def test_tensor_views(device, data, shape, dtype):
    array = data.draw(views(shape, dtype))[0]
    tensor = portile.to_device(array, device)
    for _ in range(2):
        key = data.draw(npst.basic_indices(array.shape, max_dims=6, allow_newaxis=True))
        array, tensor = np.asarray(array[key]), tensor[key]
        order = data.draw(st.permutations(range(array.ndim)))
        array, tensor = array.transpose(order), tensor.transpose(order)
    assert_same(tensor.numpy(), array, dtype)
