#!/usr/bin/env python3
"""Embeds kernel sources in C: embed.py OUT.c OUT.h FILE..., where x.cl becomes ptl_cl_x_source."""

import sys
from pathlib import Path

BYTES_A_LINE = 24


def definition(name: str, text: bytes) -> str:
    # Numbers, because C promises string literals only 4095 characters.
    lines = (text[at : at + BYTES_A_LINE] for at in range(0, len(text), BYTES_A_LINE))
    body = "".join("".join(f"{byte}," for byte in line) + "\n" for line in lines)
    return f"const char {name}[] = {{\n{body}0}};\n"


def main(source: Path, header: Path, kernels: list[Path]) -> None:
    declarations = []
    definitions = [f'#include "{header.name}"\n']
    for kernel in kernels:
        parts = kernel.with_suffix("").parts
        below = parts[len(parts) - parts[::-1].index("cl") :] if "cl" in parts else parts[-1:]
        name = f"ptl_cl_{'_'.join(below)}_source"
        text = f'#line 1 "{kernel.name}"\n' + kernel.read_text(encoding="ascii")
        declarations.append(f"extern const char {name}[];\n")
        definitions.append(definition(name, text.encode("ascii")))
    header.write_text("".join(declarations), encoding="ascii")
    source.write_text("".join(definitions), encoding="ascii")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
