"""Importing this defines the operators `torch.ops.portile.*`.

Portile does so at the first call that needs them. Do it yourself before loading a saved program.
The functions here are internal: each serves the public call of its name, with the C module's
arguments.
"""

from ._attention import attention, attention_backward, merge_attention  # noqa: F401
from ._blocksparse import blocksparse_matmul, blocksparse_matmul_backward  # noqa: F401
from ._dense import add, k_cross_mm, k_cross_mm_backward, matmul  # noqa: F401
from ._softmax import softmax, softmax_backward  # noqa: F401
from ._taylor import taylor_attention, taylor_attention_backward  # noqa: F401

__all__: list[str] = []
