"""Prints the functions of the public headers as a module-definition file, for the DLL."""

import re
import sys
from pathlib import Path

text = "".join(Path(header).read_text(encoding="utf-8") for header in sys.argv[1:])
names = re.findall(r"^PORTILE_API [^(]*\b(portile_\w+)\(", text, re.MULTILINE)
print("LIBRARY libportile-0.dll", "EXPORTS", *names, sep="\n")
