#ifndef PTL_TAKE_H
#define PTL_TAKE_H

#include "rows.h"

/* The inputs. The table is described by its entry 0, and the indices have one column. */
enum { PTL_TAKE_TABLE, PTL_TAKE_INDICES };

/* Entry i lies i*entry_stride elements after entry 0. There may be none. */
typedef struct ptl_take {
    ptl_rows rows;
    int64_t entries, entry_stride;
} ptl_take;

#endif
