/* write_kernels TARGET writes the kernels that the library would compile on that chip into the
 * current folder, as NAME.cl, whose first line is a comment with the build options. Every tile
 * appears in every form that it can take. AMD's and Intel's units appear in both their types, which
 * makes all their kernels; for the rest, types, orders and stores rotate. */
#include "cl/gemm/plan.h"
#include "cl/runtime/arguments.h"
#include "cl/softmax/config.h"
#include "cl/taylor/taylor.h"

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

static void write_file(const char *name, const ptl_cl_source *source)
{
    FILE *file = fopen(name, "w");
    bool written = file && fprintf(file, "// %s\n", source->options) > 0;
    for (int i = 0; written && i < source->count; i++)
        written = fputs(source->files[i], file) >= 0;
    if (!file || fclose(file) != 0 || !written) {
        perror(name);
        exit(EXIT_FAILURE);
    }
}

/* False if the unit doesn't run that form. */
static bool complete_recipe(ptl_cl_gemm_config *recipe, int turn)
{
    const ptl_cl_unit *unit = recipe->unit;
    const bool has_16_bits_only = unit->copies_by_width || unit->is_pipelined;
    const bool is_pairs = recipe->mode == PTL_CL_PAIRS;
    if (ptl_cl_packs_panels(unit, &recipe->tile) && !is_pairs && recipe->mode != PTL_CL_DENSE)
        return false;
    if ((is_pairs && has_16_bits_only) || (unit->is_pipelined && recipe->mode == PTL_CL_SPARSE_A))
        return false;
    recipe->dtype = is_pairs ? PORTILE_F32 + turn % 3 : PORTILE_F32;
    if (has_16_bits_only)
        recipe->dtype = PORTILE_F16 + turn / 3 % 2;
    recipe->has_wide_ordinals = turn % 7 == 6;
    recipe->a_k_major = !is_pairs && turn % 2 == 0;
    recipe->b_k_major = turn / 2 % 2;
    if (unit->copies_by_width)
        recipe->copy_width = turn % 3 ? 8 : 1 << turn / 3 % 3;
    recipe->splits = unit->splits_operands && turn % 4 != 3;
    recipe->gathers_pairs = is_pairs && (!unit->splits_operands || recipe->tile.n < recipe->tile.m);
    if (unit->is_pipelined) {
        recipe->flushes = turn % 5 == 4;
        const int largest = (int)ptl_min(recipe->tile.m, recipe->tile.n);
        recipe->block =
            recipe->mode == PTL_CL_DENSE ? 0 : (int)ptl_min(16 << turn / 3 % 4, largest);
        recipe->c_transposed = recipe->mode == PTL_CL_SPARSE_B && turn % 2;
        recipe->stores_boxes = turn % 5 != 4;
    }
    return true;
}

static void write_product(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *recipe)
{
    static const char *const forms[] = {[PTL_CL_DENSE] = "dense",
                                        [PTL_CL_SPARSE_A] = "dsd",
                                        [PTL_CL_SPARSE_B] = "dds",
                                        [PTL_CL_SPARSE_C] = "sdd",
                                        [PTL_CL_PAIRS] = "pairs"};
    const ptl_tile *tile = &recipe->tile;
    ptl_cl_source source;
    ptl_cl_write_source(hardware, recipe, &source);
    char name[96];
    (void)snprintf(name, sizeof name, "%s_%dx%dx%d_stages%d_%s_%s.cl", tile->unit, tile->m, tile->n,
                   tile->k, tile->stages, forms[recipe->mode], portile_dtype_name(recipe->dtype));
    write_file(name, &source);
}

static void write_unit(const ptl_cl_hardware *hardware, int index, int64_t local_bytes)
{
    const ptl_cl_unit *unit = &ptl_cl_units[index];
    ptl_cl_device device = {.hardware = *hardware};
    device.unit_local_bytes[index] = local_bytes;
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(&device, index, tiles);
    int turn = 0;
    for (const ptl_tile *tile = tiles; tile < tiles + count; tile++) {
        for (int form = PTL_CL_DENSE; form <= PTL_CL_PAIRS; form++) {
            ptl_cl_gemm_config recipe = {.unit = unit, .tile = *tile, .mode = form};
            if (unit->loads_patches) {
                for (recipe.dtype = PORTILE_F16;
                     form != PTL_CL_PAIRS && recipe.dtype <= PORTILE_BF16; recipe.dtype++)
                    write_product(hardware, &recipe);
            } else if (complete_recipe(&recipe, turn)) {
                write_product(hardware, &recipe);
                turn++;
            }
        }
    }
}

static void write_routine(const ptl_cl_hardware *hardware, ptl_cl_routine_recipe recipe,
                          const char *name)
{
    ptl_cl_source source;
    ptl_cl_write_routine_source(hardware, &recipe, &source);
    write_file(name, &source);
}

static void write_softmax_form(const ptl_cl_hardware *hardware, const ptl_cl_softmax_traits *form)
{
    char name[64];
    (void)snprintf(name, sizeof name, "softmax_%s_%s_%d.cl",
                   form->is_backward ? "backward" : "forward", form->block ? "sparse" : "dense",
                   (int)form->longest_row);
    const ptl_cl_softmax_config method = ptl_cl_choose_softmax(hardware, form);
    write_routine(hardware, ptl_cl_softmax_recipe(hardware, form, &method), name);
}

/* Each direction and form of row, with types, lengths, alignment and relative logits in turn. */
static void write_softmax(const ptl_cl_hardware *hardware)
{
    static const int lengths[] = {1024, 64, 65536};
    for (int turn = 0; turn < 12; turn++) {
        const portile_dtype dtype = PORTILE_F32 + (turn + turn / 3 + 1) % 3;
        const ptl_cl_softmax_traits form = {.is_backward = turn / 6,
                                            .block = turn / 3 % 2 ? 8 << turn % 5 : 0,
                                            .is_packed = turn != 7 && turn != 4,
                                            .is_aligned = turn % 3 != 2 && turn != 7 && turn != 4,
                                            .longest_row = lengths[turn % 3],
                                            .a = dtype,
                                            .gradient = dtype,
                                            .out = dtype,
                                            .relative =
                                                turn == 4 || turn == 5 || turn == 10 ? dtype : 0};
        write_softmax_form(hardware, &form);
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
            write_softmax_form(hardware, &(ptl_cl_softmax_traits){.is_backward = is_backward,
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
        const ptl_cl_relative_traits form = {turn / 2, turn % 2, PORTILE_F32 + turn % 3,
                                             PORTILE_F32 + (turn + 1) % 3};
        char name[64];
        (void)snprintf(name, sizeof name, "softmax_relative_%s_%s.cl",
                       form.is_sparse ? "sparse" : "dense", form.shares_rows ? "rows" : "batch");
        write_routine(hardware, ptl_cl_relative_recipe(&form), name);
    }
}

static void write_both_sides(const ptl_cl_hardware *hardware, ptl_cl_taylor_traits form)
{
    for (int for_queries = 0; for_queries < 2; for_queries++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%staylor_%s_%d%s%s.cl", form.uses_mma ? "mma_" : "",
                       for_queries ? "queries" : "keys", form.width, form.uses_mma ? "_" : "",
                       form.uses_mma ? portile_dtype_name(form.dtype) : "");
        write_routine(hardware, ptl_cl_taylor_recipe(hardware, &form, for_queries), name);
    }
}

static bool has_mma(const ptl_cl_hardware *hardware)
{
    return ptl_cl_units[PTL_CL_MMA_UNIT].local_bytes(hardware) > 0;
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
    ptl_cl_source source;
    ptl_cl_write_base_source(hardware, &source);
    write_file("base.cl", &source);
    write_softmax(hardware);
    write_contiguous_softmax(hardware);
    write_relative_sums(hardware);
    write_taylor(hardware);
    /* For a driver that holds to what it reports. The chip's own tiles replace any namesakes. */
    if (has_mma(hardware))
        write_unit(hardware, PTL_CL_MMA_UNIT, hardware->local_bytes);
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        write_unit(hardware, unit, ptl_cl_units[unit].local_bytes(hardware));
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
