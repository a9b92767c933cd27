/* Fused attention, as src/ hands it to a back end. See problem.h for what is already checked. */
#ifndef PTL_ATTENTION_H
#define PTL_ATTENTION_H

#include "problem.h"

#define PTL_ATTENTION_MAX_WIDTH 576
/* Positions, and a position plus a side of the band, then fit 32 bits. */
#define PTL_ATTENTION_MAX_TOKENS (1 << 29)
#define PTL_ATTENTION_UNBOUNDED (1 << 30)
/* A table of them fits the least work space. */
#define PTL_ATTENTION_MAX_PACKED (1 << 18)

/* A matrix's batch axes are (Z, H), or (pages, H) for paged keys. An absent one has no memory. A
 * vector is a matrix of one column.
 *
 * Sequence s has some of q's rows and some keys:
 *   rows  All of q[s], or with query_starts a range of q[0]. Let e[s] be the greatest of the starts
 *         up to s, held within 0 and `queries`: the range is from e[s] to e[s + 1], so no row has
 *         two sequences. A range is bad if either end differs from its start. The rows before the
 *         first and after the last see no key, and are bad if the end that they touch is.
 *   keys  All of k[s], or a range of k[0] from key_starts, or the pages in row s of page_table. A
 *         range is bad unless it runs forwards within 0 and `keys`. key_lengths keeps the first
 *         ones, and is bad if negative or more than there are.
 * Every row of a bad sequence is NaN, with its lse. So is a row that sees a key in a page outside
 * k. Entries of the page table that no row sees may hold anything.
 *
 * Counting both from the sequence's start, row m sees key n if lowest <= n - m - shift <= highest.
 * `shift` is the sequence's keys less its rows if there is any table, and otherwise 0. The mask's
 * row and column count from the start of the packed axis instead, where that axis is packed.
 *
 * Either `out` or `lse` may be empty, but not both. */
typedef struct ptl_attention {
    int64_t sequences;
    int64_t heads, group; /* head h reads head h / group of k and v */
    int queries, keys;    /* M, and N or the tokens in a row of page_table */
    int width, cols;      /* d and dv; either may be 0 */
    ptl_matrix q, k, v, out, lse, mask;
    ptl_matrix sinks, key_lengths, page_table, query_starts, key_starts;
    int64_t pages;
    int page_size;
    ptl_pattern *pattern; /* by row; NULL if dense */
    int lowest, highest;  /* within PTL_ATTENTION_UNBOUNDED of 0 */
    float scale, softcap; /* softcap is not negative */
} ptl_attention;

/* For each key that a row sees, with x its logit after the mask:
 *
 *   w = exp(min(x - lse, 0))               or 0 if lse is -Inf. It isn't normalised again, so that
 *                                          `out` and `lse` may be merged ones, over more keys
 *   g = w * (d_out.v - (d_out.out - d_lse)) * scale * (1 - tanh^2 under a softcap)
 *   d_q += g * k,   d_k += g * q,   d_v += w * d_out
 *
 * `forward` has no pages, and its `out` and `lse` are read. Any of its lengths may be 0, `heads`
 * and `sequences` too. A gradient that is absent or empty has no memory, but one of the three has.
 *
 * Keys beyond a length get 0, and reach nothing whatever they hold. Packed keys belong to sequences
 * as packed rows do, and those outside all get 0. A bad sequence's rows and keys get NaN, and so do
 * packed keys whose range is bad by the rule for rows. */
typedef struct ptl_attention_backward {
    ptl_attention forward;
    ptl_matrix d_out, d_lse, d_q, d_k, d_v;
    int64_t q_batch, k_batch, v_batch; /* their Z. Where it is 1, all sequences add to it */
    int64_t key_heads;
    ptl_pattern *by_col; /* of forward.pattern */
} ptl_attention_backward;

/* The lses are matrices of one column, and `lse` may be absent. It is as `out` in being the same
 * view as a side's, or sharing nothing with it. `cols` may be 0. */
typedef struct ptl_merge_attention {
    ptl_batch batch;
    int64_t rows, cols;
    ptl_matrix out_a, lse_a, out_b, lse_b, out, lse;
} ptl_merge_attention;

#endif
