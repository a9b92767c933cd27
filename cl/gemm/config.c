#include "config.h"

#include "cl/runtime/arguments.h"
#include "cl/runtime/nvidia.h"
#include "cl/sources.h"

#include <stdio.h>
#include <string.h>

bool ptl_cl_same_recipe(const ptl_cl_gemm_config *x, const ptl_cl_gemm_config *y)
{
    return x->unit == y->unit && x->dtype == y->dtype && x->mode == y->mode &&
           x->a_k_major == y->a_k_major && x->b_k_major == y->b_k_major &&
           x->copy_width == y->copy_width && x->splits == y->splits && x->block == y->block &&
           x->c_transposed == y->c_transposed && x->stores_boxes == y->stores_boxes &&
           x->is_on_trial == y->is_on_trial && x->flushes == y->flushes &&
           x->gathers_pairs == y->gathers_pairs && x->has_wide_ordinals == y->has_wide_ordinals &&
           x->tile.m == y->tile.m && x->tile.n == y->tile.n && x->tile.k == y->tile.k &&
           x->tile.warp_m == y->tile.warp_m && x->tile.warp_n == y->tile.warp_n &&
           x->tile.stages == y->tile.stages && x->tile.occupancy == y->tile.occupancy;
}

/* One warp can't look up and start a sparse operand's many small copies fast enough. */
static int count_producers(const ptl_cl_gemm_config *config)
{
    if (!config->unit->is_pipelined)
        return 0;
    return config->mode == PTL_CL_SPARSE_B ? (int)ptl_min(config->tile.stages, 4) : 1;
}

int ptl_cl_gemm_items(const ptl_cl_gemm_config *config)
{
    return ptl_cl_tile_items(config->unit, &config->tile) + 32 * count_producers(config);
}

static void add_file(ptl_cl_source *source, const char *text)
{
    source->files[source->count++] = text;
}

static void add_flag(ptl_cl_source *source, const char *flag)
{
    const size_t used = strlen(source->options);
    (void)snprintf(source->options + used, sizeof source->options - used, " %s", flag);
}

static void add_option(ptl_cl_source *source, const char *name, int value)
{
    const size_t used = strlen(source->options);
    (void)snprintf(source->options + used, sizeof source->options - used, " %s=%d", name, value);
}

static int dpas_lanes(const ptl_cl_hardware *hardware)
{
    if (hardware->instruction == PTL_CL_DPAS_8)
        return 8;
    return hardware->instruction == PTL_CL_DPAS_16 ? 16 : 0;
}

/* Intel's GPUs with dpas can give twice the registers to half as many threads. */
static void ask_for_more_registers(const ptl_cl_hardware *hardware, ptl_cl_source *source)
{
    if (dpas_lanes(hardware))
        add_flag(source, "-cl-intel-256-GRF-per-thread");
}

static void begin(const ptl_cl_hardware *hardware, ptl_cl_source *source)
{
    /* Some compilers print their warnings, and the library must stay silent. */
    *source = (ptl_cl_source){.options = "-cl-std=CL1.2 -w"};
    add_option(source, "-DON_CPU", ptl_cl_wants_cpu_kernels(hardware));
    if (hardware->is_llvmpipe)
        add_option(source, "-DON_LLVMPIPE", true);
    add_file(source, ptl_cl_runtime_arguments_source);
    add_file(source, ptl_cl_tile_elements_source);
    add_file(source, ptl_cl_gemm_epilogue_source);
    add_file(source, ptl_cl_gemm_schedule_source);
    if (hardware->info.kind == PORTILE_DEVICE_GPU && !hardware->nvidia_capability)
        add_flag(source, "-DSPARES_REGISTERS");
    /* Without this, Intel's compiler may keep offsets in 32 bits. */
    if (hardware->intel_buffer_bytes > 0)
        add_flag(source, "-cl-intel-greater-than-4GB-buffer-required");
    if (dpas_lanes(hardware))
        add_option(source, "-DINTEL_SUB_GROUP", dpas_lanes(hardware));
}

void ptl_cl_write_base_source(const ptl_cl_hardware *hardware, ptl_cl_source *source)
{
    begin(hardware, source);
    add_option(source, "-DWIDE_ORDINALS", true);
    add_file(source, ptl_cl_gemm_split_k_source);
    add_file(source, ptl_cl_elementwise_elementwise_source);
}

void ptl_cl_write_routine_source(const ptl_cl_hardware *hardware,
                                 const ptl_cl_routine_recipe *config, ptl_cl_source *source)
{
    const ptl_cl_routine_kind *kind = config->kind;
    begin(hardware, source);
    add_file(source, ptl_cl_runtime_attention_source);
    add_file(source, ptl_cl_tile_batch_source);
    if (ptl_cl_ptx_capability(hardware))
        add_file(source, ptl_cl_tile_ptx_source);
    for (int i = 0; i < PTL_CL_ROUTINE_FILES && kind->files[i]; i++)
        add_file(source, kind->files[i]);
    add_option(source, "-DWIDE_ORDINALS", true);
    add_option(source, "-DON_NVIDIA", ptl_cl_ptx_capability(hardware));
    for (int i = 0; i < PTL_CL_ROUTINE_MACROS && kind->macros[i]; i++)
        add_option(source, kind->macros[i], config->values[i]);
    if (hardware->nvidia_capability)
        add_option(source, "-cl-nv-maxrregcount", config->nvidia_registers);
    ask_for_more_registers(hardware, source);
}

/* Each quarter of a compute unit has 512 registers a lane for its warps, granted in eights. */
static int nvidia_register_cap(int items, int occupancy)
{
    const int64_t warps = ptl_ceil_div(ptl_ceil_div(items, 32) * occupancy, 4);
    return (int)ptl_min(512 / warps & ~7, 255);
}

static void add_gpu_options(const ptl_cl_gemm_config *config, int items, ptl_cl_source *source)
{
    const ptl_cl_unit *unit = config->unit;
    const ptl_tile *tile = &config->tile;
    if (!unit->loads_patches) {
        add_option(source, "-DA_K_MAJOR", config->a_k_major);
        add_option(source, "-DB_K_MAJOR", config->b_k_major);
    }
    add_option(source, "-DSTAGES", tile->stages);
    add_option(source, "-DITEMS", items);
    add_option(source, "-DSTAGE_BYTES", unit->stage_bytes(tile));
    /* A swizzle repeats every 1024 bytes. */
    add_option(source, "-DLOCAL_ALIGNMENT", unit->needs_sm_90a ? 1024 : 128);
    if (unit->copies_by_width)
        add_option(source, "-DCOPY_WIDTH", config->copy_width);
    if (unit->splits_operands)
        add_option(source, "-DSPLITS", config->splits);
    if (unit->needs_sm_90a) {
        add_option(source, "-DON_TRIAL", config->is_on_trial);
        add_option(source, "-DMMA_N",
                   config->block && config->mode == PTL_CL_SPARSE_B
                       ? (int)ptl_min(config->block, tile->warp_n)
                       : tile->warp_n);
    }
    if (unit->is_pipelined) {
        add_option(source, "-DBLOCK", config->block);
        add_option(source, "-DC_TRANSPOSED", config->c_transposed);
        add_option(source, "-DSTORES_BOXES", config->stores_boxes);
        add_option(source, "-DFLUSHES", config->flushes);
        add_option(source, "-DPRODUCERS", count_producers(config));
        add_option(source, "-DSTAGED_SQUARES", ptl_cl_staged_squares(tile));
    } else if (unit->loads_patches) {
        add_option(source, "-DLANES", unit->lanes);
    } else {
        add_option(source, "-DUNIT_CHUNK", unit->chunk);
        add_option(source, "-DGATHERS_PAIRS", config->gathers_pairs);
    }
}

static void add_vendor_options(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                               int items, ptl_cl_source *source)
{
    const ptl_tile *tile = &config->tile;
    if (hardware->nvidia_capability)
        add_option(source, "-cl-nv-maxrregcount", nvidia_register_cap(items, tile->occupancy));
    /* The host says which, as ROCm's compiler may not define the chip's own macro. */
    if (config->unit->loads_patches)
        add_option(source, "-DINSTRUCTION", hardware->instruction);
    if (tile->warp_m * tile->warp_n / config->unit->lanes >= 32 || config->gathers_pairs)
        ask_for_more_registers(hardware, source);
}

/* A kernel is its store, schedule, operand, unit and main loop, in that order. */
void ptl_cl_write_source(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                         ptl_cl_source *source)
{
    const ptl_cl_unit *unit = config->unit;
    const ptl_tile *tile = &config->tile;
    begin(hardware, source);
    if (config->mode == PTL_CL_DENSE || config->mode == PTL_CL_PAIRS) {
        add_file(source, ptl_cl_gemm_schedule_dense_source);
    } else {
        add_file(source, ptl_cl_gemm_jobs_source);
        add_file(source, ptl_cl_gemm_schedule_sparse_source);
    }
    add_file(source, ptl_cl_gemm_operand_source);
    add_option(source, "-DWIDE_ORDINALS", config->has_wide_ordinals);
    add_option(source, "-DDTYPE", config->dtype);
    add_option(source, "-DMODE", config->mode);
    add_option(source, "-DTILE_M", tile->m);
    add_option(source, "-DTILE_N", tile->n);
    add_option(source, "-DTILE_K", tile->k);
    add_option(source, "-DWARP_M", tile->warp_m);
    add_option(source, "-DWARP_N", tile->warp_n);
    if (ptl_cl_is_cpu_tile(tile)) {
        add_file(source, ptl_cl_gemm_cpu_loop_source);
        return;
    }
    for (const char *const *text = unit->sources; *text; text++)
        add_file(source, *text);
    const int items = ptl_cl_gemm_items(config);
    add_gpu_options(config, items, source);
    add_vendor_options(hardware, config, items, source);
    source->needs_sm_90a = unit->needs_sm_90a;
}
