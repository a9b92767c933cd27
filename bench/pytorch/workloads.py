"""The cases to run, as `portile bench --list --json` describes them."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]  # with the batch and the heads as one axis, or none if that has length 1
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


@dataclass(frozen=True)
class Case:
    workload: str
    size: str
    work: Work
    is_sparse: bool  # `work` is then the dense operation that PyTorch runs in its place


def read_operand(tensor: dict[str, Any]) -> Operand:
    shape = tensor["shape"]
    if len(shape) == 4:
        batch = shape[0] * shape[1]
        shape = [batch] * (batch > 1) + shape[2:]
    return Operand(tuple(shape), tensor["dtype"], tensor["transposed"])


def read_case(listed: dict[str, Any]) -> Case:
    work = listed.get("dense", listed)
    keys = "operation", "dtype", "shape", "flops", "bytes", "alpha", "is_causal"
    operands = [read_operand(tensor) for tensor in work["tensors"]]
    chosen = Work(**{key: work[key] for key in keys}, operands=operands)
    return Case(listed["workload"], listed["size"], chosen, "dense" in listed)


def list_cases(command: list[str]) -> list[Case]:
    done = subprocess.run([*command, "--list", "--json"], stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise OSError(f"{command[0]} couldn't list the workloads; see above, and --portile")
    return [read_case(listed) for listed in json.loads(done.stdout)["workloads"]]
