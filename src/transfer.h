#ifndef PTL_TRANSFER_H
#define PTL_TRANSFER_H

#include <portile/portile.h>

/* portile_tensor_write, with errors under the calling function's name. */
portile_status ptl_write_tensor(const portile_tensor *tensor, const void *data, int64_t bytes);

#endif
