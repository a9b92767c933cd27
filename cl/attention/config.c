#include "config.h"

#include "arguments.h"
#include "cl/runtime/nvidia.h"
#include "cl/sources.h"
#include "src/core/attention.h"

#include <stdlib.h>

enum { WIDEST_ON_MATRIX_UNITS = 256, SMALL_CHANGE_BYTES = 1024 };

typedef ptl_cl_attention_config config;
typedef ptl_cl_attention_traits traits;

/* Widths share programs. Each of these ends in the same strip of 64 as those that it stands for. */
static int padded(int width)
{
    static const int widths[] = {32, 64, 80, 96, 128, 192, WIDEST_ON_MATRIX_UNITS};
    const int *found = widths;
    while (*found < width)
        found++;
    return *found;
}

/* A tile lies within one block row, and a step within one block. */
static int within_block(const traits *t, int size, int least)
{
    return t->block ? (int)ptl_max(ptl_min(size, t->block), least) : size;
}

static int marks_bytes(const config *c)
{
    return c->keys * c->cols / 16 * 4;
}

static int hopper_bytes(const config *c)
{
    const int line = (int)ptl_ceil_div(c->width, 64) * 128;
    const int value_line = (int)ptl_ceil_div(c->cols, 64) * 128;
    return c->query_stages * c->rows * line + c->rows * 128 + SMALL_CHANGE_BYTES * 2 +
           c->stages * (c->keys * (line + value_line) + marks_bytes(c));
}

static void tune(config *c, const char *name)
{
    const char *text = getenv(name);
    int *const fields[] = {&c->rows,   &c->keys,         &c->warp_rows,    &c->occupancy,
                           &c->stages, &c->query_stages, &c->holds_queries};
    for (int i = 0; text && *text && i < 7; i++) {
        char *end;
        const int v = (int)strtol(text, &end, 10);
        if (v)
            *fields[i] = v < 0 ? 0 : v;
        text = *end ? end + 1 : end;
    }
}

static config hopper_config(const traits *t, int64_t local_bytes)
{
    config c = {.unit = PTL_CL_WGMMA,
                .width = padded(t->width),
                .cols = padded(t->cols),
                .warp_rows = 16,
                .query_stages = 2};
    const int widest = (int)ptl_max(c.width, c.cols);
    /* With few columns, the softmax takes as long as the products, and a third group helps. */
    const bool has_third_group =
        widest <= 96 && !t->block && !t->mask_dtype && t->logits != PTL_CL_CAPPED_LOGITS;
    c.rows = within_block(t, has_third_group ? 192 : 128, 64);
    c.keys = within_block(t, widest > 128 ? 64 : has_third_group && widest > 64 ? 96 : 128, 64);
    c.holds_queries = !has_third_group && widest <= 128 && !t->mask_dtype;
    c.occupancy = c.rows == 64 ? 2 : 1;
    c.stages = widest <= 64 ? 4 : 2;
    tune(&c, "XH");
    if (hopper_bytes(&c) > local_bytes / c.occupancy - SMALL_CHANGE_BYTES)
        c.query_stages = 1;
    if (hopper_bytes(&c) > local_bytes / c.occupancy - SMALL_CHANGE_BYTES)
        c.occupancy = 1;
    c.items = hopper_bytes(&c) <= local_bytes ? 2 * c.rows + 128 : 0;
    return c;
}

static int matrix_bytes(int instruction, const config *c, const traits *t)
{
    return PTL_CL_ROW_TILE_BYTES(instruction, c->rows, c->width, true) +
           PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->width, true) +
           PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->cols, false) + marks_bytes(c) +
           c->rows * 16 + (t->is_paged ? c->keys * 32 : 0) + 256;
}

/* A lane has 256 registers at most, and on Intel holds twice as many accumulators as on others. */
static config matrix_config(const ptl_cl_hardware *hardware, int unit, int64_t local_bytes,
                            int max_items, const traits *t)
{
    const int instruction = ptl_cl_instruction_of(hardware), lanes = PTL_CL_LANES(instruction);
    const bool is_nvidia = unit == PTL_CL_MMA;
    config c = {.unit = unit, .width = padded(t->width), .cols = padded(t->cols), .warp_rows = 16};
    if (!is_nvidia && c.cols > 128)
        c.cols /= 2;
    c.keys = is_nvidia || (unit != PTL_CL_DPAS && c.cols <= 64 && c.width <= 64) ? 64 : 32;
    c.rows = unit == PTL_CL_MFMA || c.cols > 128 ? 64 : 128;
    if (t->has_few_rows)
        c.rows = is_nvidia || unit == PTL_CL_MFMA ? 16 : 32;
    /* Longer steps keep more bytes in flight, so the keys need fewer splits. */
    if (t->has_few_rows && local_bytes >= 160 << 10 && c.width + c.cols <= 256 && !t->is_paged)
        c.keys = 128;
    c.rows = within_block(t, c.rows, 16);
    c.keys = within_block(t, c.keys, 16);
    /* Two fragments of rows halve the loads from local memory, but leave no registers over. */
    const bool is_plain =
        !t->mask_dtype && t->vector_width >= 8 && t->logits != PTL_CL_CAPPED_LOGITS;
    if (is_nvidia && c.rows == 128 && is_plain)
        c.warp_rows = 32;
    else if (is_nvidia)
        c.rows = (int)ptl_min(c.rows, 64);
    tune(&c, "XM");
    while (c.keys > 32 && matrix_bytes(instruction, &c, t) > local_bytes)
        c.keys /= 2;
    while (c.rows > c.warp_rows && (c.rows / c.warp_rows * lanes > max_items ||
                                    matrix_bytes(instruction, &c, t) > local_bytes))
        c.rows /= 2;
    const int bytes = matrix_bytes(instruction, &c, t);
    c.items = lanes <= max_items && bytes <= local_bytes ? c.rows / c.warp_rows * lanes : 0;
    if (!c.occupancy)
        c.occupancy =
            (int)ptl_max(ptl_min(ptl_cl_shared_bytes(hardware) / (bytes + SMALL_CHANGE_BYTES),
                                 256 / (c.rows / c.warp_rows * lanes)),
                         1);
    return c;
}

static int fma_bytes(const config *c, int row_items, const traits *t)
{
    const int left = c->rows + PTL_CL_SLAB_PADDING;
    const int right = (int)ptl_max(c->keys, c->cols) + PTL_CL_SLAB_PADDING;
    return 4 * (2 * PTL_CL_SLAB_TERMS * (left + right) + row_items * left) + 16 * c->rows +
           (t->is_paged ? 32 * c->keys : 32);
}

static config fma_config(const ptl_cl_hardware *hardware, int max_items, const traits *t)
{
    const bool has_registers =
        hardware->nvidia_capability && t->vector_width >= 4 && !t->mask_dtype;
    config c = {.unit = PTL_CL_FMA,
                .rows = within_block(t,
                                     t->has_few_rows ? 16
                                     : has_registers ? 128
                                                     : 64,
                                     16),
                .keys = within_block(t, max_items < 32 ? 32 : 64, 32),
                .cols = t->cols > 64 && hardware->local_bytes >= 32768 ? 128 : 64};
    c.warp_rows = c.rows == 128 ? 8 : 4;
    tune(&c, "XF");
    const int row_items = c.keys / (c.warp_rows == 8 && c.cols == 64 ? 8 : 4);
    while (c.rows > 2 * c.warp_rows && (c.rows / c.warp_rows * row_items > max_items ||
                                        fma_bytes(&c, row_items, t) > hardware->local_bytes))
        c.rows /= 2;
    c.items = c.rows / c.warp_rows * row_items;
    if (!c.occupancy)
        c.occupancy = (int)ptl_max(256 / c.items, 1);
    if (c.items > max_items)
        c.items = 0;
    return c;
}

/* Its arrays, with a little to spare. */
static int cpu_bytes(const config *c)
{
    const int line = c->width + c->cols + 2 * PTL_CL_CPU_LINE_PADDING;
    return 4 * (c->rows * line + c->keys * (line + 40));
}

/* A CPU is slow to compile, so few programs serve all lengths, layouts and widths. */
static config cpu_config(int64_t local_bytes, const traits *t)
{
    config c = {.unit = PTL_CL_FMA,
                .rows = 256,
                .keys = 128,
                .cols = ptl_max(t->width, t->cols) <= 64 ? 64 : 128,
                .occupancy = 1};
    c.width = t->width <= 256 ? 256 : PTL_ATTENTION_MAX_WIDTH;
    if (t->width <= c.cols)
        c.width = c.cols;
    while (c.rows > 16 && cpu_bytes(&c) > local_bytes) {
        c.rows /= 2;
        c.keys = (int)ptl_min(c.keys, c.rows);
    }
    c.items = cpu_bytes(&c) <= local_bytes;
    return c;
}

config ptl_cl_attention_config_for(const ptl_cl_hardware *hardware,
                                   const int64_t unit_local_bytes[PTL_CL_UNITS],
                                   const ptl_cl_limits *limits, const traits *t)
{
    if (t->suits_cpu_loop && !limits->wants_plainest) {
        const config c = cpu_config(hardware->local_bytes, t);
        if (c.items > 0)
            return c;
    }
    const bool suits_matrix_units = t->dtype != PORTILE_F32 && !limits->wants_plainest &&
                                    ptl_max(t->width, t->cols) <= WIDEST_ON_MATRIX_UNITS;
    const bool suits_hopper = limits->allows_ptx && t->suits_tma && t->vector_width >= 8 &&
                              !t->is_paged && !t->has_few_rows && !t->has_many_tasks &&
                              (t->block == 0 || t->block >= 64);
    for (int unit = PTL_CL_UNITS - 1; suits_matrix_units && unit > PTL_CL_FMA; unit--) {
        const int64_t bytes = unit_local_bytes[unit];
        if (!bytes || unit == PTL_CL_WGMMA_TF32 || (unit == PTL_CL_WGMMA && !suits_hopper))
            continue;
        const config c = unit == PTL_CL_WGMMA
                             ? hopper_config(t, bytes)
                             : matrix_config(hardware, unit, bytes, limits->max_items, t);
        if (c.items > 0 && c.items <= limits->max_items)
            return c;
    }
    return fma_config(hardware, limits->max_items, t);
}

/* The producer's warp group gives up the registers that the others gain. */
static void define_for_hopper(const config *c, ptl_cl_spec *spec)
{
    const int consumers = c->rows / 64;
    const int producer = consumers == 3 ? 32 : getenv("XP") ? atoi(getenv("XP")) : 40;
    const int spare = spec->nvidia_registers * (consumers + 1) - producer;
    spec->root = &ptl_cl_attention_hopper_loop_root;
    spec->kernels[1] = "prepare";
    spec->needs_sm_90a = true;
    ptl_cl_define(spec, "STAGES", c->stages);
    ptl_cl_define(spec, "QUERY_STAGES", c->query_stages);
    ptl_cl_define(spec, "HOLDS_QUERIES", c->holds_queries);
    ptl_cl_define(spec, "PRODUCER_REGISTERS", producer);
    ptl_cl_define(spec, "CONSUMER_REGISTERS", (int)ptl_min(spare / consumers & ~7, 248));
    ptl_cl_define(spec, "ON_TRIAL", false);
}

static ptl_cl_spec cpu_spec(const config *c, const traits *t)
{
    ptl_cl_spec spec = {.root = &ptl_cl_attention_cpu_loop_root, .kernels = {"attend"}, .items = 1};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !t->has_many_tasks);
    ptl_cl_define(&spec, "DTYPE", t->dtype);
    ptl_cl_define(&spec, "MASK_DTYPE", t->mask_dtype);
    ptl_cl_define(&spec, "ALIGNED", false);
    ptl_cl_define(&spec, "PAGED", t->is_paged);
    ptl_cl_define(&spec, "ITEMS", 1);
    ptl_cl_define(&spec, "TILE_ROWS", c->rows);
    ptl_cl_define(&spec, "KEYS", c->keys);
    ptl_cl_define(&spec, "TILE_COLS", c->cols);
    ptl_cl_define(&spec, "WIDTH", c->width);
    return spec;
}

ptl_cl_spec ptl_cl_attention_spec(const ptl_cl_hardware *hardware, const config *c, const traits *t)
{
    if (c->items == 1)
        return cpu_spec(c, t);
    const bool is_plain = c->unit == PTL_CL_FMA;
    ptl_cl_spec spec = {.root = is_plain ? &ptl_cl_attention_fma_loop_root
                                         : &ptl_cl_attention_matrix_loop_root,
                        .kernels = {"attend"},
                        .items = c->items,
                        .wants_intel_registers = true};
    if (hardware->nvidia_capability)
        spec.nvidia_registers = ptl_cl_nvidia_register_cap(c->items, c->occupancy);
    if (c->unit == PTL_CL_WGMMA && c->rows == 64 && c->occupancy == 1)
        spec.nvidia_registers = 168;
    ptl_cl_define(&spec, "NARROW_ORDINALS", !t->has_many_tasks);
    ptl_cl_define(&spec, "DTYPE", t->dtype);
    ptl_cl_define(&spec, "OUT_DTYPE", t->out_dtype);
    ptl_cl_define(&spec, "MASK_DTYPE", t->mask_dtype);
    /* Without a matrix unit, scaling first costs next to nothing. */
    ptl_cl_define(&spec, "LOGITS",
                  is_plain && t->logits == PTL_CL_RAW_LOGITS ? PTL_CL_SCALED_LOGITS : t->logits);
    ptl_cl_define(&spec, "ALIGNED", t->vector_width >= (is_plain ? 4 : 8));
    ptl_cl_define(&spec, "PAGED", t->is_paged);
    ptl_cl_define(&spec, "ITEMS", c->items);
    ptl_cl_define(&spec, "TILE_ROWS", c->rows);
    ptl_cl_define(&spec, "KEYS", c->keys);
    ptl_cl_define(&spec, "TILE_COLS", c->cols);
    ptl_cl_define(&spec, is_plain ? "OWN_ROWS" : "WARP_ROWS", c->warp_rows);
    if (!is_plain) {
        ptl_cl_define(&spec, "WIDTH", c->width);
        ptl_cl_define(&spec, "INSTRUCTION", ptl_cl_instruction_of(hardware));
    }
    if (c->unit == PTL_CL_WGMMA)
        define_for_hopper(c, &spec);
    if (getenv("XV"))
        ptl_cl_define(&spec, "XV", atoi(getenv("XV")));
    return spec;
}

ptl_cl_spec ptl_cl_combine_spec(bool has_many_tasks)
{
    ptl_cl_spec spec = {
        .root = &ptl_cl_attention_combine_root, .kernels = {"combine", "order_starts"}, .items = 1};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !has_many_tasks);
    return spec;
}
