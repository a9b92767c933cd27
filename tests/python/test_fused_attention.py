"""portile.attention, its block-sparse form and merge_attention, against float64.

The C sweep has the many shapes. A new width, mask type or tile compiles an OpenCL kernel, so some
cases run only on `cpu`.
"""

import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import portile
import pytest
from attention_reference import assert_near, assert_pair_near, normal, reference
from support import DTYPES, assert_same
from test_arrays import Producer

Z, H, M, N, D = 2, 4, 37, 70, 64
Q, K, V = normal(Z, H, M, D), normal(Z, 2, N, D), normal(Z, 2, N, D, seed=1)

OPTIONS = {
    "plain": {},
    "scale": {"scale": -0.3},
    "no scale": {"scale": 0},
    "causal": {"is_causal": True},
    "causal at the end": {"is_causal": True, "query_offset": N - M},
    "rows before the keys": {"is_causal": True, "query_offset": -5},
    "window": {"window": (9, 3), "query_offset": 20},
    "left only": {"window": (4, None)},
    "right only": {"window": [None, np.int64(0)]},
    "a boundless window": {"window": (2**70, 2**40)},
    "softcap": {"softcap": 1.5},
    "sinks": {"sinks": normal(H, dtype=np.float16)},
    "lengths": {"key_lengths": [41, 0], "is_causal": True},
    "bool mask": {"mask": normal(Z, 1, M, N) > 0},
    "padding mask": {"mask": np.arange(N) < np.reshape([50, 3], (Z, 1, 1, 1))},
    "turned mask": {"mask": (normal(2 * N, M) > 0)[::-2].T},
    "float mask": {"mask": normal(H, M, N)},
    "bfloat16 mask": {"mask": normal(N, dtype=ml_dtypes.bfloat16)},
    "all": {
        "scale": 0.2,
        "mask": normal(M, N),
        "window": (30, 2),
        "query_offset": -1,
        "softcap": 3,
        "sinks": normal(H),
        "key_lengths": [N, 45],
    },
}


def on_devices(name, values, cpu_only):
    cases = [("cpu", x) for x in values] + [("opencl", x) for x in values if x not in cpu_only]
    return pytest.mark.parametrize(("device", name), cases, indirect=["device"])


@on_devices("name", OPTIONS, cpu_only=["softcap", "bfloat16 mask", "all"])
def test_options(device, name):
    got = portile.attention(Q, K, V, **OPTIONS[name], return_lse=True, device=device)
    assert type(got) is tuple
    assert_pair_near(got, reference(Q, K, V, **OPTIONS[name]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_and_a_narrower_v(dtype):
    q, k, v = (x.astype(dtype) for x in (Q, K, V[..., :24]))
    got = portile.attention(q, k, v, is_causal=True, return_lse=True, device="cpu")
    assert_pair_near(got, reference(q, k, v, is_causal=True), dtype)


@pytest.mark.parametrize("shared", ["q", "k", "v", "kv", "qk"])
def test_a_batch_of_one_broadcasts(device, shared):
    q, k, v = (x[:1] if name in shared else x for name, x in zip("qkv", (Q, K, V), strict=True))
    assert_near(portile.attention(q, k, v, device=device), reference(q, k, v)[0])


def test_tensors_in_a_models_layout_stay_on_the_device(device):
    q, k, v = (portile.to_device(x.swapaxes(1, 2), device).swapaxes(1, 2) for x in (Q, K, V))
    options = {"mask": normal(M, N) > 0, "key_lengths": np.int32([9, 60]), "sinks": normal(H)}
    moved = {name: portile.to_device(x, device) for name, x in options.items()}
    result = portile.to_device(np.zeros((Z, M, H + 1, D), np.float32), device)
    out = result.swapaxes(1, 2)[:, 1:]
    got = portile.attention(q, k, v, **moved, out=out, return_lse=True)
    assert got[0] is out
    assert got[1].device == q.device
    assert_pair_near(got, reference(Q, K, V, **options))
    assert not result.numpy()[:, :, 0].any()


def test_out_may_have_another_type():
    out = np.empty((Z, H, M, D), np.float16)
    assert portile.attention(Q, K, V, out=out, device="cpu") is out
    assert_near(out, reference(Q, K, V)[0], np.float16)


@pytest.mark.parametrize("axis", range(3))
def test_empty_results(device, axis):
    q = Q[(slice(None),) * axis + (slice(0),)]
    out, lse = portile.attention(q, K[:1], V[:1], return_lse=True, device=device)
    assert (out.shape, lse.shape) == (q.shape, q.shape[:3])


def test_no_keys():
    out, lse = portile.attention(Q, K[:, :, :0], V[:, :, :0], return_lse=True, device="cpu")
    assert_same(out, np.zeros_like(Q))
    assert_same(lse, np.full((Z, H, M), -np.inf))


def test_a_broadcast_mask_is_not_expanded():
    tokens = normal(1, 1, 2048, D)
    mask = np.broadcast_to(np.arange(2048) < 3, (1, 1, 2048, 2048))
    tracemalloc.start()
    out = portile.attention(tokens, tokens, tokens, mask=mask, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * out.nbytes
    assert_near(out, reference(tokens, tokens[:, :, :3], tokens[:, :, :3])[0])


# ---- Tables ----

PAGES = normal(2, 9, 2, 5, D)
PAGED = {"page_table": [[7, 2, 4, 0], [8, 1, 1, 3]], "key_lengths": [18, 7]}
PACKED = {"query_starts": [0, 5, 5, 30, M], "key_starts": [0, 20, 22, 22, N]}


TABLE_FORMS = {
    "list": lambda x, _: x,
    "tuple": lambda x, _: tuple(x),
    "list of arrays": lambda x, _: list(np.array(x)),
    "int32": lambda x, _: np.array(x, np.int32),
    "int64": lambda x, _: np.array(x, np.int64),
    "uint8": lambda x, _: np.array(x, np.uint8),
    "strided": lambda x, _: np.array(x, np.int32).repeat(3, -1)[..., ::3],
    "byte-swapped": lambda x, _: np.array(x, np.dtype(np.int32).newbyteorder()),
    "dlpack": lambda x, _: Producer(np.array(x, np.int64)),
    "tensor": lambda x, device: portile.to_device(np.array(x, np.int32).T, device).T,
}


@pytest.mark.parametrize("form", TABLE_FORMS)
@pytest.mark.parametrize(
    ("operands", "tables"),
    [((Q, *PAGES), PAGED), ((Q[:1], K[:1], V[:1]), PACKED)],
    ids=["paged", "packed"],
)
def test_tables(device, operands, tables, form):
    given = {name: TABLE_FORMS[form](x, device) for name, x in tables.items()}
    got = portile.attention(*operands, **given, is_causal=True, return_lse=True, device=device)
    assert_pair_near(got, reference(*operands, **tables, is_causal=True))


def test_one_query_for_several_paged_sequences(device):
    q = Q[:1, :, :1]
    assert_near(
        portile.attention(q, *PAGES, **PAGED, device=device), reference(q, *PAGES, **PAGED)[0]
    )


def test_packed_queries_over_paged_keys(device):
    options = PAGED | {"query_starts": range(0, 7, 3), "is_causal": True}
    q, exact = Q[:1, :, :6], options | {"query_starts": [0, 3, 6]}
    assert_near(
        portile.attention(q, *PAGES, **options, device=device), reference(q, *PAGES, **exact)[0]
    )


def test_an_empty_list_is_a_table():
    out = portile.attention(Q[:0], K[:0], V[:0], key_lengths=[], device="cpu")
    assert out.shape == (0, H, M, D)


# All but the first two would wrap into 3, which is valid.
BAD_ENTRIES = [
    (-1, np.int32),
    (1000, np.int32),
    (2**32 + 3, np.int64),
    (3 - 2**32, np.int64),
    (2**63 + 3, np.uint64),
    (2**64 + 3, None),
]


@pytest.mark.parametrize(("entry", "dtype"), BAD_ENTRIES)
def test_a_bad_entry_gives_nan_in_its_own_rows(device, entry, dtype):
    def run(*operands, **tables):
        given = {name: x if dtype is None else np.array(x, dtype) for name, x in tables.items()}
        return portile.attention(*operands, **given, device=device)

    out = run(Q, K, V, key_lengths=[entry, 50])
    assert np.isnan(out[0]).all()
    assert_near(out[1], reference(Q, K, V, key_lengths=[50, 50])[0][1])

    # The second sequence doesn't reach its bad page.
    out = run(Q, *PAGES, page_table=[[7, entry, 4, 0], [8, 1, entry, 3]], key_lengths=[18, 7])
    assert np.isnan(out[0]).all()
    assert_near(out[1], reference(Q, *PAGES, **PAGED)[0][1])

    q, k, v = Q[:1], K[:1], V[:1]
    out = run(q, k, v, query_starts=[0, 2, M], key_starts=[0, 2, entry])
    assert np.isnan(out[:, :, 2:]).all()
    assert_near(out[:, :, :2], reference(q[:, :, :2], k[:, :, :2], v[:, :, :2])[0])


def test_a_start_past_int32_stays_past_the_end():
    tables = {"query_starts": [0, 2, 2**32 + 3], "key_starts": [0, 2, N]}
    out = portile.attention(Q[:1], K[:1], V[:1], **tables, device="cpu")
    assert np.isnan(out).all((0, 1, 3)).tolist() == [False] * 2 + [True] * (M - 2)


# ---- Small inputs that broke similar libraries ----


at_each_width = on_devices("width", [1, 64, 128], cpu_only=[1, 128])


@pytest.fixture
def mean_of_seen(device, width):
    """With q = k = 0, a row is the mean of the values that it sees. k is NaN where v is."""

    def run(queries, values, **options):
        v = np.float32(values).reshape(1, 1, -1, 1).repeat(width, -1)
        q = np.zeros((1, 1, queries, width), np.float32)
        out = np.full_like(q, np.nan)
        portile.attention(q, 0 * v, v, scale=1, out=out, device=device, **options)
        assert (out == out[..., :1]).all()
        return pytest.approx(out[0, 0, :, 0].tolist(), rel=1e-6)

    return run


@at_each_width
def test_unused_slots_do_not_leak(mean_of_seen):
    assert mean_of_seen(1, [1, 3] + [np.nan] * 14, page_table=[[0]], key_lengths=[2]) == [2]


@at_each_width
def test_empty_sequences(mean_of_seen):
    tables = {"query_starts": [0, 0, 1, 2], "key_starts": [0, 2, 4, 4]}
    assert mean_of_seen(2, [5, 7, 1, 3], **tables) == [2, 0]


@at_each_width
def test_causal_with_other_lengths(mean_of_seen):
    assert mean_of_seen(2, [1, 2, 3, 4, 5], is_causal=True, query_offset=3) == [2.5, 3]
    assert mean_of_seen(3, [1, 3], is_causal=True, query_offset=-1) == [0, 1, 2]


@at_each_width
def test_a_finite_mask_masks_nothing(mean_of_seen):
    assert mean_of_seen(1, [1, 3], mask=np.full(2, np.finfo(np.float32).min)) == [2]


@at_each_width
def test_first_tiles_all_masked(mean_of_seen):
    mask = np.where(np.arange(600) < 590, -np.inf, 0).astype(np.float32)
    assert mean_of_seen(600, range(600), mask=mask) == [594.5] * 600


@pytest.mark.parametrize("width", [1, 64, 128])
def test_a_page_past_32_bits_of_offset(tmp_path, width):
    # A file with holes, so that only the one page takes memory.
    cache = np.memmap(tmp_path / "cache", np.float16, "w+", shape=(32769, 1, 1, 65536))
    k, v = cache[..., :width], cache[..., width : 2 * width]
    v[32768] = 7
    q = np.zeros((1, 1, 1, width), np.float16)
    out = portile.attention(q, k, v, page_table=[[32768]], key_lengths=[1], device="cpu")
    assert_same(out, np.full_like(q, 7), np.float16)
    (tmp_path / "cache").unlink()


# ---- Under a layout ----


@on_devices("name", ["plain", "causal at the end", "lengths", "all"], cpu_only=["all"])
@pytest.mark.parametrize("heads", [1, H])
def test_blocksparse(device, heads, name):
    layout = normal(heads, 3, 5) > 0
    options = dict(OPTIONS[name])
    got = portile.blocksparse.attention(layout, 16, device)(Q, K, V, **options, return_lse=True)
    is_stored = layout.repeat(16, 1).repeat(16, 2)[:, :M, :N]
    options["mask"] = np.where(is_stored, options.get("mask", 0), -np.inf)
    assert_pair_near(got, reference(Q, K, V, **options))


def test_a_blocksparse_operation_pickles_and_follows_its_tensors(device):
    op = pickle.loads(pickle.dumps(portile.blocksparse.attention([[0, 1]], 64)))
    assert (op.block, op.spdims) == (64, (1, 1, 2))
    out = op(*(portile.to_device(x, device) for x in (Q, K, V)))
    assert out.device.name == device
    assert_near(out, reference(Q, K[:, :, 64:], V[:, :, 64:])[0])


# ---- Merging ----


@pytest.mark.parametrize("is_on_device", [False, True])
def test_merging_two_halves(device, is_on_device):
    q = portile.to_device(Q, device) if is_on_device else Q
    common = {"is_causal": True, "return_lse": True, "device": device}
    early = portile.attention(q, K[:, :, :20], V[:, :, :20], sinks=normal(H), **common)
    # Its first 20 rows see no key.
    late = portile.attention(q, K[:, :, 20:], V[:, :, 20:], query_offset=-20, **common)
    got = portile.merge_attention(*early, *late, device=device)
    assert type(got[0]) is type(got[1]) is type(q)
    assert_pair_near(got, reference(Q, K, V, is_causal=True, sinks=normal(H)))


@pytest.mark.parametrize(
    ("other", "result"), [(np.float16, np.float16), (ml_dtypes.bfloat16, np.float32)]
)
def test_merging_broadcasts_and_keeps_precision(other, result):
    a, b = np.full((1, 2, 4), 1, np.float16), np.full((3, 2, 4), 5, other)
    lse_a, lse_b = np.full((1, 2), np.log(3), np.float32), np.zeros((3, 2), np.float32)
    got = portile.merge_attention(a, lse_a, b, lse_b, device="cpu")
    assert_pair_near(got, (np.full((3, 2, 4), 2.0), np.full((3, 2), np.log(4))), result)


# ---- Refusals ----

LSE = np.zeros((Z, H, M), np.float32)
WIDE = np.zeros((1, 1, 1, 577), np.float32)

REFUSALS = [
    ({"q": Q[0]}, ValueError, r"^q is \(4, 37, 64\); it must be \(batch, heads"),
    ({"k": K[0, 0], "return_lse": True}, ValueError, r"^k is \(70, 64\)"),
    ({"v": V[0, 0, 0, 0], "return_lse": True}, ValueError, r"^v is \(\)"),
    ({"q": Q[:, :3]}, ValueError, "heads must divide"),
    ({"k": K[..., :8]}, ValueError, "widths must match"),
    ({"v": V[:, :, :9]}, ValueError, "as many heads and tokens"),
    ({"k": normal(3, 2, N, D)}, ValueError, "^k is .* must be 1 or 2"),
    ({"q": WIDE, "k": WIDE, "v": WIDE}, ValueError, "577 wide; the limit is 576"),
    ({"v": V.astype(np.float16)}, TypeError, "q is float32 and v is float16"),
    ({"q": Q.astype(np.int32)}, TypeError, "q is int32.*astype"),
    ({"out": Q}, ValueError, "^out .* overlaps q"),
    ({"out": LSE}, ValueError, r"^out is \(2, 4, 37\)"),
    ({"out": Q > 0}, TypeError, "out is bool"),
    ({"out": True}, TypeError, "out has the type bool"),
    ({"mask": normal(M, N + 1)}, ValueError, r"^mask is \(37, 71\), which does not broadcast"),
    ({"mask": np.ones(N, np.int32)}, TypeError, "mask is int32.*mask != 0"),
    ({"mask": np.ones(N, np.uint8)}, TypeError, "mask is uint8.*mask != 0"),
    ({"mask": np.ones(N)}, TypeError, "mask is float64.*astype"),
    ({"sinks": normal(2)}, ValueError, r"^sinks is \(2\); it must be \(4\)"),
    ({"sinks": np.ones(H, bool)}, TypeError, "sinks is bool"),
    ({"scale": np.inf}, ValueError, "^scale is inf"),
    ({"softcap": np.nan}, ValueError, "^softcap is"),
    ({"query_offset": 0.5}, TypeError, "query_offset is 0.5"),
    ({"query_offset": 2**61}, ValueError, "^query_offset is"),
    ({"window": 5}, TypeError, r"window is 5; it must be a pair"),
    ({"window": (1, 2, 3)}, TypeError, "must be a pair"),
    ({"window": (1.0, None)}, TypeError, "left side is 1.0"),
    ({"window": (8, -1)}, ValueError, "right side is -1.*None sets no limit"),
    ({"window": (-(2**70), 0)}, ValueError, "must not be negative"),
    ({"key_lengths": [1]}, ValueError, r"^key_lengths is \(1\); it must be \(2\)"),
    ({"key_lengths": 5}, ValueError, r"^key_lengths is \(\)"),
    ({"key_lengths": [1.0, 2]}, TypeError, "key_lengths must hold only integers"),
    ({"key_lengths": [True, False]}, TypeError, "key_lengths must hold only integers"),
    ({"key_lengths": normal(2)}, TypeError, "key_lengths is float32, but it must hold integers"),
    ({"key_lengths": np.ones(2, bool)}, TypeError, "key_lengths is bool"),
    ({"key_lengths": np.ma.array([1, 2])}, TypeError, "mask would be lost"),
    ({"key_lengths": "12"}, TypeError, "key_lengths has the type str"),
    ({"page_table": [[0], [1]]}, ValueError, "^page_table needs key_lengths"),
    ({"page_table": [[0], [1, 0]]}, TypeError, "rows of one length"),
    ({"page_table": [0, 1], "key_lengths": [1, 1]}, ValueError, r"^page_table is \(2\)"),
    ({"key_starts": [0, N]}, ValueError, "^key_starts needs query_starts"),
    (PACKED, ValueError, "^q is .* batch axis must be 1"),
]


@pytest.mark.parametrize(("changes", "error", "sentence"), REFUSALS)
def test_refusal(device, changes, error, sentence):
    with pytest.raises(error, match=sentence):
        portile.attention(**{"q": Q, "k": K, "v": V} | changes, device=device)


def test_a_refused_call_writes_nothing(device):
    out = np.full_like(Q, 7)
    floats = portile.to_device(normal(Z), device)
    with pytest.raises(TypeError, match="key_lengths is float32, but it must be int32"):
        portile.attention(Q, K, V, key_lengths=floats, out=out)
    with pytest.raises(ValueError, match=r"layout is \(1, 2, 5\), but .* need \(1, 3, 5\)"):
        portile.blocksparse.attention(np.ones((2, 5)), 16, device)(Q, K, V, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("operands", "error", "sentence"),
    [
        ((Q, LSE, Q, LSE.astype(np.float16)), TypeError, "lse_b is float16"),
        ((Q, LSE[0], Q, LSE), ValueError, "^lse_a is .* without its last axis"),
        ((Q, LSE, Q[..., :8], LSE), ValueError, "^out_b is .* tokens and widths"),
        ((Q, LSE, Q[:, :3], LSE[:, :3]), ValueError, "4 and 3 do not broadcast"),
        ((LSE[0, 0], LSE[0, 0, 0]) * 2, ValueError, r"must end in \(tokens, width\)"),
        ((Q, None, Q, LSE), TypeError, "lse_a has the type NoneType"),
    ],
)
def test_merge_refusal(device, operands, error, sentence):
    with pytest.raises(error, match=sentence):
        portile.merge_attention(*operands, device=device)
