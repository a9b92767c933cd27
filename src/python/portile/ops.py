"""The names of `triton.ops`, so that `import portile as triton` serves code that uses them."""

import sys

from . import blocksparse
from ._operations import matmul

__all__ = ["blocksparse", "matmul"]

sys.modules[f"{__name__}.blocksparse"] = blocksparse
