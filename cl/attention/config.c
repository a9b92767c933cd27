#include "config.h"

#include "arguments.h"
#include "src/core/attention.h"

enum {
    RESIDENT_ITEMS = 256, /* on a compute unit, when each has all the registers that it can */
    SPARE_BYTES = 1024    /* of local memory, which a driver may keep for each work-group */
};

typedef ptl_cl_attention_config config;
typedef ptl_cl_attention_traits traits;

static int marks_bytes(const config *c)
{
    return c->keys * c->cols / 16 * 4;
}

static int hopper_bytes(const config *c)
{
    const int line = (int)ptl_ceil_div(c->width, 64) * 128;
    const int value_line = (int)ptl_ceil_div(c->cols, 64) * 128;
    return c->query_stages * c->rows * line + c->rows * 128 + 2048 +
           c->stages * (c->keys * (line + value_line) + marks_bytes(c));
}

static config hopper_config(const traits *t, int64_t local_bytes)
{
    config c = {.unit = PTL_CL_WGMMA,
                .width = ptl_cl_padded_width(t->width),
                .cols = ptl_cl_padded_width(t->cols),
                .warp_rows = 16,
                .query_stages = 2};
    const int widest = (int)ptl_max(c.width, c.cols);
    /* With few columns, the softmax takes as long as the products, and a third group helps. */
    const bool has_third_group =
        widest <= 96 && !t->block && !t->mask_dtype && t->logits != PTL_CL_CAPPED_LOGITS;
    c.rows = ptl_cl_within_block(t, has_third_group ? 192 : 128, 64);
    const bool needs_shorter_step = has_third_group && widest > 64;
    const int keys = needs_shorter_step ? 96 : 128;
    c.keys = ptl_cl_within_block(t, widest > 128 ? 64 : keys, 64);
    c.holds_queries = !has_third_group && widest <= 128 && !t->mask_dtype;
    c.occupancy = c.rows == 64 ? 2 : 1;
    c.stages = widest <= 64 ? 4 : 2;
    if (hopper_bytes(&c) > local_bytes / c.occupancy - SPARE_BYTES)
        c.query_stages = 1;
    if (hopper_bytes(&c) > local_bytes / c.occupancy - SPARE_BYTES)
        c.occupancy = 1;
    c.items = hopper_bytes(&c) <= local_bytes ? 2 * c.rows + 128 : 0;
    return c;
}

static int matrix_bytes(int instruction, const config *c, const traits *t)
{
    const int queries = PTL_CL_ROW_TILE_BYTES(instruction, c->rows, c->width, true);
    const int step = PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->width, true) +
                     PTL_CL_ROW_TILE_BYTES(instruction, c->keys, c->cols, false);
    const int tiles = c->holds_queries ? (int)ptl_max(queries, step) : queries + step;
    return tiles + marks_bytes(c) + c->rows * 16 + (t->is_paged ? c->keys * 32 : 0) + 256;
}

static void shape_for_nvidia(int64_t local_bytes, const traits *t, config *c)
{
    /* Two fragments of rows halve the loads from local memory, but leave no registers over. */
    const bool is_plain =
        !t->mask_dtype && t->vector_width >= 8 && t->logits != PTL_CL_CAPPED_LOGITS;
    const bool doubles_rows = is_plain && !t->has_few_rows && c->cols <= 128;
    const int many = doubles_rows ? 128 : 64;
    c->rows = ptl_cl_within_block(t, t->has_few_rows ? 16 : many, 16);
    c->warp_rows = doubles_rows && c->rows >= 32 ? 32 : 16;
    c->holds_queries = c->warp_rows == 16 && c->width + c->cols <= 256;
    /* In decoding, longer steps keep more bytes in flight, so two work-groups fill a compute unit.
     */
    const bool has_room = local_bytes >= 160 << 10 && c->holds_queries && !t->is_paged && !t->block;
    c->keys = ptl_cl_within_block(t, t->has_few_rows && has_room ? 128 : 64, 16);
    c->occupancy = c->keys == 128 && c->width + c->cols > 128 ? 2 : 0;
    if (doubles_rows && c->width + c->cols <= 128 && !t->is_paged && !t->block)
        c->keys = 128;
}

/* A lane has 256 registers at most, and on Intel it holds a whole row. Wider results come in parts,
 * each of which makes the scores again. */
static void shape_for_amd_or_intel(int instruction, const traits *t, config *c)
{
    const bool is_intel = c->unit == PTL_CL_DPAS, is_cdna = c->unit == PTL_CL_MFMA;
    if (c->cols > (is_intel ? 64 : 128))
        c->cols = is_intel ? 64 : c->cols / 2;
    /* Even in decoding there are 32 work-items or more, to share the copies. */
    const int few = is_cdna ? 16 : 32, many = is_cdna && c->cols > 64 ? 64 : 128;
    c->rows = ptl_cl_within_block(t, t->has_few_rows ? few : many, 16);
    c->warp_rows = is_cdna && c->rows == 128 ? 32 : 16;
    c->keys = ptl_cl_within_block(t, !is_intel && c->cols <= 64 && c->width <= 64 ? 64 : 32, 16);
    /* That leaves local memory for a second work-group. gfx11's fragments take twice the registers.
     */
    c->holds_queries = !is_intel && c->width <= (instruction == PTL_CL_WMMA_GFX11 ? 64 : 128);
}

static config matrix_config(const ptl_cl_hardware *hardware, int unit, int64_t local_bytes,
                            int max_items, const traits *t)
{
    const int instruction = ptl_cl_instruction_of(hardware), lanes = PTL_CL_LANES(instruction);
    config c = {
        .unit = unit, .width = ptl_cl_padded_width(t->width), .cols = ptl_cl_padded_width(t->cols)};
    if (unit == PTL_CL_MMA)
        shape_for_nvidia(local_bytes, t, &c);
    else
        shape_for_amd_or_intel(instruction, t, &c);
    while (c.keys > 32 && matrix_bytes(instruction, &c, t) > local_bytes)
        c.keys /= 2;
    while (c.rows > c.warp_rows && (c.rows / c.warp_rows * lanes > max_items ||
                                    matrix_bytes(instruction, &c, t) > local_bytes))
        c.rows /= 2;
    const int bytes = matrix_bytes(instruction, &c, t), items = c.rows / c.warp_rows * lanes;
    const int64_t fitting = ptl_cl_shared_bytes(hardware) / (bytes + SPARE_BYTES);
    c.items = bytes <= local_bytes ? items : 0;
    if (!c.occupancy)
        c.occupancy = (int)ptl_max(ptl_min(fitting, RESIDENT_ITEMS / items), 1);
    return c;
}

static int fma_bytes(const config *c, int row_items, const traits *t)
{
    const int left = c->rows + PTL_CL_SLAB_PADDING;
    const int right = (int)ptl_max(c->keys, c->cols) + PTL_CL_SLAB_PADDING;
    return 4 * (2 * PTL_CL_SLAB_TERMS * (left + right) + row_items * left) + 16 * c->rows +
           (t->is_paged ? 32 * c->keys : 0) + 256;
}

static config fma_config(const ptl_cl_hardware *hardware, int max_items, const traits *t)
{
    const bool has_registers =
        hardware->nvidia_capability >= 80 && t->vector_width >= 4 && !t->mask_dtype;
    const int rows = has_registers ? 128 : 64;
    config c = {.unit = PTL_CL_FMA,
                .rows = ptl_cl_within_block(t, t->has_few_rows ? 16 : rows, 16),
                .keys = ptl_cl_within_block(t, max_items < 32 ? 32 : 64, 32),
                .cols = t->cols > 64 && hardware->local_bytes >= 32768 ? 128 : 64};
    if (c.keys == 32 && !hardware->nvidia_capability)
        c.cols = 64;
    c.warp_rows = c.rows == 128 ? 8 : 4;
    const int row_items = c.keys / (c.warp_rows == 8 && c.cols == 64 ? 8 : 4);
    while (c.rows > 2 * c.warp_rows && (c.rows / c.warp_rows * row_items > max_items ||
                                        fma_bytes(&c, row_items, t) > hardware->local_bytes))
        c.rows /= 2;
    c.items = c.rows / c.warp_rows * row_items;
    c.occupancy = (int)ptl_max(RESIDENT_ITEMS / c.items, 1);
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
config ptl_cl_attention_cpu_config(int64_t local_bytes, int width, int cols,
                                   int (*bytes_of)(const config *))
{
    config c = {.unit = PTL_CL_FMA,
                .rows = 256,
                .keys = 128,
                .cols = ptl_max(width, cols) <= 64 ? 64 : 128,
                .occupancy = 1};
    c.width = width <= 256 ? 256 : PTL_ATTENTION_MAX_WIDTH;
    if (width <= c.cols)
        c.width = c.cols;
    while (c.rows > 16 && bytes_of(&c) > local_bytes) {
        c.rows /= 2;
        c.keys = (int)ptl_min(c.keys, c.rows);
    }
    c.items = bytes_of(&c) <= local_bytes;
    return c;
}

config ptl_cl_attention_config_for(const ptl_cl_hardware *hardware,
                                   const int64_t unit_local_bytes[PTL_CL_UNITS],
                                   const ptl_cl_limits *limits, const traits *t)
{
    if (t->suits_cpu_loop && !limits->wants_plainest) {
        const config c =
            ptl_cl_attention_cpu_config(hardware->local_bytes, t->width, t->cols, cpu_bytes);
        if (c.items > 0)
            return c;
    }
    const bool suits_matrix_units = t->dtype != PORTILE_F32 && !limits->wants_plainest &&
                                    ptl_max(t->width, t->cols) <= PTL_CL_WIDEST_ON_MATRIX_UNITS;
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
