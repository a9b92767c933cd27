"""Block-sparse gradients, by autograd and by the explicit calls, against PyTorch in float64."""

import itertools
from functools import partial

import portile
import pytest
from portile.blocksparse import matmul, softmax

torch = pytest.importorskip("torch")
from dense_reference import BOUNDS, Blocks, assert_close, assert_same_gradients, normal  # noqa: E402

BLOCK = 16
MODES = ["sdd", "dsd", "dds"]
PLAIN = (False, False, False)
# With an empty block row and an empty block column.
FOUR_HEADS = torch.tensor(
    [[[1, 0, 1], [0, 0, 0]], [[0, 1, 1], [1, 0, 0]], [[1, 1, 1], [1, 1, 1]], [[0, 0, 1], [0, 1, 1]]]
)
LAYOUTS = {"four": FOUR_HEADS, "one": FOUR_HEADS[:1], "zero": 0 * FOUR_HEADS[:1]}


def make_inputs(
    blocks, mode, transposes=PLAIN, batches=((2, 4), (2, 4)), free=7, dtype=torch.float32
):
    """`batches` are each input's Z and heads; `free` is the length that the layout leaves open."""
    trans_a, trans_b, trans_c = transposes
    is_turned = {"sdd": trans_c, "dsd": trans_a, "dds": trans_b}[mode]
    rows, cols = (blocks.cols, blocks.rows) if is_turned else (blocks.rows, blocks.cols)
    m, n, k = {"sdd": (rows, cols, free), "dsd": (rows, free, cols), "dds": (free, cols, rows)}[
        mode
    ]
    sides = (k, m) if trans_a else (m, k), (n, k) if trans_b else (k, n)
    return [
        normal(*(blocks.shape(batch[0]) if letter == "s" else batch + side), dtype=dtype, seed=seed)
        for seed, (letter, batch, side) in enumerate(zip(mode[1:], batches, sides, strict=True))
    ]


def check_product(device, layout, mode, transposes=PLAIN, block=BLOCK, heads=4, **sizes):
    blocks = Blocks(layout, block, heads)
    exact = partial(blocks.matmul, mode=mode, transposes=transposes)
    inputs = make_inputs(blocks, mode, transposes, **sizes)
    assert_same_gradients(matmul(layout, block, mode, device, *transposes), exact, *inputs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("transposes", list(itertools.product([False, True], repeat=3)), ids=str)
def test_modes_and_transposes(device, mode, transposes):
    check_product(device, FOUR_HEADS, mode, transposes)


SHARINGS = [((1, 4), (3, 4)), ((3, 4), (1, 4)), ((2, 4), (2, 2)), ((1, 1), (2, 4))]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", ["four", "one"])
@pytest.mark.parametrize("batches", SHARINGS, ids=str)
def test_shared_inputs(device, mode, layout, batches):
    check_product(device, LAYOUTS[layout], mode, batches=batches)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("batches", [((2, 4), (2, 4)), *SHARINGS], ids=str)
def test_halves_are_rounded_once(mode, dtype, batches):
    check_product("cpu", LAYOUTS["one"], mode, batches=batches, free=40, dtype=dtype)


@pytest.mark.parametrize("mode", MODES)
def test_a_layout_with_no_block(device, mode):
    check_product(device, LAYOUTS["zero"], mode)


def test_a_layout_that_is_not_square(device):
    ones = torch.ones(1, 1024 // 64, 768 // 64, dtype=torch.long)
    check_product(device, ones, "sdd", block=64, heads=1, batches=((1, 1), (1, 1)), free=64)


def test_alpha_and_out_dtype():
    blocks = Blocks(FOUR_HEADS, BLOCK, 4)
    ours = partial(matmul(FOUR_HEADS, BLOCK, "sdd", "cpu"), alpha=0.3, out_dtype=torch.float32)
    inputs = make_inputs(blocks, "sdd", dtype=torch.float16)
    assert_same_gradients(
        ours, lambda a, b: 0.3 * blocks.matmul(a, b, "sdd", PLAIN), *inputs, out_dtype=torch.float32
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "relative", [(2, 4, 32, 48), (4, 32, 10), (2, 1, 1, 70), (32, 40), (48,)], ids=str
)
@pytest.mark.parametrize("masking", [{}, {"is_causal": True, "query_offset": 5}], ids=str)
def test_softmax(device, layout, relative, masking):
    blocks = Blocks(LAYOUTS[layout], BLOCK, 4)
    normalise = softmax(LAYOUTS[layout], BLOCK, device)

    def ours(a, rel_logits):
        return normalise(a, rel_logits=rel_logits, scale=0.4, zero_masked_rows=True, **masking)

    exact = partial(blocks.softmax, scale=0.4, **masking)
    assert_same_gradients(ours, exact, normal(*blocks.shape(2)), normal(*relative))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_layers_gradients_stay_on_the_device(device, dtype):
    layout = torch.ones(1, 2, 2, dtype=torch.long).tril()
    blocks = Blocks(layout, BLOCK, 4)
    shapes = (2, 4, 32, 24), (2, 2, 32, 24), (1, 2, 32, 8), (4, 1, 32), (2, 4, 32, 8)
    host = [normal(*shape, dtype=dtype) for shape in shapes]

    q, k, v, rel_logits, d_out = (portile.to_device(x, device) for x in host)
    score, mix = matmul(layout, BLOCK, "sdd", trans_b=True), matmul(layout, BLOCK, "dsd")
    normalise = softmax(layout, BLOCK)
    options = {"scale": 0.2, "is_causal": True, "rel_logits": rel_logits}
    weights = normalise(score(q, k), **options)
    d_weights, d_v = mix.backward(weights, v, d_out)
    d_scores, d_rel_logits = normalise.backward(weights, d_weights, d_a=d_weights, **options)
    gradients = (*score.backward(q, k, d_scores), d_v, d_rel_logits)

    q, k, v, rel_logits, d_out = (x.double().requires_grad_() for x in host)
    weights = blocks.softmax(
        blocks.matmul(q, k, "sdd", (False, True, False)), rel_logits, scale=0.2, is_causal=True
    )
    exact = torch.autograd.grad(
        blocks.matmul(weights, v, "dsd", PLAIN), (q, k, v, rel_logits), d_out
    )
    for gradient, exact_gradient in zip(gradients, exact, strict=True):
        assert gradient.device.name == device
        # Up to five roundings lie on a gradient's way.
        assert_close(gradient.torch(), exact_gradient, dtype, 5**0.5 * BOUNDS[dtype])
