#ifndef PTL_CL_SOFTMAX_H
#define PTL_CL_SOFTMAX_H

#include "routine.h"

/* All that a softmax kernel is compiled for. */
typedef struct ptl_cl_softmax_form {
    bool is_backward, has_single_items;
    bool is_packed;  /* each row, and a line's blocks, follow each other in memory */
    bool is_aligned; /* packed, and made of aligned quads */
    int block;       /* 0 if dense */
    int64_t longest_row;
    portile_dtype a, gradient, out;
    portile_dtype relative; /* 0 for none */
} ptl_cl_softmax_form;

ptl_cl_routine_recipe ptl_cl_softmax_recipe(const ptl_cl_hardware *hardware,
                                            const ptl_cl_softmax_form *form);

portile_status ptl_cl_run_softmax(void *state, const ptl_softmax *problem,
                                  const portile_cl_events *events);

#endif
