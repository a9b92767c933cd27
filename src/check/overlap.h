/* Whether views may be read and written together, judged on the memory behind the handles. */
#ifndef PTL_OVERLAP_H
#define PTL_OVERLAP_H

#include "view.h"

portile_status ptl_check_readable(const ptl_view *view);

/* Kernels may write the memory, and no element appears twice. */
portile_status ptl_check_writable(const ptl_view *view);

portile_status ptl_check_disjoint(const ptl_view *output, const ptl_view *input);

/* The same elements in the same places, even through different handles. */
bool ptl_same_view(const ptl_view *output, const ptl_view *input);

#endif
