"""The rest of a transformer block: matmul's epilogue, mul, the norms, rotary and take."""

import math

import ml_dtypes
import numpy as np
import portile
import pytest
from support import DTYPES, assert_same, integers, wide

ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / 2**0.5) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
}
X = integers(3, 8)


def assert_near(got, exact, dtype=np.float32):
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    bound = max(float(ml_dtypes.finfo(dtype).eps), 2e-6)
    np.testing.assert_allclose(wide(got), exact, bound, 2e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_epilogue(device, activation):
    a, b, bias, out = (
        integers(2, 3, 5),
        integers(5, 4),
        integers(3, 1, dtype="f2"),
        integers(2, 3, 4),
    )
    exact = ACTIVATIONS[activation](0.25 * wide(a) @ b + bias) + 2 * out
    options = {"bias": bias, "activation": activation, "device": device}
    assert_near(portile.matmul(a, b, alpha=0.25, beta=2, out=out, **options), exact)


def test_a_bias_follows_the_results_axes(device):
    a, v = integers(2, 3, 5), integers(5)
    assert_same(portile.matmul(a, v, bias=v[:3], device=device), a @ v + v[:3])
    assert_same(portile.matmul(v, a.swapaxes(1, 2), bias=v[:3], device=device), a @ v + v[:3])
    assert_same(portile.matmul(v, v, bias=v[0], device=device), v @ v + v[0])


def test_a_bias_is_added_before_the_rounding(device):
    a, bias = np.float16([2048, 1]), portile.to_device(np.float16([0, -2048]), device)
    assert portile.matmul(a, np.ones(2, np.float16), bias=bias[1]).numpy() == 1


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_gelus_tails(device, activation):
    x, one = np.float32([[-14], [40]]), np.ones((1, 1), np.float32)
    low, high = portile.matmul(x, one, activation=activation, device=device).ravel()
    assert abs(low) < 1e-38
    assert high == 40


@pytest.mark.parametrize("dtype", DTYPES)
def test_mul_and_numbers(device, dtype):
    a, b = integers(3, 1, 4, dtype=dtype), integers(2, 4, dtype=dtype)
    assert_same(portile.mul(a, b, device=device), wide(a) * wide(b), dtype)
    for number in 3, 0.25, np.int64(2), np.float32(0.5):
        assert_same(portile.mul(number, a, device=device), wide(a) * number, dtype)
        assert_same(portile.add(a, number, device=device), wide(a) + number, dtype)


def test_a_number_is_not_rounded_to_the_arrays_type(device):
    assert portile.mul(np.float16([2**-10]), 2**20, device=device) == 1024
    assert portile.add(np.float16([-2048]), 2049, device=device) == 1
    assert_same(portile.mul(2.0, np.float16(3), device=device), 6, np.float16)


def test_a_tensors_operators(device):
    a, b = integers(4, 4), integers(4, 4, seed=1)
    x, y = portile.to_device(a, device), portile.to_device(b, device)
    for got, exact in [
        (x @ y + x * y, a @ b + a * b),
        (1 + 2 * x * 0.5 + 3, a + 4),
        (np.float32(2) * x, 2 * a),
        (x @ b * b + b, a @ b * b + b),
        (b + b * (b @ x), b + b * (b @ a)),
    ]:
        assert got.device.name == device
        assert_same(got.numpy(), exact)
    for target, other in (x, y), (a, b):
        row = target[0]
        row += other[1]
        target[1:, ::2] *= 3
    assert_same(x.numpy(), a)


def test_numpy_does_the_rest_on_a_copy():
    tensor, array = portile.to_device(X, "cpu"), X.copy()
    array += tensor
    assert_same(array - tensor, X)
    assert_same(wide(X) + tensor, 2 * X, np.float64)
    assert_same(np.add(tensor, X.tolist()), 2 * X, np.float64)
    assert np.multiply(np.ma.array(X, mask=True), tensor).mask.all()
    assert_same(np.int32([1]) + portile.to_device(np.int32([2]), "cpu"), [3], np.int32)
    assert np.sum(tensor, where=portile.to_device(X > 0, "cpu")) == X[X > 0].sum()
    for call in lambda: np.exp(X, out=tensor), lambda: np.add.at(tensor, 0, 1), lambda: tensor - 1:
        with pytest.raises(TypeError):
            call()


def test_norms(device):
    x, weight, bias = integers(2, 3, 8), integers(8, dtype=np.float16), integers(8, seed=1)
    rms = wide(x) / np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + 0.5)
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    layer = centred / np.sqrt(wide(x).var(-1, keepdims=True) + 0.5)
    options = {"eps": 0.5, "device": device}
    assert_near(portile.rms_norm(x, **options), rms)
    assert_near(portile.rms_norm(x, weight, **options), rms * weight)
    assert_near(portile.layer_norm(x, bias=bias, **options), layer + bias)
    assert portile.layer_norm(x, weight, bias, out=x, **options) is x
    assert_near(x, layer * weight + bias)


def test_the_norms_default_eps():
    x = np.float32([1e-3, -1e-3])
    assert_near(portile.rms_norm(x, device="cpu"), wide(x) / 2e-6**0.5)
    assert_near(portile.layer_norm(x, device="cpu"), wide(x) / 11e-6**0.5)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary(device, interleaved):
    x, cos, sin = integers(2, 3, 8), integers(3, 3), integers(3, dtype=np.float16)
    first, second = (
        (np.s_[..., 0:6:2], np.s_[..., 1:6:2]) if interleaved else (np.s_[..., :3], np.s_[..., 3:6])
    )
    exact = x.copy()
    exact[first], exact[second] = x[first] * cos - x[second] * sin, x[second] * cos + x[first] * sin
    assert_same(portile.rotary(x, cos, sin, interleaved=interleaved, device=device), exact)
    tensor = portile.to_device(x, device)
    portile.rotary(tensor, cos, sin, interleaved=interleaved, out=tensor)
    assert_same(tensor.numpy(), exact)


def test_take(device):
    table = integers(5, 2, 3)
    tensor = portile.to_device(table, device)
    for indices in (
        4,
        [],
        [[3, 0], [3, 1]],
        np.uint8([2]),
        portile.to_device(np.int32([1, 0]), device),
    ):
        assert_same(portile.take(tensor, indices).numpy(), table[np.asarray(indices, int)])
    got = portile.take(table, [-1, 5, 2**32, 2], device=device)
    assert np.isnan(got[:3]).all()
    assert_same(got[3], table[2])


@pytest.mark.parametrize(
    ("call", "error", "sentence"),
    [
        (lambda: portile.matmul(X, X.T, bias=X), ValueError, r"bias .*\(3, 8\)"),
        (lambda: portile.matmul(X, X.T, bias=X > 0), TypeError, "bias is bool"),
        (lambda: portile.matmul(X, X.T, activation="tanh"), ValueError, "'relu', 'gelu'"),
        (lambda: portile.matmul(X, X.T, activation=abs), TypeError, "activation is <built-in"),
        (lambda: portile.mul(X, X.astype("f2")), TypeError, "a is float32 and b is float16"),
        (lambda: portile.mul(2, wide(X)), TypeError, "b is float64"),
        (lambda: portile.mul(2, 3), TypeError, "a has the type int"),
        (lambda: portile.mul(X, 1j), TypeError, "b has the type complex"),
        (lambda: portile.mul(1e39, X), ValueError, "a is too large"),
        (lambda: portile.rms_norm(X, X[0, :5]), ValueError, r"weight .*\(5"),
        (lambda: portile.rms_norm(X[0, 0]), ValueError, "^x "),
        (lambda: portile.layer_norm(X, eps=-1), ValueError, "^eps is -1"),
        (lambda: portile.rotary(X, X[0, :5], X[0, :5]), ValueError, "cos"),
        (lambda: portile.rotary(X, X[0, :2], None), TypeError, "sin has the type NoneType"),
        (lambda: portile.take(X, [0.5]), TypeError, "indices must hold only integers"),
        (lambda: portile.take(X, X[0] > 0), TypeError, "indices is bool"),
        (lambda: portile.take(X[0, 0], [0]), ValueError, "^table "),
        (lambda: portile.take(X, np.zeros((1,) * 8, int)), ValueError, "9 axes"),
    ],
)
def test_refusal(call, error, sentence):
    with pytest.raises(error, match=sentence):
        call()
