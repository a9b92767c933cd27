#ifndef PTL_ELEMENTWISE_H
#define PTL_ELEMENTWISE_H

#include "src/check/view.h"

/* For inputs that broadcast to `out`, which is not empty. `b` may be NULL. The problem's kind is
 * left as a copy. */
ptl_elementwise ptl_describe_elementwise(const ptl_view *a, const ptl_view *b, const ptl_view *out);

#endif
