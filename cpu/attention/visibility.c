#include "cpu/attention/visibility.h"

#include <math.h>

/* How many of the tile's keys lie before `position`. */
static int keys_before(const ptl_cpu_key_tile *tile, int64_t position)
{
    /* Positions rise by at least 1, which settles it at once if they are consecutive. */
    const int64_t count = tile->count;
    int64_t high = ptl_max(0, ptl_min(position - tile->positions[0], count));
    int64_t low = ptl_max(0, ptl_min(position - tile->positions[count - 1] + count - 1, high));
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (tile->positions[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return (int)low;
}

typedef struct key_range {
    int first, end;
} key_range;

static key_range band_of(const ptl_cpu_row_block *block, const ptl_cpu_key_tile *tile, int query)
{
    return (key_range){keys_before(tile, query + block->sequence.lowest),
                       keys_before(tile, query + block->sequence.highest + 1)};
}

/* A bool mask that all rows share has been applied by the walk. */
static bool needs_mask(const ptl_cpu_key_walk *walk)
{
    const ptl_matrix *mask = &walk->block->problem->mask;
    return mask->memory && !(walk->shared_mask.data && mask->dtype == PORTILE_BOOL);
}

bool ptl_cpu_may_hide(const ptl_cpu_key_walk *walk, const ptl_cpu_key_tile *tile)
{
    const ptl_cpu_row_block *block = walk->block;
    return (block->problem->mask.memory && !walk->shared_mask.data) ||
           band_of(block, tile, ptl_cpu_row_of(block, 0).query).end < tile->count ||
           band_of(block, tile, ptl_cpu_row_of(block, block->rows - 1).query).first > 0;
}

static void set_limits(ptl_cpu_visibility *visibility, ptl_cpu_row row,
                       const ptl_cpu_attention_step *step)
{
    const ptl_cpu_row_block *block = visibility->walk->block;
    const int lanes = visibility->unit->attention.lanes;
    const int line_keys = lanes / step->pitch;
    const int shift = __builtin_ctz((unsigned)line_keys);
    ptl_cpu_logit_rule *rule = &visibility->rule;
    for (int r = 0; r < step->pitch; r++, ptl_cpu_next_row(block, &row)) {
        const key_range band =
            r < step->rows ? band_of(block, step->tile, row.query) : (key_range){0, 0};
        /* A lane's line i has key i*line_keys + (its place in the line). */
        int rounding = line_keys - 1 - step->first;
        for (int lane = r; lane < lanes; lane += step->pitch, rounding--) {
            rule->first[lane] = (float)(ptl_max(0, band.first + rounding) >> shift);
            rule->end[lane] = (float)(ptl_max(0, band.end + rounding) >> shift);
        }
    }
}

static int read_mask_row(const ptl_cpu_visibility *visibility, ptl_cpu_row row,
                         const ptl_cpu_attention_step *step, float *bias)
{
    const ptl_cpu_row_block *block = visibility->walk->block;
    const ptl_cpu_view whole = ptl_cpu_view_of_row(block, &block->problem->mask, row);
    const int *positions = step->tile->positions + step->first;
    int effects = 0;
    for (int first = 0, end; first < step->count; first = end) {
        end = step->count;
        if (positions[end - 1] - positions[first] != end - 1 - first) {
            for (end = first + 1; positions[end] == positions[end - 1] + 1;)
                end++;
        }
        const ptl_cpu_view run =
            ptl_cpu_view_from(&whole, 0, block->sequence.first_key + positions[first]);
        effects |= visibility->unit->attention.read_mask(&run, end - first, bias + first);
    }
    return effects;
}

/* Fills the bias row by row, and returns what it does. */
static int read_mask(const ptl_cpu_visibility *visibility, ptl_cpu_row row,
                     const ptl_cpu_attention_step *step, int rows)
{
    const ptl_cpu_key_walk *walk = visibility->walk;
    const bool has_mask = needs_mask(walk);
    int effects = has_mask ? 0 : PTL_CPU_MASK_SHOWS;
    for (int r = 0; r < rows; r++, ptl_cpu_next_row(walk->block, &row)) {
        float *bias = visibility->bias_rows + r * PTL_CPU_TILE_KEYS;
        if (has_mask)
            effects |= read_mask_row(visibility, row, step, bias);
        else
            memset(bias, 0, (size_t)step->count * sizeof *bias);
        for (int key = 0; step->tile->has_lost && key < step->count; key++) {
            if (step->tile->is_lost[step->first + key] && bias[key] != -INFINITY)
                bias[key] = NAN;
        }
    }
    return step->tile->has_lost ? effects | PTL_CPU_MASK_ADDS : effects;
}

/* A tile takes too little of each row for the hardware to see the next one coming. */
PTL_SPECIALISED void prefetch_mask(const ptl_cpu_row_block *block, int first_row,
                                   const ptl_cpu_key_tile *tile, int most_rows)
{
    const ptl_matrix *mask = &block->problem->mask;
    if (mask->col_stride != 1 || tile->count == 0)
        return;
    ptl_cpu_row row = ptl_cpu_row_of(block, first_row);
    const int64_t rows = ptl_min(block->rows - first_row, most_rows);
    for (int r = 0; r < rows; r++, ptl_cpu_next_row(block, &row)) {
        const ptl_cpu_view whole = ptl_cpu_view_of_row(block, mask, row);
        ptl_cpu_prefetch_row(
            ptl_cpu_element(&whole, 0, block->sequence.first_key + tile->positions[0]),
            tile->count * ptl_dtype_size(mask->dtype));
    }
}

/* Returns false if the mask hides everything. */
static bool set_bias(ptl_cpu_visibility *visibility, ptl_cpu_row row,
                     const ptl_cpu_attention_step *step)
{
    const bool is_shared = visibility->walk->shared_mask.data || !needs_mask(visibility->walk);
    const int effects = read_mask(visibility, row, step, is_shared ? 1 : step->rows);
    if (!(effects & PTL_CPU_MASK_SHOWS))
        return false;
    if (effects == PTL_CPU_MASK_SHOWS)
        return true;
    const ptl_cpu_view by_key = {(char *)visibility->bias_rows, PORTILE_F32, 1,
                                 is_shared ? 0 : PTL_CPU_TILE_KEYS};
    visibility->unit->pack(&by_key, step->count, step->rows, visibility->bias, step->pitch);
    visibility->rule.bias = visibility->bias;
    return true;
}

bool ptl_cpu_find_visible(ptl_cpu_visibility *visibility, int row, ptl_cpu_attention_step *step)
{
    const ptl_cpu_row_block *block = visibility->walk->block;
    const ptl_cpu_row top = ptl_cpu_row_of(block, row);
    const key_range upper = band_of(block, step->tile, top.query);
    const key_range lower =
        band_of(block, step->tile, ptl_cpu_row_of(block, row + step->rows - 1).query);
    if (upper.first >= lower.end)
        return false;
    const int lanes = visibility->unit->attention.lanes;
    step->first = upper.first & -visibility->key_group;
    step->count = lower.end - step->first;
    step->lines = (int)ptl_ceil_div((int64_t)step->count * step->pitch, lanes);

    ptl_cpu_logit_rule *rule = &visibility->rule;
    rule->is_limited = lower.first > step->first || upper.end < lower.end ||
                       step->lines * lanes != step->count * step->pitch;
    if (rule->is_limited)
        set_limits(visibility, top, step);
    rule->bias = NULL;
    if ((needs_mask(visibility->walk) || step->tile->has_lost) && !set_bias(visibility, top, step))
        return false;
    if (needs_mask(visibility->walk) && !visibility->walk->shared_mask.data) {
        const bool is_last = row + lanes >= block->rows;
        prefetch_mask(block, is_last ? 0 : row + lanes, is_last ? step->next : step->tile, lanes);
    }
    return true;
}
