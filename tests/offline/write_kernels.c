/* write_kernels TARGET writes the kernels that the library would compile on that chip into the
 * current folder, as NAME.cl, whose first line is a comment with the build options. Every tile
 * appears in every form that it can take. AMD's and Intel's units appear in both their types, which
 * makes all their kernels; for the rest, types, orders and stores rotate. */
#include "cl/elementwise/elementwise.h"
#include "cl/gemm/plan.h"
#include "cl/runtime/program.h"
#include "cl/softmax/config.h"
#include "cl/taylor/taylor.h"
#include "cl/tile/self_test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPU .info.kind = PORTILE_DEVICE_GPU, .local_bytes = 64 << 10, .max_items = 1024
#define NVIDIA_GPU(capability)                                                   \
    .info.kind = PORTILE_DEVICE_GPU, .local_bytes = 48 << 10, .max_items = 1024, \
    .nvidia_capability = (capability), .nvidia_driver = 580
#define INTEL_GPU GPU, .intel_buffer_bytes = INT64_C(4) << 30

static const struct {
    const char *name;
    ptl_cl_hardware hardware;
} targets[] = {
    {"sm_61", {NVIDIA_GPU(61)}},
    {"sm_70", {NVIDIA_GPU(70)}},
    {"sm_75", {NVIDIA_GPU(75)}},
    {"sm_80", {NVIDIA_GPU(80)}},
    {"sm_86", {NVIDIA_GPU(86)}},
    {"sm_87", {NVIDIA_GPU(87)}},
    {"sm_89", {NVIDIA_GPU(89)}},
    {"sm_90", {NVIDIA_GPU(90)}},
    {"sm_100", {NVIDIA_GPU(100)}},
    {"sm_120", {NVIDIA_GPU(120)}},
    {"gfx1100", {GPU, .instruction = PTL_CL_WMMA_GFX11}},
    {"gfx1200", {GPU, .instruction = PTL_CL_WMMA_GFX12}},
    {"gfx90a", {GPU, .instruction = PTL_CL_MFMA_GFX90A}},
    {"gfx942", {GPU, .instruction = PTL_CL_MFMA_GFX942}},
    {"gfx950", {GPU, .instruction = PTL_CL_MFMA_GFX942}},
    {"dg2", {INTEL_GPU, .instruction = PTL_CL_DPAS_8}},
    {"pvc", {INTEL_GPU, .instruction = PTL_CL_DPAS_16}},
};

static void write_file(const ptl_cl_hardware *hardware, ptl_cl_spec spec, const char *name)
{
    char options[PTL_CL_OPTIONS_SIZE];
    ptl_cl_write_options(hardware, &spec, options);
    FILE *file = fopen(name, "w");
    if (!file || !ptl_cl_write_source(spec.root, options, file)) {
        perror(name);
        exit(EXIT_FAILURE);
    }
}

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

static void write_gemm(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config)
{
    static const char *const modes[] = {[PTL_CL_DENSE] = "dense",
                                        [PTL_CL_SPARSE_A] = "dsd",
                                        [PTL_CL_SPARSE_B] = "dds",
                                        [PTL_CL_SPARSE_C] = "sdd",
                                        [PTL_CL_PAIRS] = "pairs"};
    const ptl_tile *tile = &config->tile;
    char name[96];
    (void)snprintf(name, sizeof name, "%s_%dx%dx%d_stages%d_%s_%s.cl", tile->unit, tile->m, tile->n,
                   tile->k, tile->stages, modes[config->mode], portile_dtype_name(config->dtype));
    write_file(hardware, ptl_cl_gemm_spec(hardware, config), name);
}

static void write_unit(const ptl_cl_hardware *hardware, int index, int64_t local_bytes)
{
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    ptl_cl_device device = {.hardware = *hardware};
    device.unit_local_bytes[index] = local_bytes;
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(&device, index, tiles);
    int turn = 0;
    for (const ptl_tile *tile = tiles; tile < tiles + count; tile++) {
        for (int mode = PTL_CL_DENSE; mode <= PTL_CL_PAIRS; mode++) {
            ptl_cl_gemm_config config = {.unit = unit, .tile = *tile, .mode = mode};
            if (unit->loads_patches) {
                for (config.dtype = PORTILE_F16;
                     mode != PTL_CL_PAIRS && config.dtype <= PORTILE_BF16; config.dtype++)
                    write_gemm(hardware, &config);
            } else if (complete_config(&config, turn)) {
                write_gemm(hardware, &config);
                turn++;
            }
        }
    }
}

static bool has_mma(const ptl_cl_hardware *hardware)
{
    return ptl_cl_unit_local_bytes(hardware, PTL_CL_MMA) > 0;
}

static void write_softmax_with(const ptl_cl_hardware *hardware, const ptl_cl_softmax_traits *traits)
{
    char name[64];
    (void)snprintf(name, sizeof name, "softmax_%s_%s_%d.cl",
                   traits->is_backward ? "backward" : "forward", traits->block ? "sparse" : "dense",
                   (int)traits->longest_row);
    const ptl_cl_limits limits = {hardware->max_items, has_mma(hardware), false};
    ptl_cl_softmax_traits usual = *traits;
    usual.has_moderate_scale = true;
    ptl_cl_softmax_config config;
    write_file(hardware, ptl_cl_softmax_spec(hardware, &limits, usual, &config), name);
}

/* Each direction and form of row, with types, lengths, alignment and relative logits in turn. */
static void write_softmax(const ptl_cl_hardware *hardware)
{
    static const int lengths[] = {1024, 64, 65536};
    for (int turn = 0; turn < 12; turn++) {
        const portile_dtype dtype = PORTILE_F32 + (turn + turn / 3 + 1) % 3;
        const ptl_cl_softmax_traits traits = {.is_backward = turn / 6,
                                              .block = turn / 3 % 2 ? 8 << turn % 5 : 0,
                                              .is_packed = turn != 7 && turn != 4,
                                              .is_aligned = turn % 3 != 2 && turn != 7 && turn != 4,
                                              .longest_row = lengths[turn % 3],
                                              .a = dtype,
                                              .gradient = dtype,
                                              .out = dtype,
                                              .relative =
                                                  turn == 4 || turn == 5 || turn == 10 ? dtype : 0};
        write_softmax_with(hardware, &traits);
    }
}

/* A length for each staged kernel, and for each size of kernel with a fringe. */
static void write_contiguous_softmax(const ptl_cl_hardware *hardware)
{
    static const int lengths[2][10] = {{3, 4, 7, 15, 49, 128, 1023, 16001, 50257},
                                       {7, 49, 128, 1023, 16001, 50257}};
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        for (int turn = 0; lengths[is_backward][turn]; turn++) {
            const int length = lengths[is_backward][turn];
            const portile_dtype dtype = PORTILE_F32 + (turn + 1) % 3;
            write_softmax_with(hardware, &(ptl_cl_softmax_traits){.is_backward = is_backward,
                                                                  .is_packed = true,
                                                                  .is_aligned = length % 4 == 0,
                                                                  .is_in_step = true,
                                                                  .is_contiguous = true,
                                                                  .longest_row = length,
                                                                  .a = dtype,
                                                                  .gradient = dtype,
                                                                  .out = dtype});
        }
    }
}

static void write_relative_sums(const ptl_cl_hardware *hardware)
{
    for (int turn = 0; turn < 4; turn++) {
        const ptl_cl_relative_traits traits = {turn / 2, turn % 2, PORTILE_F32 + turn % 3,
                                               PORTILE_F32 + (turn + 1) % 3};
        char name[64];
        (void)snprintf(name, sizeof name, "softmax_relative_%s_%s.cl",
                       traits.is_sparse ? "sparse" : "dense",
                       traits.shares_rows ? "rows" : "batch");
        write_file(hardware, ptl_cl_relative_spec(&traits), name);
    }
}

static void write_both_sides(const ptl_cl_hardware *hardware, ptl_cl_taylor_traits traits)
{
    for (int for_queries = 0; for_queries < 2; for_queries++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%staylor_%s_%d%s%s.cl", traits.uses_mma ? "mma_" : "",
                       for_queries ? "queries" : "keys", traits.width, traits.uses_mma ? "_" : "",
                       traits.uses_mma ? portile_dtype_name(traits.dtype) : "");
        write_file(hardware,
                   ptl_cl_taylor_spec(hardware, hardware->max_items, &traits, for_queries), name);
    }
}

static void write_taylor(const ptl_cl_hardware *hardware)
{
    for (int width = 16, turn = 0; width <= PTL_TAYLOR_MAX_WIDTH; width *= 2, turn++)
        write_both_sides(hardware, (ptl_cl_taylor_traits){PORTILE_F32 + turn % 3, width, turn != 3,
                                                          turn != 1, false});
    for (portile_dtype dtype = PORTILE_F16; has_mma(hardware) && dtype <= PORTILE_BF16; dtype++)
        write_both_sides(hardware,
                         (ptl_cl_taylor_traits){dtype, 16, true, dtype == PORTILE_F16, true});
}

/* A new program goes here, under a name that starts with no unit's. */
static void write_programs(const ptl_cl_hardware *hardware)
{
    write_file(hardware, ptl_cl_elementwise_spec, "base_elementwise.cl");
    write_file(hardware, ptl_cl_split_k_spec, "base_split_k.cl");
    if (has_mma(hardware) || hardware->instruction) {
        write_file(hardware, ptl_cl_tile_test_spec(hardware, PORTILE_F16), "base_tile_f16.cl");
        write_file(hardware, ptl_cl_tile_test_spec(hardware, PORTILE_BF16), "base_tile_bf16.cl");
    }
    write_softmax(hardware);
    write_contiguous_softmax(hardware);
    write_relative_sums(hardware);
    write_taylor(hardware);
    /* For a driver that holds to what it reports. The chip's own tiles replace any namesakes. */
    if (has_mma(hardware))
        write_unit(hardware, PTL_CL_MMA, hardware->local_bytes);
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        write_unit(hardware, unit, ptl_cl_unit_local_bytes(hardware, unit));
}

int main(int count, char **arguments)
{
    for (size_t i = 0; count == 2 && i < sizeof targets / sizeof *targets; i++) {
        if (strcmp(arguments[1], targets[i].name) == 0) {
            write_programs(&targets[i].hardware);
            return EXIT_SUCCESS;
        }
    }
    (void)fputs("usage: write_kernels TARGET, as sm_90, gfx1100 or dg2\n", stderr);
    return 2;
}
