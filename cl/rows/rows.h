/* What the operations on rows share on the host: their arguments, programs and launches. */
#ifndef PTL_CL_ROWS_ROWS_H
#define PTL_CL_ROWS_ROWS_H

#include "arguments.h"
#include "cl/runtime/call.h"
#include "cl/runtime/spec.h"
#include "src/core/rows.h"

/* All that the choice of a program depends on. */
typedef struct ptl_cl_row_traits {
    int kind;
    int width; /* of a piece: 4 if every row is made of aligned quads, else 1 */
    bool is_cpu_loop;
    int64_t cols;
} ptl_cl_row_traits;

/* An operation's program. It needs no driver. */
typedef ptl_cl_spec ptl_cl_row_spec_fn(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                                       const ptl_cl_row_traits *traits);

/* Completes a spec that has its root, its kernel and the most items that it wants. */
ptl_cl_spec ptl_cl_complete_row_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                                     const ptl_cl_row_traits *traits, ptl_cl_spec spec);

typedef struct ptl_cl_row_launch {
    ptl_cl_rows *p;
    ptl_cl_row_traits traits;
    ptl_cl_launch launch; /* its buffers are the tensors', and its items the most allowed */
} ptl_cl_row_launch;

/* Fills in `p` but for its teams, and finds the program. `p` starts the kernel's arguments, which
 * have `argument_bytes`. A piece may be a quad only if `lengths` is a multiple of four. */
portile_status ptl_cl_prepare_rows(ptl_cl_device *device, const ptl_rows *rows, bool flag,
                                   int64_t lengths, ptl_cl_row_spec_fn *spec_of, ptl_cl_rows *p,
                                   size_t argument_bytes, ptl_cl_row_launch *prepared);

/* Sets the least team that covers a row with `item_cols` for each item, or else the largest. */
void ptl_cl_size_teams(ptl_cl_row_launch *prepared, int item_cols);

/* Once `p` has its team_shift, band_rows and slice_cols. */
portile_status ptl_cl_enqueue_teams(ptl_cl_call *call, const ptl_cl_row_launch *prepared);

/* Does both where the work-items need nothing of each other. On a GPU each takes one piece of
 * PTL_CL_ROWS_IN_FLIGHT rows, and in a CPU's loop it takes whole rows. */
portile_status ptl_cl_enqueue_places(ptl_cl_call *call, ptl_cl_row_launch *prepared);

#endif
