#include "config.h"

#include "arguments.h"
#include "cl/attention/spec.h"
#include "cl/sources.h"

typedef ptl_cl_attention_config config;
typedef ptl_cl_attention_traits traits;

static config hopper_config(const traits *t, int width, int64_t local_bytes, bool for_keys)
{
    /* A mask's entries and a cap's slopes need registers beside the scores. */
    const bool is_plain = !t->mask_dtype && t->logits != PTL_CL_CAPPED_LOGITS;
    const int keys = for_keys && width > 64 ? 64 : 128;
    config c = {.unit = PTL_CL_WGMMA,
                .rows = 128,
                .keys = is_plain ? keys : keys / 2,
                .cols = width,
                .width = width,
                .warp_rows = 16,
                .occupancy = 1};
    const int line = 2 * (int)ptl_ceil_div(width, 64) * 128;
    c.stages = (int)ptl_min(
        (local_bytes - 1024 - (int64_t)c.rows * line) / ((int64_t)c.keys * (line + 8)), 4);
    c.items = c.stages >= 2 ? 2 * c.rows + 128 : 0;
    return c;
}

static int matrix_bytes(int instruction, const config *c, bool for_keys)
{
    const int along = PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->width, true);
    const int across = PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->cols, false);
    const int stage = 2 * along + (c->unit == PTL_CL_MMA ? 0 : (1 + for_keys) * across);
    return 2 * PTL_CL_ROW_TILE_BYTES(instruction, c->rows, c->width, true) + c->stages * stage +
           16 * c->keys + 128;
}

/* The columns of a task. The keys' side holds two sums for each. */
static int matrix_cols(int instruction, int width, bool for_keys)
{
    int most = 128;
    if (instruction == PTL_CL_MMA_SYNC)
        most = for_keys ? 128 : 256;
    else if (PTL_CL_IS_DPAS(instruction))
        most = for_keys ? 32 : 64;
    else if (PTL_CL_IS_WMMA(instruction) && for_keys)
        most = 64;
    if (width <= most)
        return width;
    /* On NVIDIA a part is whole strips of the step's tile. */
    return width == 192 ? (int)ptl_min(most, 64) : most;
}

static config matrix_config(const ptl_cl_hardware *hardware, int unit, int64_t local_bytes,
                            int max_items, const traits *t, bool for_keys)
{
    const int instruction = ptl_cl_instruction_of(hardware), lanes = PTL_CL_LANES(instruction);
    const bool is_nvidia = unit == PTL_CL_MMA;
    const int width = ptl_cl_padded_width((int)ptl_max(t->width, t->cols));
    const int short_step = unit == PTL_CL_DPAS ? 16 : 32;
    const int keys = is_nvidia && width <= 128 ? 64 : short_step;
    config c = {.unit = unit,
                .rows = ptl_cl_within_block(t, unit == PTL_CL_DPAS ? 128 : 64, 16),
                .keys = ptl_cl_within_block(t, keys, 16),
                .cols = matrix_cols(instruction, width, for_keys),
                .width = width,
                .warp_rows = 16,
                .stages = is_nvidia ? 2 : 1};
    /* Two fragments of rows halve the loads from local memory, where the sums leave room. */
    const int sums = (1 + for_keys) * width;
    const bool is_plain =
        !t->mask_dtype && t->vector_width >= 8 && t->logits != PTL_CL_CAPPED_LOGITS;
    if (is_nvidia && is_plain && sums <= 128 && c.rows == 64) {
        c.rows = ptl_cl_within_block(t, 128, 16);
        c.warp_rows = 32;
        c.keys = sums > 64 ? 32 : 64;
    }
    while (c.keys > 16 && matrix_bytes(instruction, &c, for_keys) > local_bytes)
        c.keys /= 2;
    while (c.rows > c.warp_rows && (c.rows / c.warp_rows * lanes > max_items ||
                                    matrix_bytes(instruction, &c, for_keys) > local_bytes))
        c.rows /= 2;
    c.items = c.rows / c.warp_rows * lanes;
    /* A work-item loads the statistics of one query. */
    c.keys = (int)ptl_min(c.keys, c.items);
    const int bytes = matrix_bytes(instruction, &c, for_keys);
    c.occupancy =
        (int)ptl_max(ptl_min(ptl_cl_shared_bytes(hardware) / (bytes + 1024), 256 / c.items), 1);
    c.items = bytes <= local_bytes ? c.items : 0;
    return c;
}

static config fma_config(const ptl_cl_hardware *hardware, int max_items, const traits *t,
                         bool for_keys)
{
    config c = {.unit = PTL_CL_FMA,
                .rows = ptl_cl_within_block(t, hardware->local_bytes >= 32768 ? 64 : 32, 16),
                .keys = ptl_cl_within_block(t, max_items < 32 ? 32 : 64, 32),
                .cols = 64,
                .warp_rows = 4};
    if (ptl_max(t->width, t->cols) > 64 && c.rows == 64 &&
        (hardware->nvidia_capability || !for_keys))
        c.cols = 128;
    while (c.rows > 8 && c.rows * c.keys / 16 > max_items)
        c.rows /= 2;
    c.items = c.rows * c.keys / 16;
    c.occupancy = (int)ptl_max(256 / c.items, 1);
    c.items = c.items <= max_items ? c.items : 0;
    return c;
}

/* The arrays of cpu_loop.cl, with a little to spare. */
static int cpu_bytes(const config *c)
{
    return 8 * (c->rows * (c->width + c->cols + 1) +
                c->keys * (c->width + PTL_CL_CPU_LINE_PADDING + 32));
}

config ptl_cl_backward_config_for(const ptl_cl_hardware *hardware,
                                  const int64_t unit_local_bytes[PTL_CL_UNITS],
                                  const ptl_cl_limits *limits, const traits *t, bool for_keys)
{
    const int widest = (int)ptl_max(t->width, t->cols);
    if (t->suits_cpu_loop && !limits->wants_plainest) {
        const config c =
            ptl_cl_attention_cpu_config(hardware->local_bytes, widest, widest, cpu_bytes);
        if (c.items > 0)
            return c;
    }
    const bool suits_matrix_units = t->dtype != PORTILE_F32 && !limits->wants_plainest &&
                                    widest <= PTL_CL_WIDEST_ON_MATRIX_UNITS;
    /* TMA can't load a strip that lies wholly outside its matrix. */
    const bool suits_hopper = limits->allows_ptx && t->suits_tma && t->vector_width >= 8 &&
                              !t->has_many_tasks && (t->block == 0 || t->block == 128) &&
                              widest <= 128 && (t->width > 64) == (t->cols > 64);
    for (int unit = PTL_CL_UNITS - 1; suits_matrix_units && unit > PTL_CL_FMA; unit--) {
        const int64_t bytes = unit_local_bytes[unit];
        if (!bytes || unit == PTL_CL_WGMMA_TF32 || (unit == PTL_CL_WGMMA && !suits_hopper))
            continue;
        const config c = unit == PTL_CL_WGMMA
                             ? hopper_config(t, ptl_cl_padded_width(widest), bytes, for_keys)
                             : matrix_config(hardware, unit, bytes, limits->max_items, t, for_keys);
        if (c.items > 0 && c.items <= limits->max_items)
            return c;
    }
    return fma_config(hardware, limits->max_items, t, for_keys);
}

ptl_cl_spec ptl_cl_backward_spec(const ptl_cl_hardware *hardware, const config *c, const traits *t,
                                 bool for_keys)
{
    ptl_cl_spec spec = ptl_cl_attention_spec(hardware, c, t);
    spec.root = &ptl_cl_attention_backward_matrix_loop_root;
    if (c->unit == PTL_CL_WGMMA)
        spec.root = &ptl_cl_attention_backward_hopper_loop_root;
    if (c->unit == PTL_CL_FMA)
        spec.root = &ptl_cl_attention_backward_fma_loop_root;
    if (c->items == 1)
        spec.root = &ptl_cl_attention_backward_cpu_loop_root;
    spec.kernels[0] = "differentiate";
    ptl_cl_define(&spec, "FOR_KEYS", for_keys);
    if (c->unit != PTL_CL_WGMMA)
        ptl_cl_define(&spec, "STAGES", c->stages);
    return spec;
}

ptl_cl_spec ptl_cl_backward_rows_spec(bool has_many_tasks)
{
    ptl_cl_spec spec = {.root = &ptl_cl_attention_backward_rows_root,
                        .kernels = {"find_statistics", "add_splits"},
                        .items = 1};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !has_many_tasks);
    return spec;
}
