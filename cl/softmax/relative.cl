/* The gradient of relative logits that several rows share. It runs before the rows' own gradient,
 * which may overwrite its inputs. find_means gives each sharer the mean of its d_out, weighted by
 * its result. In sum_diagonals each work-item then gathers one column of one target, in a fixed
 * order, from a slice of the sharers. Both take any work-group of 2^n items up to
 * PTL_CL_RELATIVE_ITEMS. */
#include "cl/softmax/lift.cl"
#include "cl/softmax/subnormals.cl"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

#define ROWS_IN_RUN (SHARES_ROWS ? PTL_CL_RELATIVE_RUN : 1)
#define ENTRIES_TOGETHER 8

/* In place of a branch, what isn't live loads an element that is sure to exist. */
INLINE float load_live(bool is_live, int dtype, const __global void *data, const ptl_cl_matrix *x,
                       long offset)
{
    offset = is_live ? offset : x->offset;
    if (dtype == PTL_CL_F16)
        return vload_half(0, (const __global half *)data + offset);
    return load_float(dtype, data, offset);
}

/* Distances in `a` and in `gradient`. */
#define STRIDES(name) ((long2)(p->a.name, p->gradient.name))

typedef struct target {
    long2 origins; /* of its first sharer's matrices */
    long relative; /* its own offset */
    long row;      /* 0 if the rows share it */
    long head;     /* in the layout; 0 if the heads are merged */
} target;

INLINE target target_at(const ptl_cl_relative_sums *p, long index)
{
    ordinal own = p->first_target + index;
    const long row = SHARES_ROWS ? 0 : take_digit(&own, p->rows);
    const long4 origins = origins_in_batch(&p->own, own, &p->a, &p->gradient, &p->relative, &p->a);
    const long head = SPARSE && p->merged_heads == 1 ? take_digit(&own, p->layout_heads) : 0;
    return (target){origins.xy, origins.z + row * p->relative.outer_stride, row, head};
}

INLINE long2 origins_of(const ptl_cl_relative_sums *p, const target *t, long shared)
{
    const ptl_cl_matrix *a = &p->shared_a;
    return t->origins + origins_in_batch(&p->shared, shared, a, &p->shared_gradient, a, a).xy;
}

/* ---- The means ---- */

typedef struct sharer {
    long2 offsets;
    long entries;
    long end_col;                  /* the columns from here on are masked */
    const __global int *positions; /* of its blocks */
} sharer;

INLINE sharer sharer_at(const ptl_cl_relative_sums *p, const __global int4 *table, ordinal index)
{
    ordinal number = p->first_sharer + take_digit(&index, p->sharers);
    const target t = target_at(p, index);
    const long row = SHARES_ROWS ? take_digit(&number, p->rows) : t.row;
    sharer s = {.end_col = p->is_causal ? min(row + p->query_offset + 1, p->cols) : p->cols};
#if SPARSE
    const __global int *positions = (const __global int *)(table + p->blocks);
    const long head = t.head + take_digit(&number, p->merged_heads);
    const __global int *start = positions + p->blocks + head * p->lines + (row >> p->block_shift);
    s.positions = positions + start[0];
    s.entries = (long)(start[1] - start[0]) << p->block_shift;
    s.offsets = (long)start[0] * STRIDES(block_stride) +
                (row & ((1 << p->block_shift) - 1)) * STRIDES(outer_stride);
#else
    s.entries = s.end_col;
    s.offsets = row * STRIDES(outer_stride);
#endif
    s.offsets += origins_of(p, &t, number);
    return s;
}

INLINE float lifted_product(const ptl_cl_relative_sums *p, const __global void *a,
                            const __global void *gradient, const sharer *s, long entry, float lift)
{
    bool is_live = entry < s->entries;
#if SPARSE
    const long block = is_live ? entry >> p->block_shift : 0;
    const long col = entry & ((1 << p->block_shift) - 1);
    is_live &= ((long)s->positions[block] << p->block_shift) + col < s->end_col;
    const long2 at = s->offsets + block * STRIDES(block_stride) + col * STRIDES(inner_stride);
#else
    const long2 at = s->offsets + entry * STRIDES(inner_stride);
#endif
    const float product = load_live(is_live, A_TYPE, a, &p->a, at.x) * lift *
                          load_live(is_live, GRADIENT_TYPE, gradient, &p->gradient, at.y);
    return is_live ? product : 0;
}

/* A team of 2^team_shift work-items takes a row. */
KERNEL void find_means(const ptl_cl_relative_sums p, const __global void *a,
                       const __global void *gradient, __global void *relative,
                       const __global int4 *table, __global float *workspace)
{
    __local float scratch[PTL_CL_RELATIVE_ITEMS];
    const int item = get_local_id(0);
    const int team = 1 << p.team_shift;
    const int lane = item & (team - 1);
    const long index =
        (p.first_group * (long)get_local_size(0) + (long)get_global_id(0)) >> p.team_shift;
    const bool exists = index < p.targets * p.sharers;
    const sharer s = sharer_at(&p, table, exists ? index : 0);
    long_sum own;
    for (float lift = LIFT;; lift = 1) {
        own = (long_sum){0, 0};
        for (long first = lane; exists && first < s.entries; first += ENTRIES_TOGETHER * team) {
            float part = 0;
            UNROLL
            for (int i = 0; i < ENTRIES_TOGETHER; i++)
                part += lifted_product(&p, a, gradient, &s, first + i * team, lift);
            add_to(&own, part);
        }
        if (lower(&own, lift))
            break;
    }
    scratch[item] = own.sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!exists || lane != 0)
        return;
    long_sum mean = {0, 0};
    for (int i = 0; i < team; i++)
        add_to(&mean, scratch[item + i]);
    workspace[p.first_mean + index] = mean.sum;
}

/* ---- The sums ---- */

/* The entries of a matrix that one column of a target gets, in runs of ROWS_IN_RUN rows. None is
 * masked, as a masked entry's index lies beyond the relative logits. */
typedef struct diagonal {
    long shift; /* an entry's column less its row */
    long first; /* block in the table, or row if dense */
    long runs;
} diagonal;

/* The first of the table's blocks that isn't before (group, offset). */
INLINE int search(const __global int4 *table, int count, long group, long offset)
{
    int first = 0;
    while (first < count) {
        const int probe = first + (count - first) / 2;
        const int4 block = table[probe];
        if (block.x < group || (block.x == group && block.y < offset))
            first = probe + 1;
        else
            count = probe;
    }
    return first;
}

INLINE diagonal diagonal_of(const ptl_cl_relative_sums *p, const __global int4 *table,
                            const target *t, long col)
{
    diagonal d = {p->first_col + col - (p->extent - 1) + p->query_offset, t->row};
#if SPARSE
    const long line = t->row >> p->block_shift;
    const long group = SHARES_ROWS ? t->head : t->head * p->lines + line;
    const long offset = ((t->row + d.shift) >> p->block_shift) - line;
    d.first = search(table, p->blocks, group, offset);
    /* Going down, it leaves its first block by the side. */
    const long blocks = search(table, p->blocks, group, offset + 1 + SHARES_ROWS) - d.first;
    d.runs = SHARES_ROWS ? (blocks << p->block_shift) / ROWS_IN_RUN : blocks;
#elif SHARES_ROWS
    const long least_shift = d.shift - (col & (p->cell - 1));
    d.first = max(-(least_shift + p->cell - 1), 0L);
    const long rows = min(p->cols - least_shift, p->rows) - d.first;
    d.runs = (max(rows, 0L) + ROWS_IN_RUN - 1) / ROWS_IN_RUN;
#else
    d.runs = (ulong)(t->row + d.shift) < (ulong)p->cols;
#endif
    return d;
}

/* `sharer` is the number in this round of the matrix's first one. */
INLINE float sum_run(const ptl_cl_relative_sums *p, const __global void *a,
                     const __global void *gradient, const __global int4 *table,
                     const __global float *means, const target *t, const diagonal *d, long2 origins,
                     long sharer, long run)
{
#if SPARSE
    const long rows = 1 << p->block_shift, cols = rows;
    const long done = SHARES_ROWS ? run * ROWS_IN_RUN : run << p->block_shift;
    const int4 block = table[d->first + (done >> p->block_shift)];
    const long row = (done + t->row) & (rows - 1);
    const long col = row + d->shift - block.y * cols;
    origins += (long)block.w * STRIDES(block_stride);
    sharer += SHARES_ROWS ? block.z * rows + row : block.z;
#else
    const long rows = p->rows, cols = p->cols;
    const long row = d->first + run * ROWS_IN_RUN;
    const long col = row + d->shift;
    sharer += SHARES_ROWS ? row : 0;
#endif
    /* Where nothing is live, `col` may be too far out to multiply. */
    long2 at = origins + row * STRIDES(outer_stride) +
               clamp(col, -(long)ROWS_IN_RUN, cols) * STRIDES(inner_stride);
    float sum = 0;
    UNROLL
    for (int i = 0; i < ROWS_IN_RUN; i++) {
        const bool is_live = (row + i < rows) & ((ulong)(col + i) < (ulong)cols) &
                             ((ulong)(sharer + i) < (ulong)p->sharers);
        const float result = load_live(is_live, A_TYPE, a, &p->a, at.x);
        const float deviation = load_live(is_live, GRADIENT_TYPE, gradient, &p->gradient, at.y) -
                                means[is_live ? sharer + i : 0];
        const float term = QUICK_PRODUCT(result, deviation);
        sum += is_live ? term : 0;
        at += STRIDES(outer_stride) + STRIDES(inner_stride);
    }
    return sum;
}

INLINE void add_slice(const ptl_cl_relative_sums *p, const __global void *a,
                      const __global void *gradient, const __global int4 *table,
                      const __global float *means, const target *t, long col, long slice,
                      long_sum *total)
{
    const diagonal d = diagonal_of(p, table, t, col);
    const long runs = p->shared_count * d.runs;
    const long each = p->slices == 1 ? runs : (runs + p->slices - 1) / p->slices;
    long left = min(each, runs - slice * each);
    if (left <= 0)
        return;
    ordinal before = slice * each;
    long run = take_digit(&before, d.runs);
    for (long shared = p->first_shared + before; left > 0; shared++, run = 0) {
        const long2 origins = origins_of(p, t, shared);
        const long sharer =
            shared * p->merged_heads * (SHARES_ROWS ? p->rows : 1) - p->first_sharer;
        for (; run < d.runs && left > 0; run++, left--)
            add_to(total, sum_run(p, a, gradient, table, means, t, &d, origins, sharer, run));
    }
}

/* Work-items count the window's columns, filled up to whole cells, then slices, then targets. A
 * slice's sum carries over from round to round. */
KERNEL void sum_diagonals(const ptl_cl_relative_sums p, const __global void *a,
                          const __global void *gradient, __global void *relative,
                          const __global int4 *table, __global float *workspace)
{
    ordinal index = p.first_group * get_local_size(0) + get_global_id(0);
    const long col = take_digit(&index, (p.window_cols + p.cell - 1) & -p.cell);
    const long slice = p.phase == PTL_CL_SUM_SLICES ? take_digit(&index, p.slices) : 0;
    if (col >= p.window_cols || index >= p.targets)
        return;
    const target t = target_at(&p, index);
    const long partial = (index * p.slices + slice) * p.window_cols + col;
    __global long_sum *partials = (__global long_sum *)workspace;

    long_sum total = {0, 0};
    if (p.phase == PTL_CL_FINISH_SLICES) {
        for (int i = 0; i < p.slices; i++)
            add_to(&total, partials[partial + i * p.window_cols].sum);
    } else {
        if (p.first_sharer > 0)
            total = partials[partial];
        add_slice(&p, a, gradient, table, workspace + p.first_mean + index * p.sharers, &t, col,
                  slice, &total);
    }
    if (p.phase == PTL_CL_SUM_SLICES)
        partials[partial] = total;
    else
        store_one(p.relative_dtype, relative,
                  t.relative + (p.first_col + col) * p.relative.inner_stride,
                  to_bits(p.relative_dtype, (float4)flushed(p.relative_dtype, total.sum)).x);
}
