/* PyTorch's state, and a shortcut past _torch.export for the common case. Beside being quicker,
 * this runs no Python code, which torch.compile would compile piece by piece. */
#ifndef PTL_PY_PYTORCH_H
#define PTL_PY_PYTORCH_H

#include "api.h"

/* The DLPack capsule of a plain PyTorch tensor in plain eager mode. For anything that needs a
 * closer look, NULL with no exception set. */
PyObject *export_if_plain(PyObject *given);

#endif
