"""No kernel uses a word that OpenCL C reserves. Some compilers take them, and others refuse."""

import re
import unittest
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[2] / "cl"
WIDTH = "(?:2|3|4|8|16)"
# With the keywords and types of later versions, which a driver may know in any mode.
RESERVED = re.compile(
    rf"""\b(?:
        bool{WIDTH} | (?:quad|u?longlong){WIDTH}? | long\s+(?:long|double){WIDTH}?
        | (?:half|float|double){WIDTH}x{WIDTH} | complex | imaginary | uniform | pipe | generic
        | (?:clk_event|ndrange|queue|reserve_id)_t | memory_(?:order|scope)
        | atomic_(?:flag|u?int|u?long|float|double)
    )\b""",
    re.VERBOSE,
)
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"', re.DOTALL)


def reserved_words(source):
    return RESERVED.findall(COMMENT_OR_STRING.sub(" ", source))


class ReservedWords(unittest.TestCase):
    def test_only_whole_words_of_code_are_found(self):
        source = 'int quad4, read_quad; /* a\nuniform */ asm("//pipe"); float4x4 complex; // bool2'
        self.assertEqual(reserved_words(source), ["quad4", "float4x4", "complex"])

    def test_the_kernels_have_none(self):
        files = [*KERNELS.rglob("*.cl"), *KERNELS.rglob("arguments.h")]
        self.assertTrue(files)
        for file in files:
            with self.subTest(file.name):
                self.assertEqual(reserved_words(file.read_text()), [])


if __name__ == "__main__":
    unittest.main()
