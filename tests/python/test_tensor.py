import copy
import pickle

import numpy as np
import portile
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from support import DTYPES, assert_same, integers


@pytest.mark.parametrize("dtype", DTYPES)
def test_description(device, dtype):
    tensor = portile.to_device(integers(2, 3, dtype=dtype), device)
    assert (tensor.shape, tensor.ndim, tensor.size, len(tensor)) == ((2, 3), 2, 6, 2)
    assert tensor.dtype == dtype
    assert tensor.device in portile.devices()
    name = np.dtype(dtype).name
    assert repr(tensor) == f"portile.Tensor(shape=(2, 3), dtype={name}, device='{device}')"


def test_results_stay_on_the_device(device):
    a = integers(4, 4)
    tensor = portile.to_device(a, device)
    result = portile.add(a, portile.matmul(tensor, tensor))
    result.wait()
    assert result.device.name == device
    assert_same(np.asarray(result), a + a @ a)


def test_host_data_is_copied_both_ways(device):
    a = integers(4)
    tensor = portile.to_device(a, device)
    a[:] = tensor.numpy()[:] = 9
    assert_same(tensor.numpy(), integers(4))


def test_a_view_as_out_changes_its_base(device):
    exact, a = integers(4, 6), integers(3, 4)
    tensor = portile.to_device(exact, device)
    view = tensor[::-1, 1::2].T
    assert portile.add(view, a, out=view) is view
    exact[::-1, 1::2] += a.T
    assert_same(tensor.numpy(), exact)


def test_tensors_with_a_host_out(device):
    a, out = integers(4), np.empty(4, np.float32)
    assert_same(portile.add(portile.to_device(a, device), a, out=out), a + a)


def test_a_view_outlives_its_base(device):
    a = integers(2, 3, 4)
    rows = list(portile.to_device(a, device).mT)
    assert_same(rows[1].numpy(), a[1].T)


def test_a_tensor_as_scale(device):
    a, scale = integers(4, 4), portile.to_device(np.float32(2), device)
    assert_same(portile.matmul(a, a, alpha=scale, device=device), 2 * a @ a)


def test_astype(device):
    a = np.random.default_rng(0).standard_normal((5, 7), np.float32)
    assert_same(portile.to_device(a, device).T.astype("float16").numpy(), a.T, np.float16)


def test_every_name_of_a_device_is_the_same_device(device):
    entry = next(entry for entry in portile.devices() if entry.name == device)
    tensor = portile.to_device(integers(3), entry)
    assert portile.to_device(tensor) is portile.to_device(tensor, device.upper()) is tensor


def test_moving_between_devices(opencl):
    a = integers(3, 4)
    here = portile.to_device(a, "cpu")
    there = portile.to_device(here.T, opencl)
    assert_same(portile.to_device(there.T, "cpu").numpy(), a)
    with pytest.raises(ValueError, match=f"b is on {opencl}, but the call runs on cpu; move it"):
        portile.add(here, there.T)
    with pytest.raises(ValueError, match="a is on cpu"):
        portile.add(here, here, device=opencl)


@pytest.mark.parametrize("dtype", [*DTYPES, np.int32, np.bool_])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_and_pickles(device, dtype, clone):
    a = integers(3, 4, dtype=dtype)
    tensor = portile.to_device(a, device)
    keys = np.s_[::-1, 1:], np.s_[1, 2, ...], np.s_[:0]
    clones = [clone(tensor[key]) for key in keys]
    tensor[...] = np.zeros_like(a)
    for made, key in zip(clones, keys, strict=True):
        assert made.device.name == device
        assert_same(made.numpy(), a[key], dtype)


def test_dlpack_shares_the_memory_and_keeps_it():
    a = integers(4, 6)
    tensor = portile.to_device(a, "cpu")
    shared = np.from_dlpack(tensor[1:, ::2].T)
    portile.add(tensor, tensor, out=tensor)
    with pytest.raises(ValueError, match="overlaps"):
        portile.add(shared, shared, out=tensor[:3, ::2])
    assert np.from_dlpack(tensor[:0]).shape == (0, 6)
    del tensor
    others = [portile.to_device(-a, "cpu") for _ in range(3)]
    assert_same(shared, 2 * a[1:, ::2].T)
    assert_same(np.from_dlpack(others[0]), -a)


def test_dlpack_copies_only_if_asked():
    class Copying:
        def __dlpack__(self, **options):
            return view.__dlpack__(copy=True, max_version=(1, 0))

    a = integers(4)
    view = portile.to_device(a, "cpu")[::-1]
    with pytest.raises(BufferError, match="reversed axis"):
        np.from_dlpack(view)
    assert_same(portile.add(Copying(), a, device="cpu"), a[::-1] + a)
    with pytest.raises(ValueError, match="read-only"):
        portile.add(a, a, out=Copying(), device="cpu")


def test_dlpack_is_only_for_cpu(opencl):
    with pytest.raises(BufferError, match="only those on cpu"):
        np.from_dlpack(portile.to_device(integers(3), opencl))


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda t: t[2], IndexError),
        (lambda t: t[0, 0, 0], IndexError),
        (lambda t: t[..., ...], IndexError),
        (lambda t: t[[0, 1]], TypeError),
        (lambda t: t[True], TypeError),
        (lambda t: t[::0], ValueError),
        (lambda t: t[(None,) * 7], ValueError),
        (lambda t: t.transpose(0, 0), ValueError),
        (lambda t: t.swapaxes(0, 2), ValueError),
        (lambda t: t.astype(np.int8), TypeError),
        (lambda t: portile.add(t, t[::-1], out=t), ValueError),
        (lambda t: portile.Tensor(), TypeError),
        (bool, TypeError),
        (lambda t: float(t[0, 0]), TypeError),
        (lambda t: t[0, 0] == 3.0, TypeError),
        (lambda t: 3 != t[0, 0], TypeError),  # noqa: SIM300
        (lambda t: t == t[...], TypeError),
        (lambda t: t[0] == [1, 2, 3], TypeError),
        (lambda t: t[0, 0] < 3, TypeError),
        (lambda t: t[0, 0] in [1.0, 2.0], TypeError),
        (lambda t: t.reshape((6,), 2), TypeError),
        (lambda t: t.reshape(-1, -1), ValueError),
        (lambda t: t.reshape(2**62, 2**62, -1), ValueError),
        (lambda t: t[2**70], IndexError),
        (lambda t: t[np.True_], TypeError),
        (lambda t: t.transpose(()), ValueError),
    ],
)
def test_misuse(device, misuse, error):
    with pytest.raises(error):
        misuse(portile.to_device(integers(2, 3), device))


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1], np.s_[:, 1:3], np.s_[..., ::2], np.s_[:0]])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_reshape_gives_a_view_wherever_numpy_does(key, order):
    whole = np.arange(2 * 6 * 4, dtype=np.float32).reshape(2, 6, 4)
    array = whole[key].transpose(order)
    tensor = portile.to_device(whole, "cpu")[key].transpose(order)
    for shape in [(-1,), (2, -1), (-1, 2), (1, -1, 1, 4), (2, 2, -1), (4, -1, 2), (2, -1, 2, 2)]:
        exact = array.reshape(shape)
        if np.shares_memory(exact, whole) or exact.size == 0:
            assert_same(tensor.reshape(shape).numpy(), exact)
        else:
            with pytest.raises(ValueError, match="copy it first"):
                tensor.reshape(*shape)
    with pytest.raises(ValueError, match="cannot reshape"):
        tensor.reshape(5)


def test_membership_and_comparison_with_numpy(device):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = portile.to_device(a, device)
    assert 3.0 in tensor
    assert 3 in tensor[1, 0]
    assert tensor[1, 1] in tensor
    assert 3.0 not in tensor[0]
    assert (tensor == a[0]).tolist() == (a[0] == tensor).tolist() == (a == a[0]).tolist()
    assert (tensor != a[0]).tolist() == (a != a[0]).tolist()
    assert np.array_equal(tensor, a)
    assert_same(np.stack(list(reversed(tensor))), a[::-1])
    assert {tensor: 1}[tensor] == 1
    assert tensor not in (None, "auto")


def test_assignment(device):
    exact = integers(3, 4)
    tensor = portile.to_device(exact, device)
    for target in (exact, tensor):
        target[1:, ::2] = integers(2, dtype=np.float16)
        target[0] = target[2]
        target[1, 1] = 7
    assert_same(tensor.numpy(), exact)
    with pytest.raises(ValueError, match="broadcast"):
        tensor[0] = integers(3)


@pytest.mark.parametrize("dtype", [*DTYPES, np.int32, np.bool_])
def test_empty_and_zeros(device, dtype):
    used = portile.empty((5, 7), dtype, device)
    assert (used.shape, used.dtype, used.device.name) == ((5, 7), dtype, device)
    used[...] = 1
    del used  # the pool hands this memory out again
    for shape in (5, 7), [2, 0], 3, ():
        assert_same(portile.zeros(shape, dtype, device).numpy(), np.zeros(shape), dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "sentence"),
    [
        ((2, -1), "float32", ValueError, "a length of shape is -1"),
        ((2.0,), "float32", TypeError, "must be an integer"),
        ((1,) * 9, "float32", ValueError, "at most 8"),
        (3, np.float64, TypeError, "dtype is float64"),
        ((2**25, 2**25), "float32", portile.Error, "holds at most"),
        (2**70, "float32", ValueError, "too large"),
    ],
)
def test_what_empty_refuses(shape, dtype, error, sentence):
    with pytest.raises(error, match=sentence):
        portile.empty(shape, dtype, "cpu")


@given(st.data())
def test_indexing_and_reshaping_follow_numpy(data):
    shape = data.draw(array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    whole = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    key = data.draw(basic_indices(shape, max_dims=6, allow_newaxis=True))
    array, tensor = np.asarray(whole[key]), portile.to_device(whole, "cpu")[key]
    order = data.draw(st.permutations(range(array.ndim)))
    array, tensor = array.transpose(order), tensor.transpose(order)
    assert_same(tensor.numpy(), array)
    lengths = data.draw(st.permutations([*array.shape, 1]))
    exact = array.reshape(lengths)
    if np.shares_memory(exact, array) or exact.size == 0:
        assert_same(tensor.reshape(lengths).numpy(), exact)
    else:
        with pytest.raises(ValueError, match="copy it first"):
            tensor.reshape(lengths)
