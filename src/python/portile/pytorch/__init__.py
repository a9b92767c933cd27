"""Importing this defines the operators `torch.ops.portile.*`.

Portile does so at the first call that needs them. Do it yourself before loading a saved program.
"""

import pkgutil
from importlib import import_module

from ._arguments import DETOURS as DETOURS

__all__: list[str] = []

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
