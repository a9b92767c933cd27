"""The workloads of `portile bench`. A test holds these names and sizes to that command's."""

import math
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2}
SOFTMAXES = ("softmax", "softmax_backward")
LAYERS = ("attention", "taylor_attention")


@dataclass(frozen=True)
class Work:
    """What PyTorch runs. An add has `dims`; the rest are z*h of these:

    a product of (m x k) by (k x n); softmax over m rows of n; a layer of n tokens.
    """

    operation: str
    dtype: str
    z: int = 1
    h: int = 1
    m: int = 0
    n: int = 0
    k: int = 0
    d: int = 0  # the width of K; k_cross_mm's m counts the pairs of its columns
    dv: int = 0
    is_causal: bool = False
    trans_a: bool = False
    trans_b: bool = False
    alpha: float = 1.0
    dims: tuple[int, ...] = ()
    b_is_a_row: bool = False

    @property
    def result_dtype(self) -> str:
        return "f32" if self.operation == "k_cross_mm" else self.dtype

    @property
    def operands(self) -> list[tuple[tuple[int, ...], str]]:
        """The shape and type of each input and the result."""
        if self.operation == "add":
            stored = self.dims[::-1] if self.trans_b else self.dims
            addend = self.dims[-1:] if self.b_is_a_row else stored
            return [(shape, self.dtype) for shape in (self.dims, addend, self.dims)]
        batch = (self.z * self.h,) if self.z * self.h > 1 else ()
        if self.operation in SOFTMAXES:
            count = 2 if self.operation == "softmax" else 3
            return [((*batch, self.m, self.n), self.dtype)] * count
        if self.operation in LAYERS:
            widths = (self.d, self.d, self.dv, self.dv)
            return [((self.z * self.h, self.n, width), self.dtype) for width in widths]
        a = (self.k, self.d) if self.operation == "k_cross_mm" else (self.m, self.k)
        a = a[::-1] if self.trans_a else a
        b = (self.n, self.k) if self.trans_b else (self.k, self.n)
        c = (self.m, self.n)
        return [(batch + a, self.dtype), (batch + b, self.dtype), (batch + c, self.result_dtype)]

    @property
    def flops(self) -> int:
        outputs = math.prod(self.operands[-1][0])
        tokens = self.z * self.h * self.n
        if self.operation == "taylor_attention":
            return 4 * tokens * (1 + self.d + self.d * (self.d + 1) // 2) * (self.dv + 1)
        if self.operation == "attention":
            return tokens * (self.n + 1 if self.is_causal else 2 * self.n) * (self.d + self.dv)
        return outputs if self.operation in ("add", *SOFTMAXES) else 2 * outputs * self.k

    @property
    def temporary_bytes(self) -> int:
        """A bound on what PyTorch holds during a call, beyond the operands."""
        if self.operation == "k_cross_mm":
            # Both gathered factors and their product are alive at once.
            return 3 * 4 * self.z * self.m * self.k
        if self.operation == "taylor_attention":
            return 4 * self.z * self.h * self.n * (2 * self.d**2 + 12 * self.dv)
        return 0

    @property
    def bytes(self) -> int:
        return sum(math.prod(shape) * ELEMENT_BYTES[dtype] for shape, dtype in self.operands)

    def describe(self) -> str:
        turns = " trans_a=1" * self.trans_a + " trans_b=1" * self.trans_b
        if self.operation == "add":
            return "x".join(map(str, self.dims)) + turns + " b_rows=1" * self.b_is_a_row
        batch = f"Z={self.z} H={self.h} " if self.z * self.h > 1 else ""
        if self.operation == "k_cross_mm":
            return f"{batch}N={self.k} d={self.d} dv={self.n}"
        if self.operation in SOFTMAXES:
            return f"{batch}M={self.m} N={self.n}"
        if self.operation in LAYERS:
            return f"{batch}N={self.n} d={self.d} dv={self.dv}" + " causal=1" * self.is_causal
        return f"{batch}M={self.m} N={self.n} K={self.k}{turns}"


@dataclass(frozen=True)
class Workload:
    name: str
    full: Work
    small: Work
    is_sparse: bool = False  # PyTorch then runs the dense operation


@dataclass(frozen=True)
class Case:
    workload: Workload
    size: str

    @property
    def work(self) -> Work:
        return self.workload.small if self.size == "small" else self.workload.full


def dense(dtype: str, z: int, h: int, m: int, n: int, k: int) -> Work:
    return Work("matmul", dtype, z, h, m, n, k)


def cube(dtype: str, side: int) -> Work:
    return dense(dtype, 1, 1, side, side, side)


def turned(side: int, letters: str) -> Work:
    return replace(cube("f16", side), trans_a=letters[0] == "t", trans_b=letters[1] == "t")


def k_cross(dtype: str, z: int, tokens: int, d: int, dv: int) -> Work:
    return Work("k_cross_mm", dtype, z, 1, d * (d - 1) // 2, dv, tokens, d)


def scores(z: int, h: int, tokens: int, alpha: float = 1.0) -> Work:
    return replace(dense("f16", z, h, tokens, tokens, 64), trans_b=True, alpha=alpha)


def weighted_values(z: int, h: int, tokens: int) -> Work:
    return dense("f16", z, h, tokens, 64, tokens)


def softmax(dtype: str, rows: int, cols: int) -> Work:
    return Work("softmax", dtype, m=rows, n=cols)


def over_scores(operation: str, z: int, h: int, tokens: int) -> Work:
    return Work(operation, "f16", z, h, tokens, tokens)


def attention(z: int, h: int, tokens: int) -> Work:
    return Work("attention", "f16", z, h, n=tokens, d=64, dv=64, is_causal=True, alpha=0.125)


def taylor(name: str, dtype: str, is_causal: bool = False) -> Workload:
    work = Work("taylor_attention", dtype, d=16, dv=64, is_causal=is_causal, alpha=0.25)
    return Workload(name, replace(work, h=16, n=32768), replace(work, h=4, n=4096))


def add(*dims: int) -> Work:
    return Work("add", "f32", dims=dims)


def add_transposed(side: int) -> Work:
    return replace(add(side, side), trans_b=True)


def add_broadcast(side: int) -> Work:
    return replace(add(side, side), b_is_a_row=True)


def one_size(name: str, work: Work) -> Workload:
    return Workload(name, work, work)


STANDARD = [
    Workload("kcross", k_cross("f32", 1, 80000, 128, 128), k_cross("f32", 1, 2000, 128, 128)),
    Workload("kcross-heads", k_cross("bf16", 64, 4096, 16, 64), k_cross("bf16", 8, 1024, 16, 64)),
    Workload("kcross-d96", k_cross("f32", 1, 80000, 96, 80), k_cross("f32", 1, 2000, 96, 80)),
    *(
        Workload(f"gemm-{dtype}-{side}", cube(dtype, side), cube(dtype, side // 8))
        for dtype in ELEMENT_BYTES
        for side in (1024, 2048, 4096, 8192)
    ),
    *(
        Workload(f"gemm-f16-{letters}", turned(4096, letters), turned(512, letters))
        for letters in ("nt", "tn", "tt")
    ),
    one_size("gemm-f16-tiny", cube("f16", 128)),
    one_size("gemm-skinny", dense("f16", 1, 1, 8, 3200, 3200)),
    Workload("gemv", dense("f32", 1, 1, 4096, 1, 4096), dense("f32", 1, 1, 1024, 1, 1024)),
    Workload("gemm-batch", dense("f32", 1, 10000, 16, 16, 16), dense("f32", 1, 1000, 16, 16, 16)),
    Workload("attn-qk", scores(8, 16, 1024, 0.125), scores(1, 4, 1024, 0.125)),
    Workload("attn-pv", weighted_values(8, 16, 1024), weighted_values(1, 4, 1024)),
    Workload(
        "dds-wide", dense("f16", 1, 2, 64, 4096, 4096), dense("f16", 1, 2, 64, 1024, 1024), True
    ),
    *(
        Workload(f"{mode}-b{block}", cube("f16", 4096), cube("f16", 1024), True)
        for mode in ("sdd", "dsd", "dds")
        for block in (16, 32, 64, 128)
    ),
    Workload("dsd-causal", cube("f16", 4096), cube("f16", 1024), True),
    Workload("dsd-window", cube("f16", 4096), cube("f16", 1024), True),
    Workload("sparse-qk", scores(4, 16, 4096), scores(1, 4, 1024), True),
    Workload("sparse-pv", weighted_values(4, 16, 4096), weighted_values(1, 4, 1024), True),
    Workload("softmax", over_scores("softmax", 8, 16, 1024), over_scores("softmax", 1, 4, 1024)),
    Workload("softmax-f32", softmax("f32", 32768, 4096), softmax("f32", 1024, 4096)),
    Workload("softmax-short", softmax("f16", 1 << 21, 64), softmax("f16", 1 << 16, 64)),
    Workload("softmax-long", softmax("f32", 2048, 50257), softmax("f32", 64, 50257)),
    Workload(
        "softmax-backward",
        over_scores("softmax_backward", 8, 16, 1024),
        over_scores("softmax_backward", 1, 4, 1024),
    ),
    Workload(
        "softmax-sparse",
        over_scores("softmax", 4, 16, 4096),
        over_scores("softmax", 1, 4, 1024),
        True,
    ),
    Workload("sparse-layer", attention(4, 16, 4096), attention(1, 4, 1024), True),
    taylor("taylor", "f32"),
    taylor("taylor-causal", "f32", is_causal=True),
    taylor("taylor-bf16", "bf16"),
    one_size("add-1d", add(1024)),
    one_size("add-2d", add(127, 255)),
    one_size("add-3d", add(128, 127, 255)),
    Workload("add-large", add(1 << 27), add(1 << 24)),
    Workload("add-transposed", add_transposed(8192), add_transposed(2048)),
    Workload("add-broadcast", add_broadcast(8192), add_broadcast(2048)),
]

FULL_ON_CPU = {"gemm-f32-1024", "gemm-f32-2048", "gemm-f16-1024", "gemm-bf16-1024", "add-3d"}
SMALL_ON_CPU = {"kcross", "sdd-b64", "dsd-b64", "dds-b64", "softmax", "taylor", "add-large"}


def custom_gemm(name: str) -> Workload:
    side = "([1-9][0-9]*)"
    found = re.fullmatch(f"gemm-(f32|f16|bf16)-{side}(?:x{side}x{side})?", name)
    if not found:
        raise ValueError(f"no workload matches '{name}'; see --list, or use gemm-TYPE-MxNxK")
    m, n, k = (int(text or found[2]) for text in found.groups()[1:])
    return one_size(name, dense(found[1], 1, 1, m, n, k))


def select_cases(patterns: list[str], size: str, on_cpu: bool) -> list[Case]:
    """Chooses workloads and sizes by the rules of `portile bench`."""
    is_reduced = size == "auto" and on_cpu
    globs = patterns or (FULL_ON_CPU | SMALL_ON_CPU if is_reduced else ["*"])
    chosen = [load for load in STANDARD if any(fnmatchcase(load.name, glob) for glob in globs)]
    for pattern in dict.fromkeys(patterns):
        if not any(fnmatchcase(load.name, pattern) for load in STANDARD):
            chosen.append(custom_gemm(pattern))

    def size_of(load: Workload) -> str:
        shrinks = is_reduced and load.name not in FULL_ON_CPU and load.name not in patterns
        return "small" if (size == "small" or shrinks) and load.small != load.full else "full"

    return [Case(load, size_of(load)) for load in chosen]
