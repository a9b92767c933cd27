"""AMD's kernels, through Clang and the device libraries in $ROCM_DEVICE_LIBS, as ROCm builds them.

Scalar registers may overflow into lanes of vector registers. That touches no memory, and passes.
"""

import os

from kernel import largest, run

TARGETS = ["gfx1100", "gfx1200", "gfx90a", "gfx942", "gfx950"]
# Clang 19 doesn't know gfx950.
COMPILERS = {"gfx950": "clang-22"}
INSTRUCTIONS = {
    "wmma": {"f16": "v_wmma_f32_16x16x16_f16", "bf16": "v_wmma_f32_16x16x16_bf16"},
    "mfma": {"f16": "v_mfma_f32_16x16x16_?f16", "bf16": "v_mfma_f32_16x16x16_?bf16"},
}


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
        assert wave == {"wmma": 32, "mfma": 64}[kernel.matrix_unit], f"waves of {wave}"
    spills = largest(r"\.vgpr_spill_count: +(\d+)", text)
    assert spills == 0, f"{spills} registers spill"
    kernel.check_registers_hold_all(largest(r"\.private_segment_fixed_size: +(\d+)", text))
    local_bytes = largest(r"\.group_segment_fixed_size: +(\d+)", text)
    kernel.check_limits(local_bytes, most_items=256)
    registers = largest(r"\.vgpr_count: +(\d+)", text)
    return f"{registers} registers, {local_bytes} bytes of local memory"
