#include "config.h"

#include "cl/gemm/pairs/arguments.h"
#include "cl/runtime/nvidia.h"
#include "cl/sources.h"

enum { CROWDED_WARP_TILE = 64 * 192, PRODUCER_REGISTERS = 56 };

ptl_cl_spec ptl_cl_split_k_spec(bool is_fused)
{
    ptl_cl_spec spec = {.root = &ptl_cl_gemm_split_k_root, .kernels = {"add_slices"}, .items = 1};
    ptl_cl_define(&spec, "IS_FUSED", is_fused);
    return spec;
}

void ptl_cl_choose_parts(ptl_cl_gemm_config *config, bool allows_tf32)
{
    /* f16 and TF32 have 11 bits, and bf16 has 8. A pair product has twice its factors' bits. */
    const bool is_in_bf16 = config->unit->loads_patches;
    const int part_bits = is_in_bf16 ? 8 : 11;
    const int most = is_in_bf16 ? 3 : 2;
    int bits = config->dtype == PORTILE_BF16 ? 8 : 11;
    if (config->dtype == PORTILE_F32 && !allows_tf32)
        bits = 24;
    config->b_parts = (int)ptl_min(ptl_ceil_div(bits, part_bits), most);
    config->a_parts = config->dtype == PORTILE_F32
                          ? config->b_parts
                          : (int)ptl_ceil_div(INT64_C(2) * bits, part_bits);
}

int ptl_cl_count_products(const ptl_cl_gemm_config *config)
{
    int count = 0;
    for (int i = 0; i < config->a_parts; i++) {
        for (int j = 0; j < config->b_parts; j++)
            count += PTL_CL_TAKES_PRODUCT(i, j, config->a_parts, config->b_parts);
    }
    return count;
}

ptl_cl_gemm_config ptl_cl_config_for_marked(const ptl_cl_gemm_config *marker,
                                            const ptl_cl_gemm *arguments)
{
    return (ptl_cl_gemm_config){.unit = &ptl_cl_gemm_units[PTL_CL_FMA],
                                .tile = ptl_cl_fma_tile_like(&marker->tile),
                                .dtype = marker->dtype,
                                .mode = marker->mode,
                                .a_k_major = arguments->a.inner_major,
                                .b_k_major = arguments->b.inner_major,
                                .takes_marked = true,
                                .groups_columns = marker->groups_columns,
                                .is_fused = marker->is_fused,
                                .has_wide_ordinals = marker->has_wide_ordinals,
                                .carries = marker->carries};
}

/* One warp can't look up and start a sparse operand's many small copies fast enough. */
static int count_producers(const ptl_cl_gemm_config *config)
{
    if (!config->unit->is_pipelined)
        return 0;
    return config->mode == PTL_CL_SPARSE_B ? (int)ptl_min(config->tile.stages, 4) : 1;
}

/* Short of registers, the assembler takes an activation's values one by one, which is over twice as
 * slow. The producer can give up some of its own, but only as a whole warp group. Two work-groups
 * of that size would start with too few for their instruction, and a lone consumer has enough. */
static bool trades_registers(const ptl_cl_gemm_config *config)
{
    return config->unit->is_pipelined && config->activation > PORTILE_ACTIVATION_RELU &&
           config->tile.occupancy == 1 && config->tile.m > config->tile.warp_m &&
           config->tile.warp_m * config->tile.warp_n >= CROWDED_WARP_TILE;
}

int ptl_cl_gemm_items(const ptl_cl_gemm_config *config)
{
    return ptl_cl_tile_items(config->unit, &config->tile) +
           (trades_registers(config) ? 128 : 32 * count_producers(config));
}

static void define_trade(ptl_cl_spec *spec)
{
    const int consumers = spec->items / 128 - 1;
    const int gain = (spec->nvidia_registers - PRODUCER_REGISTERS) / consumers & ~7;
    ptl_cl_define(spec, "PRODUCER_REGISTERS", PRODUCER_REGISTERS);
    ptl_cl_define(spec, "CONSUMER_REGISTERS", spec->nvidia_registers + gain);
}

static void define_panels(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                          ptl_cl_spec *spec)
{
    ptl_cl_define(spec, "ON_MMA", hardware->nvidia_capability > 0);
    ptl_cl_define(spec, "ON_WGMMA", config->unit->needs_sm_90a);
    ptl_cl_define(spec, "STAYS_IN_BF16",
                  config->unit->needs_sm_90a && config->dtype == PORTILE_BF16);
}

static void define_for_gpus(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                            ptl_cl_spec *spec)
{
    const ptl_cl_gemm_unit *unit = config->unit;
    const ptl_tile *tile = &config->tile;
    ptl_cl_define(spec, "A_K_MAJOR", config->a_k_major);
    ptl_cl_define(spec, "B_K_MAJOR", config->b_k_major);
    ptl_cl_define(spec, "GATE", config->gate);
    ptl_cl_define(spec, "USES_PTX", unit->device_unit == PTL_CL_MMA || unit->needs_sm_90a);
    ptl_cl_define(spec, "STAGES", tile->stages);
    ptl_cl_define(spec, "ITEMS", spec->items);
    ptl_cl_define(spec, "STAGE_BYTES", unit->stage_bytes(tile));
    /* A swizzle repeats every 1024 bytes. */
    ptl_cl_define(spec, "LOCAL_ALIGNMENT", unit->needs_sm_90a ? 1024 : 128);
    if (unit->copies_by_width)
        ptl_cl_define(spec, "COPY_WIDTH", config->copy_width);
    if (config->key_rows)
        ptl_cl_define(spec, "KEY_ROWS", config->key_rows);
    if (unit->splits_operands) {
        ptl_cl_define(spec, "A_PARTS", config->a_parts);
        ptl_cl_define(spec, "B_PARTS", config->b_parts);
    }
    if (unit->packs_pairs)
        define_panels(hardware, config, spec);
    if (unit->needs_sm_90a) {
        ptl_cl_define(spec, "ON_TRIAL", config->is_on_trial);
        ptl_cl_define(spec, "MMA_N",
                      config->block && config->mode == PTL_CL_SPARSE_B
                          ? (int)ptl_min(config->block, tile->warp_n)
                          : tile->warp_n);
    }
    if (unit->is_pipelined) {
        ptl_cl_define(spec, "BLOCK", config->block);
        ptl_cl_define(spec, "ACTIVATION", config->activation);
        ptl_cl_define(spec, "C_TRANSPOSED", config->c_transposed);
        ptl_cl_define(spec, "STORES_BOXES", config->stores_boxes);
        ptl_cl_define(spec, "LOADS_OLD", config->loads_old);
        ptl_cl_define(spec, "CUTS_TILES", config->cuts_tiles);
        ptl_cl_define(spec, "FLUSHES", config->flushes);
        ptl_cl_define(spec, "PRODUCERS", count_producers(config));
        ptl_cl_define(spec, "STAGED_SQUARES", ptl_cl_staged_squares(tile));
        if (trades_registers(config))
            define_trade(spec);
    } else {
        const int marks = config->takes_marked ? PTL_CL_READS_MARKS : 0;
        ptl_cl_define(spec, "MARKS", ptl_cl_marks_tiles(config) ? PTL_CL_WRITES_MARKS : marks);
        ptl_cl_define(spec, "CARRIES", config->carries);
    }
    if (unit->device_unit != PTL_CL_FMA && !unit->needs_sm_90a)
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
    /* Packed pairs have the type of their parts. */
    const int part_dtype = config->takes_marked ? PORTILE_BF16 : PORTILE_F16;
    ptl_cl_define(&spec, "DTYPE", unit->packs_pairs ? part_dtype : (int)config->dtype);
    ptl_cl_define(&spec, "MODE", config->mode);
    ptl_cl_define(&spec, "GROUPS_COLUMNS", config->groups_columns);
    ptl_cl_define(&spec, "IS_FUSED", config->is_fused);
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
        tile->warp_m * tile->warp_n / unit->lanes >= 32 || config->mode == PTL_CL_PAIRS;
    spec.needs_sm_90a = unit->needs_sm_90a;
    define_for_gpus(hardware, config, &spec);
    return spec;
}

static ptl_cl_spec pair_packing_spec(const ptl_cl_hardware *hardware,
                                     const ptl_cl_gemm_config *config)
{
    ptl_cl_spec spec = {.root = &ptl_cl_gemm_pairs_pack_root,
                        .kernels = {"pack"},
                        .items = PTL_CL_PAIR_PACKERS,
                        .nvidia_registers = ptl_cl_nvidia_register_cap(PTL_CL_PAIR_PACKERS, 3),
                        .wants_intel_registers = true};
    ptl_cl_define(&spec, "NARROW_ORDINALS", true);
    ptl_cl_define(&spec, "DTYPE", config->dtype);
    ptl_cl_define(&spec, "MODE", PTL_CL_PAIRS);
    ptl_cl_define(&spec, "GROUPS_COLUMNS", false);
    ptl_cl_define(&spec, "TILE_M", config->tile.m);
    ptl_cl_define(&spec, "TILE_N", config->tile.n);
    ptl_cl_define(&spec, "ITEMS", spec.items);
    ptl_cl_define(&spec, "A_PARTS", config->a_parts);
    ptl_cl_define(&spec, "B_PARTS", config->b_parts);
    define_panels(hardware, config, &spec);
    return spec;
}

void ptl_cl_gemm_specs(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                       const ptl_cl_gemm *arguments, ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS])
{
    specs[0] = ptl_cl_gemm_spec(hardware, config);
    specs[1].root = specs[2].root = NULL;
    if (ptl_cl_follows_with_fma(config)) {
        const ptl_cl_gemm_config plain = ptl_cl_config_for_marked(config, arguments);
        specs[1] = ptl_cl_gemm_spec(hardware, &plain);
    } else if (config->unit->packs_pairs) {
        specs[1] = pair_packing_spec(hardware, config);
        ptl_cl_gemm_config others = *config;
        others.takes_marked = true;
        others.a_parts = others.b_parts = 3;
        if (!config->unit->needs_sm_90a)
            specs[2] = ptl_cl_gemm_spec(hardware, &others);
    }
}
