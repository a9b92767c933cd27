"""int32 and bool, which Tensors hold and no arithmetic takes."""

import numpy as np
import portile
import pytest
from support import assert_same, integers

DTYPES = [np.int32, np.bool_]


def values(dtype):
    numbers = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 5, 6), np.int32)
    return numbers if dtype == np.int32 else numbers > 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_go_to_the_device_and_back(device, dtype):
    a = values(dtype)[:, ::-1, 1::2]
    tensor = portile.to_device(a, device)
    assert repr(tensor) == f"portile.Tensor(shape=(3, 5, 3), dtype={a.dtype}, device='{device}')"
    assert_same(tensor.numpy(), a, dtype)
    assert_same(np.asarray(tensor.T[::-1, 1:]), a.T[::-1, 1:], dtype)
    assert_same(tensor.mT.astype(tensor.dtype).reshape(-1).numpy(), a.swapaxes(1, 2).ravel(), dtype)
    assert_same(portile.to_device(tensor[..., 1], "cpu").numpy(), a[..., 1], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_and_dlpack(device, dtype):
    torch = pytest.importorskip("torch")
    given = torch.from_numpy(values(dtype))[1:].mT

    class Producer:
        def __dlpack__(self):
            return given.__dlpack__()

    for source in (given, Producer()):
        back = portile.to_device(source, device).torch()
        assert back.dtype == given.dtype
        assert torch.equal(back, given)


def test_a_byte_swapped_table(device):
    a = values(np.int32)
    assert_same(portile.to_device(a.astype(a.dtype.newbyteorder()), device).numpy(), a, np.int32)


def test_assignment(device):
    table, mask = values(np.int32), values(np.bool_)
    moved = portile.to_device(table, device), portile.to_device(mask, device)
    for numbers, flags in ((table, mask), moved):
        numbers[0, 1] = 2**31 - 1
        numbers[1, :2, 0] = [2**24 + 1, -(2**31)]
        numbers[2] = np.arange(6, dtype=np.int64)
        numbers[0, 0] = numbers[1, 4]
        flags[0, :, ::2] = True
        flags[1] = np.arange(6) < 2
        flags[2, 1] = False
    assert_same(moved[0].numpy(), table, np.int32)
    assert_same(moved[1].numpy(), mask, np.bool_)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (2**31, ValueError),
        (np.int64([1, 2**32]), ValueError),
        (1.5, TypeError),
        (integers(2), TypeError),
    ],
)
def test_an_assignment_never_wraps_or_rounds(value, error):
    table = portile.to_device(np.int32([3, 4]), "cpu")
    with pytest.raises(error):
        table[:] = value
    assert table.numpy().tolist() == [3, 4]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_on_device", [False, True])
def test_arithmetic_is_refused(dtype, is_on_device):
    a, x = np.ones((1, 1, 16, 16), dtype), integers(1, 1, 16, 16)
    a = portile.to_device(a, "cpu") if is_on_device else a
    product = portile.blocksparse.matmul([[1]], 16, "dsd", "cpu")
    for call in (
        lambda: portile.add(a, a),
        lambda: portile.matmul(a, a),
        lambda: portile.matmul(x, x, out=a),
        lambda: portile.matmul(x, x, out_dtype=dtype),
        lambda: portile.k_cross_mm(a, a),
        lambda: portile.softmax(x, rel_logits=a),
        lambda: portile.softmax_backward(x, x, rel_logits=a),
        lambda: portile.taylor_attention(a, a, a),
        lambda: product(a, a),
        lambda: product.backward(x, x, a),
    ):
        with pytest.raises(TypeError, match=f"is {np.dtype(dtype)}, but it must be float32, "):
            call()


@pytest.mark.parametrize(
    ("own", "other"), [("int32", "float32"), ("float16", "bool"), ("bool", "int32")]
)
def test_they_do_not_convert(own, other):
    tensor = portile.to_device(np.ones(3, own), "cpu")
    with pytest.raises(TypeError, match=f"not {own} to {other}"):
        tensor.astype(other)
    with pytest.raises(TypeError, match=f"not {own} to {other}"):
        portile.to_device(np.ones(3, other), "cpu")[:] = tensor


def test_int64_is_not_narrowed_unasked():
    with pytest.raises(TypeError, match=r"x is int64.*astype\(numpy.int32\)"):
        portile.to_device(np.ones(3, np.int64), "cpu")
