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
    spill = re.search(r"//\.spill size (\d+)", text)
    assert not spill, f"{spill[1]} bytes spill"
    registers = largest(r"numGRF=(\d+)", text)
    lanes = min(largest(r"_simd(\d+)_", listing.name) for listing in listings)
    if kernel.matrix_unit == "dpas":
        operand = OPERANDS[kernel.dtype]
        kernel.check_instruction(text, rf"dpas\.8x8 .*{operand}", rows=8)
        assert lanes == LANES[kernel.target], f"sub-groups of {lanes}"
    layouts = "".join(layout.read_text() for layout in dumps.glob("*.cos"))
    kernel.check_registers_hold_all(re.search(r"PerThreadPrivateMemorySize= *[1-9]", layouts))
    local_bytes = max(
        map(int, re.findall(r"TotalInlineLocalMemorySize = (\d+)", layouts)), default=0
    )
    assert local_bytes >= kernel.macros.get("STAGE_BYTES", 0), "no report of local memory"
    kernel.check_limits(local_bytes, THREADS[kernel.target] * 128 // registers * lanes)
    return f"{lanes} lanes, {registers} registers, {local_bytes} bytes of local memory"
