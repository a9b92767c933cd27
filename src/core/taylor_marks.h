/* Keys and values can cancel in every sum of a state, and so hide their size from taylor_range.h.
 * A state in the work space therefore also has a count for each mark, which is not 0 if some key
 * has that mark. The caller's state has only traces. Kernels include this too. */
#ifndef PTL_TAYLOR_MARKS_H
#define PTL_TAYLOR_MARKS_H

#ifdef __OPENCL_C_VERSION__
#define PTL_TAYLOR_INLINE INLINE
#else
#include <stdbool.h>
#define PTL_TAYLOR_INLINE static inline
#endif

enum {
    PTL_TAYLOR_TINY_KEYS = 1,
    PTL_TAYLOR_TINY_VALUES = 2,
    PTL_TAYLOR_SOME_VALUES = 4, /* that are not 0 */
    PTL_TAYLOR_LARGE_VALUES = 8,
    PTL_TAYLOR_MARKS = 4
};

/* An exponent. A factor up to that does no harm to what an underflow has left. */
enum { PTL_TAYLOR_LARGE = 10 };

/* Below this, a square may underflow. */
#define PTL_TAYLOR_TINY 0x1p-63F

/* The forward pass needs only the marks of tiny numbers. It looks for none after a key whose
 * numbers are all this large, as their rounding errors outweigh what a segment's tiny ones can
 * lose. */
#define PTL_TAYLOR_AMPLE 0x1p-40F

/* These take magnitudes. A loop of them has no branches. */
PTL_TAYLOR_INLINE int ptl_taylor_is_tiny(float size)
{
    return (int)(size > 0) & (int)(size < PTL_TAYLOR_TINY);
}

PTL_TAYLOR_INLINE int ptl_taylor_is_large(float size)
{
    return size > 1 << PTL_TAYLOR_LARGE;
}

PTL_TAYLOR_INLINE int ptl_taylor_mark_keys(float least)
{
    return ptl_taylor_is_tiny(least) * PTL_TAYLOR_TINY_KEYS;
}

PTL_TAYLOR_INLINE int ptl_taylor_mark_values(float least, float most)
{
    return ptl_taylor_is_tiny(least) * PTL_TAYLOR_TINY_VALUES |
           (most > 0) * PTL_TAYLOR_SOME_VALUES |
           ptl_taylor_is_large(most) * PTL_TAYLOR_LARGE_VALUES;
}

/* A column of k with a tiny number must not pass for zeros in the caller's state. So a trace stands
 * in for its sum of squares, if that is 0. It is as small as it can be, since large numbers
 * multiply it too. A sum of v can have none, as adding two states could cancel it. */
PTL_TAYLOR_INLINE float ptl_taylor_trace(bool keeps_subnormals)
{
    return keeps_subnormals ? 0x1p-149F : 0x1p-126F;
}

#endif
