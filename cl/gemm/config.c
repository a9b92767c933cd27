#include "config.h"

#include "arguments.h"
#include "cl/runtime/nvidia.h"
#include "cl/sources.h"

const ptl_cl_spec ptl_cl_split_k_spec = {
    .root = &ptl_cl_gemm_split_k_root, .kernels = {"add_slices"}, .items = 1};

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

static void define_for_gpus(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                            ptl_cl_spec *spec)
{
    const ptl_cl_gemm_unit *unit = config->unit;
    const ptl_tile *tile = &config->tile;
    ptl_cl_define(spec, "A_K_MAJOR", config->a_k_major);
    ptl_cl_define(spec, "B_K_MAJOR", config->b_k_major);
    ptl_cl_define(spec, "STAGES", tile->stages);
    ptl_cl_define(spec, "ITEMS", spec->items);
    ptl_cl_define(spec, "STAGE_BYTES", unit->stage_bytes(tile));
    /* A swizzle repeats every 1024 bytes. */
    ptl_cl_define(spec, "LOCAL_ALIGNMENT", unit->needs_sm_90a ? 1024 : 128);
    if (unit->copies_by_width)
        ptl_cl_define(spec, "COPY_WIDTH", config->copy_width);
    if (unit->splits_operands)
        ptl_cl_define(spec, "SPLITS", config->splits);
    if (unit->needs_sm_90a) {
        ptl_cl_define(spec, "ON_TRIAL", config->is_on_trial);
        ptl_cl_define(spec, "MMA_N",
                      config->block && config->mode == PTL_CL_SPARSE_B
                          ? (int)ptl_min(config->block, tile->warp_n)
                          : tile->warp_n);
    }
    if (unit->is_pipelined) {
        ptl_cl_define(spec, "BLOCK", config->block);
        ptl_cl_define(spec, "C_TRANSPOSED", config->c_transposed);
        ptl_cl_define(spec, "STORES_BOXES", config->stores_boxes);
        ptl_cl_define(spec, "FLUSHES", config->flushes);
        ptl_cl_define(spec, "PRODUCERS", count_producers(config));
        ptl_cl_define(spec, "STAGED_SQUARES", ptl_cl_staged_squares(tile));
    } else {
        ptl_cl_define(spec, "GATHERS_PAIRS", config->gathers_pairs);
        ptl_cl_define(spec, "CARRIES", config->carries);
    }
    if (unit->root == &ptl_cl_gemm_unit_matrix_root)
        ptl_cl_define(spec, "INSTRUCTION", ptl_cl_instruction_of(hardware));
}

ptl_cl_spec ptl_cl_gemm_spec(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config)
{
    const ptl_cl_gemm_unit *unit = config->unit;
    const ptl_tile *tile = &config->tile;
    ptl_cl_spec spec = {.root = &ptl_cl_gemm_cpu_loop_root,
                        .kernels = {"gemm"},
                        .items = ptl_cl_gemm_items(config)};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !config->has_wide_ordinals);
    ptl_cl_define(&spec, "DTYPE", config->dtype);
    ptl_cl_define(&spec, "MODE", config->mode);
    ptl_cl_define(&spec, "GROUPS_COLUMNS", config->groups_columns);
    ptl_cl_define(&spec, "TILE_M", tile->m);
    ptl_cl_define(&spec, "TILE_N", tile->n);
    ptl_cl_define(&spec, "TILE_K", tile->k);
    ptl_cl_define(&spec, "WARP_M", tile->warp_m);
    ptl_cl_define(&spec, "WARP_N", tile->warp_n);
    if (ptl_cl_is_cpu_tile(tile))
        return spec;
    spec.root = unit->root;
    if (unit->is_pipelined || ptl_cl_packs_panels(unit, tile))
        spec.kernels[1] = "prepare";
    if (hardware->nvidia_capability)
        spec.nvidia_registers = ptl_cl_nvidia_register_cap(spec.items, tile->occupancy);
    spec.wants_intel_registers =
        tile->warp_m * tile->warp_n / unit->lanes >= 32 || config->gathers_pairs;
    spec.needs_sm_90a = unit->needs_sm_90a;
    define_for_gpus(hardware, config, &spec);
    return spec;
}
