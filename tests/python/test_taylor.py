"""Taylor attention's state, key mask and explicit gradients, and those of k_cross_mm.

Only float32 runs on OpenCL, where each type costs its own programs.
"""

import copy
import itertools
import time
from functools import partial

import numpy as np
import portile
import pytest
import taylor_reference as reference
from portile import k_cross_mm_backward, taylor_attention, taylor_attention_backward, taylor_state
from support import DTYPES, wide
from taylor_reference import assert_near, normal


def inputs(batch=(2, 3), tokens=40, d=5, dv=3, dtype=np.float32):
    """q, k, v and d_out."""
    widths = enumerate((d, d, dv, dv))
    return [normal(*batch, tokens, width, dtype=dtype, seed=seed) for seed, width in widths]


def assert_all_near(got, exact, dtype=np.float32):
    for gradient, wanted in zip(got, exact, strict=True):
        assert_near(gradient, wanted, dtype)


def test_a_new_state(device):
    state = taylor_state((2, 3), 4, 7, device)
    assert (state.shape, state.dtype, state.device.name) == ((2, 3, 15, 8), np.float32, device)
    assert not state.numpy().any()
    assert taylor_state(5, np.int64(0), 0, device).shape == (5, 1, 1)
    assert taylor_state(np.array([2, 3]), 0, 0, device).shape == (2, 3, 1, 1)
    assert taylor_state([], 2, 1, device=device).shape == (6, 2)


def test_a_sequence_comes_in_pieces(device):
    q, k, v, _ = inputs(tokens=340)
    state, pieces = taylor_state((2, 3), 5, 3, device), []
    for first, end in itertools.pairwise([0, 1, 2, 2, 35, 339, 340]):
        piece = (x[..., first:end, :] for x in (q, k, v))
        pieces.append(taylor_attention(*piece, causal=True, scale=0.3, state=state))
    assert all(type(piece) is np.ndarray for piece in pieces)
    assert_near(np.concatenate(pieces, -2), reference.attention(q, k, v, causal=True, scale=0.3))
    assert_near(state, reference.state(k, v))


def test_states_are_added_copied_and_reset(device):
    q, k, v, _ = (portile.to_device(x, device) for x in inputs())
    shards = [taylor_state((2, 3), 5, 3, device) for _ in range(2)]
    for shard, part in zip(shards, (slice(15), slice(15, None)), strict=True):
        nothing = taylor_attention(q[..., :0, :], k[..., part, :], v[..., part, :], state=shard)
        assert nothing.shape == (2, 3, 0, 3)
    state = portile.add(*shards)
    fork = copy.copy(state)
    state[1] = 0
    out = taylor_attention(q, k[..., :0, :], v[..., :0, :], state=fork)
    assert isinstance(out, portile.Tensor)
    assert_near(out, reference.attention(q.numpy(), k.numpy(), v.numpy()))
    np.testing.assert_array_equal(state.numpy(), [fork.numpy()[0], np.zeros((3, 21, 4))])


class Exported:
    def __init__(self, tensor):
        self.__dlpack__, self.__array__ = tensor.__dlpack__, tensor.__array__


HOLDERS = {
    "plain": lambda shape: np.zeros(shape, np.float32),
    "turned and reversed": lambda shape: np.zeros(shape[::-1], np.float32).T[:, ::-1],
    "with gaps": lambda shape: np.zeros((*shape, 2), np.float32)[..., 1],
    "byte-swapped": lambda shape: np.zeros(shape, np.dtype(np.float32).newbyteorder()),
    "unaligned": lambda shape: np.ndarray(shape, np.float32, bytearray(4000), 1),
    "DLPack": lambda shape: Exported(portile.to_device(np.zeros(shape, np.float32), "cpu")),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_any_writable_array_is_a_state(device, name):
    q, k, v, _ = inputs(batch=(2,))
    state = HOLDERS[name]((2, 21, 4))
    taylor_attention(q[:, :9], k[:, :9], v[:, :9], state=state, device=device)
    out = taylor_attention(q, k[:, 9:], v[:, 9:], state=state, device=device)
    assert_near(out, reference.attention(q, k, v))
    assert_near(np.asarray(state, np.float32), reference.state(k, v))


def test_heads_share_a_state_and_it_adds_batch_axes(device):
    q, (_, k, v, _) = normal(4, 6, 5), inputs(batch=(2, 1))
    state = taylor_state((2, 1), 5, 3, device)
    assert_near(taylor_attention(q, k, v, state=state), reference.attention(q, k, v))
    assert_near(state, reference.state(k, v))
    out = taylor_attention(q, normal(0, 5), normal(0, 3), state=state)
    assert_near(out, reference.attention(q, k, v))


@pytest.mark.parametrize("causal", [False, True])
def test_masked_keys_do_not_exist(device, causal):
    q, k, v, d_out = inputs()
    mask = normal(2, 1, 40) > 0
    mask[0, :, :7] = False  # padding on the left, so that some causal rows see no key
    spoiled = [np.where(mask[..., None], x, np.float32(np.nan)) for x in (k, v)]
    options, state = {"causal": causal, "key_mask": mask}, taylor_state((2, 3), 5, 3, device)
    for given in None, state:
        out = taylor_attention(q, *spoiled, state=given, device=device, **options)
        assert_near(out, reference.attention(q, k, v, **options))
    assert_near(state, reference.state(k, v, mask))
    found = taylor_attention_backward(q, *spoiled, d_out, device=device, **options)
    assert_all_near(found, reference.gradients(q, k, v, d_out, **options))
    assert not any((gradient * ~mask[..., None]).any() for gradient in found[1:])


# Those of q, k, v and the mask.
BATCHES = [
    ((), (), (), ()),
    ((2, 3), (2, 1), (2, 1), (2, 1)),
    ((2, 3), (3,), (2, 1), ()),
    ((5,), (2, 1), (), (2, 5)),
    ((), (7, 3), (1, 7, 3), (3,)),
    ((1, 1), (1,), (), ()),
]


def check_gradients(batches, dtype, device, causal, place=lambda x: x):
    q, k, v = (inputs(batch, 20, dtype=dtype)[i] for i, batch in enumerate(batches[:3]))
    mask = normal(*batches[3], 20) > -1
    d_out = inputs(np.broadcast_shapes(*batches), 20, dtype=dtype)[3]
    options = {"causal": causal, "scale": -0.4, "key_mask": mask}
    found = taylor_attention_backward(*map(place, (q, k, v, d_out)), device=device, **options)
    assert {type(gradient) for gradient in found} == {type(place(q))}
    assert_all_near(found, reference.gradients(q, k, v, d_out, **options), dtype)


@pytest.mark.parametrize("batches", BATCHES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("causal", [False, True])
def test_gradients_have_their_inputs_shapes_and_types(batches, dtype, causal):
    check_gradients(batches, dtype, "cpu", causal)


@pytest.mark.parametrize("batches", BATCHES, ids=str)
def test_gradients_stay_on_the_device(device, batches):
    check_gradients(batches, np.float32, None, True, partial(portile.to_device, device=device))


def test_gradients_after_a_state(device):
    q, k, v, d_out = inputs(tokens=330)
    k, v = k[0], v[0]
    state = taylor_state((2, 3), 5, 3, device)
    taylor_attention(q[..., :0, :], k[:, :30], v[:, :30], state=state)
    before, (*later, d_later) = state.numpy(), (x[..., 30:, :] for x in (q, k, v, d_out))
    found = taylor_attention_backward(*later, d_later, causal=True, state=state)
    d_q, d_k, d_v = reference.gradients(later[0], k, v, d_later, causal=True)
    assert {type(gradient) for gradient in found} == {np.ndarray}
    assert_all_near(found, (d_q, d_k[:, 30:], d_v[:, 30:]))
    np.testing.assert_array_equal(state.numpy(), before)


@pytest.mark.parametrize("place", [np.asarray, partial(portile.to_device, device="cpu")])
def test_a_sum_over_an_empty_batch_is_zero(place):
    q, k, v, d_out = (place(inputs((n,), dtype=np.float16)[i]) for i, n in enumerate((1, 0, 1, 0)))
    d_q, d_k, d_v = taylor_attention_backward(q, k, v, d_out, device="cpu")
    pair = k_cross_mm_backward(k, v, place(normal(0, 10, 3)), device="cpu")
    for gradient, x in zip((d_q, d_k, d_v, *pair), (q, k, v, k, v), strict=True):
        assert type(gradient) is type(x)
        assert_near(gradient, np.zeros(x.shape), np.float16)


def check_k_cross(batches, dtype, device):
    k, v = normal(*batches[0], 37, 6, dtype=dtype), normal(*batches[1], 37, 3, dtype=dtype)
    d_out = normal(*np.broadcast_shapes(*batches), 15, 3)
    exact = reference.k_cross_gradients(k, v, d_out)
    assert_all_near(k_cross_mm_backward(k, v, d_out, device=device), exact, dtype)
    d_k, d_v = k_cross_mm_backward(k, v, d_out, needs=(False, True), device=device)
    assert d_k is None
    assert_near(d_v, exact[1], dtype)


@pytest.mark.parametrize("batches", [((), ()), ((2, 1), (3,)), ((), (1, 5))], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_k_cross_gradients(batches, dtype):
    check_k_cross(batches, dtype, "cpu")


def test_k_cross_gradients_on_opencl(opencl):
    check_k_cross(((2, 1), (3,)), np.float32, opencl)


def cancelling(keys, extra):
    """Every q.k is small, though its terms are not."""
    q, k, v, d_out = inputs((), keys, 2 + extra, 1)
    q[:, :2], k[:, :2] = [100, -100], [100, 100]
    return q, k, v + 3, d_out


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("keys", "extra"), [(1, 0), (1, 14), (700, 0), (700, 14)])
def test_cancelling_features(device, causal, keys, extra):
    q, k, v, _ = cancelling(keys, extra)
    out = taylor_attention(q, k, v, scale=1, causal=causal, device=device)
    # The dot product itself may round its terms of 10,000.
    exact = reference.attention(q, k, v, scale=1, causal=causal)
    np.testing.assert_allclose(out, exact, rtol=1e-3 if extra and keys > 1 else 5e-6)


def test_features_that_cancel_in_a_state_give_nan(device):
    q, k, v, _ = cancelling(2, 0)
    q[1] = 0.01
    state = taylor_state((), 2, 1, device)
    taylor_attention(q[:0], k, v, state=state)
    out = taylor_attention(q, k[:0], v[:0], scale=1, state=state)
    assert np.isnan(out[0]).all()
    assert_near(out[1], reference.attention(q, k, v, scale=1)[1])


def test_later_tokens_do_not_leak(device):
    q, k, v, _ = inputs((), 128, 16)
    exact = reference.attention(q, k, v, causal=True)
    v[100:] = np.nan
    out = taylor_attention(q, k, v, causal=True, device=device)
    assert_near(out[:100], exact[:100])
    assert np.isnan(out[100:]).all()


@pytest.mark.parametrize("causal", [False, True])
def test_features_that_overflow(device, causal):
    q, k, v = (np.full((4096, 4), value, np.float32) for value in (1e-18, 1e18, 0.001))
    assert_near(taylor_attention(q, k, v, causal=causal, device=device), wide(v))


def test_one_tiny_column_of_a_state_raises_no_doubt(device):
    q, k, v, d_out = inputs((), 40, 4)
    v[:, 0] *= 1e-35
    d_out *= 65536
    state = taylor_state((), 4, v.shape[-1], device)
    taylor_attention(q[:0], k[:20], v[:20], state=state)
    d_q, _, _ = taylor_attention_backward(q, k[20:], v[20:], d_out, state=state)
    assert_near(d_q, reference.gradients(q, k, v, d_out)[0])


def summed_state(k, v, device, piece, mask=None):
    state = taylor_state((), k.shape[-1], v.shape[-1], device)
    for first in range(0, len(k), piece):
        keys = slice(first, first + piece)
        key_mask = None if mask is None else mask[keys]
        taylor_attention(k[:0], k[keys], v[keys], state=state, key_mask=key_mask)
    return state


@pytest.mark.parametrize("queries", [3, 40])
def test_shards_whose_tiny_values_cancel_give_no_wrong_number(device, queries):
    q, k, v, d_out = inputs((), 40, 4)
    q, k, d_out = q[:queries] * 1e5, k * 1e-5, d_out[:queries]
    k[:, 0] = 2**-17
    v[:20], v[20:] = 2**-126, -(2**-126)
    shards = [summed_state(k[half], v[half], device, 20) for half in (slice(20), slice(20, 40))]
    state = portile.add(*shards)
    assert np.isnan(taylor_attention(q, k[:0], v[:0], state=state)).all()
    d_q, _, _ = taylor_attention_backward(q * 1e-5, k[:0], v[:0], d_out * 1e20, state=state)
    assert np.isnan(d_q).all()


@pytest.mark.parametrize("queries", [3, 40])
def test_a_state_with_a_column_of_zeros_serves_large_numbers(device, queries):
    (entry,) = (entry for entry in portile.devices() if entry.name == device)
    if "llvmpipe" in entry.description or (
        entry.kind == "gpu" and "NVIDIA" not in entry.description
    ):
        pytest.skip("this device may flush products, and then trusts such a column less")
    q, k, v, d_out = inputs((), 40, 4)
    q, k, d_out = q[:queries] * 300, k / 300, d_out[:queries] * 65536.0
    v[:, -1] = d_out[0] = 0
    state = summed_state(k, v, device, 40)
    assert_near(taylor_attention(q, k[:0], v[:0], state=state), reference.attention(q, k, v))
    d_q, _, _ = taylor_attention_backward(q, k[:0], v[:0], d_out, state=state)
    assert_near(d_q, reference.gradients(q, k, v, d_out)[0])


@pytest.mark.parametrize("piece", [1, 7, 300])
@pytest.mark.parametrize("dv", [3, 130])
def test_a_state_tells_tiny_keys_that_cancel_from_zeros(device, piece, dv):
    q, k, v, d_out = inputs((), 300, 4, dv)
    q, v, d_out = q[:3], v * 2.0**-47, d_out[:3] * 2.0**82
    k[:, -1] = np.resize([2**-110, -(2**-110)], 300)
    state = portile.add(summed_state(k, v, device, piece), taylor_state((), 4, dv, device))
    d_q, _, _ = taylor_attention_backward(q, k[:0], v[:0], d_out, state=state)
    assert np.isnan(d_q).all()
    mask = np.arange(300) >= 100
    k[mask, -1] = 0
    state = summed_state(k, v, device, piece, mask)
    d_q, _, _ = taylor_attention_backward(q, k[:0], v[:0], d_out, state=state)
    assert_near(d_q, reference.gradients(q, k, v, d_out, key_mask=mask)[0])


@pytest.mark.parametrize("causal", [False, True])
def test_a_column_of_zeros_raises_no_doubt(device, causal):
    """The careful path would change the other columns' last bits."""
    q, k, v, _ = inputs((), 2200, 4)
    attend = partial(taylor_attention, q * 1000, k / 1000, causal=causal, device=device)
    np.testing.assert_array_equal(attend(v * np.float32([1, 1, 0]))[:, :2], attend(v)[:, :2])


def cpu_seconds(*operands, device):
    def once():
        start = time.process_time()
        taylor_attention(*operands, device=device)
        return time.process_time() - start

    return min(once() for _ in range(3))


def test_shared_keys_are_summed_once(device):
    q, (_, k, v, _) = normal(256, 16, 16), inputs((), 8192, 16, 16)
    out = taylor_attention(q, k, v, device=device)
    assert_near(out[::50], reference.attention(q[::50], k, v))
    as_rows = cpu_seconds(q.reshape(-1, 16), k, v, device=device)
    assert cpu_seconds(q, k, v, device=device) < 10 * as_rows + 0.02


def test_short_batches(device):
    q, k, v, _ = inputs((400,), 4, 16, 16)
    assert_near(taylor_attention(q, k, v, device=device), reference.attention(q, k, v))
    # Each sequence may be padded to a tile, but no further.
    as_tiles = cpu_seconds(*inputs((), 400 * 64, 16, 16)[:3], device=device)
    assert cpu_seconds(q, k, v, device=device) < 3 * as_tiles + 0.02


Q, K, V, D_OUT = inputs((2,), 4)
STATE = np.ones((2, 21, 4), np.float32)
BAD_OPTIONS = [
    ({"state": STATE.astype(np.float16)}, TypeError, "state is float16, but it must be float32"),
    ({"state": wide(STATE)}, TypeError, "state is float64"),
    ({"state": STATE.tolist()}, TypeError, "state has the type list"),
    ({"state": (STATE.shape, 1)}, TypeError, "state has the type tuple"),
    ({"state": True}, TypeError, "state has the type bool"),
    ({"state": STATE[:, :20]}, ValueError, r"state.*\(2, 20, 4\)"),
    ({"state": STATE[0, 0]}, ValueError, "state"),
    ({"state": np.ones((3, 21, 4), np.float32)}, ValueError, r"state.*\(3"),
    ({"key_mask": np.ones(4, np.float32)}, TypeError, "key_mask is float32, but it must be bool"),
    ({"key_mask": np.ones(4, np.int32)}, TypeError, "key_mask is int32, but it must be bool"),
    ({"key_mask": np.ones(4, np.int64)}, TypeError, "key_mask is int64.*key_mask != 0"),
    ({"key_mask": np.ones(5, bool)}, ValueError, r"key_mask is \(5"),
    ({"key_mask": np.ones((2, 1, 4), bool)}, ValueError, r"key_mask is \(2, 1, 4\)"),
]


@pytest.mark.parametrize(("options", "error", "words"), BAD_OPTIONS)
def test_bad_options(options, error, words):
    options = {"state": STATE, "device": "cpu"} | options
    with pytest.raises(error, match=words):
        taylor_attention(Q, K, V, **options)
    with pytest.raises(error, match=words):
        taylor_attention_backward(Q, K, V, D_OUT, **options)
    assert (STATE == 1).all()


def test_a_state_that_cannot_be_updated(device):
    state = STATE.copy()
    call = partial(taylor_attention, device=device)
    for attempt, words in (
        (lambda: call(Q, K, V, state=np.broadcast_to(state, state.shape)), "state is read-only"),
        (lambda: call(Q, K, V, state=state[:1]), "k.*state"),
        (lambda: call(Q, K, state[:, :4, :3], state=state), "overlap"),
        (lambda: call(Q, K, V, state=state, out=state[:, :4, :3]), "overlap"),
        (lambda: call(Q[:, :2], K, V, state=state, causal=True), "as many queries as keys"),
    ):
        with pytest.raises(ValueError, match=words):
            attempt()
    assert (state == 1).all()


def test_a_state_on_another_device(opencl):
    with pytest.raises(ValueError, match="state is on cpu"):
        taylor_attention(Q, K, V, state=taylor_state(2, 5, 3, "cpu"), device=opencl)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (partial(taylor_state, (2, -1), 4, 4), ValueError, "batch_shape is -1"),
        (partial(taylor_state, None, 4, 4), TypeError, "batch_shape is None"),
        (partial(taylor_state, (), 4.0, 4), TypeError, "d is 4.0"),
        (partial(taylor_state, (), 257, 4), ValueError, "the limit is 256"),
        (partial(taylor_state, (1,) * 7, 4, 4), ValueError, "9 axes"),
        (partial(taylor_attention, Q, K, V, key_mask=[True]), TypeError, "key_mask, bool"),
        (partial(taylor_attention_backward, Q, K, V, D_OUT[0]), ValueError, "d_out"),
        (partial(taylor_attention_backward, Q, K, V, Q), ValueError, "d_out"),
        (partial(taylor_attention_backward, Q[0, 0], K, V, D_OUT), ValueError, r"q is \(5"),
        (partial(taylor_attention_backward, Q, K, V, np.float16(D_OUT)), TypeError, "d_out is"),
        (partial(k_cross_mm_backward, K, V, normal(2, 9, 3)), ValueError, "d_out"),
        (partial(k_cross_mm_backward, K, V, normal(10, 3)), ValueError, "d_out"),
        (partial(k_cross_mm_backward, K, V, np.float16(D_OUT)), TypeError, "must be float32"),
        (partial(k_cross_mm_backward, K, V, D_OUT, needs=(True,)), ValueError, "needs is"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call(device="cpu")
