/* Keys and values can cancel in every sum of a state, and so hide their size from taylor_range.h.
 * A state in the work space therefore also has a count for each mark, which is not 0 if some key
 * has that mark. The caller's state has none. Kernels include this too. */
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

/* The forward pass spends no time on marks, so it assumes the worst of the call's own keys. */
PTL_TAYLOR_INLINE int ptl_taylor_forward_marks(bool is_careful)
{
    return is_careful ? 0 : PTL_TAYLOR_TINY_VALUES;
}

/* An exponent. A factor up to that does no harm to what an underflow has left. */
enum { PTL_TAYLOR_LARGE = 10 };

/* Below this, a square may underflow. */
#define PTL_TAYLOR_TINY 0x1p-63F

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

#endif
