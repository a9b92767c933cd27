/* When a state serves a query badly, because its sums leave f32's range. Kernels include this too.
 *
 * An underflow does no harm unless a large number multiplies it later. So each rule asks whether a
 * state's smallest terms are tiny, and whether there is such a number. The rules add exponents,
 * which can't leave the range themselves. */
#ifndef PTL_TAYLOR_RANGE_H
#define PTL_TAYLOR_RANGE_H

#include "src/core/taylor_marks.h"

/* Exponents. A term of the least size keeps its digits even where subnormals are flushed. */
enum { PTL_TAYLOR_LEAST_TERM = -105, PTL_TAYLOR_MOST_TERM = 100 };

/* ---- Quick tests ----
 *
 * The rules are tried only if a query's sum of squared factors is large. Backward, they also are if
 * one of its factors is tiny, if d_out is large, or if one of these holds. */

/* `squares` is the sum over all the state's `count` keys. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_unusual_state(float squares, float count, int marks)
{
    return squares > count * (1 << PTL_TAYLOR_LARGE) ||
           (marks & (PTL_TAYLOR_TINY_KEYS | PTL_TAYLOR_LARGE_VALUES)) != 0;
}

/* Of d_out.out. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_huge_mean(float numerator, float denominator)
{
    return (numerator < 0 ? -numerator : numerator) * PTL_TAYLOR_TINY > denominator;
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
    /* Of the state. ptl_taylor_note_keys() and ptl_taylor_note_values() add its columns. */
    float count;
    int marks;
    int trusted_gain; /* ptl_taylor_trusted_gain() if some keys came in the caller's state, or 0 */
    float key_squares;
    ptl_taylor_span key_sums, value_sums;
    bool has_zero_sum;       /* of values */
    ptl_taylor_span factors; /* of the query, times the scale */
    float denominator;
    bool is_backward; /* and only then are there the next two */
    ptl_taylor_span d_out;
    float mean; /* d_out.out */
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

/* For each column of k, its plain sum and that of its squares. A sum that cancels in part makes its
 * terms look smaller than they are, which is safe. One that is 0 tells nothing. */
PTL_TAYLOR_INLINE void ptl_taylor_note_keys(ptl_taylor_sizes *s, float plain, float squares)
{
    const float hidden = s->marks & PTL_TAYLOR_TINY_KEYS ? 0x1p-126F : 0;
    const float shown = squares != 0 ? squares : hidden;
    s->key_squares += squares;
    s->key_sums = ptl_taylor_widen(s->key_sums, plain != 0 ? plain : shown);
}

/* For each column of v, its ptl_taylor_value_sum(). */
PTL_TAYLOR_INLINE void ptl_taylor_note_values(ptl_taylor_sizes *s, float sum)
{
    s->value_sums = ptl_taylor_widen(s->value_sums, sum);
    s->has_zero_sum |= sum == 0;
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

/* 0 for keys below 1. */
PTL_TAYLOR_INLINE int ptl_taylor_most_key_exponent(const ptl_taylor_sizes *s)
{
    return ptl_taylor_above_one(ptl_taylor_per_key(s, s->key_squares) / 2);
}

/* A column of d_q is in proportion to that column of k, so the least one counts. */
PTL_TAYLOR_INLINE int ptl_taylor_least_key_exponent(const ptl_taylor_sizes *s)
{
    return ptl_taylor_below_one(ptl_taylor_per_key(s, s->key_sums.least));
}

/* A column whose sum is 0 may be as small as the marks allow. */
PTL_TAYLOR_INLINE int ptl_taylor_least_value_exponent(const ptl_taylor_sizes *s)
{
    const int summed = ptl_taylor_per_key(s, s->value_sums.least);
    const int hidden = ptl_taylor_exponent(PTL_TAYLOR_TINY);
    if (s->has_zero_sum && s->marks & PTL_TAYLOR_TINY_VALUES)
        return -127;
    return s->has_zero_sum && hidden < summed ? hidden : summed;
}

/* The size of the values as the query sees them. */
PTL_TAYLOR_INLINE int ptl_taylor_seen_value_exponent(const ptl_taylor_sizes *s)
{
    return ptl_taylor_exponent(s->mean) - ptl_taylor_exponent(s->d_out.most);
}

PTL_TAYLOR_INLINE int ptl_taylor_most_value_exponent(const ptl_taylor_sizes *s)
{
    const int summed =
        s->marks & PTL_TAYLOR_LARGE_VALUES ? 127 : ptl_taylor_per_key(s, s->value_sums.most);
    const int seen = ptl_taylor_seen_value_exponent(s);
    return s->mean != 0 && seen > summed ? seen : summed;
}

/* A gradient sums over the columns, so a tiny one counts only if the others leave `mean` small. */
PTL_TAYLOR_INLINE int ptl_taylor_summed_value_exponent(const ptl_taylor_sizes *s)
{
    const int least = ptl_taylor_least_value_exponent(s);
    const int seen = ptl_taylor_seen_value_exponent(s);
    return s->mean != 0 && seen > least ? seen : least;
}

/* An exponent. Unless it was flushed, a term that underflows loses only 2^-149. */
PTL_TAYLOR_INLINE int ptl_taylor_trusted_gain(bool keeps_subnormal_products)
{
    return keeps_subnormal_products ? 2 * PTL_TAYLOR_LARGE : PTL_TAYLOR_LARGE;
}

/* Whether it would show, if a column of the caller's state held tiny values that cancel and not
 * zeros. A gradient is safe if the other columns outweigh it. */
PTL_TAYLOR_INLINE bool ptl_taylor_may_hide_values(const ptl_taylor_sizes *s, int gain)
{
    const int least = ptl_taylor_seen_value_exponent(s) + ptl_taylor_least_key_exponent(s);
    const bool is_outweighed = s->mean != 0 && least - gain >= PTL_TAYLOR_LEAST_TERM;
    return s->trusted_gain > 0 && s->has_zero_sum &&
           gain + ptl_taylor_above_one(ptl_taylor_exponent(s->d_out.most)) > s->trusted_gain &&
           (!s->is_backward || (s->d_out.most != 0 && !is_outweighed));
}

/* The keys' state sums k*k*v, which large queries multiply, and k*v, which d_out multiplies. */
PTL_TAYLOR_INLINE bool ptl_taylor_keys_underflow(const ptl_taylor_sizes *s)
{
    const int query = ptl_taylor_above_one(ptl_taylor_exponent(s->factors.most));
    const int gain = 2 * query - ptl_taylor_per_key(s, s->denominator);
    const int value = ptl_taylor_least_value_exponent(s);
    if ((gain > PTL_TAYLOR_LARGE && value - gain < PTL_TAYLOR_LEAST_TERM) ||
        ptl_taylor_may_hide_values(s, gain > query ? gain : query))
        return true;
    const int least = ptl_taylor_summed_value_exponent(s) + ptl_taylor_least_key_exponent(s);
    return s->d_out.most != 0 && query + ptl_taylor_exponent(s->d_out.most) > PTL_TAYLOR_LARGE &&
           least - query < PTL_TAYLOR_LEAST_TERM;
}

/* The features of a tiny column can underflow before they meet v or d_out. The other side's factors
 * and d_out.v magnify that. */
PTL_TAYLOR_INLINE bool ptl_taylor_loses_column(const ptl_taylor_sizes *s, int column, int other)
{
    const int product = ptl_taylor_exponent(s->d_out.most) + ptl_taylor_most_value_exponent(s);
    return s->d_out.most != 0 && column - other < PTL_TAYLOR_LEAST_TERM && product + other > 0;
}

/* The queries' state sums d_out and `mean`, over the denominator, times pairs of factors. Then the
 * keys and their values multiply it. This is the exponent of the larger kind of pair. */
PTL_TAYLOR_INLINE int ptl_taylor_pair_gain(const ptl_taylor_sizes *s)
{
    const int query = ptl_taylor_exponent(s->factors.most), key = ptl_taylor_most_key_exponent(s);
    return 2 * (query > key ? query : key);
}

PTL_TAYLOR_INLINE bool ptl_taylor_magnifies_queries(const ptl_taylor_sizes *s)
{
    return s->d_out.most != 0 && (ptl_taylor_pair_gain(s) >= PTL_TAYLOR_LARGE - 2 ||
                                  ptl_taylor_most_value_exponent(s) >= PTL_TAYLOR_LARGE);
}

/* In the queries' state, or in d_q, which has `mean` times the keys' sums of k*k. */
PTL_TAYLOR_INLINE bool ptl_taylor_gradients_overflow(const ptl_taylor_sizes *s)
{
    const int term = ptl_taylor_exponent(ptl_taylor_widen(s->d_out, s->mean).most) +
                     2 * ptl_taylor_above_one(ptl_taylor_exponent(s->factors.most)) -
                     ptl_taylor_exponent(s->denominator);
    return (ptl_taylor_magnifies_queries(s) && term > PTL_TAYLOR_MOST_TERM) ||
           ptl_taylor_exponent(s->mean) + ptl_taylor_exponent(s->key_squares) >
               PTL_TAYLOR_MOST_TERM;
}

/* A careful query takes the call's keys directly, so only the caller's state is in question. That
 * has features of f32 and not of parts, of which only a large query can miss any. */
PTL_TAYLOR_INLINE bool ptl_taylor_leaves_range(const ptl_taylor_sizes *s, bool is_careful)
{
    const int query = ptl_taylor_above_one(ptl_taylor_exponent(s->factors.most));
    return ptl_taylor_keys_underflow(s) || (!is_careful && ptl_taylor_gradients_overflow(s)) ||
           ((!is_careful || 2 * query >= PTL_TAYLOR_LARGE) &&
            ptl_taylor_loses_column(s, ptl_taylor_least_key_exponent(s), query));
}

/* ---- Underflow in the queries' state, which a careful query doesn't pass through ---- */

/* A column of d_k is in proportion to that column of the factors, so the least one counts. */
PTL_TAYLOR_INLINE int ptl_taylor_least_feature(float least_factor, float denominator)
{
    return ptl_taylor_below_one(ptl_taylor_exponent(least_factor)) -
           ptl_taylor_exponent(denominator);
}

/* Whether that feature times d_out stands above what the query's terms can lose. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_solid(const ptl_taylor_sizes *s, int feature, float d_out)
{
    const bool has_values = s->marks & PTL_TAYLOR_SOME_VALUES || s->mean != 0;
    const int value = has_values ? ptl_taylor_below_one(ptl_taylor_summed_value_exponent(s)) : 0;
    return feature + ptl_taylor_exponent(d_out) + value - ptl_taylor_pair_gain(s) >=
           PTL_TAYLOR_LEAST_TERM;
}

/* That makes the query doubtful, unless a neighbour covers it. */
PTL_TAYLOR_INLINE bool ptl_taylor_queries_underflow(const ptl_taylor_sizes *s)
{
    const int feature = ptl_taylor_least_feature(s->factors.least, s->denominator);
    return (ptl_taylor_magnifies_queries(s) && !ptl_taylor_is_solid(s, feature, s->d_out.least)) ||
           ptl_taylor_loses_column(s, feature, ptl_taylor_most_key_exponent(s));
}

/* The neighbours that are tried, which are spread over a tile. */
enum { PTL_TAYLOR_COVERS = 16 };

/* A neighbour's least magnitude, up to 1, in the columns where the query's own is not 0. */
PTL_TAYLOR_INLINE float ptl_taylor_narrow_cover(float least, float own, float other)
{
    const float size = other < 0 ? -other : other;
    return own != 0 && size < least ? size : least;
}

/* A neighbour that sees the same keys adds to the same gradients. If its terms are solid wherever
 * the query has any, their rounding errors outweigh all that the query loses. */
PTL_TAYLOR_INLINE bool ptl_taylor_is_covered(const ptl_taylor_sizes *s, float least_factor,
                                             float least_d_out, float denominator)
{
    const int feature = ptl_taylor_least_feature(least_factor, denominator) -
                        ptl_taylor_above_one(ptl_taylor_exponent(s->d_out.most));
    return least_factor > 0 && least_d_out > 0 && denominator > 0 &&
           ptl_taylor_is_solid(s, feature, least_d_out);
}

#endif
