#include "config.h"

#include "cl/sources.h"

enum {
    USUAL_ITEMS = 256,
    NVIDIA_LONG_ITEMS = 512,
    SHORT_ROW = 128,
    FRINGE_ITEMS = 8, /* the least team with an item for each entry of a fringe */
    STAGING_ITEMS = 128,
    STAGING_BYTES = 16 << 10,
    SCRATCH_BYTES = 1 << 10, /* at most, in local memory beside those */
    CPU_ITEM_ELEMENTS = 64,
    CPU_LANES = 16,
};

/* In both tables the first row that suits is taken. They were fitted on an H100. */

static const struct staged_sizes {
    bool is_backward, is_aligned;
    int longest_row, elements, nvidia_registers;
} staged_sizes[] = {
    {false, true, 4, 4, 64},          {false, true, SHORT_ROW, 16, 64},
    {false, false, 4, 4, 64},         {false, false, 8, 8, 64},
    {false, false, 16, 16, 64},       {false, false, SHORT_ROW, 32, 80},
    {true, true, SHORT_ROW, 16, 80},  {true, false, 8, 4, 64},
    {true, false, SHORT_ROW, 16, 80},
};

/* Several groups on a compute unit hide each other's waits, until their rows outgrow the cache. */
static const struct long_sizes {
    int64_t longest_row;
    bool is_backward;
    int items, elements, registers;
} nvidia_long_sizes[] = {
    {32768, false, 256, 32, 80},
    {INT64_MAX, false, 512, 64, 128},
    {16384, true, 256, 32, 128},
    {INT64_MAX, true, 512, 32, 128},
};

static bool is_plain(const ptl_cl_softmax_traits *traits)
{
    return traits->is_packed && !traits->relative;
}

static ptl_cl_softmax_config staged_config(const ptl_cl_softmax_traits *traits)
{
    const struct staged_sizes *sizes = staged_sizes;
    while (sizes->is_backward != traits->is_backward || sizes->is_aligned != traits->is_aligned ||
           sizes->longest_row < traits->longest_row)
        sizes++;
    /* The result replaces `a` if their sizes agree. */
    const int a_bytes = ptl_dtype_size(traits->a);
    const int out_bytes = ptl_dtype_size(traits->out);
    const int entry_bytes = a_bytes + (traits->is_backward ? ptl_dtype_size(traits->gradient) : 0) +
                            (out_bytes == a_bytes ? 0 : out_bytes);
    return (ptl_cl_softmax_config){.teams = {STAGING_ITEMS, sizes->elements, 1},
                                   .staged_entries =
                                       STAGING_BYTES / entry_bytes & -PTL_CL_STAGED_MULTIPLE,
                                   .nvidia_registers = sizes->nvidia_registers};
}

static ptl_cl_softmax_config nvidia_long_config(const ptl_cl_softmax_traits *traits,
                                                bool has_fringes)
{
    const struct long_sizes *sizes = nvidia_long_sizes;
    while (sizes->is_backward != traits->is_backward || sizes->longest_row < traits->longest_row)
        sizes++;
    return (ptl_cl_softmax_config){.teams = {sizes->items, sizes->elements, 32},
                                   .has_long_rows = true,
                                   .has_fringes = has_fringes,
                                   .is_streamed = true,
                                   .nvidia_registers = sizes->registers};
}

static ptl_cl_softmax_config direct_config(const ptl_cl_hardware *hardware,
                                           const ptl_cl_limits *limits,
                                           const ptl_cl_softmax_traits *traits)
{
    const int64_t length = traits->longest_row;
    const bool is_short = length <= SHORT_ROW;
    /* As many as fit the registers, unless most of them would be empty. */
    int elements = is_plain(traits) && !traits->is_backward && !is_short ? 32 : 16;
    if (!traits->is_packed)
        elements = 8;
    /* Without shuffles a team's sums are dear, and most rows of a layout are shorter than its
     * longest, so there smaller teams pay. */
    const bool halves_teams = hardware->nvidia_capability == 90 && !limits->allows_ptx &&
                              elements == 32 && traits->block && traits->a != PORTILE_F32 &&
                              length > 8 * elements && length <= USUAL_ITEMS * elements;
    elements <<= halves_teams;
    const int registers = halves_teams ? 96 : 64;
    int items = USUAL_ITEMS;
    /* Smaller groups hand their registers on sooner. */
    if (hardware->nvidia_capability && length <= items / 2 * elements)
        items /= 2;
    /* Without shuffles, the teams of a group also wait for each other's loads at its barriers. */
    while (hardware->nvidia_capability && !limits->allows_ptx && items > 32 &&
           length <= items / 2 * elements)
        items /= 2;
    while (items > limits->max_items)
        items /= 2;
    const bool has_long_rows = length > items * elements;
    const bool has_fringes = is_plain(traits) && traits->is_in_step && !traits->is_aligned &&
                             !is_short && items >= FRINGE_ITEMS;
    if (hardware->nvidia_capability && limits->max_items >= NVIDIA_LONG_ITEMS && has_long_rows &&
        is_plain(traits) && !traits->block)
        return nvidia_long_config(traits, has_fringes);
    const int cell = (traits->is_aligned || has_fringes ? 8 : 16) >> is_short;
    return (ptl_cl_softmax_config){.teams = {items, elements, (int)ptl_min(cell, items)},
                                   .has_long_rows = has_long_rows,
                                   .has_fringes = has_fringes,
                                   .nvidia_registers =
                                       is_plain(traits) && !has_long_rows ? registers : 128};
}

/* The tables fill Hopper's registers to the last, and would spill on NVIDIA's other chips. */
static void spare_registers(int capability, const ptl_cl_softmax_traits *traits,
                            ptl_cl_softmax_config *config)
{
    if (config->is_streamed && config->teams.group_items > USUAL_ITEMS) {
        if (capability < 80 || (!traits->is_aligned && !config->has_fringes))
            config->teams.item_elements /= 2;
    } else if (config->is_streamed || config->staged_entries ||
               (capability < 80 && config->has_fringes)) {
        config->nvidia_registers = config->nvidia_registers > 64 ? 128 : 80;
    }
}

static ptl_cl_softmax_config choose_config(const ptl_cl_hardware *hardware,
                                           const ptl_cl_limits *limits,
                                           const ptl_cl_softmax_traits *traits)
{
    const bool can_stage = is_plain(traits) && traits->is_contiguous &&
                           limits->max_items >= STAGING_ITEMS &&
                           hardware->local_bytes >= STAGING_BYTES + SCRATCH_BYTES;
    ptl_cl_softmax_config config = can_stage && traits->longest_row <= SHORT_ROW
                                       ? staged_config(traits)
                                       : direct_config(hardware, limits, traits);
    if (hardware->nvidia_capability && hardware->nvidia_capability != 90)
        spare_registers(hardware->nvidia_capability, traits, &config);
    return config;
}

static void define_problem(const ptl_cl_softmax_traits *traits, ptl_cl_spec *spec)
{
    ptl_cl_define(spec, "BACKWARD", traits->is_backward);
    ptl_cl_define(spec, "SPARSE", traits->block > 0);
    ptl_cl_define(spec, "A_TYPE", traits->a);
    ptl_cl_define(spec, "GRADIENT_TYPE", traits->gradient);
    ptl_cl_define(spec, "OUT_TYPE", traits->out);
    ptl_cl_define(spec, "RELATIVE_TYPE", traits->relative);
}

/* One work-item does the work of a whole group, so its teams only decide how many rows that is. */
static ptl_cl_spec cpu_loop_spec(const ptl_cl_softmax_traits *traits, ptl_cl_softmax_config *config)
{
    *config = (ptl_cl_softmax_config){.teams = {USUAL_ITEMS, CPU_ITEM_ELEMENTS, 1}};
    ptl_cl_spec spec = {.root = &ptl_cl_softmax_cpu_loop_root, .kernels = {"softmax"}, .items = 1};
    ptl_cl_define(&spec, "GROUP_ITEMS", USUAL_ITEMS);
    ptl_cl_define(&spec, "STEP", traits->block ? ptl_min(traits->block, CPU_LANES) : CPU_LANES);
    define_problem(traits, &spec);
    return spec;
}

ptl_cl_spec ptl_cl_softmax_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                                ptl_cl_softmax_traits traits, ptl_cl_softmax_config *config)
{
    if (traits.suits_cpu_loop && !limits->wants_plainest)
        return cpu_loop_spec(&traits, config);
    if (limits->wants_plainest)
        traits.is_packed = traits.is_aligned = false;
    *config = choose_config(hardware, limits, &traits);
    ptl_cl_spec spec = {.root = config->staged_entries ? &ptl_cl_softmax_staged_root
                                                       : &ptl_cl_softmax_direct_root,
                        .kernels = {"softmax"},
                        .items = config->teams.group_items,
                        .nvidia_registers = config->nvidia_registers,
                        .wants_intel_registers = true};
    /* exp2 is then one instruction on a GPU, and not four. The PTX asks for that one itself. */
    spec.allows_flushing = traits.has_moderate_scale && !traits.is_backward &&
                           !limits->allows_ptx && hardware->info.kind == PORTILE_DEVICE_GPU;
    /* A constant block saves a GPU registers. Elsewhere it would only cost more compiling. */
    const bool fixes_block = traits.block && hardware->info.kind != PORTILE_DEVICE_CPU;
    ptl_cl_define(&spec, "USES_PTX", limits->allows_ptx);
    ptl_cl_define(&spec, "GROUP_ITEMS", spec.items);
    ptl_cl_define(&spec, "ELEMENTS", config->teams.item_elements);
    ptl_cl_define(&spec, "CELL", config->teams.least_items);
    ptl_cl_define(&spec, "STAGED", config->staged_entries);
    ptl_cl_define(&spec, "LONG_ROWS", config->has_long_rows);
    ptl_cl_define(&spec, "FRINGED", config->has_fringes);
    ptl_cl_define(&spec, "STREAMED", config->is_streamed);
    ptl_cl_define(&spec, "WIDTH", traits.is_aligned || config->has_fringes ? 4 : 1);
    ptl_cl_define(&spec, "PACKED", traits.is_packed);
    ptl_cl_define(&spec, "BLOCK_SHIFT", fixes_block ? __builtin_ctz((unsigned)traits.block) : 0);
    define_problem(&traits, &spec);
    return spec;
}

ptl_cl_spec ptl_cl_relative_spec(const ptl_cl_relative_traits *traits)
{
    ptl_cl_spec spec = {.root = &ptl_cl_softmax_relative_root,
                        .kernels = {"find_means", "sum_diagonals"},
                        .items = 1,
                        .nvidia_registers = 128,
                        .wants_intel_registers = true};
    ptl_cl_define(&spec, "WIDTH", 1);
    ptl_cl_define(&spec, "SPARSE", traits->is_sparse);
    ptl_cl_define(&spec, "SHARES_ROWS", traits->shares_rows);
    ptl_cl_define(&spec, "A_TYPE", traits->a);
    ptl_cl_define(&spec, "GRADIENT_TYPE", traits->gradient);
    return spec;
}
