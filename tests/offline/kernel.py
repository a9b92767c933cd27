"""What the vendors' checks share."""

import math
import re
import subprocess
from fnmatch import fnmatch

F16 = 2
STRIP_COLS = 64


class Kernel:
    """A file from write_kernels, and its build options."""

    def __init__(self, path, target):
        self.path = path
        self.target = target
        self.name = f"{target}/{path.stem}"
        self.unit = path.stem.split("_")[0]
        self.matrix_unit = self.unit.split("-")[0]
        self.options = path.read_text().split("\n", 1)[0].split()[1:]
        self.macros = {
            name: int(value) for name, value in re.findall(r"-D(\w+)=(\d+)", " ".join(self.options))
        }
        self.is_attention = "KEYS" in self.macros
        self.is_taylor = "INPUT_PARTS" in self.macros
        # Of a matrix instruction's operands.
        has_parts = self.is_taylor or self.unit.endswith("-split")
        self.dtype = "f16" if self.macros.get("DTYPE") == F16 and not has_parts else "bf16"

    def allowance(self, table):
        """The most that the patterns which match this kernel allow."""
        return max((most for one, most in table.items() if fnmatch(self.name, one)), default=0)

    def multiply_adds_in_step(self):
        if self.is_taylor:
            # A step of a state. The products of the smallest parts are left out.
            parts = self.macros["PARTS"]
            input_parts = parts if self.multiplies_two_made_values() else self.macros["INPUT_PARTS"]
            products = sum(parts - part for part in range(input_parts))
            step = self.macros.get("STATE_STEP", self.macros["STEP"])
            return products * 16 * self.macros["ROW_FRAGMENTS"] * STRIP_COLS * step
        sides = (
            ("WARP_ROWS", "KEYS", "TILE_COLS")
            if self.is_attention
            else ("WARP_M", "WARP_N", "TILE_K")
        )
        step = math.prod(self.macros[side] for side in sides)
        if self.unit.endswith("-pairs"):
            step //= self.macros["TILE_K"] // 16
        return step

    def multiplies_two_made_values(self):
        return self.is_taylor and not re.search("_(sum|weigh|factors)_", self.name)

    def check_instruction(self, assembly, instruction, rows):
        """A step must be written out in full, or its sums would be indexed in memory."""
        wanted = self.multiply_adds_in_step() // (rows * 16 * 16)
        found = len(re.findall(instruction, assembly))
        assert found >= wanted, f"{instruction} appears {found} times, not {wanted}"

    def check_registers_hold_all(self, private_bytes, deliberate_bytes=0):
        """A loop that isn't unrolled leaves its array in memory, and no spill is reported."""
        if self.is_attention or self.is_taylor:
            assert private_bytes <= deliberate_bytes, f"{private_bytes} bytes in private memory"

    def check_limits(self, local_bytes, most_items):
        """Every AMD and Intel GPU gives a work-group at least 64 KiB."""
        assert local_bytes <= 64 * 1024, f"{local_bytes} bytes of local memory"
        sizes = [size for name, size in self.macros.items() if name.endswith("ITEMS")]
        items = max(sizes, default=0)
        assert items <= most_items, f"{items} work-items, of at most {most_items}"


def run(command, environment=None):
    """Returns the standard error."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert done.returncode == 0, (done.stderr + done.stdout)[:3000]
    return done.stderr


def largest(pattern, text):
    numbers = [int(number) for number in re.findall(pattern, text)]
    assert numbers, f"the compiler reports no {pattern}"
    return max(numbers)
