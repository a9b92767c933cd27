#include "fold.h"

enum {
    FULL_TILE_ROWS = 64, /* with this many, more rows gain little */
    /* Moving an element that has no neighbour costs this many of a contiguous matrix. */
    SCATTER_COST = 6,
    /* This many contiguous rows fill a CPU's vector. In 16 bits they also suit a GPU's fast
       kernels. */
    VECTOR_ROWS = 8,
    FEWEST_ROWS_TO_GROUP = 32, /* with fewer, packing the shared operand again costs little */
};

/* A batch axis or the rows, with its stride in each matrix. */
typedef struct axis {
    int64_t length, a, b, c, bias;
} axis;

static bool shares_b(const axis *x)
{
    return x->length > 1 && x->b == 0;
}

static void reverse(ptl_gemm *gemm, axis *x)
{
    gemm->a.offset += (x->length - 1) * x->a;
    gemm->c.offset += (x->length - 1) * x->c;
    gemm->bias.offset += (x->length - 1) * x->bias;
    x->a = -x->a;
    x->c = -x->c;
    x->bias = -x->bias;
}

/* Makes `inner` run on through `outer`, if a, c and the bias allow that, forwards or backwards. */
static bool join(ptl_gemm *gemm, axis *outer, axis *inner)
{
    const int64_t span = (outer->c < 0) == (inner->c < 0) ? inner->length : -inner->length;
    if (outer->a != span * inner->a || outer->c != span * inner->c ||
        outer->bias != span * inner->bias)
        return false;
    if (span < 0)
        reverse(gemm, outer);
    inner->length *= outer->length;
    outer->length = 1;
    return true;
}

/* The last axis is the rows, and stays so. */
static bool join_any(ptl_gemm *gemm, axis *axes, int last)
{
    for (int outer = 0; outer <= last; outer++) {
        for (int inner = 0; inner <= last && shares_b(&axes[outer]); inner++) {
            if (inner == outer || !shares_b(&axes[inner]) ||
                !join(gemm, &axes[outer], &axes[inner]))
                continue;
            if (outer == last) {
                axes[last] = axes[inner];
                axes[inner].length = 1;
            }
            return true;
        }
    }
    return false;
}

/* Whether a longer axis should be the rows, and the rows a batch axis. That spares passes over b,
 * but scatters a or c if the rows were their contiguous axis. */
static bool is_worth_trading(const ptl_gemm *gemm, const axis *rows, const axis *longer)
{
    if (rows->length == 1)
        return true;
    if (rows->length >= FULL_TILE_ROWS)
        return false;
    const bool scatters_a = rows->a == 1 && longer->a != 1 && gemm->a.col_stride != 1;
    const bool scatters_c = rows->c == 1 && longer->c != 1 && gemm->c.col_stride != 1;
    if ((scatters_a || scatters_c) && rows->length >= VECTOR_ROWS)
        return false;
    const double n = (double)gemm->n;
    const double k = (double)gemm->k;
    const double spared = k * n * (double)(longer->length - rows->length);
    const double scattered =
        (double)rows->length * (double)longer->length * (scatters_a * k + scatters_c * n);
    return spared > SCATTER_COST * scattered;
}

static void choose_rows(const ptl_gemm *gemm, axis *axes, int last)
{
    const axis rows = axes[last];
    int best = last;
    for (int i = last - 1; i >= 0; i--) {
        if (shares_b(&axes[i]) && axes[i].length > axes[best].length &&
            is_worth_trading(gemm, &rows, &axes[i]))
            best = i;
    }
    axes[last] = axes[best];
    axes[best] = rows;
}

static void list_batch(const ptl_gemm *gemm, axis *axes)
{
    for (int i = 0; i < gemm->batch_rank; i++)
        axes[i] = (axis){gemm->batch_shape[i], gemm->a.batch_strides[i], gemm->b.batch_strides[i],
                         gemm->c.batch_strides[i], gemm->bias.batch_strides[i]};
}

static void set_batch(ptl_gemm *gemm, const axis *axes, int count)
{
    gemm->batch_rank = 0;
    gemm->batch_count = 1;
    for (const axis *x = axes; x < axes + count; x++) {
        if (x->length == 1)
            continue;
        const int at = gemm->batch_rank++;
        gemm->batch_count *= x->length;
        gemm->batch_shape[at] = x->length;
        gemm->a.batch_strides[at] = x->a;
        gemm->b.batch_strides[at] = x->b;
        gemm->c.batch_strides[at] = x->c;
        gemm->bias.batch_strides[at] = x->bias;
    }
}

static void fold_into_rows(ptl_gemm *gemm)
{
    const int last = gemm->batch_rank;
    axis axes[PTL_MAX_BATCH_RANK + 1];
    list_batch(gemm, axes);
    axis *rows = &axes[last];
    *rows = (axis){gemm->m, gemm->a.row_stride, 0, gemm->c.row_stride, gemm->bias.row_stride};

    while (join_any(gemm, axes, last))
        continue;
    choose_rows(gemm, axes, last);
    /* Hopper's TMA takes a batch backwards, but not rows. */
    if (rows->a < 0 && rows->length > gemm->m)
        reverse(gemm, rows);

    gemm->m = rows->length;
    gemm->a.row_stride = rows->a;
    gemm->c.row_stride = rows->c;
    gemm->bias.row_stride = rows->bias;
    set_batch(gemm, axes, last);
}

static bool is_shared(const ptl_gemm *gemm, const ptl_matrix *x)
{
    for (int i = 0; i < gemm->batch_rank; i++) {
        if (x->batch_strides[i] == 0)
            return true;
    }
    return false;
}

/* A batch of narrow row-major matrices has no one stride that runs through all of its columns. So
 * each matrix becomes a group of columns, which back ends move a vector at a time. */
static bool group_columns(ptl_gemm *gemm)
{
    if ((gemm->n != VECTOR_ROWS && gemm->n != 2 * (int64_t)VECTOR_ROWS) ||
        gemm->m < FEWEST_ROWS_TO_GROUP || gemm->k == 0 || gemm->b.col_stride != 1 ||
        gemm->c.col_stride != 1 || gemm->bias.memory)
        return false;
    axis axes[PTL_MAX_BATCH_RANK];
    axis *longest = NULL;
    list_batch(gemm, axes);
    for (axis *x = axes; x < axes + gemm->batch_rank; x++) {
        if (x->a == 0 && x->length > (longest ? longest->length : 1))
            longest = x;
    }
    if (!longest)
        return false;
    gemm->col_group = (int)gemm->n;
    gemm->n *= longest->length;
    gemm->b.block_stride = longest->b;
    gemm->c.block_stride = longest->c;
    longest->length = 1;
    set_batch(gemm, axes, gemm->batch_rank);
    return true;
}

void ptl_fold_batch(ptl_gemm *gemm)
{
    if (gemm->a.kind == PTL_STRIDED && is_shared(gemm, &gemm->b))
        fold_into_rows(gemm);
    if (is_shared(gemm, &gemm->a)) {
        ptl_gemm_transpose(gemm);
        fold_into_rows(gemm);
        ptl_gemm_transpose(gemm);
    }
    if (gemm->a.kind != PTL_STRIDED || group_columns(gemm) || !is_shared(gemm, &gemm->b))
        return;
    ptl_gemm_transpose(gemm);
    if (!group_columns(gemm))
        ptl_gemm_transpose(gemm);
}
