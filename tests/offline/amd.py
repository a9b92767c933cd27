"""AMD's kernels, through Clang and the device libraries in $ROCM_DEVICE_LIBS, as ROCm builds them.

Scalar registers may overflow into lanes of vector registers. That touches no memory, and passes.
"""

import os

from kernel import STRIP_COLS, largest, run

TARGETS = ["gfx1100", "gfx1200", "gfx90a", "gfx942", "gfx950"]
# Clang 19 doesn't know gfx950.
COMPILERS = {"gfx950": "clang-22"}
INSTRUCTIONS = {
    "wmma": {"f16": "v_wmma_f32_16x16x16_f16", "bf16": "v_wmma_f32_16x16x16_bf16"},
    "mfma": {"f16": "v_mfma_f32_16x16x16_?f16", "bf16": "v_mfma_f32_16x16x16_?bf16"},
}
LANES = {"wmma": 32, "mfma": 64}
SUMS_IN_FRAGMENT = {"fma": 4, "wmma": 8, "mfma": 4}
# Alignment, and slots that the compiler reserves for scalar registers.
PADDING_BYTES = 60
# The most registers that kernels may spill, by name.
KNOWN_SPILLS = {
    "gfx1100/wmma_taylor_factors_16_f32": 119,
    "gfx1100/wmma_taylor_factors_*": 49,
    "gfx1100/wmma_taylor_weigh_*_f32": 108,
    "gfx1100/wmma_taylor_weigh_*_f16": 52,
    "gfx1100/wmma_taylor_answer_64_f32": 7,
    "gfx1100/wmma_taylor_state_sum_*_f32": 6,
    "gfx1100/fma_taylor_factors_128_f32": 34,
    "gfx1200/wmma_taylor_factors_*_f32": 28,
}


def deliberate_bytes(kernel):
    """Each of Taylor attention's arrays IN_MEMORY holds a lane's results."""
    if "/fma_taylor_sum_" in kernel.name:
        sums = kernel.macros["ROW_FRAGMENTS"] * STRIP_COLS // 16 * SUMS_IN_FRAGMENT["fma"]
        return 4 * sums + PADDING_BYTES
    if "_taylor_state_sum_" in kernel.name:
        return PADDING_BYTES
    if not kernel.is_taylor or "TILE_COLS" not in kernel.macros:
        return 0
    cols = kernel.macros["TILE_COLS"] // 16 * SUMS_IN_FRAGMENT[kernel.unit]
    arrays = 3 if kernel.macros["MAKES_D_Q"] else 2 if "_answer_" in kernel.name else 1
    return arrays * 4 * kernel.macros["ROW_FRAGMENTS"] * (cols + 1) + PADDING_BYTES


def check(kernel):
    output = kernel.path.with_suffix(".s")
    run(
        [
            COMPILERS.get(kernel.target, "clang-19"),
            *("-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={kernel.target}"),
            *("-O3", "-S", f"--rocm-device-lib-path={os.environ['ROCM_DEVICE_LIBS']}"),
            *(*kernel.options, kernel.path, "-o", output),
        ]
    )
    text = output.read_text()
    if kernel.matrix_unit in INSTRUCTIONS:
        kernel.check_instruction(text, INSTRUCTIONS[kernel.matrix_unit][kernel.dtype], rows=16)
        wave = largest(r"\.wavefront_size: +(\d+)", text)
        assert wave == LANES[kernel.matrix_unit], f"waves of {wave}"
    spills = largest(r"\.vgpr_spill_count: +(\d+)", text)
    assert spills <= kernel.allowance(KNOWN_SPILLS), f"{spills} registers spill"
    private_bytes = largest(r"\.private_segment_fixed_size: +(\d+)", text)
    kernel.check_registers_hold_all(private_bytes - 4 * spills, deliberate_bytes(kernel))
    local_bytes = largest(r"\.group_segment_fixed_size: +(\d+)", text)
    kernel.check_limits(local_bytes, most_items=256)
    registers = largest(r"\.vgpr_count: +(\d+)", text)
    return f"{registers} registers, {spills} spill, {local_bytes} bytes of local memory"
