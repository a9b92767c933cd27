/* Whether views may be read and written together, judged on the memory behind the handles. */
#ifndef PTL_OVERLAP_H
#define PTL_OVERLAP_H

#include "view.h"

/* Checks a call's views by their roles: the memory allows what is done to it, and no output
 * overlaps itself or another view. A view of all zeros stands for one that is absent. */
portile_status ptl_check_access(const ptl_view *views, int count);

portile_status ptl_check_disjoint(const ptl_view *output, const ptl_view *input);

/* The same elements in the same places, even through different handles. */
bool ptl_is_same_view(const ptl_view *output, const ptl_view *input);

#endif
