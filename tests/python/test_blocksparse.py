import itertools
import pickle

import numpy as np
import portile
import pytest
from portile.blocksparse import matmul
from support import assert_same, integers

BLOCK = 16
LAYOUT = np.array([[[1, 0, 1], [0, 0, 0]], [[0, 1, 1], [1, 0, 0]]])


def pack(dense, layout):
    z, heads, rows, cols = dense.shape
    blocks = dense.reshape(z, heads, rows // BLOCK, BLOCK, cols // BLOCK, BLOCK).swapaxes(3, 4)
    return blocks[:, np.broadcast_to(layout, blocks.shape[1:4]) == 1]


def make_case(mode, transposes=(False,) * 3, layout=LAYOUT, heads=2):
    """The stored operands, and their exact product."""
    trans_a, trans_b, trans_c = transposes
    rows, cols = (length * BLOCK for length in layout.shape[-2:])
    if {"sdd": trans_c, "dsd": trans_a, "dds": trans_b}[mode]:
        rows, cols = cols, rows
    m, n, k = {"sdd": (rows, cols, 7), "dsd": (rows, 7, cols), "dds": (7, cols, rows)}[mode]

    def stored(matrix, is_transposed):
        return matrix.swapaxes(2, 3) if is_transposed else matrix

    a, b = integers(1, heads, m, k), integers(3, heads, k, n)
    mask = np.kron(layout, np.ones((BLOCK, BLOCK), int))
    if mode != "sdd":
        sparse = stored(a, trans_a) if mode == "dsd" else stored(b, trans_b)
        sparse *= mask
    c, a, b = (
        pack(matrix, layout) if letter == "s" else np.ascontiguousarray(matrix)
        for letter, matrix in zip(
            mode, map(stored, (a @ b, a, b), (trans_c, trans_a, trans_b)), strict=True
        )
    )
    return a, b, c


@pytest.mark.parametrize("mode", ["sdd", "dsd", "dds"])
@pytest.mark.parametrize("transposes", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize("layout", [LAYOUT, LAYOUT[1], 0 * LAYOUT[1]], ids=["two", "one", "zero"])
def test_modes_and_transposes(mode, transposes, layout):
    a, b, exact = make_case(mode, transposes, layout)
    assert_same(matmul(layout, BLOCK, mode, "cpu", *transposes)(a, b), exact)


def test_one_object_follows_its_tensors(device):
    a, b, exact = make_case("dsd")
    product = matmul(LAYOUT, BLOCK, "dsd")
    for where in (device, "cpu"):
        result = product(portile.to_device(a, where), b)
        assert result.device.name == where
        assert_same(result.numpy(), exact)


def test_out_is_wholly_written(device):
    a, b, exact = make_case("dsd")
    out = np.full_like(exact, np.nan)
    assert matmul(LAYOUT, BLOCK, "dsd", device)(a, b, out) is out
    assert_same(out, exact)


@pytest.mark.parametrize("mode", ["sdd", "dsd"])
def test_grouped_heads(mode):
    a, b, _ = make_case(mode, layout=LAYOUT[1], heads=4)
    product = matmul(LAYOUT[1], BLOCK, mode, "cpu")
    assert_same(product(a, b[:, :2]), product(a, b[:, :2].repeat(2, axis=1)))


@pytest.mark.parametrize(
    "layout",
    [LAYOUT.tolist(), LAYOUT == 1, LAYOUT.astype(">u2"), np.asfortranarray(LAYOUT, np.int8)],
)
def test_kinds_of_layout(layout):
    a, b, exact = make_case("sdd")
    assert_same(matmul(layout, BLOCK, "sdd", "cpu")(a, b), exact)


def test_attributes_may_be_assigned_and_change_nothing():
    a, b, exact = make_case("dds")
    product = matmul(LAYOUT, BLOCK, "dds", "cpu")
    for name in ("layout", "block", "spdims", "mode", "trans_a", "trans_b", "trans_c"):
        setattr(product, name, "the caller's own")
        assert getattr(product, name) == "the caller's own"
    assert_same(product(a, b), exact)
    assert_same(pickle.loads(pickle.dumps(product))(a, b), exact)


def test_the_layout_is_copied_and_survives_pickling():
    a, b, exact = make_case("dds", (True, False, True))
    layout = LAYOUT.astype(np.uint8)
    product = matmul(layout, BLOCK, "dds", "cpu", trans_a=True, trans_c=True)
    layout[...] = 0
    assert_same(pickle.loads(pickle.dumps(product))(a, b), exact)


@pytest.mark.parametrize(
    ("arguments", "error", "sentence"),
    [
        ((LAYOUT, 12, "sdd"), ValueError, "8, 16, 32, 64 and 128"),
        ((LAYOUT, 2**40, "sdd"), ValueError, "8, 16, 32, 64"),
        ((LAYOUT, 16.0, "sdd"), TypeError, "integer"),
        ((LAYOUT, 16, "ssd"), ValueError, "'sdd', 'dsd' or 'dds'"),
        ((LAYOUT * 256, 16, "sdd"), ValueError, "holds 256"),
        ((LAYOUT * 0.5, 16, "sdd"), TypeError, "layout != 0"),
        (([1, 0], 16, "sdd"), ValueError, "block rows, block cols"),
    ],
)
def test_bad_construction(arguments, error, sentence):
    with pytest.raises(error, match=sentence):
        matmul(*arguments)


def test_bad_operands(device):
    product = matmul(np.ones((4, 2), int), 32, "dds", device)
    with pytest.raises(ValueError, match=r"must be \(1, 8, 32, 32\)"):
        product(integers(1, 1, 5, 128), integers(1, 1, 128, 64))
    with pytest.raises(ValueError, match=r"a is \(5, 128\), of rank 2"):
        product(integers(5, 128), integers(1, 8, 32, 32))
