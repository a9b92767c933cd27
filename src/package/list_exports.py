"""Prints the functions of a version script as a module-definition file, for the DLL."""

import re
import sys
from pathlib import Path

names = re.findall(r"\b(portile_\w+);", Path(sys.argv[1]).read_text(encoding="utf-8"))
print("LIBRARY libportile-0.dll", "EXPORTS", *names, sep="\n")
