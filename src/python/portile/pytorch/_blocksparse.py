"""The operators blocksparse_matmul and blocksparse_matmul_backward."""

from typing import Any

import torch

from .. import _core, _gradients
from .._devices import name_of
from .._layout import MODES, Product, find_layout
from ._arguments import can_serve, detour, number, precision_name, product_options, serve
from ._batching import as_part_of_z
from ._operator import Call, Gradients, Needs, Operator
from ._shapes import broadcast, gradient, require_axes, result

PRODUCT = "str? device, str layout, str mode, bool trans_a, bool trans_b, bool trans_c"


def read_product(device: Any, product: Product) -> tuple[object, ...]:
    transposes = product.trans_a, product.trans_b, product.trans_c
    return name_of(device), product.layout.name, MODES[product.mode - 1], *transposes


def product_of(call: Call) -> Product:
    if call.mode not in MODES:
        raise ValueError(f"mode is {call.mode!r}; it must be 'sdd', 'dsd' or 'dds'")
    transposes = call.trans_a, call.trans_b, call.trans_c
    return Product(find_layout(call.layout), MODES.index(call.mode) + 1, *transposes)


def compute(call: Call) -> Any:
    options = call.alpha, call.beta, call.out_dtype, call.precision
    return _core.blocksparse_matmul(
        call.a, call.b, call.out, call.device, product_of(call), *options
    )


def shape_product(call: Call) -> Any:
    require_axes(4, 4, a=call.a, b=call.b)
    layout = product_of(call).layout
    heads, rows, cols = layout.mask.shape

    def as_dense(x: Any, letter: str) -> Any:
        if letter == "d":
            return x.shape[1:]
        return layout.count_heads(x.shape[1], 0), rows * layout.block, cols * layout.block

    a, b = as_dense(call.a, call.mode[1]), as_dense(call.b, call.mode[2])
    shared = torch.sym_max(a[0], b[0])  # type: ignore[no-untyped-call]
    if call.mode == "sdd":
        shape = layout.nnz * (shared if heads == 1 else 1), layout.block, layout.block
    else:
        m, n = a[2 if call.trans_a else 1], b[1 if call.trans_b else 2]
        shape = shared if heads == 1 else heads, *((n, m) if call.trans_c else (m, n))
    batch = broadcast(call.a.shape[:1], call.b.shape[:1])
    return result(call.out, call.a, (*batch, *shape), call.out_dtype)


def batch_product(op: Operator, call: Call, varying: set[str]) -> Any:
    return as_part_of_z(op, call, varying, **dict.fromkeys(op.tensor_names, 4))


def differentiate(call: Call, needs: Needs, d_out: Any) -> Gradients:
    product = call.device, call.layout, call.mode, call.trans_a, call.trans_b, call.trans_c
    options = call.alpha, 0.0, call.precision, "a" in needs, "b" in needs
    d_a, d_b = BACKWARD(call.a, call.b, d_out, None, None, *product, *options)
    return {"a": d_a, "b": d_b}


MATMUL = Operator(
    "blocksparse_matmul",
    "Tensor a, Tensor b, Tensor? out",
    f"{PRODUCT}, float alpha, float beta, ScalarType? out_dtype, str precision",
    "Tensor",
    kernel=compute,
    shape=shape_product,
    batching=batch_product,
    outputs=("out",),
    casts=("a", "b"),
    differentiable=("a", "b"),
    backward=differentiate,
    saves=lambda needs: ("a", "b"),
)


@detour
def blocksparse_matmul(a: Any, b: Any, out: Any, device: Any, product: Any, *options: Any) -> Any:
    if not can_serve(MATMUL, a, b, out):
        return None
    return serve(MATMUL, (a, b, out), *read_product(device, product), *product_options(*options))


def compute_backward(call: Call) -> Any:
    options = call.alpha, call.beta, call.precision, call.needs_a, call.needs_b
    operands = call.a, call.b, call.d_out, call.d_a, call.d_b
    return _gradients.product_backward(*operands, call.device, product_of(call), *options)


def shape_gradients(call: Call) -> Any:
    return gradient(call.d_a, call.a, call.needs_a), gradient(call.d_b, call.b, call.needs_b)


BACKWARD = Operator(
    "blocksparse_matmul_backward",
    "Tensor a, Tensor b, Tensor d_out, Tensor? d_a, Tensor? d_b",
    f"{PRODUCT}, float alpha, float beta, str precision, bool needs_a, bool needs_b",
    "(Tensor, Tensor)",
    kernel=compute_backward,
    shape=shape_gradients,
    batching=batch_product,
    outputs=("d_a", "d_b"),
    casts=("a", "b", "d_out"),
)


@detour
def blocksparse_matmul_backward(*arguments: Any) -> Any:
    operands, (device, product, alpha, beta, precision, *needs) = arguments[:5], arguments[5:]
    if not can_serve(BACKWARD, *operands):
        return None
    options = number(alpha, "alpha"), number(beta, "beta"), precision_name(precision)
    return serve(
        BACKWARD, operands, *read_product(device, product), *options, bool(needs[0]), bool(needs[1])
    )
