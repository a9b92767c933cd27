"""Installs Portile to a prefix, uses it from outside the checkout, and compares its ABI.

Usage: test_installed.py [--record-abi] [UNITTEST ARGUMENT]...
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
VERSION = re.search(r"version: '([\d.]+)'", (ROOT / "meson.build").read_text())[1]
RECORD = HERE / "x86_64.abi"
SCRATCH = tempfile.TemporaryDirectory()
PREFIX = Path(SCRATCH.name) / "moved prefix"
PROGRAMS = {"program.c": "cc", "program.cpp": "c++"}

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user C CXX)
find_package(portile 0.1 REQUIRED)
foreach(language c cpp)
  foreach(library portile static)
    add_executable(${language}_${library} program.${language})
    target_link_libraries(${language}_${library} portile::${library})
  endforeach()
endforeach()
"""

MESON_PROJECT = """
project('user', 'c', 'cpp')
portile = dependency('portile', default_options: ['tools=false'])
executable('c', 'program.c', dependencies: portile)
executable('cpp', 'program.cpp', dependencies: portile)
"""


def run(*command, folder=None, **variables):
    environment = os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def setUpModule():
    """Unoptimised, which is quick and has the debugging information that libabigail reads."""
    build, prefix = Path(SCRATCH.name) / "build", Path(SCRATCH.name) / "prefix"
    options = ["--buildtype=debug", "--libdir=lib", f"--prefix={prefix}", "-Dtools=false"]
    run("meson", "setup", *options, build, ROOT)
    run("meson", "install", "-C", build)
    shutil.rmtree(build)
    shutil.copytree(prefix, PREFIX, symlinks=True)


class Project(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        for name in PROGRAMS:
            shutil.copy(HERE / "program.c", self.folder / name)

    def assert_works(self, program, is_shared, **variables):
        self.assertEqual(run(self.folder / program, **variables), f"{VERSION}: 14 20 30 44\n")
        self.assertEqual("libportile.so" in run("readelf", "-d", self.folder / program), is_shared)

    def build_with_pkg_config(self, query, link_flags):
        library = Path(SCRATCH.name) / "prefix" / "lib"
        flags = run("pkg-config", *query, "portile", PKG_CONFIG_PATH=str(library / "pkgconfig"))
        for source, compiler in PROGRAMS.items():
            run(compiler, source, *link_flags, *shlex.split(flags), "-o", "out", folder=self.folder)
            self.assert_works("out", not link_flags, LD_LIBRARY_PATH=str(library))

    def test_pkg_config(self):
        self.build_with_pkg_config(["--cflags", "--libs"], [])

    def test_a_wholly_static_program(self):
        self.build_with_pkg_config(["--static", "--cflags", "--libs"], ["-static"])

    def test_cmake_with_a_prefix_that_was_moved(self):
        (self.folder / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        run("cmake", "-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}", folder=self.folder)
        run("cmake", "--build", "build", folder=self.folder)
        self.assertIn(str(PREFIX / "include"), (self.folder / "build/build.ninja").read_text())
        for language in ("c", "cpp"):
            self.assert_works(f"build/{language}_portile", is_shared=True)
            self.assert_works(f"build/{language}_static", is_shared=False)

    def test_meson_subproject(self):
        (self.folder / "meson.build").write_text(MESON_PROJECT)
        unwanted = shutil.ignore_patterns(".*", "build", "build-*")
        shutil.copytree(ROOT, self.folder / "subprojects" / "portile", ignore=unwanted)
        run("meson", "setup", "--force-fallback-for=portile", "build", folder=self.folder)
        run("ninja", "-C", "build", "c", "cpp", folder=self.folder)
        for program in ("build/c", "build/cpp"):
            self.assert_works(program, is_shared=True)


def describe_abi():
    return run(
        *("abidw", "--headers-dir", PREFIX / "include", "--drop-private-types"),
        *("--exported-interfaces-only", "--no-corpus-path", "--no-comp-dir-path"),
        *("--no-show-locs", "--short-locs", "--no-elf-needed", PREFIX / "lib/libportile.so"),
    )


@unittest.skipUnless(platform.machine() == "x86_64", "the ABI is recorded for x86-64")
class Abi(unittest.TestCase):
    def differences_from(self, record):
        old, new = (Path(SCRATCH.name) / name for name in ("old.abi", "new.abi"))
        old.write_text(record)
        new.write_text(describe_abi())
        done = subprocess.run(["abidiff", old, new], capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode != 0 else ""

    def test_is_as_recorded(self):
        differences = self.differences_from(RECORD.read_text())
        self.assertFalse(differences, f"{differences}\nSee docs/compatibility.md.")

    def test_a_moved_field_would_be_noticed(self):
        field = r"(layout-offset-in-bits=')128('>\s*<var-decl name='alpha')"
        record, count = re.subn(field, r"\g<1>96\2", RECORD.read_text())
        self.assertGreater(count, 0)
        self.assertIn("alpha", self.differences_from(record))


if __name__ == "__main__":
    if sys.argv[1:] == ["--record-abi"]:
        setUpModule()
        RECORD.write_text(describe_abi())
    else:
        unittest.main()
