"""The cases to run, as `portile bench --list --json` describes them."""

import json
import math
import subprocess
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: str
    is_transposed: bool  # in memory


@dataclass(frozen=True)
class Work:
    operation: str
    dtype: str
    shape: str
    flops: int
    bytes: int
    alpha: float
    is_causal: bool
    operands: list[Operand]  # the inputs, and then the result
    # Only for fused attention. Both lists of values are in row-major order.
    mask: tuple[int, ...] = ()
    mask_shape: tuple[int, ...] = ()
    layout: str = ""  # a digit for each block
    block: int = 0
    is_paged: bool = False  # `operands` then has the same keys, contiguous
    has_state: bool = False  # only for Taylor attention


@dataclass(frozen=True)
class Case:
    workload: str
    size: str
    work: Work
    is_sparse: bool  # `work` is then the dense operation that PyTorch runs in its place


def read_operand(tensor: dict[str, Any]) -> Operand:
    """With the batch and the heads as one axis, or none if that has length 1."""
    shape = tensor["shape"]
    if len(shape) == 4:
        batch = shape[0] * shape[1]
        shape = [batch] * (batch > 1) + shape[2:]
    return Operand(tuple(shape), tensor["dtype"], tensor["transposed"])


def with_attention(chosen: Work, listed: dict[str, Any]) -> Work:
    shapes = {tensor["name"]: tuple(tensor["shape"]) for tensor in listed["tensors"]}
    if "page_table" in shapes:
        sequences, pages = shapes["page_table"]
        for name in "kv":
            _, heads, page_size, width = shapes[name]
            shapes[name] = sequences, heads, pages * page_size, width
    others = ("d_out", "d_q", "d_k", "d_v") if "d_out" in shapes else ("out",)
    return replace(
        chosen,
        operands=[Operand(shapes[name], chosen.dtype, False) for name in ("q", "k", "v", *others)],
        mask=tuple(listed.get("mask", ())),
        mask_shape=shapes.get("mask", ()),
        layout=listed.get("layout", ""),
        block=listed.get("block", 0),
        is_paged="page_table" in shapes,
    )


def with_taylor(chosen: Work, listed: dict[str, Any]) -> Work:
    """Every operand is (key heads, rows, width), so queries that share keys are more rows."""
    operands = dict(zip((x["name"] for x in listed["tensors"]), chosen.operands, strict=True))
    if "state" in operands:
        operands["out"] = operands.pop("out")  # the result comes last
    heads = math.prod(operands["k"].shape[:-2])
    folded = [
        replace(x, shape=(heads, math.prod(x.shape[:-1]) // heads, x.shape[-1]))
        for x in operands.values()
    ]
    return replace(chosen, operands=folded, has_state="state" in operands)


def read_case(listed: dict[str, Any]) -> Case:
    work = listed.get("dense", listed)
    keys = "operation", "dtype", "shape", "flops", "bytes", "alpha", "is_causal"
    operands = [read_operand(tensor) for tensor in work["tensors"]]
    chosen = Work(**{key: work[key] for key in keys}, operands=operands)
    if chosen.operation in ("fused_attention", "sparse_attention", "attention_backward"):
        chosen = with_attention(chosen, work)
    if chosen.operation in ("gelu_matmul", "silu_matmul"):
        a, b, out, bias = operands
        chosen = replace(chosen, operands=[a, b, bias, out])
    if chosen.operation.startswith("taylor_attention"):
        chosen = with_taylor(chosen, work)
    return Case(listed["workload"], listed["size"], chosen, "dense" in listed)


def list_cases(command: list[str]) -> list[Case]:
    done = subprocess.run([*command, "--list", "--json"], stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise OSError(f"{command[0]} couldn't list the workloads; see above, and --portile")
    return [read_case(listed) for listed in json.loads(done.stdout)["workloads"]]
