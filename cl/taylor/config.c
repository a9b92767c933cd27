#include "config.h"

#include "arguments.h"
#include "cl/sources.h"
#include "src/core/taylor.h"
#include "src/core/taylor_range.h"

typedef ptl_cl_taylor_config config;
typedef ptl_cl_taylor_traits traits;

enum {
    ROWS = 128,
    FEATURES = 160,        /* all of width 16 */
    PADDED_FEATURES = 192, /* the same for groups of 64 */
    STRIP = PTL_CL_STRIP_COLS,
    LEAST_STEP = 16,
    LONG_STEP = 64
};

int ptl_cl_taylor_unit(const int64_t unit_local_bytes[PTL_CL_UNITS], const ptl_cl_limits *limits)
{
    if (limits->allows_ptx)
        return unit_local_bytes[PTL_CL_WGMMA] && limits->max_items >= 128 ? PTL_CL_WGMMA
                                                                          : PTL_CL_MMA;
    for (int unit = PTL_CL_WMMA; unit < PTL_CL_UNITS && !limits->wants_plainest; unit++) {
        if (unit_local_bytes[unit])
            return unit;
    }
    return PTL_CL_FMA;
}

static bool is_sum(int role)
{
    return role == PTL_CL_SUM || role == PTL_CL_SUM_QUERIES;
}

/* See row_values.cl. */
static bool has_values(int role)
{
    return role == PTL_CL_WEIGH || role == PTL_CL_FACTOR_GRADIENTS;
}

/* bf16 inputs and a 16-bit result take the fewest parts. */
static bool is_light(const config *c)
{
    return c->parts == 2 && c->input_parts == 1;
}

static int rows_in_a_fragment(const config *c)
{
    if (c->is_one_item)
        return 1;
    return c->instruction ? 16 : 8;
}

static int lanes_of(const config *c)
{
    if (c->is_one_item)
        return 1;
    return c->instruction ? PTL_CL_LANES(c->instruction) : 32;
}

int ptl_cl_taylor_group_rows(const config *c)
{
    return c->items / lanes_of(c) * c->row_fragments * rows_in_a_fragment(c);
}

static int tile_bytes(const config *c, int outers, int depth, int parts)
{
    return PTL_CL_FLOAT_TILE_BYTES(c->instruction, outers, depth, parts);
}

/* The kernels' arrays, with a little to spare. */
static int local_bytes_of(const config *c, const traits *t)
{
    const int role = t->role;
    const int rows = ptl_cl_taylor_group_rows(c), step = c->step;
    const int padding = c->unit == PTL_CL_WGMMA ? 2048 : 128;
    const int trades = c->instruction || c->is_one_item ? 16 : 80 * rows;
    if (is_sum(role))
        return trades +
               c->stages * (tile_bytes(c, STRIP, step, c->input_parts) +
                            4 * (c->width + 2) * (step + 9) + padding) +
               32 * step + c->width + 256;
    const int state = has_values(role) ? tile_bytes(c, c->state_step, STRIP, c->parts)
                                       : tile_bytes(c, STRIP, c->state_step, c->parts);
    const int terms =
        tile_bytes(c, step, (int)ptl_min(c->width, 64), c->input_parts) +
        (role == PTL_CL_WEIGH ? 0 : tile_bytes(c, c->tile_cols, step, c->input_parts)) +
        (has_values(role) ? tile_bytes(c, step, STRIP, c->input_parts) : 0);
    const int stages = c->stages * ((int)ptl_max(state, t->is_pairs_only ? 0 : terms) + padding);
    return (int)ptl_max(stages, 4 * rows * (c->slab_cols + 8)) + rows * (4 * c->width + 30) +
           4 * c->width + 32 * step + 16 * c->state_step + trades + 768;
}

/* One work-item has the whole tile. A CPU is slow to compile, so one program serves all widths. */
static void shape_for_cpu(const traits *t, config *c)
{
    c->is_one_item = true;
    c->items = c->stages = 1;
    /* Each tile of features stages the tokens anew. */
    c->row_fragments = is_sum(t->role) && t->suits_cpu_loop ? FEATURES : 64;
    c->width = PTL_TAYLOR_MAX_WIDTH;
    c->slab_cols = c->tile_cols = has_values(t->role) ? 16 : STRIP;
}

/* A warp takes several fragments where a lane has few accumulators of each. */
static void shape_for_mma_or_mfma(const traits *t, config *c, int *rows)
{
    const bool is_hopper = c->unit == PTL_CL_WGMMA;
    c->row_fragments = 2;
    c->holds_factors = c->width * c->input_parts <= 64 && !t->is_pairs_only &&
                       !(c->input_parts == 3 && has_values(t->role));
    if (is_sum(t->role)) {
        c->keeps_bf16 = c->instruction == PTL_CL_MMA_SYNC && is_light(c) && t->role == PTL_CL_SUM;
        /* For width 32, a third group on a compute unit gains more than a third fragment. */
        if (c->width != 32)
            c->row_fragments = is_hopper && c->keeps_bf16 && c->width > 32 ? 4 : 3;
        *rows = 64 * c->row_fragments;
    }
    /* That makes room for a third group on a compute unit. */
    const int widest = t->role == PTL_CL_FACTOR_GRADIENTS ? 16 : 64;
    if (is_light(c) && c->row_fragments == 2 && !c->makes_d_q &&
        c->width <= (is_hopper ? widest : widest / 2))
        c->nvidia_registers = 168;
}

/* Where wgmma gains by another shape than mma's. */
static void adjust_for_wgmma(const traits *t, config *c, int *rows)
{
    if (!is_light(c) || c->width > 64)
        return;
    /* A long step halves the barriers of a sum, and gives one group all of a row's gradient. */
    if (is_sum(t->role) && c->row_fragments < 4)
        c->step = LONG_STEP;
    if (c->width < 64)
        return;
    if (t->role == PTL_CL_FACTOR_GRADIENTS)
        c->state_step = LONG_STEP;
    /* Twice the warps share the staging of wide queries, or their two tiles of sums. */
    if (t->role == PTL_CL_SUM_QUERIES)
        *rows *= 2;
    if (c->makes_d_q) {
        c->row_fragments = 1;
        c->step = LONG_STEP;
    }
}

/* A group has at most eight waves, and three parts leave no registers for a second fragment. */
static void shape_sum_for_wmma(config *c, int *rows)
{
    c->row_fragments = c->parts == 2 ? 2 : 1;
    *rows = PADDED_FEATURES / 2 * c->row_fragments;
}

/* AMD's and Intel's compilers spill with four fragments. */
static void shape_for_fma(const ptl_cl_hardware *hardware, int role, config *c, int *rows)
{
    if (hardware->info.kind == PORTILE_DEVICE_GPU && !hardware->nvidia_capability) {
        c->row_fragments = is_sum(role) ? 3 : 2;
    } else if (is_sum(role)) {
        c->row_fragments = 5;
        *rows = FEATURES;
    } else {
        c->row_fragments = 4;
    }
    /* Hopper then has room for a third group on a compute unit. The causal form would spill. */
    if (role == PTL_CL_ANSWER && c->width == 16 && !c->has_runs &&
        hardware->nvidia_capability == 90)
        c->nvidia_registers = 168;
}

static void shape_for_gpu(const ptl_cl_hardware *hardware, const traits *t, config *c)
{
    const bool is_factor_gradients = t->role == PTL_CL_FACTOR_GRADIENTS;
    int rows = is_sum(t->role) ? PADDED_FEATURES : ROWS;
    c->nvidia_registers = 255;
    if (c->instruction == PTL_CL_MMA_SYNC || c->unit == PTL_CL_MFMA)
        shape_for_mma_or_mfma(t, c, &rows);
    else if (c->unit == PTL_CL_FMA)
        shape_for_fma(hardware, t->role, c, &rows);
    else if (c->unit == PTL_CL_WMMA && is_sum(t->role))
        shape_sum_for_wmma(c, &rows);
    if (c->unit == PTL_CL_WGMMA)
        adjust_for_wgmma(t, c, &rows);
    /* gfx11 holds each operand twice, so many parts fill its registers. */
    const bool has_many_parts =
        has_values(t->role) ? c->input_parts > 1 : c->parts == 3 && !is_sum(t->role);
    if (c->unit == PTL_CL_DPAS || (c->instruction == PTL_CL_WMMA_GFX11 && has_many_parts) ||
        (c->unit == PTL_CL_WMMA && t->role == PTL_CL_WEIGH))
        c->step = c->state_step = LEAST_STEP;
    c->tile_cols = has_values(t->role) ? 16 : STRIP;
    if (is_factor_gradients)
        c->tile_cols = (int)ptl_min(c->width, c->state_step);
    c->slab_cols =
        (int)ptl_min(c->tile_cols, c->unit == PTL_CL_WGMMA && c->width <= 32 ? STRIP : 32);
    c->items = rows / rows_in_a_fragment(c) / c->row_fragments * lanes_of(c);
}

/* By the step that costs least. False if there is none. */
static bool shrink(config *c, int role, bool has_too_many_items)
{
    const int lanes = c->unit == PTL_CL_WGMMA ? 128 : lanes_of(c);
    const bool has_many_rows = !is_sum(role) && ptl_cl_taylor_group_rows(c) > 64;
    if (has_too_many_items || (has_many_rows && c->width > 32 && c->items > lanes))
        c->items = c->items > lanes ? 1 << (31 - __builtin_clz((unsigned)c->items - 1)) : 0;
    else if (c->stages > 1)
        c->stages = 1;
    else if (c->slab_cols > 16)
        c->slab_cols = 16;
    else if (c->state_step > c->step)
        c->state_step = c->step;
    else if (c->step > LEAST_STEP)
        c->step = c->state_step = c->step / 2;
    else if (c->row_fragments > (c->items == 1 ? 8 : 1))
        c->row_fragments /= 2;
    else
        c->items = c->items > lanes ? c->items / 2 : 0;
    if (role == PTL_CL_FACTOR_GRADIENTS)
        c->tile_cols = (int)ptl_min(c->tile_cols, c->state_step);
    return c->items > 0;
}

static config shape(const ptl_cl_hardware *hardware, int unit, int max_items, const traits *t,
                    bool makes_d_q)
{
    static const int parts_of[] = {[PORTILE_F32] = 3, [PORTILE_F16] = 2, [PORTILE_BF16] = 1};
    config c = {.unit = unit,
                .width = 16,
                .row_fragments = 1,
                .step = 32,
                .state_step = 32,
                .stages = 2,
                .parts = 1,
                .input_parts = 1,
                .makes_d_q = makes_d_q};
    while (c.width < t->width)
        c.width *= 2;
    if (unit != PTL_CL_FMA) {
        c.instruction = ptl_cl_instruction_of(hardware);
        c.input_parts = parts_of[t->dtype];
        c.parts = t->dtype == PORTILE_F32 || t->has_f32_result ? 3 : 2;
    }
    /* With two parts the scan splits each state for all its rows, which saves more. A CPU device
     * compiles too slowly to have a second program for the form without runs. */
    c.has_runs = c.parts != 2 && !t->is_pairs_only &&
                 (t->is_causal || hardware->info.kind == PORTILE_DEVICE_CPU);
    if (unit == PTL_CL_FMA && (t->suits_cpu_loop || max_items < 32))
        shape_for_cpu(t, &c);
    else
        shape_for_gpu(hardware, t, &c);
    const int64_t local_bytes = ptl_cl_unit_local_bytes(hardware, unit);
    while ((c.items > max_items || local_bytes_of(&c, t) > local_bytes) &&
           shrink(&c, t->role, c.items > max_items))
        ;
    c.depth = c.items == 1 || unit == PTL_CL_WGMMA ? (int)ptl_min(c.step / 16, 2) : 1;
    return c;
}

/* A group must have all of a query's factors, and registers for a second tile of sums. */
static bool can_make_d_q(const config *c)
{
    if (c->items == 0 || c->tile_cols < c->width)
        return false;
    if (c->unit == PTL_CL_WGMMA)
        return c->width == 16 || is_light(c);
    return c->width == 16 &&
           (c->unit == PTL_CL_MMA ? c->input_parts < 3
                                  : c->unit == PTL_CL_MFMA || c->unit == PTL_CL_FMA);
}

config ptl_cl_taylor_config_for(const ptl_cl_hardware *hardware, int unit, int max_items,
                                const traits *t)
{
    if (t->role == PTL_CL_WEIGH) {
        traits of_gradients = *t;
        of_gradients.role = PTL_CL_FACTOR_GRADIENTS;
        const config both = shape(hardware, unit, max_items, &of_gradients, true);
        if (can_make_d_q(&both))
            return both;
    }
    return shape(hardware, unit, max_items, t, false);
}

ptl_cl_spec ptl_cl_taylor_spec(const config *c, const traits *t)
{
    const bool sums = is_sum(t->role);
    ptl_cl_spec spec = {.root = &ptl_cl_taylor_answer_root,
                        .kernels = {"answer"},
                        .items = c->items,
                        .nvidia_registers = c->nvidia_registers,
                        .wants_intel_registers = true,
                        .needs_sm_90a = c->unit == PTL_CL_WGMMA};
    if (sums) {
        spec.root = &ptl_cl_taylor_sum_root;
        spec.kernels[0] = "sum";
    } else if (c->makes_d_q) {
        spec.root = &ptl_cl_taylor_query_gradients_root;
        spec.kernels[0] = "query_gradients";
    } else if (t->role == PTL_CL_WEIGH) {
        spec.root = &ptl_cl_taylor_weigh_root;
        spec.kernels[0] = "weigh";
    } else if (t->role == PTL_CL_FACTOR_GRADIENTS) {
        spec.root = &ptl_cl_taylor_factor_gradients_root;
        spec.kernels[0] = "factor_gradients";
    }
    if (c->instruction)
        ptl_cl_define(&spec, "INSTRUCTION", c->instruction);
    ptl_cl_define(&spec, "DTYPE", t->dtype);
    ptl_cl_define(&spec, "ALIGNED", t->is_aligned && c->items > 1);
    ptl_cl_define(&spec, "NARROW_ORDINALS", !t->has_many_groups);
    ptl_cl_define(&spec, "ITEMS", c->items);
    ptl_cl_define(&spec, "WIDTH", c->width);
    ptl_cl_define(&spec, "ROW_FRAGMENTS", c->row_fragments);
    ptl_cl_define(&spec, "STEP", c->step);
    ptl_cl_define(&spec, "DEPTH", c->depth);
    ptl_cl_define(&spec, "ON_WGMMA", c->unit == PTL_CL_WGMMA);
    ptl_cl_define(&spec, "STAGES", c->stages);
    ptl_cl_define(&spec, "HAS_RUNS", c->has_runs);
    ptl_cl_define(&spec, "PARTS", c->parts);
    ptl_cl_define(&spec, "INPUT_PARTS", c->input_parts);
    if (sums) {
        ptl_cl_define(&spec, "KEEPS_BF16", c->keeps_bf16);
        /* The products of f16 values are never tiny. */
        ptl_cl_define(&spec, "MENDS_STATE",
                      t->writes_state && c->instruction && t->dtype != PORTILE_F16);
        return spec;
    }
    ptl_cl_define(&spec, "ROLE", t->role);
    ptl_cl_define(&spec, "MAKES_D_Q", c->makes_d_q);
    ptl_cl_define(&spec, "PAIRS_ONLY", t->is_pairs_only);
    ptl_cl_define(&spec, "STATE_STEP", c->state_step);
    ptl_cl_define(&spec, "TILE_COLS", c->tile_cols);
    ptl_cl_define(&spec, "SLAB_COLS", c->slab_cols);
    ptl_cl_define(&spec, "HOLDS_FACTORS", c->holds_factors);
    return spec;
}

const ptl_cl_spec ptl_cl_taylor_states_spec = {
    .root = &ptl_cl_taylor_states_root, .kernels = {"scan", "decode"}, .items = 1};

/* A longer one has more direct terms, and a shorter one more states to store. Those weigh less
 * beside products of f32, and where runs spare the scan. */
int ptl_cl_taylor_causal_segment(int parts, int width)
{
    int tokens = 256;
    while (tokens < 16 * width && tokens < 1024)
        tokens *= 2;
    return parts != 2 && width <= 64 ? tokens / 2 : tokens;
}

/* AMD's and Intel's matrix units may flush a product. */
int ptl_cl_taylor_trusted_gain(const ptl_cl_hardware *hardware)
{
    return ptl_taylor_trusted_gain(hardware->keeps_subnormals && !hardware->instruction);
}
