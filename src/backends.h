#ifndef PTL_BACKENDS_H
#define PTL_BACKENDS_H

#include "src/core/backend.h"

/* Every back end, ending in NULL. The first has the one device "cpu". */
extern const ptl_backend *const ptl_backends[];

#endif
