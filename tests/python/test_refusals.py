"""Each bad argument gets the right exception, and a sentence that says what to do."""

import numpy as np
import portile
import pytest
from portile import add, k_cross_mm, matmul, softmax, softmax_backward, taylor_attention
from support import integers

X = integers(3, 3)
HALF = X.astype(np.float16)
TALL = np.broadcast_to(X[:1], (2**22, 3))

REFUSALS = [
    (add, (X.astype(np.float64), X), {}, TypeError, r"a is float64.*astype\(numpy.float32\)"),
    (add, (X, X.astype(np.int32)), {}, TypeError, r"b is int32.*astype"),
    (add, (X, X > 0), {}, TypeError, r"b is bool.*astype"),
    (add, (X, HALF), {}, TypeError, r"a is float32 and b is float16; convert"),
    (add, (X, X), {"out": HALF}, TypeError, "out is float16"),
    (add, (X, [1.0]), {}, TypeError, r"b has the type list.*numpy.asarray"),
    (add, (X, np.ma.array(X)), {}, TypeError, "mask would be lost"),
    (add, (X, X), {"out": [0]}, TypeError, "out has the type list"),
    (add, (X, X), {"out": np.broadcast_to(X, (3, 3))}, ValueError, "out is read-only"),
    (add, (X, X), {"out": integers(3)}, ValueError, "does not broadcast to out"),
    (add, (X, X[:2]), {}, ValueError, r"a is \(3, 3\) and b is \(2, 3\)"),
    (add, (integers(*[1] * 9), X), {}, ValueError, "9 axes; at most 8"),
    (matmul, (TALL, TALL.T[:2]), {}, ValueError, "inner sizes 3 and 2"),
    (matmul, (X, X[0, 0]), {}, ValueError, "b has rank 0"),
    (matmul, (X[:1, :1], X[0, 0]), {}, ValueError, "b has rank 0"),
    (matmul, (integers(2, 3, 3), integers(4, 3, 3)), {}, ValueError, "2 and 4 do not broadcast"),
    (matmul, (X, X), {"out": integers(3, 4)}, ValueError, r"^out is \(3, 4\)"),
    (matmul, (X, X), {"beta": 1}, ValueError, "pass the array that it scales as out"),
    (matmul, (X, X), {"alpha": "2"}, TypeError, "alpha is '2'"),
    (matmul, (X, X), {"alpha": X}, TypeError, "one real number"),
    (matmul, (X, X), {"alpha": np.complex64(1j)}, TypeError, "one real number"),
    (matmul, (X, X), {"alpha": np.ma.masked}, TypeError, "alpha has masked entries"),
    (matmul, (X, X), {"alpha": 10**400}, ValueError, "too large"),
    (matmul, (X, X), {"precision": "fast"}, ValueError, "'default', 'ieee' or 'tf32'"),
    (matmul, (X, X), {"out_dtype": float}, TypeError, "out_dtype is float64"),
    (matmul, (X, X), {"out_dtype": "f32", "out": HALF}, TypeError, "the result is float32"),
    (k_cross_mm, (X, X[:2]), {}, ValueError, "row counts 3 and 2"),
    (k_cross_mm, (X[0], X), {}, ValueError, r"must be \(..., N, d\)"),
    (k_cross_mm, (HALF, HALF), {"out": HALF.copy()}, TypeError, "the result is float32"),
    (softmax, (X[0, 0],), {}, ValueError, "rank 0"),
    (softmax, (None,), {}, TypeError, "a has the type NoneType"),
    (softmax, (X,), {"rel_logits": X[:2]}, ValueError, r"^rel_logits is \(2, 3\)"),
    (softmax, (X,), {"query_offset": 1.0}, TypeError, "query_offset is 1.0"),
    (softmax, (X,), {"query_offset": 2**62}, ValueError, "^query_offset is"),
    (softmax, (X,), {"query_offset": 2**70}, ValueError, "^query_offset is"),
    (softmax, (X,), {"scale": None}, TypeError, "scale is None"),
    (softmax_backward, (X, X[:2]), {}, ValueError, r"d_out is \(2, 3\)"),
    (softmax_backward, (X, X), {"d_a": ((3, 3), 1)}, TypeError, "d_a has the type tuple"),
    (softmax_backward, (X, X), {"rel_logits": X[:2]}, ValueError, r"rel_logits is \(2, 3\)"),
    (softmax_backward, (X, X), {"rel_logits": X[0, 0]}, ValueError, r"rel_logits is \(\)"),
    (taylor_attention, (X, X, HALF), {}, TypeError, "q is float32 and v is float16"),
    (taylor_attention, (X, X[:, :2], X), {}, ValueError, "widths must match"),
    (taylor_attention, (X[0], X, X), {}, ValueError, r"q is \(3"),
    (taylor_attention, (X[:2], X, X), {"causal": True}, ValueError, "as many queries as keys"),
    (taylor_attention, (X, integers(2, 3, 3), integers(4, 3, 3)), {}, ValueError, "2 and 4 do not"),
]


@pytest.mark.parametrize(("function", "operands", "options", "error", "sentence"), REFUSALS)
def test_refusal(device, function, operands, options, error, sentence):
    with pytest.raises(error, match=sentence):
        function(*operands, **options, device=device)


@pytest.mark.parametrize("is_on_device", [False, True])
def test_a_result_too_large_for_memory(device, is_on_device):
    empty = np.empty((2**29, 0), np.float32)
    operand = portile.to_device(empty, device) if is_on_device else empty
    with pytest.raises(portile.Error, match=r"memory|holds at most"):
        matmul(operand, operand.T, device=device)


def test_a_missing_device_is_an_error_of_both_kinds():
    with pytest.raises(portile.Error, match='device is "no such chip"') as caught:
        add(X, X, device="no such chip")
    assert isinstance(caught.value, ValueError)


def test_a_device_of_the_wrong_type():
    with pytest.raises(TypeError, match=r"portile\.devices"):
        add(X, X, device=0)
