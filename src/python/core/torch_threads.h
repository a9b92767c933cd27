/* PyTorch's workers spin after each of its operations, and would take the cores from ours. So once
 * it has been imported, "cpu" runs on those workers instead. */
#ifndef PTL_PY_TORCH_THREADS_H
#define PTL_PY_TORCH_THREADS_H

#include "api.h"

/* For the start of each operation. This never imports PyTorch. */
bool borrow_torch_threads(void);

#endif
