"""What a user of the headers, the shared library and the README meets.

Usage: test_package.py SOURCE_ROOT SHARED_LIBRARY COMPILER...
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(sys.argv[1]).resolve()
LIBRARY = Path(sys.argv[2]).resolve()
C_COMPILER = sys.argv[3:]
CXX_COMPILER = shlex.split(os.environ.get("CXX", "c++"))
HEADERS = sorted((ROOT / "include" / "portile").glob("*.h"))
# A sanitised library needs its run-time library in each program too.
SANITIZE = [arg for arg in C_COMPILER if arg.startswith("-fsanitize=")]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def output_of(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def build_and_run(compiler, source, *flags):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        program = Path(folder).resolve() / "program"
        output_of(
            *compiler,
            *STRICT,
            *flags,
            f"-I{ROOT / 'include'}",
            source,
            "-x",
            "none",
            LIBRARY,
            f"-Wl,-rpath,{LIBRARY.parent}",
            "-o",
            program,
        )
        return output_of(program)


class Headers(unittest.TestCase):
    def assert_each_stands_alone(self, compiler, *language):
        self.assertTrue(HEADERS)
        for header in HEADERS:
            with self.subTest(header.name):
                flags = [*language, "-Wpadded", f"-DHEADER=<portile/{header.name}>"]
                build_and_run(compiler, ROOT / "tests" / "header_alone.c", *flags)

    def test_as_c99(self):
        self.assert_each_stands_alone(C_COMPILER, "-std=c99")

    @unittest.skipUnless(shutil.which(CXX_COMPILER[0]), "there is no C++ compiler")
    def test_as_cxx(self):
        self.assert_each_stands_alone(CXX_COMPILER + SANITIZE, "-std=c++11", "-x", "c++")


class SharedLibrary(unittest.TestCase):
    def test_needs_only_the_c_library(self):
        needed = re.findall(r"\(NEEDED\).*\[(.+)\]", output_of("readelf", "-d", LIBRARY))
        allowed = r"(libc|libm|libpthread|libdl|ld-linux[\w-]*" + (
            r"|lib\w+san" if SANITIZE else ""
        )
        self.assertTrue(needed)
        self.assertEqual([name for name in needed if not re.match(allowed + r")\.", name)], [])

    def test_exports_just_what_the_headers_declare(self):
        symbols = output_of("nm", "--dynamic", "--defined-only", LIBRARY).splitlines()
        # The linker adds a few names of its own, such as _init.
        names = [line.split()[-1] for line in symbols]
        exported = {name.split("@")[0] for name in names if not name.startswith(("_", "PORTILE_"))}
        text = "".join(header.read_text() for header in HEADERS)
        declared = set(re.findall(r"^PORTILE_API [^(]*\b(portile_\w+)\(", text, re.MULTILINE))
        self.assertIn("portile_matmul", declared)
        self.assertEqual(exported, declared)

    def test_never_aborts_exits_or_prints(self):
        symbols = output_of("nm", "--dynamic", "--undefined-only", LIBRARY)
        used = set(re.findall(r"\b[Uw] (\w+)", symbols))
        banned = {
            "abort",
            "exit",
            "_exit",
            "__assert_fail",
            "printf",
            "__printf_chk",
            "puts",
            "perror",
            "stdout",
            "stderr",
        }
        self.assertIn("dlopen", used)
        self.assertEqual(used & banned, set())


class Readme(unittest.TestCase):
    def test_first_program_prints_what_it_says(self):
        readme = (ROOT / "README.md").read_text()
        found = re.search(r"^```c\n(.*?)^```$.*?^```text\n(.*?)^```$", readme, re.M | re.S)
        self.assertTrue(found, "README.md has no C block followed by a text block")
        with tempfile.TemporaryDirectory(dir=".") as folder:
            source = Path(folder) / "first.c"
            source.write_text(found[1])
            self.assertEqual(build_and_run(C_COMPILER, source, "-std=c99"), found[2])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
