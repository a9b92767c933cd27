"""NVIDIA's kernels. Clang stands in for the driver's front end; the assembler is the same.

Also fails on wgmma that the assembler had to serialise.
"""

import re
from pathlib import Path

from kernel import largest, run

TARGETS = ["sm_90"]
BUILTINS = Path(__file__).with_name("nvidia_builtins.cl")
CLANG = [
    *("clang-19", "-x", "cl", "-target", "nvptx64-nvidia-nvcl", "-march=sm_90", "-O3", "-S"),
    *("-Xclang", "-target-feature", "-Xclang", "+ptx85", "-include", str(BUILTINS)),
]
REGISTER_CAP = "-cl-nv-maxrregcount="
MARK = "//sm_90a "
INSTRUCTIONS = {
    "fma": ["fma.rn.f32"],
    "mma": ["mma.sync.aligned.m16n8k16"],
    "wgmma-tf32": ["wgmma.mma_async", "k8.f32.tf32.tf32"],
    "wgmma": ["wgmma.mma_async", "cp.async.bulk.tensor"],
}

# On an H100 these two beat their smaller forms, which don't spill. They may spill no more bytes.
KNOWN_SPILLS = {"softmax_forward_dense_49": 64, "softmax_backward_dense_49": 4}


def check(kernel):
    caps = [word.removeprefix(REGISTER_CAP) for word in kernel.options if REGISTER_CAP in word]
    options = [word for word in kernel.options if REGISTER_CAP not in word]
    ptx = kernel.path.with_suffix(".ptx")
    run([*CLANG, *options, kernel.path, "-o", ptx])

    text = ptx.read_text().replace(MARK, "")
    # The units that are not Hopper's own may use only what Ampere has.
    target = "sm_90a" if kernel.unit.startswith("wgmma") else "sm_80"
    ptx.write_text(re.sub(r"\.target sm_90\b", f".target {target}", text))
    for instruction in INSTRUCTIONS.get(kernel.unit, []):
        assert instruction in text, f"no {instruction}"

    limits = [f"--maxrregcount={cap}" for cap in caps]
    report = run(["ptxas", "-v", "-arch=sm_90a", *limits, ptx, "-o", f"{ptx}.cubin"])
    spills = largest(r"(\d+) bytes spill stores", report)
    assert spills <= KNOWN_SPILLS.get(kernel.path.stem, 0), f"{spills} bytes spill"
    assert "serialized" not in report, report
    registers = largest(r"Used (\d+) registers", report)
    return f"{registers} registers"
