"""NVIDIA's kernels. Clang stands in for the driver's front end; the assembler is the same.

Also fails on wgmma that the assembler had to serialise.
"""

import re
from pathlib import Path

from kernel import largest, run

# For each chip, the PTX version of the oldest driver that gets all its kernels, and the KiB of
# local memory that a work-group may take.
CHIPS = {
    "sm_61": ("6.0", 48),
    "sm_70": ("6.0", 48),
    "sm_75": ("6.3", 48),
    "sm_80": ("7.4", 163),
    "sm_86": ("7.4", 99),
    "sm_87": ("7.4", 163),
    "sm_89": ("7.8", 99),
    "sm_90": ("7.8", 227),
    "sm_100": ("8.6", 227),
    "sm_120": ("8.7", 99),
}
TARGETS = list(CHIPS)
HOPPER_UNITS_VERSION = "8.5"
# Clang 19 knows no later chip. This ptxas makes code for no earlier one, but still holds the
# instructions to the chip that the text names.
NEWEST_IN_CLANG = 90
OLDEST_IN_PTXAS = 75
REPORTED_BYTES = 48 * 1024
BUILTINS = Path(__file__).with_name("nvidia_builtins.cl")
CLANG = [
    *("clang-19", "-x", "cl", "-target", "nvptx64-nvidia-nvcl", "-O3", "-S"),
    *("-include", str(BUILTINS)),
]
REGISTER_CAP = "-cl-nv-maxrregcount="
MARK = "//sm_90a "
INSTRUCTIONS = {
    "fma": ["fma.rn.f32"],
    "mma": ["mma.sync.aligned.m16n8k16"],
    "mma-split": ["mma.sync.aligned.m16n8k16.row.col.f32.bf16"],
    "mma-narrow": ["mma.sync.aligned.m16n8k16", "fma.rn.bf16x2"],
    "mma-pairs": ["mma.sync.aligned.m16n8k16"],
    "wgmma-pairs": ["wgmma.mma_async", "k16.f32.bf16.bf16"],
    "wgmma-tf32": ["wgmma.mma_async", "k8.f32.tf32.tf32"],
    "wgmma": ["wgmma.mma_async", "cp.async.bulk.tensor"],
}
# Taylor attention multiplies the bf16 parts of every type, and makes its tiles without TMA.
TAYLOR_INSTRUCTIONS = INSTRUCTIONS | {
    "mma": INSTRUCTIONS["mma-split"],
    "wgmma": INSTRUCTIONS["wgmma-pairs"],
}

# The most bytes that kernels may spill, by name. On an H100 the first five beat their smaller
# forms. The last two take only what awkward values leave over, in the first kernel's tiles.
KNOWN_SPILLS = {
    "sm_90/softmax_forward_dense_49": 64,
    "sm_90/softmax_backward_dense_49": 4,
    "*/mma-split_*": 80,
    "*/mma-pairs_128x64*_pairs_*": 32,
    "*/packing_*": 16,
    "*-marked_*": 168,
    "*-others_*": 256,
    # With a bias: the kernel that splits f32, and the tile with the fewest registers to spare.
    "*/mma-split_*_fused_*": 96,
    "*/wgmma_64x256*_fused_*": 40,
    # In pieces, with a result that TMA can't store.
    "*/wgmma_192x192*_dense_bf16": 48,
    # Taylor attention, as measured. Its shapes were chosen by their times on an H100.
    "*/wgmma_taylor_[awv]*_bf16": 304,
    "*/wgmma_taylor_[aw]*_f32": 168,
    "*/wgmma_taylor_values_*_f32": 128,
    "*/wgmma_taylor_[sq]*": 32,
    "*/wgmma_taylor_state_sum_*": 64,
    "*/wgmma_taylor_factors_*16": 268,
    "*mma_taylor_factors_*_f32": 992,
    "*/mma_taylor_factors_*16": 240,
    "*/wgmma_taylor_weigh_d_q_16_f16": 168,
    "*/wgmma_taylor_weigh_d_q_16_f32": 480,
    "*/mma_taylor_[awv]*": 336,
    "*/mma_taylor_values_16_f32": 388,
    "*/mma_taylor_sum_*_f[13]*": 204,
    "*/mma_taylor_[pq]*_16_bf16": 20,
    "*/fma_taylor_[fsvw]*": 144,
    "*/fma_taylor_weigh_d_q_*": 272,
    "sm_90/fma_taylor_answer_of_all_*": 248,
    "sm_90/rows_half_layer_norm_by_4": 12,
}
# Attention's large tiles beat smaller ones too. What they spill is used between tiles, or in
# Hopper's scheduler, and not for the products.
ATTENTION_SPILLS = 128


def write_ptx(kernel, target, version):
    """Returns the file."""
    number = int(kernel.target.removeprefix("sm_"))
    feature = "+ptx" + min(version, "8.5").replace(".", "")
    chip = (f"-march=sm_{min(number, NEWEST_IN_CLANG)}", "-Xclang", "-target-feature", "-Xclang")
    options = [word for word in kernel.options if REGISTER_CAP not in word]
    ptx = kernel.path.with_suffix(".ptx")
    run([*CLANG, *chip, feature, *options, kernel.path, "-o", ptx])
    text = re.sub(r"\.target sm_\d+", f".target {target}", ptx.read_text().replace(MARK, ""))
    ptx.write_text(re.sub(r"\.version [\d.]+", f".version {version}", text))
    return ptx


def hide_large_array(ptx):
    """Returns the bytes of local memory that it took from the kernel.

    ptxas holds arrays to 48 KiB except for targets such as sm_90a. The OpenCL driver need not.
    """
    text = ptx.read_text()
    array = re.search(r"(\.shared .*\[)(\d{5,})\]", text)
    if not array or int(array[2]) < REPORTED_BYTES:
        return 0
    ptx.write_text(text.replace(array[0], f"{array[1]}1024]"))
    return int(array[2]) - 1024


def check_maps_are_acquired(text):
    """NVIDIA's guide asks for this in every launch, and ptxas needs the empty group after it."""
    acquire = r"tensormap::generic\.acquire.*\s+.*commit_group;\s+.*wait_group\.read 0;"
    maps = 3 if "cp.async.bulk.tensor.4d.global" in text else 2
    found = len(re.findall(acquire, text))
    assert found >= maps, f"{found} of its {maps} tensor maps are acquired"


def check(kernel):
    target = kernel.target
    version, local_kib = CHIPS[target]
    if kernel.unit.startswith("wgmma"):
        target, version = "sm_90a", HOPPER_UNITS_VERSION
    ptx = write_ptx(kernel, target, version)
    text = ptx.read_text()
    instructions = TAYLOR_INSTRUCTIONS if kernel.is_taylor else INSTRUCTIONS
    for instruction in instructions.get(kernel.unit, []):
        assert instruction in text, f"no {instruction}"
    if kernel.is_taylor and kernel.unit == "mma":
        kernel.check_instruction(text, instructions["mma"][0], rows=8)
    if "cp.async.bulk.tensor" in text:
        check_maps_are_acquired(text)

    if int(kernel.target.removeprefix("sm_")) < OLDEST_IN_PTXAS:
        target = f"sm_{OLDEST_IN_PTXAS}"
    hidden = 0 if target == "sm_90a" else hide_large_array(ptx)
    caps = [word.removeprefix(REGISTER_CAP) for word in kernel.options if REGISTER_CAP in word]
    limits = [f"--maxrregcount={cap}" for cap in caps]
    report = run(["ptxas", "-v", f"-arch={target}", *limits, ptx, "-o", f"{ptx}.cubin"])
    spills = largest(r"(\d+) bytes spill stores", report)
    known = ATTENTION_SPILLS if kernel.is_attention else kernel.allowance(KNOWN_SPILLS)
    assert spills <= known, f"{spills} bytes spill"
    assert "serialized" not in report, report
    local_bytes = hidden + max(map(int, re.findall(r"(\d+) bytes smem", report)), default=0)
    assert local_bytes <= local_kib * 1024, f"{local_bytes} bytes of local memory"
    registers = largest(r"Used (\d+) registers", report)
    return f"{registers} registers, {spills} bytes spill, {local_bytes} bytes of local memory"
