#!/usr/bin/env python3
"""Embeds programs' root files in C, with their includes: embed.py TOP OUT.c OUT.h OUT.d ROOT...

A driver can't open the library's files, so each root becomes a list of texts that has its includes
in place. Roots share those texts. cl/gemm/fma.cl becomes ptl_cl_gemm_fma_root.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

BYTES_A_LINE = 24
INCLUDE = re.compile(r'#include "(.+)"')
CONDITIONAL = re.compile(r"#(if|el|endif)")


def identifier(path: str) -> str:
    return re.sub(r"\W", "_", path.removesuffix(".cl"))


class Expander:
    """Expands one root. A file is included once, as if every file had a guard."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.files: set[str] = set()
        # For each open branch of an #if, the files that are sure to be there in it.
        self.branches: list[set[str]] = [set()]

    def expand(self, path: str) -> Iterator[str]:
        if any(path in branch for branch in self.branches):
            return
        self.files.add(path)
        self.branches[-1].add(path)
        guard = f"INCLUDED_{identifier(path)}"
        text = f'#ifndef {guard}\n#define {guard}\n#line 1 "{path}"\n'
        lines = (self.top / path).read_text(encoding="ascii").splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            # An included text, or a branch that is left out, would put the line numbers off.
            resume = f'#line {number + 1} "{path}"\n'
            if include := INCLUDE.match(line):
                yield text
                yield from self.expand(include[1])
                text = resume
            elif conditional := CONDITIONAL.match(line):
                self.follow(conditional[1])
                text += line if conditional[1] == "if" else line + resume
            else:
                text += "\n" if line == "#pragma once\n" else line
        yield text + "#endif\n"

    def follow(self, directive: str) -> None:
        if directive != "if":
            self.branches.pop()
        if directive != "endif":
            self.branches.append(set())


def definition(number: int, text: str) -> str:
    # Numbers, because C promises string literals only 4095 characters.
    data = text.encode("ascii")
    lines = (data[at : at + BYTES_A_LINE] for at in range(0, len(data), BYTES_A_LINE))
    body = "".join("".join(f"{byte}," for byte in line) + "\n" for line in lines)
    return f"static const char text_{number}[] = {{\n{body}0}};\n"


def main(top: Path, source: Path, header: Path, depfile: Path, *roots: Path) -> None:
    numbers: dict[str, int] = {}
    files: set[str] = set()
    declarations = ['#include "cl/runtime/spec.h"\n']
    definitions = []
    for root in roots:
        path = root.resolve().relative_to(top.resolve()).as_posix()
        expander = Expander(top)
        parts = list(expander.expand(path))
        texts = [f"text_{numbers.setdefault(text, len(numbers))}" for text in parts]
        digest = hashlib.sha256("".join(parts).encode("ascii")).hexdigest()[:16]
        files |= expander.files
        name = f"const ptl_cl_root ptl_{identifier(path)}_root"
        declarations.append(f"extern {name};\n")
        listed = f"(const char *const[]){{{', '.join(texts)}}}"
        definitions.append(f'{name} = {{"{path}", {listed}, {len(texts)}, 0x{digest}u}};\n')
    texts = [definition(number, text) for text, number in numbers.items()]
    header.write_text("".join(declarations), encoding="ascii")
    source.write_text("".join([f'#include "{header.name}"\n', *texts, *definitions]), "ascii")
    needed = " ".join(str(top / file).replace(" ", "\\ ") for file in sorted(files))
    depfile.write_text(f"{source}: {needed}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
