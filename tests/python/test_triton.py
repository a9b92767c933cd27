"""Calls as users of triton.ops.blocksparse wrote them."""

import copy
import pickle

import portile as triton
import pytest
from portile.ops.blocksparse import matmul, softmax

torch = pytest.importorskip("torch")
from dense_reference import BOUNDS, Blocks, assert_same_gradients, normal  # noqa: E402

TRIANGLE = torch.ones(2, 3, 3, dtype=torch.long).tril()


class Attention(torch.nn.Module):
    def __init__(self, layout, block, device):
        super().__init__()
        blocksparse = triton.ops.blocksparse
        self.score = blocksparse.matmul(
            layout, block, "sdd", trans_a=False, trans_b=True, device=device
        )
        self.normalise = blocksparse.softmax(
            layout=layout, block=block, device=device, is_dense=False
        )
        self.mix = blocksparse.matmul(layout=layout, block=block, mode="dsd", device=device)

    def forward(self, q, k, v):
        weights = self.normalise(
            self.score(q, k), scale=torch.tensor(0.125), rel_logits=None, is_causal=True
        )
        return self.mix(a=weights, b=v, out=None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("block", "device"), [(16, "cpu"), (64, torch.device("cpu"))])
def test_an_attention_module(dtype, block, device):
    def exact(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    layer = pickle.loads(pickle.dumps(copy.deepcopy(Attention(TRIANGLE, block, device))))
    inputs = [normal(2, 2, 3 * block, 64, dtype=dtype, seed=seed) for seed in range(3)]
    # Up to five roundings lie on a gradient's way.
    assert_same_gradients(layer, exact, *inputs, bound=5**0.5 * BOUNDS[dtype])


def test_the_operations_attributes():
    product = matmul(TRIANGLE, 32, "dds", "cpu", True, False, True)
    rows = softmax(TRIANGLE, 32, "cpu", True)
    assert (product.mode, product.trans_a, product.trans_b, product.trans_c) == (
        "dds",
        True,
        False,
        True,
    )
    assert rows.is_dense
    for operation in (product, rows):
        assert operation.layout is TRIANGLE
        assert (operation.block, operation.spdims) == (32, TRIANGLE.shape)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.float32, torch.bfloat16])
def test_layouts_of_any_type(dtype):
    a = normal(1, 12, 16, 16)
    assert torch.equal(softmax(TRIANGLE.to(dtype), 16, "cpu")(a), softmax(TRIANGLE, 16, "cpu")(a))


def test_a_row_of_only_masked_blocks_is_nan(device):
    layout = torch.tensor([[[0, 1], [1, 1]]])
    a = normal(*Blocks(layout, 16, 1).shape(1)).requires_grad_()
    result = softmax(layout, 16, device)(a, is_causal=True)
    result.backward(normal(*a.shape, seed=1))
    assert result[:, 0].isnan().all()
    assert a.grad[:, 0].eq(0).all()
    assert torch.cat([result[:, 1:], a.grad[:, 1:]]).isfinite().all()


def test_the_dense_product():
    a = normal(4, 4)
    torch.testing.assert_close(triton.ops.matmul(a, a), a @ a)
