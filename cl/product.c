/* From a product to kernel launches. */
#include "product.h"

#include "buffers.h"
#include "call.h"
#include "plan.h"
#include "sparse_tables.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(PTL_CL_F32 == PORTILE_F32 && PTL_CL_F16 == PORTILE_F16 &&
                   PTL_CL_BF16 == PORTILE_BF16 && PTL_CL_BATCH_RANK == PTL_MAX_BATCH_RANK,
               "the kernels' constants must match the host's");

enum { LONGEST_RUNNING_SUM = 4096, WIDEST_ACCESS_BYTES = 16 };

/* About a tenth of a second. A display's watchdog kills kernels that run for seconds. */
#define CYCLES_A_LAUNCH 2e8

/* Whether memory runs along the inner axis. One of length 1 leaves that role to the other, unless
 * the other is not contiguous either. */
static bool is_inner_major(int64_t outer_stride, int64_t outers, int64_t inner_stride,
                           int64_t inners)
{
    if (inners == 1 || outers == 1)
        return inners == 1 ? outers == 1 || outer_stride != 1 : inner_stride == 1;
    if (inner_stride == 0 || outer_stride == 0)
        return outer_stride == 0;
    return llabs(inner_stride) <= llabs(outer_stride);
}

/* `x` has the outer axis as its rows. */
static ptl_cl_matrix describe_matrix(const ptl_product *product, const ptl_matrix *x,
                                     int64_t inners, int64_t outers, bool inner_major)
{
    ptl_cl_matrix matrix = {.offset = x->offset,
                            .outer_stride = x->row_stride,
                            .inner_stride = x->col_stride,
                            .block_stride = x->block_stride,
                            .head_group = x->head_group,
                            .inner_major = inner_major};
    uint64_t strides =
        (uint64_t)x->block_stride | (uint64_t)(inner_major ? x->row_stride : x->col_stride);
    for (int axis = 0; axis < product->batch_rank; axis++) {
        matrix.batch_strides[axis] = x->batch_strides[product->batch_rank - 1 - axis];
        strides |= (uint64_t)matrix.batch_strides[axis];
    }
    const bool is_contiguous =
        inner_major ? x->col_stride == 1 || inners <= 1 : x->row_stride == 1 || outers <= 1;
    matrix.vector_width = is_contiguous
                              ? ptl_cl_aligned_width(x->memory, x->dtype, x->offset, strides,
                                                     WIDEST_ACCESS_BYTES / ptl_dtype_size(x->dtype))
                              : 1;
    return matrix;
}

static ptl_cl_matrix describe_operand(const ptl_product *product, const ptl_matrix *x,
                                      int64_t outers)
{
    const bool k_major =
        x->kind != PTL_PAIRS && is_inner_major(x->row_stride, outers, x->col_stride, product->k);
    return describe_matrix(product, x, product->k, outers, k_major);
}

static ptl_cl_product describe_product(const ptl_product *product)
{
    const ptl_matrix b = ptl_matrix_transposed(&product->b);
    ptl_cl_product arguments = {
        .a = describe_operand(product, &product->a, product->m),
        .b = describe_operand(product, &b, product->n),
        .c = describe_matrix(product, &product->c, product->n, product->m, true),
        .m = product->m,
        .n = product->n,
        .k = product->k,
        .pair_width = (int)product->a.pair_width,
        .batch_rank = product->batch_rank,
        .c_dtype = (int)product->c.dtype,
        .alpha = product->alpha,
        .beta = product->beta};
    for (int axis = 0; axis < product->batch_rank; axis++)
        arguments.batch_shape[axis] = product->batch_shape[product->batch_rank - 1 - axis];
    return arguments;
}

static portile_status choose_kernel(ptl_cl_device *device, const ptl_product *product,
                                    const ptl_cl_product *arguments, ptl_cl_plan *plan,
                                    const ptl_cl_variant **variant)
{
    bool was_rejected = false;
    while (ptl_cl_make_plan(device, product, arguments, plan)) {
        PTL_TRY(ptl_cl_get_variant(device, &plan->recipe, variant));
        if ((*variant)->kernel)
            return PORTILE_OK;
        was_rejected = true;
    }
    return ptl_fail(PORTILE_DRIVER_ERROR, "%s can run no kernel for this product: %s",
                    device->hardware.info.name,
                    was_rejected ? ptl_error_sentence()
                                 : "each is too large or was rejected before");
}

/* Returns the number of tiles. */
static int64_t schedule_dense(const ptl_product *product, const ptl_cl_plan *plan,
                              ptl_cl_product *arguments)
{
    const ptl_tile *tile = &plan->recipe.tile;
    const int64_t steps = ptl_max(ptl_ceil_div(product->k, tile->k), 1);
    const int64_t slice_steps = ptl_ceil_div(steps, plan->slices);
    arguments->tiles_m = ptl_ceil_div(product->m, tile->m);
    arguments->tiles_n = ptl_ceil_div(product->n, tile->n);
    arguments->slice_k = slice_steps * tile->k;
    arguments->slices = (int)ptl_ceil_div(steps, slice_steps);
    return product->batch_count * arguments->tiles_m * arguments->tiles_n * arguments->slices;
}

static portile_status schedule_sparse(ptl_cl_device *device, const ptl_product *product,
                                      const ptl_cl_plan *plan, ptl_cl_product *arguments,
                                      cl_mem *table_buffer, int64_t *tiles)
{
    const ptl_tile *tile = &plan->recipe.tile;
    const int form = plan->recipe.form;
    ptl_pattern *pattern = ptl_cl_pattern_of(product);
    const int job_blocks =
        form == PTL_CL_SPARSE_C ? ptl_cl_blocks_in_tile(tile, pattern->block) : PTL_CL_WHOLE_LINES;
    const ptl_cl_tables *tables = NULL;
    PTL_TRY(ptl_cl_get_tables(device, pattern, job_blocks, &tables));
    arguments->tiles_m =
        ptl_ceil_div(form == PTL_CL_SPARSE_B ? product->m : pattern->block, tile->m);
    arguments->tiles_n =
        ptl_ceil_div(form == PTL_CL_SPARSE_A ? product->n : pattern->block, tile->n);
    arguments->jobs = tables->jobs;
    arguments->layout_heads = pattern->heads;
    arguments->block_shift = __builtin_ctz((unsigned)pattern->block);
    arguments->slice_k = product->k;
    arguments->slices = 1;
    *table_buffer = tables->buffer;
    *tiles = product->batch_count / pattern->heads * tables->jobs * arguments->tiles_m *
             arguments->tiles_n;
    return PORTILE_OK;
}

static int64_t tiles_in_a_launch(const ptl_cl_device *device, const ptl_tile *tile, int items,
                                 int64_t k)
{
    if (device->forced.tiles_per_launch)
        return device->forced.tiles_per_launch;
    const double tile_cycles = (double)tile->m * tile->n * ((double)k + tile->k) / tile->rate;
    const int64_t waves = (int64_t)(CYCLES_A_LAUNCH / (tile_cycles * tile->resident)) + 1;
    return ptl_min(waves * tile->resident * device->hardware.info.compute_units,
                   PTL_CL_MAX_LAUNCH_ITEMS / items);
}

static portile_status launch_tiles(ptl_cl_call *call, const ptl_tile *tile, ptl_cl_launch *launch,
                                   ptl_cl_product *arguments, int64_t tiles)
{
    const int64_t most = tiles_in_a_launch(call->device, tile, launch->items, arguments->slice_k);
    launch->arguments = arguments;
    for (arguments->first_tile = 0; arguments->first_tile < tiles; arguments->first_tile += most) {
        launch->groups = ptl_min(most, tiles - arguments->first_tile);
        PTL_TRY(ptl_cl_enqueue(call, launch));
    }
    return PORTILE_OK;
}

/* The slices store their plain sums in the work space, and a second kernel stores those in c. */
static portile_status launch_slices(ptl_cl_call *call, const ptl_product *product,
                                    const ptl_tile *tile, ptl_cl_launch *launch,
                                    ptl_cl_product *arguments, int64_t tiles)
{
    ptl_cl_device *device = call->device;
    arguments->slice_stride = ptl_cl_slice_stride(product);
    PTL_TRY(ptl_cl_reserve_workspace(device, arguments->slice_stride * arguments->slices *
                                                 (int)sizeof(float)));
    ptl_cl_product partial = *arguments;
    partial.c = (ptl_cl_matrix){.outer_stride = ptl_ceil_div(product->n, 4) * 4,
                                .inner_stride = 1,
                                .inner_major = true,
                                .vector_width = 4};
    int64_t stride = product->m * partial.c.outer_stride;
    for (int axis = 0; axis < partial.batch_rank; axis++) {
        partial.c.batch_strides[axis] = stride;
        stride *= partial.batch_shape[axis];
    }
    partial.c_dtype = PTL_CL_F32;
    partial.alpha = 1;
    partial.beta = 0;
    launch->buffers[2] = device->workspace.handle;
    PTL_TRY(launch_tiles(call, tile, launch, &partial, tiles));

    const ptl_cl_launch finish = {.kernel = device->add_slices,
                                  .arguments = arguments,
                                  .argument_bytes = sizeof *arguments,
                                  .buffers = {device->workspace.handle, product->c.memory->handle},
                                  .buffer_count = 2,
                                  .groups =
                                      ptl_ceil_div(arguments->slice_stride / 4, device->base_items),
                                  .items = device->base_items};
    return ptl_cl_enqueue(call, &finish);
}

static portile_status run(ptl_cl_call *call, const ptl_product *product)
{
    ptl_cl_device *device = call->device;
    ptl_cl_product arguments = describe_product(product);
    ptl_cl_plan plan;
    const ptl_cl_variant *variant = NULL;
    PTL_TRY(choose_kernel(device, product, &arguments, &plan, &variant));
    const ptl_cl_unit *unit = plan.recipe.unit;
    const ptl_tile *tile = &plan.recipe.tile;
    arguments.flush_steps =
        (product->c.dtype == PORTILE_F32 ? unit->f32_flush_k : LONGEST_RUNNING_SUM) / tile->k;

    ptl_cl_launch launch = {.kernel = variant->kernel,
                            .argument_bytes = sizeof arguments,
                            .buffers = {product->a.memory->handle, product->b.memory->handle,
                                        product->c.memory->handle, NULL},
                            .buffer_count = 4,
                            .items = ptl_cl_tile_items(unit, tile)};
    int64_t tiles = 0;
    if (ptl_cl_pattern_of(product))
        PTL_TRY(schedule_sparse(device, product, &plan, &arguments, &launch.buffers[3], &tiles));
    else
        tiles = schedule_dense(product, &plan, &arguments);

    if (arguments.slices == 1) {
        ptl_note_kernel(unit->name, variant->name);
        return launch_tiles(call, tile, &launch, &arguments, tiles);
    }
    char name[sizeof variant->name + 24];
    (void)snprintf(name, sizeof name, "%s split-k %d", variant->name, arguments.slices);
    ptl_note_kernel(unit->name, name);
    return launch_slices(call, product, tile, &launch, &arguments, tiles);
}

portile_status ptl_cl_run_product(void *state, const ptl_product *problem,
                                  const portile_cl_events *events)
{
    /* Tiles are stored along rows, so those should be contiguous. */
    ptl_product product = *problem;
    if (product.a.kind != PTL_PAIRS &&
        !is_inner_major(product.c.row_stride, product.m, product.c.col_stride, product.n))
        ptl_product_transpose(&product);
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, &product));
}
