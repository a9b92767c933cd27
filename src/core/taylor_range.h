/* When a state serves a query badly, because its sums leave f32's range. Kernels include this too.
 *
 * An underflow does no harm unless a large number multiplies it later. So each rule asks whether a
 * state's smallest terms are tiny, and whether there is such a number. The rules add exponents,
 * which can't leave the range themselves. */
#ifndef PTL_TAYLOR_RANGE_H
#define PTL_TAYLOR_RANGE_H

#ifdef __OPENCL_C_VERSION__
#define PTL_TAYLOR_INLINE INLINE
#else
#include <stdbool.h>
#define PTL_TAYLOR_INLINE static inline
#endif

/* Exponents. A term of the least size keeps its digits even where subnormals are flushed. */
enum { PTL_TAYLOR_LARGE = 10, PTL_TAYLOR_LEAST_TERM = -105, PTL_TAYLOR_MOST_TERM = 100 };

/* The least factor that a state sums well, in f32 and in bf16 parts. The other factor, and the
 * weight of a query, take up the room below it. */
enum { PTL_TAYLOR_LEAST_FACTOR = -101, PTL_TAYLOR_LEAST_SPLIT_FACTOR = -85 };

/* ---- Quick tests. The rules are tried only if one of these holds. ---- */

PTL_TAYLOR_INLINE bool ptl_taylor_is_large_query(float squares)
{
    return squares > 1 << PTL_TAYLOR_LARGE;
}

/* The others matter only backward. These two hold whatever cancels in the state. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_small_query(float largest_factor)
{
    return largest_factor > 0 && largest_factor < 0x1p-20F;
}

/* For the least magnitude but 0, and the greatest. A loop of these has no branches. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_unusual_d_out(float least, float most)
{
    return ((int)(least > 0) & (int)(least < 0x1p-60F)) | (int)(most > 1 << PTL_TAYLOR_LARGE);
}

/* These two take sums over a state's `count` keys. */
PTL_TAYLOR_INLINE bool ptl_taylor_are_unusual_keys(float squares, float count)
{
    return squares > count * (1 << PTL_TAYLOR_LARGE) || squares < count * 0x1p-60F;
}

PTL_TAYLOR_INLINE bool ptl_taylor_are_unusual_values(float sum, float count)
{
    const float size = sum < 0 ? -sum : sum;
    return size > count * (1 << PTL_TAYLOR_LARGE) || (size > 0 && size < count * 0x1p-70F);
}

/* ---- The rules ---- */

/* The least and the greatest magnitude among some numbers, leaving out 0, NaN and Inf. Both are 0
 * if none is left. */
typedef struct ptl_taylor_span {
    float least, most;
} ptl_taylor_span;

PTL_TAYLOR_INLINE ptl_taylor_span ptl_taylor_widen(ptl_taylor_span span, float x)
{
    const float size = x < 0 ? -x : x;
    if (size > 0 && size <= 0x1.fffffep127F) {
        span.least = span.least == 0 || size < span.least ? size : span.least;
        span.most = size > span.most ? size : span.most;
    }
    return span;
}

typedef struct ptl_taylor_sizes {
    /* The state's count of keys, the sum of all their squares, its plain sums of k, and each
     * column's ptl_taylor_value_sum(). */
    float count, key_squares;
    ptl_taylor_span key_sums, value_sums;
    ptl_taylor_span factors; /* of the query, times the scale */
    float denominator;
    /* Backward only. `mean` is d_out.out. Each column of factors has a greatest magnitude among the
     * neighbouring queries, and `least_column` is the least of those but 0. */
    ptl_taylor_span d_out;
    float mean, least_column;
} ptl_taylor_sizes;

/* 0 counts as 1, since its products are exact. */
PTL_TAYLOR_INLINE int ptl_taylor_exponent(float x)
{
    const union {
        float value;
        unsigned bits;
    } both = {x};
    return x == 0 ? 0 : (int)(both.bits >> 23 & 255) - 127;
}

/* A column's plain sum of v, or what its sum of k[0]*v shows of v if that is more, as it is where
 * the first cancels. `squares` is the sum of k[0]*k[0]. */
PTL_TAYLOR_INLINE float ptl_taylor_value_sum(float plain, float weighted, float squares,
                                             float count)
{
    const int root = (ptl_taylor_exponent(squares) - ptl_taylor_exponent(count)) / 2;
    const union {
        unsigned bits;
        float value;
    } inverse = {(unsigned)(127 - root) << 23};
    const float shown = squares > 0 ? weighted * inverse.value : 0;
    return (shown < 0 ? -shown : shown) > (plain < 0 ? -plain : plain) ? shown : plain;
}

PTL_TAYLOR_INLINE int ptl_taylor_above_one(int exponent)
{
    return exponent > 0 ? exponent : 0;
}

PTL_TAYLOR_INLINE int ptl_taylor_below_one(int exponent)
{
    return exponent < 0 ? exponent : 0;
}

PTL_TAYLOR_INLINE int ptl_taylor_per_key(const ptl_taylor_sizes *s, float sum)
{
    return ptl_taylor_exponent(sum) - ptl_taylor_exponent(s->count);
}

/* Where the squares have underflowed, the plain sums still tell. */
PTL_TAYLOR_INLINE int ptl_taylor_key_exponent(const ptl_taylor_sizes *s)
{
    if (s->key_squares != 0)
        return ptl_taylor_per_key(s, s->key_squares) / 2;
    return s->key_sums.most != 0 ? ptl_taylor_per_key(s, s->key_sums.most) : 0;
}

/* The size of the values as the query sees them. */
PTL_TAYLOR_INLINE int ptl_taylor_seen_value_exponent(const ptl_taylor_sizes *s)
{
    return ptl_taylor_exponent(s->mean) - ptl_taylor_exponent(s->d_out.most);
}

/* Values that leave no trace in the sums may have cancelled, so they count as huge. */
PTL_TAYLOR_INLINE int ptl_taylor_most_value_exponent(const ptl_taylor_sizes *s)
{
    const int summed = s->value_sums.most != 0 ? ptl_taylor_per_key(s, s->value_sums.most) : 127;
    const int seen = ptl_taylor_seen_value_exponent(s);
    return s->mean != 0 && seen > summed ? seen : summed;
}

/* A gradient sums over the columns, so a tiny one counts only if the others leave `mean` small. */
PTL_TAYLOR_INLINE int ptl_taylor_summed_value_exponent(const ptl_taylor_sizes *s)
{
    const int least = ptl_taylor_per_key(s, s->value_sums.least);
    const int seen = ptl_taylor_seen_value_exponent(s);
    return s->mean != 0 && seen > least ? seen : least;
}

/* The keys' state sums k*k*v, which large queries multiply, and k*v, which d_out multiplies. */
PTL_TAYLOR_INLINE bool ptl_taylor_keys_underflow(const ptl_taylor_sizes *s)
{
    const int query = ptl_taylor_above_one(ptl_taylor_exponent(s->factors.most));
    const int gain = 2 * query - ptl_taylor_per_key(s, s->denominator);
    const int value = ptl_taylor_per_key(s, s->value_sums.least);
    if (gain > PTL_TAYLOR_LARGE && value - gain < PTL_TAYLOR_LEAST_TERM)
        return true;
    const int least =
        ptl_taylor_summed_value_exponent(s) + ptl_taylor_below_one(ptl_taylor_key_exponent(s));
    return s->d_out.most != 0 && query + ptl_taylor_exponent(s->d_out.most) > PTL_TAYLOR_LARGE &&
           least - query < PTL_TAYLOR_LEAST_TERM;
}

/* The queries' state sums d_out and `mean`, over the denominator, times pairs of factors. Then the
 * keys and their values multiply it. */
PTL_TAYLOR_INLINE bool ptl_taylor_queries_leave_range(const ptl_taylor_sizes *s)
{
    const int query = ptl_taylor_exponent(s->factors.most), key = ptl_taylor_key_exponent(s);
    const int gain = 2 * ptl_taylor_above_one(query > key ? query : key);
    const bool has_large_values = ptl_taylor_most_value_exponent(s) >= PTL_TAYLOR_LARGE;
    if (s->d_out.most == 0 || (gain < PTL_TAYLOR_LARGE - 2 && !has_large_values))
        return false;
    const int denominator = ptl_taylor_exponent(s->denominator);
    const int least = ptl_taylor_exponent(s->d_out.least) + ptl_taylor_below_one(query) +
                      ptl_taylor_below_one(ptl_taylor_summed_value_exponent(s));
    const int most = ptl_taylor_exponent(ptl_taylor_widen(s->d_out, s->mean).most) +
                     2 * ptl_taylor_above_one(query);
    return least - denominator - gain < PTL_TAYLOR_LEAST_TERM ||
           most - denominator > PTL_TAYLOR_MOST_TERM;
}

/* A column of a gradient is in proportion to that column of the factors. */
PTL_TAYLOR_INLINE bool ptl_taylor_has_tiny_column(const ptl_taylor_sizes *s, int least)
{
    return ptl_taylor_exponent(s->least_column) < least ||
           (s->key_sums.least != 0 && ptl_taylor_per_key(s, s->key_sums.least) < least);
}

/* A state loses bits of such a column, and d_out.v magnifies that. */
PTL_TAYLOR_INLINE bool ptl_taylor_loses_column(const ptl_taylor_sizes *s, int least)
{
    return s->d_out.most != 0 && ptl_taylor_has_tiny_column(s, least) &&
           ptl_taylor_exponent(s->d_out.most) + ptl_taylor_most_value_exponent(s) > 0;
}

#endif
