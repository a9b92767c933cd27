#!/usr/bin/env python3
"""Embeds this folder's results in the command, as published.h declares: publish.py OUT.c OUT.d"""

import json
import sys
from pathlib import Path


def entry(path: Path) -> str:
    stored = json.loads(path.read_bytes())
    # Numbers, because C promises string literals only 4095 characters.
    text = ",".join(map(str, json.dumps(stored, separators=(",", ":")).encode("ascii")))
    facts = f'"published:{path.name}", "{stored["machine"]["date"]}", {len(stored["results"])}'
    return f"{{{facts}, (const char[]){{{text},0}}}},\n"


source, depfile = map(Path, sys.argv[1:])
folder = Path(__file__).resolve().parent
files = sorted(folder.glob("*.json"))
source.write_text(
    '#include "bench/results/published.h"\n'
    f"const published_file published_files[] = {{\n{''.join(map(entry, files))}{{0}}}};\n"
)
# The folder's own time changes when a file is added.
needed = " ".join(path.as_posix().replace(" ", "\\ ") for path in [folder, *files])
depfile.write_text(f"{source}: {needed}\n", encoding="utf-8")
