"""Intel's kernels, through ocloc, which is the driver's own compiler.

Flags may overflow into general registers. That touches no memory, and passes.
"""

import os
import re

from kernel import largest, run

# The hardware threads that can share a work-group's local memory, with 128 registers each.
THREADS = {"dg2": 128, "pvc": 64}
TARGETS = list(THREADS)
LANES = {"dg2": 8, "pvc": 16}
OPERANDS = {"f16": ":hf", "bf16": ":bf"}
# The driver defines this for a card that has it.
EXTENSION = "-Dcl_intel_subgroup_matrix_multiply_accumulate"
# The most bytes that kernels may spill for a sub-group, by name.
# Where these were looked at, they were mostly addresses and flags, outside the loops of products.
KNOWN_SPILLS = {
    "*_taylor_answer_*": 14336,
    "*_taylor_weigh_*": 14336,
    "*_taylor_values_*": 6144,
    "*_taylor_factors_*": 15360,
    "*/fma_taylor_sum_*": 5184,
}


def largest_or_0(pattern, text):
    return max(map(int, re.findall(pattern, text)), default=0)


def check_only_deliberate_arrays(dumps):
    """A loop that isn't unrolled leaves its array in memory. Those of IN_MEMORY belong there."""
    code = "".join(dump.read_text() for dump in dumps.glob("*_optimized.ll"))
    assert code, "no listing of the optimised code"
    arrays = [name for name in re.findall(r"%(\S+) = alloca [\[%]", code) if "_room" not in name]
    assert not arrays, f"{', '.join(arrays)} in private memory"


def check(kernel):
    dumps = kernel.path.with_suffix(".dumps")
    dumps.mkdir()
    run(
        [
            *("ocloc", "compile", "-file", kernel.path, "-device", kernel.target),
            *("-out_dir", dumps, "-options", " ".join([*kernel.options, EXTENSION])),
        ],
        os.environ | {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(dumps)},
    )
    # After a spill it tries again with the loops rolled up, which is no better. All attempts count.
    listings = sorted(dumps.glob("*.asm"))
    text = "".join(listing.read_text() for listing in listings)
    spills = largest_or_0(r"//\.spill size (\d+)", text)
    assert spills <= kernel.allowance(KNOWN_SPILLS), f"{spills} bytes spill"
    registers = largest(r"numGRF=(\d+)", text)
    lanes = min(largest(r"_simd(\d+)_", listing.name) for listing in listings)
    if kernel.matrix_unit == "dpas":
        operand = OPERANDS[kernel.dtype]
        kernel.check_instruction(text, rf"dpas\.8x8 .*{operand}", rows=8)
        assert lanes == LANES[kernel.target], f"sub-groups of {lanes}"
    layouts = "".join(layout.read_text() for layout in dumps.glob("*.cos"))
    if kernel.is_taylor:
        check_only_deliberate_arrays(dumps)
    else:
        kernel.check_registers_hold_all(
            largest_or_0(r"PerThreadPrivateMemorySize= *(\d+)", layouts)
        )
    local_bytes = largest_or_0(r"TotalInlineLocalMemorySize = (\d+)", layouts)
    assert local_bytes >= kernel.macros.get("STAGE_BYTES", 0), "no report of local memory"
    kernel.check_limits(local_bytes, THREADS[kernel.target] * 128 // registers * lanes)
    memory = f"{spills} bytes spill, {local_bytes} bytes of local memory"
    return f"{lanes} lanes, {registers} registers, {memory}"
