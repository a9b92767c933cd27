"""The tile search, on PoCL.

Usage: test_sweep_tiles.py SWEEP_TILES
"""

import re
import subprocess
import sys
import unittest

SWEEP_TILES = sys.argv[1]
OWN_CHOICE = "the library's choice"
TILES = [f"fma 48x64x{k} part 6x16 stages 1 resident 1" for k in (32, 64)]
QUICK_SWEEP = [
    *("--device", "Portable Computing Language", "--workload", "gemm-f32-50x70x90"),
    *("--tiles", "fma 48x64x[36]*"),
]


class SweepTiles(unittest.TestCase):
    def sweep(self, *arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([SWEEP_TILES, *arguments], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, f"{arguments}:\n{done.stdout}{done.stderr}")
        return done

    def test_table_has_each_forced_tile_in_order_of_time(self) -> None:
        table = self.sweep(*QUICK_SWEEP, "--splits", "2").stdout
        rows = re.findall(r"^  (.+?) +(\S+) +\S+ +\S+x +(\S+)  (fma .*)$", table, re.M)
        self.assertCountEqual([row[0] for row in rows], [OWN_CHOICE, *TILES])
        times = [float(row[1]) for row in rows]
        self.assertEqual(times, sorted(times))
        for name, _, error, kernel in rows:
            self.assertLess(float(error), 1e-6)
            if name != OWN_CHOICE:
                self.assertEqual(kernel, f"{name.partition(' part')[0]} split-k 2")

    def test_parts_compile_each_kernel_once(self) -> None:
        parts = [self.sweep(*QUICK_SWEEP, "--part", f"{part}/2") for part in (1, 2)]
        self.assertEqual([part.stdout for part in parts], ["", ""])
        compiled = [re.findall(r"^  (.*): compiled$", part.stderr, re.M) for part in parts]
        self.assertEqual(compiled, [[OWN_CHOICE, TILES[1]], [TILES[0]]])

    def test_bad_usage_exits_with_2_and_names_the_fault(self) -> None:
        for arguments in (
            [*QUICK_SWEEP, "--part", "3/2"],
            [*QUICK_SWEEP, "--splits", "many"],
            [*QUICK_SWEEP, "--device", "cpu"],
            [*QUICK_SWEEP[:2], "--workload", "add-1d"],
            ["--workload", "no-such-work"],
        ):
            with self.subTest(arguments):
                self.assertIn(arguments[-1], self.sweep(*arguments, status=2).stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
