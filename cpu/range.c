#include "cpu/range.h"

enum { PIECE_ELEMENTS = 4096, PIECE_COLS = 256, PIECES_PER_WORKER = 16 };

typedef struct search {
    const ptl_product *product;
    const ptl_cpu_unit *unit;
    ptl_matrix factors; /* transposed, if that makes its rows contiguous */
    int64_t rows, cols;
    int64_t piece_rows, piece_cols;
    int64_t pieces_down, pieces_across;
    uint32_t least_bits;
    atomic_bool *found;
} search;

static void search_pieces(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const search *plan = context;
    for (int64_t piece = first; piece < end; piece++) {
        const int64_t band = piece / plan->pieces_across;
        const int64_t col = piece % plan->pieces_across * plan->piece_cols;
        const int64_t row = band % plan->pieces_down * plan->piece_rows;
        const int64_t offset =
            ptl_batch_offset(plan->product, &plan->factors, band / plan->pieces_down);
        const ptl_cpu_view from = ptl_cpu_view_of_matrix(&plan->factors, offset, row, col);
        const int rows = (int)ptl_min(plan->piece_rows, plan->rows - row);
        const int cols = (int)ptl_min(plan->piece_cols, plan->cols - col);

        _Alignas(64) float values[PIECE_ELEMENTS];
        plan->unit->pack(&from, rows, cols, values, cols);
        unsigned found = 0;
        /* Subtracting 1 turns zero into the largest magnitude. */
        for (int i = 0; i < rows * cols; i++)
            found |= (ptl_cpu_bits_of(values[i]) & 0x7fffffff) - 1 < plan->least_bits - 1;
        if (found)
            atomic_store(plan->found, true);
    }
}

bool ptl_cpu_has_smaller_factor(ptl_cpu_device *device, const ptl_product *product, float least)
{
    atomic_bool found = false;
    const bool by_row = product->a.col_stride == 1;
    search plan = {
        .product = product,
        .unit = &device->unit,
        .factors = by_row ? product->a : ptl_matrix_transposed(&product->a),
        .rows = by_row ? product->a.pair_width : product->k,
        .cols = by_row ? product->k : product->a.pair_width,
        .least_bits = ptl_cpu_bits_of(least),
        .found = &found,
    };
    plan.piece_cols = ptl_min(plan.cols, PIECE_COLS);
    plan.piece_rows = PIECE_ELEMENTS / plan.piece_cols;
    plan.pieces_down = ptl_ceil_div(plan.rows, plan.piece_rows);
    plan.pieces_across = ptl_ceil_div(plan.cols, plan.piece_cols);

    const int64_t pieces = product->batch_count * plan.pieces_down * plan.pieces_across;
    const int workers = (int)ptl_max(1, ptl_min(device->threads, pieces / PIECES_PER_WORKER));
    ptl_cpu_device_lock(device);
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){search_pieces, &plan, pieces, workers});
    ptl_cpu_device_unlock(device);
    return atomic_load(&found);
}
