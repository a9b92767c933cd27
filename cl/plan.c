#include "plan.h"

#include <math.h>
#include <string.h>

/* The cost model counts cycles of one compute unit. */
#define TILE_START_CYCLES 1000.0
#define STORES_A_CYCLE 8.0
#define LAUNCH_CYCLES 5000.0
#define PARTIALS_A_CYCLE 2.0 /* written and read back */
#define LONE_GROUP_SPEED 0.6 /* of a compute unit with nothing else to hide latency behind */

enum {
    MAX_SLICES = 256,
    MIN_SLICE_K = 128,
    ENOUGH_WAVES = 8 /* more slices can't improve the balance */
};

int ptl_cl_form_of(const ptl_product *product)
{
    if (product->a.kind != PTL_STRIDED)
        return product->a.kind == PTL_PAIRS ? PTL_CL_PAIRS : PTL_CL_SPARSE_A;
    if (product->b.kind == PTL_BLOCKS)
        return PTL_CL_SPARSE_B;
    return product->c.kind == PTL_BLOCKS ? PTL_CL_SPARSE_C : PTL_CL_DENSE;
}

ptl_pattern *ptl_cl_pattern_of(const ptl_product *product)
{
    if (product->b.kind == PTL_BLOCKS)
        return product->b.by_col;
    return product->a.kind == PTL_BLOCKS ? product->a.by_row : product->c.by_row;
}

bool ptl_cl_admits_tile(const ptl_cl_device *device, int unit, const ptl_tile *tile)
{
    return ptl_cl_is_cpu_tile(tile) == ptl_cl_uses_cpu_configuration(device) &&
           ptl_cl_tile_local_bytes(&ptl_cl_units[unit], tile) <= device->unit_local_bytes[unit] &&
           ptl_cl_tile_items(&ptl_cl_units[unit], tile) <= device->hardware.max_items;
}

/* A product as so many like pieces of m x n x k, which for a layout are its average line. */
typedef struct pieces {
    double count, m, n, k;
} pieces;

static pieces pieces_of(const ptl_product *product)
{
    pieces all = {(double)product->batch_count, (double)product->m, (double)product->n,
                  (double)product->k};
    const ptl_pattern *pattern = ptl_cl_pattern_of(product);
    if (!pattern)
        return all;
    const double lines = (double)(pattern->heads * pattern->lines);
    const double stored = fmax((double)pattern->count / lines, 1) * pattern->block;
    all.count *= (double)pattern->lines;
    *(product->b.kind == PTL_BLOCKS ? &all.n : &all.m) = pattern->block;
    *(product->c.kind == PTL_BLOCKS ? &all.n : &all.k) = stored;
    return all;
}

static double count_tiles(const pieces *work, const ptl_tile *tile)
{
    return work->count * ceil(work->m / tile->m) * ceil(work->n / tile->n);
}

static double estimate_cycles(const pieces *work, const ptl_tile *tile, int slices, double units)
{
    const double groups = ceil(count_tiles(work, tile) * slices / units);
    double area = (double)tile->m * tile->n;
    double depth = ceil(work->k / slices / tile->k) * tile->k;
    /* A CPU's loops stop at the edges. */
    if (ptl_cl_is_cpu_tile(tile)) {
        area = work->m / ceil(work->m / tile->m) * work->n / ceil(work->n / tile->n);
        depth = work->k / slices;
    }
    const double tile_cycles =
        area * depth / tile->rate + area / STORES_A_CYCLE + TILE_START_CYCLES;
    const double speed =
        LONE_GROUP_SPEED + (1 - LONE_GROUP_SPEED) * fmin(groups / tile->resident, 1);
    const double partials = work->count * work->m * work->n * slices;
    return groups * tile_cycles / speed +
           (slices > 1 ? LAUNCH_CYCLES + partials / PARTIALS_A_CYCLE / units : 0);
}

static int most_slices(const ptl_cl_device *device, const ptl_product *product)
{
    if (ptl_cl_pattern_of(product))
        return 1;
    const int64_t fit = device->workspace_limit / (int)sizeof(float) / ptl_cl_slice_stride(product);
    return (int)ptl_max(ptl_min(fit, MAX_SLICES), 1);
}

static ptl_cl_recipe make_recipe(const ptl_cl_unit *unit, const ptl_tile *tile,
                                 const ptl_product *product, const ptl_cl_product *arguments)
{
    ptl_cl_recipe recipe = {unit,  *tile, product->a.dtype, ptl_cl_form_of(product), false,
                            false, 0};
    if (!ptl_cl_is_cpu_tile(tile)) {
        recipe.a_k_major = arguments->a.inner_major;
        recipe.b_k_major = arguments->b.inner_major;
    }
    if (unit->copies_by_width)
        recipe.copy_width = (int)ptl_min(arguments->a.vector_width, arguments->b.vector_width);
    return recipe;
}

typedef struct search {
    const ptl_cl_device *device;
    const ptl_product *product;
    const ptl_cl_product *arguments;
    pieces work;
    int most_slices;
    double best_cycles;
    ptl_cl_plan *best;
} search;

static int best_slices(const search *s, const ptl_tile *tile, double *best_cycles)
{
    const double units = (double)s->device->hardware.info.compute_units;
    const int forced = s->device->forced.splits;
    int best = forced ? (int)ptl_min(forced, s->most_slices) : 1;
    *best_cycles = estimate_cycles(&s->work, tile, best, units);
    const double useful = fmin(ENOUGH_WAVES * units * tile->resident / count_tiles(&s->work, tile),
                               s->work.k / MIN_SLICE_K);
    for (int slices = 2; !forced && slices <= s->most_slices && slices <= useful;
         slices += 1 + slices / 8) {
        const double cycles = estimate_cycles(&s->work, tile, slices, units);
        if (cycles < *best_cycles) {
            *best_cycles = cycles;
            best = slices;
        }
    }
    return best;
}

static void consider(search *s, const ptl_cl_unit *unit, const ptl_tile *tile)
{
    double cycles = 0;
    const int slices = best_slices(s, tile, &cycles);
    if (cycles >= s->best_cycles)
        return;
    const ptl_cl_recipe recipe = make_recipe(unit, tile, s->product, s->arguments);
    const ptl_cl_variant *built =
        s->device->has_rejects ? ptl_cl_find_variant(s->device, &recipe) : NULL;
    if (built && !built->kernel)
        return;
    s->best_cycles = cycles;
    *s->best = (ptl_cl_plan){recipe, slices};
}

static bool unit_serves(const ptl_cl_device *device, int index, const ptl_product *product)
{
    const ptl_cl_unit *unit = &ptl_cl_units[index];
    return device->unit_local_bytes[index] > 0 &&
           (unit->dtypes & PTL_CL_DTYPE_BIT(product->a.dtype)) &&
           (product->a.kind != PTL_PAIRS || unit->makes_pairs);
}

bool ptl_cl_make_plan(const ptl_cl_device *device, const ptl_product *product,
                      const ptl_cl_product *arguments, ptl_cl_plan *plan)
{
    search s = {device,   product, arguments, pieces_of(product), most_slices(device, product),
                INFINITY, plan};
    const ptl_tile *forced = &device->forced.tile;
    for (int index = 0; forced->unit && index < PTL_CL_UNITS; index++) {
        if (strcmp(forced->unit, ptl_cl_units[index].name) == 0 &&
            unit_serves(device, index, product)) {
            consider(&s, &ptl_cl_units[index], forced);
            return s.best_cycles < INFINITY;
        }
    }
    /* The best unit that can run the product does, so that its accuracy doesn't hang on a size. */
    for (int index = PTL_CL_UNITS - 1; index >= 0 && s.best_cycles == INFINITY; index--) {
        if (!unit_serves(device, index, product))
            continue;
        for (const ptl_tile *tile = ptl_cl_units[index].tiles; tile->unit; tile++) {
            if (ptl_cl_admits_tile(device, index, tile))
                consider(&s, &ptl_cl_units[index], tile);
        }
    }
    return s.best_cycles < INFINITY;
}
