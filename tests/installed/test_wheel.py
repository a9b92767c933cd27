"""The portable wheel needs only an old glibc, and runs where nothing can be compiled.

Usage: test_wheel.py PYTHON WHEEL
"""

import platform
import re
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

PYTHON, WHEEL = sys.argv[1], Path(sys.argv[2]).resolve()

PROGRAM = """
import numpy as np, portile
a = np.arange(6, dtype=np.float32).reshape(2, 3)
x = portile.to_device(a, "cpu")
print(portile.matmul(x, x.T).numpy().tolist())
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


class Wheel(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def module(self):
        with zipfile.ZipFile(WHEEL) as archive:
            [name] = [name for name in archive.namelist() if ".so" in name]
            return archive.extract(name, self.folder)

    def test_needs_only_glibc_2_17(self):
        self.assertIn("manylinux_2_17_", WHEEL.name)
        versions = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", self.module()))
        self.assertLessEqual(max(map(int, versions)), 17)

    def test_looks_for_no_library_where_it_was_built(self):
        self.assertNotRegex(run("readelf", "--dynamic", self.module()), "RPATH|RUNPATH")

    def test_keeps_the_library_private(self):
        exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", self.module())
        self.assertEqual(exported.split(), ["PyInit__core"])

    @unittest.skipUnless(platform.machine() == "x86_64", "these units are x86-64's")
    def test_has_every_unit(self):
        """The build leaves out one that its compiler refuses, and those after it. AMX is last."""
        self.assertTrue("tdpbf16ps" in run("objdump", "--disassemble", self.module()))

    def test_runs_in_a_new_environment_with_no_compiler(self):
        python = self.folder / "bin/python"
        run(PYTHON, "-m", "venv", "--without-pip", self.folder)
        pip = [PYTHON, "-m", "pip", "--python", python]
        run(*pip, "install", "--no-compile", "--only-binary=:all:", WHEEL)
        printed = run(python, "-c", PROGRAM, cwd=self.folder, env={"PATH": str(python.parent)})
        self.assertEqual(printed, "[[5.0, 14.0], [14.0, 50.0]]\n")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
