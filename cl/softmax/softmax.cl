/* Softmax and its gradient, over the rows of rows.cl. A first pass sums a row's segments,
 * from the last to the first, which is a full one. The second writes that from registers and goes
 * back up, and so reads first what the cache is likeliest to hold. */
#pragma once

#include "cl/rows/sums.cl"
#include "cl/softmax/lift.cl"
#include "cl/softmax/rows.cl"

/* Plain OpenCL C has no hints for the cache, so a long row's second pass would miss it more often.
 * These items keep their logits of the second segment in local memory, after the scratch. */
#define KEEPING_ITEMS \
    (STREAMED && !USES_PTX && !BACKWARD && GROUP_ITEMS > 256 ? 10240 / ELEMENTS : 0)

#if !BACKWARD

INLINE bool is_kept(const row *r, long first)
{
    return KEEPING_ITEMS > 0 && first == r->begin + segment_entries(r) && r->lane < KEEPING_ITEMS;
}

INLINE float exponential(float x)
{
#if USES_PTX
    return quick_exp2(x * M_LOG2E_F);
#else
    return exp2(x * M_LOG2E_F);
#endif
}

INLINE piece exponentials(piece x)
{
#if USES_PTX && WIDTH == 4
    return (piece)(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w));
#elif WIDTH == 4
    return exp2(x * M_LOG2E_F);
#else
    return exponential(x);
#endif
}

/* Until a logit is found there is nothing to subtract. */
INLINE float as_base(float largest)
{
    return largest > -INFINITY ? largest : 0;
}

INLINE float ratio_of(float base, float other_base)
{
    return exponential(base - as_base(other_base));
}

INLINE piece load_relative(const ptl_cl_softmax *p, const __global void *relative, const row *r,
                           const segment *s, int index)
{
    const long first = relative_index(p, r, s, index);
    uint bits[4] = {0};
    UNROLL
    for (int lane = 0; lane < WIDTH; lane++) {
        if ((ulong)(first + lane) < (ulong)p->extent)
            bits[lane] = load_one(RELATIVE_TYPE, relative,
                                  r->relative + (first + lane) * COL_STRIDE(&p->relative));
    }
    return NARROW(to_floats(RELATIVE_TYPE, (uint4)(bits[0], bits[1], bits[2], bits[3])));
}

/* Returns the largest. */
INLINE float load_logits(const ptl_cl_softmax *p, const ROW_SPACE void *a,
                         const __global void *relative, const row *r, const segment *s,
                         piece *logits)
{
    raw_piece bits[PIECES];
    load_pieces(p, &p->a, A_TYPE, a, r->a, s, bits);
    FOR_EACH_PIECE (i, r) {
        piece added = i * STEP < s->live ? 0 : -INFINITY;
        if (RELATIVE_TYPE && i * STEP < s->live)
            added = load_relative(p, relative, r, s, i);
        logits[i] = p->scale * NARROW(widened(A_TYPE, bits[i])) + added;
    }
    if (p->is_causal) {
        FOR_EACH_PIECE (i, r)
            logits[i] = masked(s, i, logits[i], -INFINITY);
    }
    piece largest = -INFINITY;
    FOR_EACH_PIECE (i, r)
        largest = fmax(largest, logits[i]);
    const float4 four = (float4)(largest);
    return fmax(fmax(four.x, four.y), fmax(four.z, four.w));
}

INLINE piece exponentiate(const row *r, piece *values, float largest)
{
    const float base = as_base(largest);
    piece sums = 0;
    FOR_EACH_PIECE (i, r) {
        values[i] = exponentials(values[i] - base);
        sums += values[i];
    }
    return sums;
}

INLINE void run_row(const ptl_cl_softmax *p, const row *r, const ROW_SPACE void *a,
                    const ROW_SPACE void *gradient, ROW_SPACE void *out, __global void *relative,
                    __global float2 *partials, __local float *scratch)
{
    const bool finishes = SLICES && p->phase == PTL_CL_FINISH_SLICES;
    const int capacity = segment_entries(r);
    const raw_piece fringe_bits = load_fringe(A_TYPE, a, r->a, r);
    __local piece *kept = (__local piece *)(scratch + 4 * SCRATCH_QUADS) + r->lane;
    piece values[PIECES];
    float base = -INFINITY;
    long_sum own = {0, 0};
    for (long first = finishes ? r->begin : last_segment(r);; first -= capacity) {
        const segment s = segment_at(r, first);
        if (!is_skipped(&s)) {
            const float largest = load_logits(p, a, relative, r, &s, values);
            if (is_kept(r, first)) {
                FOR_EACH_PIECE (i, r)
                    kept[i * KEEPING_ITEMS] = values[i];
            }
            /* Moving the base for each slight rise would pile up rounding errors. The segment that
             * stays in registers must not exceed 1, as a subnormal factor for it counts as 0. */
            if (largest > (LONG_ROWS && first != r->begin ? base + 1 : base)) {
                const float shrink = ratio_of(base, largest);
                own.sum *= shrink;
                own.excess *= shrink;
                base = largest;
            }
            add_to(&own, exponentiate(r, values, base));
        }
        if (!LONG_ROWS || first == r->begin)
            break;
    }

    const float fringe = r->has_live_fringe ? p->scale * widened(A_TYPE, fringe_bits).x : -INFINITY;
    float2 part = (float2)(base, own.sum);
    if (FRINGED) {
        part.x = fmax(base, fringe);
        part.y = own.sum * ratio_of(base, part.x) + ratio_of(fringe, part.x);
    }
    if (finishes)
        part = r->lane < p->slices ? partials[r->first_partial + r->lane] : (float2)(-INFINITY, 0);
    const float top = across_team(true, r->shift, part.x, scratch);
    const float total = across_team(false, r->shift, part.y * ratio_of(part.x, top), scratch);
    if (SLICES && p->phase == PTL_CL_SUM_SLICES) {
        if (r->lane == 0)
            partials[r->first_partial + r->slice] = (float2)(top, total);
        return;
    }

    const float factor = total != 0 ? 1 / total : p->zeros_masked_rows ? 0 : NAN;
    store_fringe(out, r, factor * ratio_of(fringe, top));
    const segment held = segment_at(r, r->begin);
    if (!is_skipped(&held))
        store_pieces(p, out, r, &held, values, factor * ratio_of(base, top));
    for (long first = r->begin + capacity; LONG_ROWS && first < r->end; first += capacity) {
        const segment s = segment_again(r, first);
        if (is_skipped(&s))
            break;
        if (is_kept(r, first) && !finishes) {
            FOR_EACH_PIECE (i, r)
                values[i] = kept[i * KEEPING_ITEMS];
        } else {
            load_logits(p, a, relative, r, &s, values);
        }
        exponentiate(r, values, top);
        store_pieces(p, out, r, &s, values, factor);
    }
}

#else

INLINE void store_relative(const ptl_cl_softmax *p, __global void *relative, const row *r,
                           long index, float value)
{
    store_one(RELATIVE_TYPE, relative, r->relative + index * COL_STRIDE(&p->relative),
              to_bits(RELATIVE_TYPE, (float4)value).x);
}

/* Returns the sums of their products, times `lift`. */
INLINE piece load_both(const ptl_cl_softmax *p, const ROW_SPACE void *a,
                       const ROW_SPACE void *gradient, const row *r, const segment *s,
                       piece *results, piece *gradients, float lift)
{
    raw_piece result_bits[PIECES], gradient_bits[PIECES];
    load_pieces(p, &p->a, A_TYPE, a, r->a, s, result_bits);
    load_pieces(p, &p->gradient, GRADIENT_TYPE, gradient, r->gradient, s, gradient_bits);
    FOR_EACH_PIECE (i, r) {
        results[i] = NARROW(widened(A_TYPE, result_bits[i]));
        gradients[i] = NARROW(widened(GRADIENT_TYPE, gradient_bits[i]));
    }
    piece sums = 0;
    if (p->is_causal) {
        FOR_EACH_PIECE (i, r)
            sums += masked(s, i, results[i] * lift * gradients[i], 0);
    } else {
        FOR_EACH_PIECE (i, r)
            sums += results[i] * lift * gradients[i];
    }
    return sums;
}

INLINE void store_gradients(const ptl_cl_softmax *p, ROW_SPACE void *out, __global void *relative,
                            const row *r, const segment *s, const piece *results, piece *gradients,
                            float mean)
{
    /* A masked entry's index lies beyond the relative logits. */
    FOR_EACH_PIECE (i, r) {
        if (!RELATIVE_TYPE || i * STEP >= s->live)
            continue;
        const long first = relative_index(p, r, s, i);
        const float4 four = (float4)(flushed(RELATIVE_TYPE, results[i] * (gradients[i] - mean)));
        const float values[4] = {four.x, four.y, four.z, four.w};
        UNROLL
        for (int lane = 0; lane < WIDTH; lane++) {
            if ((ulong)(first + lane) < (ulong)p->extent)
                store_relative(p, relative, r, first + lane, values[lane]);
        }
    }
    FOR_EACH_PIECE (i, r)
        gradients[i] = results[i] * (gradients[i] - mean);
    if (p->is_causal) {
        FOR_EACH_PIECE (i, r)
            gradients[i] = masked(s, i, gradients[i], 0);
    }
    store_pieces(p, out, r, s, gradients, p->scale);
}

INLINE void run_row(const ptl_cl_softmax *p, const row *r, const ROW_SPACE void *a,
                    const ROW_SPACE void *gradient, ROW_SPACE void *out, __global void *relative,
                    __global float2 *partials, __local float *scratch)
{
    const bool finishes = SLICES && p->phase == PTL_CL_FINISH_SLICES;
    if (RELATIVE_TYPE) {
        const long items = (SLICES ? p->slices : 1L) << r->shift;
        const long end = r->exists && !finishes ? p->extent : 0;
        for (long i = (r->slice << r->shift) + r->lane; i < end; i += items)
            store_relative(p, relative, r, i, 0);
        barrier(CLK_GLOBAL_MEM_FENCE);
    }

    const int capacity = segment_entries(r);
    const raw_piece fringe_result_bits = load_fringe(A_TYPE, a, r->a, r);
    const raw_piece fringe_gradient_bits = load_fringe(GRADIENT_TYPE, gradient, r->gradient, r);
    piece results[PIECES], gradients[PIECES];
    long_sum own;
    for (float lift = LIFT;; lift = 1) {
        own = (long_sum){0, 0};
        for (long first = finishes ? r->begin : last_segment(r);; first -= capacity) {
            const segment s = segment_at(r, first);
            if (!is_skipped(&s))
                add_to(&own, load_both(p, a, gradient, r, &s, results, gradients, lift));
            if (!LONG_ROWS || first == r->begin)
                break;
        }
        if (lower(&own, lift))
            break;
    }

    const float fringe_result = widened(A_TYPE, fringe_result_bits).x;
    const float fringe_gradient = widened(GRADIENT_TYPE, fringe_gradient_bits).x;
    if (FRINGED)
        own.sum += fringe_result * fringe_gradient;
    if (finishes)
        own.sum = r->lane < p->slices ? partials[r->first_partial + r->lane].y : 0;
    const float mean = across_team(false, r->shift, own.sum, scratch);
    if (SLICES && p->phase == PTL_CL_SUM_SLICES) {
        if (r->lane == 0)
            partials[r->first_partial + r->slice] = (float2)(0, mean);
        return;
    }

    store_fringe(out, r,
                 (r->has_live_fringe ? fringe_result * (fringe_gradient - mean) : 0) * p->scale);
    const segment held = segment_at(r, r->begin);
    if (!is_skipped(&held))
        store_gradients(p, out, relative, r, &held, results, gradients, mean);
    for (long first = r->begin + capacity; LONG_ROWS && first < r->end; first += capacity) {
        const segment s = segment_again(r, first);
        if (is_skipped(&s))
            break;
        load_both(p, a, gradient, r, &s, results, gradients, 1);
        store_gradients(p, out, relative, r, &s, results, gradients, mean);
    }
}

#endif
