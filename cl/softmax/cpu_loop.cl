/* Softmax and its gradient on a CPU device. One work-item takes the rows of all of a group's teams,
 * in vectors of STEP entries, which is half a vector for the smallest blocks. */
#define LEAST_POWER 127
#define LONG_ROWS 0
#define BLOCK_SHIFT 0

#include "cl/rows/cpu_sums.cl"
#include "cl/softmax/lift.cl"
#include "cl/softmax/teams.cl"
#include "cl/tile/cpu_exponential.cl"

/* The weights that are held between passes. A longer row's are made twice. */
#define HELD_VECTORS 448
#define SEGMENT (HELD_VECTORS * STEP)

/* `first` must start a vector. */
#define FOR_ENTRIES(first, end, call) FOR_EACH_STEP(entry, first, end, STEP, call)

/* A row in each tensor. Its entries from `live` on are masked. */
typedef struct lines {
    line a, gradient, out, relative;
    long entries, live;
    long relative_origin; /* column 0's index in the relative logits */
    const __global int *positions;
} lines;

/* The block that has an entry, as a line, or else the whole row. */
INLINE line block_of(const ptl_cl_softmax *p, const ptl_cl_matrix *x, line whole, long entry)
{
    if (SPARSE)
        whole.offset += (entry >> p->block_shift) * x->block_stride;
    return whole;
}

INLINE long in_block(const ptl_cl_softmax *p, long entry)
{
    return SPARSE ? entry & ((1 << p->block_shift) - 1) : entry;
}

/* The lanes from `count` on get the filler. */
INLINE float16 first_lanes(float16 values, int count, float filler)
{
    return count == WIDTH ? values : LANES < count ? values : filler;
}

/* Masked entries count too, as a whole vector is quicker to move. */
INLINE int stored_lanes(const lines *l, long entry, int count)
{
    return SPARSE || count == STEP ? STEP : left_of(entry, l->entries, STEP);
}

INLINE float16 load_entries(const ptl_cl_softmax *p, const ptl_cl_matrix *x, line from,
                            const lines *l, long entry, int count)
{
    return load_values(block_of(p, x, from, entry), in_block(p, entry),
                       stored_lanes(l, entry, count));
}

INLINE void store_entries(const ptl_cl_softmax *p, const lines *l, long entry, int count,
                          float16 values)
{
    store_values(block_of(p, &p->out, l->out, entry), in_block(p, entry),
                 stored_lanes(l, entry, count), values);
}

/* Fills the vectors that have no live entry. */
INLINE void store_masked(const ptl_cl_softmax *p, const lines *l, float value)
{
    FOR_ENTRIES((l->live + STEP - 1) & -STEP, l->entries, store_entries(p, l, entry, count, value));
}

/* Of a vector's first `count` entries, those that have relative logits. */
typedef struct relative_lanes {
    long index; /* of the first of them */
    int first, count;
} relative_lanes;

INLINE relative_lanes find_relative(const ptl_cl_softmax *p, const lines *l, long entry, int count)
{
    long index = l->relative_origin + in_block(p, entry);
    if (SPARSE)
        index += (long)l->positions[entry >> p->block_shift] << p->block_shift;
    if (index >= 0 && index + count <= p->extent)
        return (relative_lanes){index, 0, count};
    const int first = clamp(-index, 0L, (long)count);
    const int end = clamp(p->extent - index, (long)first, (long)count);
    return (relative_lanes){index + first, first, end - first};
}

/* Lane i moves to i + `distance`, round the ends. */
INLINE_ON_GPU void rotate_lanes(float16 *values, int distance)
{
    *values = shuffle(*values, as_uint16(LANES - distance));
}

#if !BACKWARD

INLINE float16 load_relative(const ptl_cl_softmax *p, const lines *l, long entry, int count)
{
    const relative_lanes lanes = find_relative(p, l, entry, count);
    if (lanes.count == 0)
        return 0;
    const float16 values = load_values(l->relative, lanes.index, lanes.count);
    if (lanes.first == 0)
        return values;
    float16 moved = values;
    rotate_lanes(&moved, lanes.first);
    return moved;
}

INLINE float16 load_logits(const ptl_cl_softmax *p, const lines *l, long entry, int count)
{
    float16 logits = p->scale * load_entries(p, &p->a, l->a, l, entry, count);
    if (RELATIVE_TYPE)
        logits += load_relative(p, l, entry, count);
    return first_lanes(logits, count, -INFINITY);
}

/* Returns the largest. */
INLINE float hold_logits(const ptl_cl_softmax *p, const lines *l, long first, long end,
                         __local float16 *held)
{
    float16 largest = -INFINITY;
    FOR_ENTRIES(first, end, largest = larger(*held++ = load_logits(p, l, entry, count), largest));
    return largest_lane(largest);
}

/* Turns logits into weights, and adds those to `total`. */
INLINE void exponentiate(__local float16 *held, int entries, float base, long_sum *total)
{
    const int vectors = (entries + STEP - 1) / STEP;
    for (int i = 0; i < vectors;) {
        float16 sums = 0;
        NO_UNROLL
        for (const int end = min(i + BLOCK_COLS / WIDTH, vectors); i < end; i++) {
            held[i] = weight_of(held[i] - base);
            sums += held[i];
        }
        add_part(total, sum_of_lanes(sums));
    }
}

/* A weight below `least` would give a subnormal result. */
INLINE float16 normalised(float16 weights, float least, float factor)
{
    return (weights < least ? 0 : weights) * factor;
}

INLINE void run_row(const ptl_cl_softmax *p, const lines *l, __local float16 *held)
{
    float largest = -INFINITY, base = 0;
    long_sum total = {0, 0};
    for (long first = 0; first < l->live; first += SEGMENT) {
        const long end = min(first + SEGMENT, l->live);
        const float own = hold_logits(p, l, first, end, held);
        /* Moving the base for each slight rise would pile up rounding errors. */
        if (own > largest + 1) {
            if (largest > -INFINITY) {
                const float shrink = exp(largest - own);
                total = (long_sum){total.sum * shrink, total.excess * shrink};
            }
            base = largest = own;
        }
        exponentiate(held, end - first, base, &total);
    }
    const float factor = total.sum != 0 ? 1 / total.sum : p->zeros_masked_rows ? 0 : NAN;
    const float least = total.sum * (1 + 4 * FLT_EPSILON) * FLT_MIN;
    const long last = max(l->live - 1, 0L) / SEGMENT * SEGMENT;
    FOR_ENTRIES(last, l->live,
                store_entries(p, l, entry, count, normalised(*held++, least, factor)));
    NO_UNROLL
    for (long entry = 0; entry < last; entry += STEP) {
        const float16 weights = weight_of(load_logits(p, l, entry, STEP) - base);
        store_entries(p, l, entry, STEP, normalised(weights, least, factor));
    }
    store_masked(p, l, 0 * factor);
}

#else

INLINE float16 load_product(const ptl_cl_softmax *p, const lines *l, long entry, int count,
                            float lift)
{
    return first_lanes(load_entries(p, &p->a, l->a, l, entry, count) * lift *
                           load_entries(p, &p->gradient, l->gradient, l, entry, count),
                       count, 0);
}

/* Of the row's gradients, weighted by its results. */
INLINE float find_mean(const ptl_cl_softmax *p, const lines *l)
{
    for (float lift = LIFT;; lift = 1) {
        long_sum total = {0, 0};
        for (long first = 0; first < l->live; first += BLOCK_COLS / WIDTH * STEP) {
            const long end = min(first + BLOCK_COLS / WIDTH * STEP, l->live);
            float16 sums = 0;
            FOR_ENTRIES(first, end, sums += load_product(p, l, entry, count, lift));
            add_part(&total, sum_of_lanes(sums));
        }
        if (lower(&total, lift))
            return total.sum;
    }
}

INLINE void store_relative(const ptl_cl_softmax *p, const lines *l, long entry, int count,
                           float16 values)
{
    const relative_lanes lanes = find_relative(p, l, entry, count);
    if (lanes.count == 0)
        return;
    if (lanes.first > 0) {
        float16 moved = values;
        rotate_lanes(&moved, -lanes.first);
        values = moved;
    }
    store_values(l->relative, lanes.index, lanes.count, values);
}

INLINE void store_gradients(const ptl_cl_softmax *p, const lines *l, long entry, int count,
                            float mean)
{
    const float16 results = load_entries(p, &p->a, l->a, l, entry, count);
    const float16 deviations = load_entries(p, &p->gradient, l->gradient, l, entry, count) - mean;
    if (RELATIVE_TYPE)
        store_relative(p, l, entry, count, QUICK_PRODUCT(results, deviations));
    /* A large scale could bring back what is dropped, so it comes first. */
    const bool scales_first = fabs(p->scale) > 1;
    const float16 scaled = results * (scales_first ? p->scale : 1);
    const float16 products = QUICK_PRODUCT(scaled, deviations);
    const float16 gradients = QUICK_PRODUCT(products, scales_first ? 1 : p->scale);
    store_entries(p, l, entry, count, first_lanes(gradients, count, 0));
}

INLINE void run_row(const ptl_cl_softmax *p, const lines *l, __local float16 *held)
{
    if (RELATIVE_TYPE)
        FOR_EACH_VECTOR(0, p->extent, store_values(l->relative, col, count, 0));
    const float mean = find_mean(p, l);
    FOR_ENTRIES(0, l->live, store_gradients(p, l, entry, count, mean));
    store_masked(p, l, 0);
}

#endif

/* `table` is a layout's. */
KERNEL __attribute__((reqd_work_group_size(1, 1, 1))) void
softmax(const ptl_cl_softmax p, __global void *a, __global void *gradient, __global void *out,
        __global void *relative, const __global int4 *table)
{
    __local float16 held[BACKWARD ? 1 : HELD_VECTORS];
    for (int item = 0; item < GROUP_ITEMS;) {
        const row r = row_of_item(&p, table, item);
        if (!r.exists)
            return;
        const lines l = {{a, r.a, p.a.inner_stride, A_TYPE},
                         {gradient, r.gradient, p.gradient.inner_stride, GRADIENT_TYPE},
                         {out, r.out, p.out.inner_stride, OUT_TYPE},
                         {relative, r.relative, p.relative.inner_stride, RELATIVE_TYPE},
                         r.end,
                         clamp(r.live_end, 0L, r.end),
                         p.extent - 1 - (r.number + p.query_offset),
                         r.positions};
        run_row(&p, &l, held);
        item += 1 << r.shift;
    }
}
