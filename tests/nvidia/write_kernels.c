/* Writes the kernels that the library would compile on an H100 into the current folder, as
 * NAME.cl, whose first line is a comment with the build options. Every tile appears in every form
 * that it can take, and types, orders and stores rotate among those. */
#include "cl/kernels/arguments.h"
#include "cl/recipe.h"

#include <stdio.h>
#include <stdlib.h>

static const ptl_cl_hardware hopper = {.info.kind = PORTILE_DEVICE_GPU, .nvidia_capability = 90};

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
static bool complete_recipe(ptl_cl_recipe *recipe, int turn)
{
    const ptl_cl_unit *unit = recipe->unit;
    const bool has_16_bits_only = unit->copies_by_width || unit->is_pipelined;
    const bool is_pairs = recipe->form == PTL_CL_PAIRS;
    if (ptl_cl_packs_panels(unit, &recipe->tile) && !is_pairs && recipe->form != PTL_CL_DENSE)
        return false;
    if ((is_pairs && has_16_bits_only) || (unit->is_pipelined && recipe->form == PTL_CL_SPARSE_A))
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
            recipe->form == PTL_CL_DENSE ? 0 : (int)ptl_min(16 << turn / 3 % 4, largest);
        recipe->c_transposed = recipe->form == PTL_CL_SPARSE_B && turn % 2;
        recipe->stores_boxes = turn % 5 != 4;
    }
    return true;
}

static void write_unit(const ptl_cl_unit *unit)
{
    int turn = 0;
    for (const ptl_tile *tile = unit->tiles; tile->unit && !ptl_cl_is_cpu_tile(tile); tile++) {
        for (int form = PTL_CL_DENSE; form <= PTL_CL_PAIRS; form++) {
            ptl_cl_recipe recipe = {.unit = unit, .tile = *tile, .form = form};
            if (!complete_recipe(&recipe, turn))
                continue;
            turn++;
            ptl_cl_source source;
            ptl_cl_write_source(&hopper, &recipe, &source);
            char name[96];
            (void)snprintf(name, sizeof name, "%s_%dx%dx%d_stages%d_form%d.cl", unit->name, tile->m,
                           tile->n, tile->k, tile->stages, form);
            write_file(name, &source);
        }
    }
}

int main(void)
{
    ptl_cl_source base;
    ptl_cl_write_base_source(&hopper, &base);
    write_file("base.cl", &base);
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        write_unit(&ptl_cl_units[unit]);
    return EXIT_SUCCESS;
}
