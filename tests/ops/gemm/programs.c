/* Every tile appears in every form that it can take. AMD's and Intel's units appear in both their
 * types, which makes all their usual kernels; for the rest, types, orders and stores rotate. */
#include "tests/ops/programs.h"

#include "cl/gemm/plan.h"
#include "cl/gemm/scaling.h"
#include "cl/gemm/vector.h"

static bool has_every_form(const ptl_cl_gemm_unit *unit)
{
    return unit->loads_patches && !unit->splits_operands;
}

/* False if the unit doesn't run that form. */
static bool complete_config(ptl_cl_gemm_config *config, int turn)
{
    const ptl_cl_gemm_unit *unit = config->unit;
    if (unit == &ptl_cl_gemm_units[PTL_CL_MMA_NARROW]) {
        config->dtype = PORTILE_BF16;
        config->copy_width = 8;
        config->key_rows = 32;
        ptl_cl_choose_parts(config, false);
        return config->mode == PTL_CL_PAIRS;
    }
    const bool has_16_bits_only = unit->copies_by_width || unit->is_pipelined;
    const bool is_pairs = config->mode == PTL_CL_PAIRS;
    if (ptl_cl_packs_panels(unit, &config->tile) && config->mode != PTL_CL_DENSE)
        return false;
    if (ptl_cl_is_for_dense(unit, &config->tile) && config->mode != PTL_CL_DENSE)
        return false;
    if ((unit->needs_sm_90a || unit->packs_pairs) && is_pairs != unit->packs_pairs)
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
    if (unit->splits_operands)
        ptl_cl_choose_parts(config, turn % 4 == 3 && config->dtype == PORTILE_F32);
    if (unit->is_pipelined) {
        config->cuts_tiles = turn % 4 < 2 && config->mode != PTL_CL_SPARSE_C;
        config->flushes = turn % 5 == 4 && !config->cuts_tiles && config->tile.m != 192;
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
    const ptl_cl_gemm orders = {.a.inner_major = config->a_k_major,
                                .b.inner_major = config->b_k_major};
    ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS];
    ptl_cl_gemm_specs(&target->hardware, config, &orders, specs);
    const char *const units[] = {tile->unit, config->unit->packs_pairs ? "packing" : "fma",
                                 tile->unit};
    const char *const forms[] = {config->carries ? "-carrying" : "",
                                 config->unit->packs_pairs ? "" : "-marked", "-others"};
    for (int i = 0; i < PTL_CL_GEMM_PROGRAMS && specs[i].root && (i == 0 || !config->carries);
         i++) {
        char name[96];
        (void)snprintf(name, sizeof name, "%s_%dx%dx%d_stages%d_%s%s_%s%s", units[i], tile->m,
                       tile->n, tile->k, tile->stages, modes[config->mode], forms[i],
                       config->is_fused ? "fused_" : "", portile_dtype_name(config->dtype));
        target->add(target, specs[i], name);
    }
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
    if (has_every_form(unit) || complete_config(&config, 4))
        add_gemm(target, &config);
}

/* A bias and an activation change only a kernel's end. Hopper's tiles rotate through its forms. */
static void add_fused_form(const op_target *target, const ptl_cl_gemm_unit *unit,
                           const ptl_tile *tile, int turn)
{
    ptl_cl_gemm_config config = {
        .unit = unit, .tile = *tile, .dtype = PORTILE_F16, .is_fused = true};
    if (!has_every_form(unit) && !complete_config(&config, turn))
        return;
    config.activation = (PORTILE_ACTIVATION_GELU + turn * 2) % (PORTILE_ACTIVATION_SILU + 1);
    config.loads_old = config.stores_boxes && turn % 3 == 0;
    add_gemm(target, &config);
}

static void add_forms(const op_target *target, ptl_cl_gemm_config config, int *turn)
{
    if (has_every_form(config.unit)) {
        for (config.dtype = PORTILE_F16;
             config.mode != PTL_CL_PAIRS && config.dtype <= PORTILE_BF16; config.dtype++)
            add_gemm(target, &config);
        return;
    }
    if (!complete_config(&config, *turn))
        return;
    add_gemm(target, &config);
    ++*turn;
    /* The rotation leaves pairs in one type only, and each has its own parts. */
    for (int more = 1; config.unit->splits_operands && !config.unit->copies_by_width &&
                       config.mode == PTL_CL_PAIRS && more < 3;
         more++) {
        config.dtype = PORTILE_F32 + (config.dtype - PORTILE_F32 + 1) % 3;
        ptl_cl_choose_parts(&config, false);
        add_gemm(target, &config);
    }
}

static void add_unit(const op_target *target, int index, int64_t local_bytes)
{
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    ptl_cl_device device = {.hardware = target->hardware};
    device.unit_local_bytes[unit->device_unit] = local_bytes;
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(&device, index, tiles);
    if (count > 0 && !unit->is_pipelined)
        add_rare_form(target, unit, tiles);
    int turn = 0;
    for (const ptl_tile *tile = tiles; tile < tiles + count; tile++) {
        for (int mode = PTL_CL_DENSE; mode <= PTL_CL_PAIRS; mode++)
            add_forms(target, (ptl_cl_gemm_config){.unit = unit, .tile = *tile, .mode = mode},
                      &turn);
        if (tile == tiles || (unit->is_pipelined && (tile - tiles) % 2 == 0))
            add_fused_form(target, unit, tile, (int)(tile - tiles));
    }
}

static void add_vectors(const op_target *target)
{
    for (int form = 0; form < 8; form++) {
        const ptl_cl_vector_config config = {PORTILE_F32 + (form + 1) % 3, form % 2,
                                             form % 4 < 2 ? 1 : PTL_CL_MOST_VECTORS,
                                             PTL_CL_VECTOR_ITEMS, form >= 4};
        char name[64];
        (void)snprintf(name, sizeof name, "vector_%d_%s_%s%s", config.vectors,
                       config.b_k_major ? "k-major" : "n-major", config.is_fused ? "fused_" : "",
                       portile_dtype_name(config.dtype));
        target->add(target, ptl_cl_vector_spec(&target->hardware, &config), name);
    }
}

void gemm_programs(const op_target *target)
{
    target->add(target, ptl_cl_split_k_spec(false), "base_split_k");
    target->add(target, ptl_cl_split_k_spec(true), "base_split_k_fused");
    target->add(target, ptl_cl_scaling_spec(1), "base_scaling_1");
    target->add(target, ptl_cl_scaling_spec(2), "base_scaling_2");
    add_vectors(target);
    /* For a driver that holds to what it reports. The chip's own tiles replace any namesakes. */
    if (target->has_mma)
        add_unit(target, PTL_CL_MMA, target->hardware.local_bytes);
    for (int unit = 0; unit < PTL_CL_GEMM_UNITS; unit++)
        add_unit(target, unit,
                 ptl_cl_unit_local_bytes(&target->hardware, ptl_cl_gemm_units[unit].device_unit));
}
