/* Every tile appears in every form that it can take. AMD's and Intel's units appear in both their
 * types, which makes all their usual kernels; for the rest, types, orders and stores rotate. */
#include "tests/ops/programs.h"

#include "cl/gemm/plan.h"

/* False if the unit doesn't run that form. */
static bool complete_config(ptl_cl_gemm_config *config, int turn)
{
    const ptl_cl_gemm_unit *unit = config->unit;
    const bool has_16_bits_only = unit->copies_by_width || unit->is_pipelined;
    const bool is_pairs = config->mode == PTL_CL_PAIRS;
    if (ptl_cl_packs_panels(unit, &config->tile) && !is_pairs && config->mode != PTL_CL_DENSE)
        return false;
    if ((is_pairs && has_16_bits_only) || (unit->is_pipelined && config->mode == PTL_CL_SPARSE_A))
        return false;
    config->dtype = is_pairs ? PORTILE_F32 + turn % 3 : PORTILE_F32;
    if (has_16_bits_only)
        config->dtype = PORTILE_F16 + turn / 3 % 2;
    config->has_wide_ordinals = turn % 7 == 6;
    config->a_k_major = !is_pairs && turn % 2 == 0;
    config->b_k_major = turn / 2 % 2;
    if (unit->copies_by_width)
        config->copy_width = turn % 3 ? 8 : 1 << turn / 3 % 3;
    config->splits = unit->splits_operands && turn % 4 != 3;
    config->gathers_pairs = is_pairs && (!unit->splits_operands || config->tile.n < config->tile.m);
    if (unit->is_pipelined) {
        config->flushes = turn % 5 == 4;
        const int largest = (int)ptl_min(config->tile.m, config->tile.n);
        config->block =
            config->mode == PTL_CL_DENSE ? 0 : (int)ptl_min(16 << turn / 3 % 4, largest);
        config->c_transposed = config->mode == PTL_CL_SPARSE_B && turn % 2;
        config->stores_boxes = turn % 5 != 4;
    }
    return true;
}

static void add_gemm(const op_target *target, const ptl_cl_gemm_config *config)
{
    static const char *const modes[] = {[PTL_CL_DENSE] = "dense",
                                        [PTL_CL_SPARSE_A] = "dsd",
                                        [PTL_CL_SPARSE_B] = "dds",
                                        [PTL_CL_SPARSE_C] = "sdd",
                                        [PTL_CL_PAIRS] = "pairs"};
    const ptl_tile *tile = &config->tile;
    char name[96];
    (void)snprintf(name, sizeof name, "%s_%dx%dx%d_stages%d_%s%s_%s", tile->unit, tile->m, tile->n,
                   tile->k, tile->stages, modes[config->mode], config->carries ? "-carrying" : "",
                   portile_dtype_name(config->dtype));
    target->add(target, ptl_cl_gemm_spec(&target->hardware, config), name);
}

/* Carried sums and grouped columns change only a kernel's start and end, so one kernel has both. */
static void add_rare_form(const op_target *target, const ptl_cl_gemm_unit *unit,
                          const ptl_tile *tile)
{
    ptl_cl_gemm_config config = {.unit = unit,
                                 .tile = *tile,
                                 .dtype = PORTILE_F16,
                                 .carries = true,
                                 .groups_columns = !ptl_cl_packs_panels(unit, tile)};
    if (unit->loads_patches || complete_config(&config, 4))
        add_gemm(target, &config);
}

static void add_unit(const op_target *target, int index, int64_t local_bytes)
{
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    ptl_cl_device device = {.hardware = target->hardware};
    device.unit_local_bytes[index] = local_bytes;
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(&device, index, tiles);
    if (count > 0 && !unit->is_pipelined)
        add_rare_form(target, unit, tiles);
    int turn = 0;
    for (const ptl_tile *tile = tiles; tile < tiles + count; tile++) {
        for (int mode = PTL_CL_DENSE; mode <= PTL_CL_PAIRS; mode++) {
            ptl_cl_gemm_config config = {.unit = unit, .tile = *tile, .mode = mode};
            if (unit->loads_patches) {
                for (config.dtype = PORTILE_F16;
                     mode != PTL_CL_PAIRS && config.dtype <= PORTILE_BF16; config.dtype++)
                    add_gemm(target, &config);
            } else if (complete_config(&config, turn)) {
                add_gemm(target, &config);
                turn++;
            }
        }
    }
}

void gemm_programs(const op_target *target)
{
    target->add(target, ptl_cl_split_k_spec, "base_split_k");
    /* For a driver that holds to what it reports. The chip's own tiles replace any namesakes. */
    if (target->has_mma)
        add_unit(target, PTL_CL_MMA, target->hardware.local_bytes);
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        add_unit(target, unit, ptl_cl_unit_local_bytes(&target->hardware, unit));
}
