#include "space.h"

#include "cl/gemm/units.h"

#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    WARP = 32,
    SPARE_REGISTERS = 64, /* what a work-item needs beside its accumulators */
    MOST_MMA_OCCUPANCY = 5,
    MOST_WGMMA_STAGES = 12
};

typedef struct lister {
    const ptl_cl_device *device;
    bool has_sparse_operand;
    int64_t shared_bytes; /* the local memory of one compute unit */
    int index;            /* of the unit at hand */
    const ptl_cl_gemm_unit *unit;
    ptl_cl_space *found;
} lister;

bool ptl_cl_same_tile(const ptl_tile *x, const ptl_tile *y)
{
    return x->m == y->m && x->n == y->n && x->k == y->k && x->warp_m == y->warp_m &&
           x->warp_n == y->warp_n && x->stages == y->stages && x->occupancy == y->occupancy &&
           (x->unit && y->unit ? strcmp(x->unit, y->unit) == 0 : x->unit == y->unit);
}

const ptl_tile *ptl_cl_find_in_space(const ptl_cl_space *space, const ptl_tile *tile)
{
    for (size_t i = 0; i < space->count; i++)
        if (ptl_cl_same_tile(&space->tiles[i], tile))
            return &space->tiles[i];
    return NULL;
}

const ptl_tile *ptl_cl_find_nearest(const ptl_cl_space *space, const ptl_tile *tile)
{
    const ptl_tile *nearest = NULL;
    ptl_tile wanted = *tile;
    for (const ptl_tile *listed = space->tiles; listed < space->tiles + space->count; listed++) {
        wanted.occupancy = listed->occupancy;
        if (ptl_cl_same_tile(listed, &wanted) &&
            (!nearest ||
             abs(listed->occupancy - tile->occupancy) < abs(nearest->occupancy - tile->occupancy)))
            nearest = listed;
    }
    return nearest;
}

static int count_accumulators(const lister *s, const ptl_tile *tile)
{
    return tile->warp_m * tile->warp_n / s->unit->lanes;
}

static bool can_run(const lister *s, const ptl_tile *tile)
{
    /* A sparse operand's extra producer warps leave two groups too few registers for more. */
    if (s->unit->is_pipelined && s->has_sparse_operand && tile->occupancy > 1 &&
        count_accumulators(s, tile) > 64)
        return false;
    return ptl_cl_admits_tile(s->device, s->index, tile);
}

static bool fits(const lister *s, const ptl_tile *tile)
{
    return can_run(s, tile) &&
           ptl_cl_tile_local_bytes(s->unit, tile) * tile->occupancy <= s->shared_bytes;
}

static void add(lister *s, const ptl_tile *tile)
{
    if (s->found->count < PTL_CL_SPACE_SIZE && !ptl_cl_find_in_space(s->found, tile))
        s->found->tiles[s->found->count++] = *tile;
}

/* The library cuts up K and its launches by the rate, so a new tile borrows that of the unit's own
 * tile that is nearest in area. */
static float borrow_rate(const lister *s, const ptl_tile *tile)
{
    float rate = 0;
    int nearest = INT32_MAX;
    for (const ptl_tile *own =
             ptl_cl_tiles_within(s->unit, ptl_cl_local_bytes_for(s->device, s->index));
         own->unit; own++) {
        const int distance = abs(own->m * own->n - tile->m * tile->n);
        if (ptl_cl_is_cpu_tile(own) == ptl_cl_is_cpu_tile(tile) && distance < nearest) {
            nearest = distance;
            rate = own->rate;
        }
    }
    return rate;
}

static void offer(lister *s, ptl_tile tile)
{
    tile.unit = s->unit->name;
    tile.rate = borrow_rate(s, &tile);
    if (fits(s, &tile))
        add(s, &tile);
}

/* The most work-groups whose work-items each get `registers`: the inverse of gemm/config.c's cap.
 */
static int most_occupancy(int items, int registers)
{
    return 512 / registers * 4 * WARP / items;
}

static void offer_at_most_occupancy(lister *s, ptl_tile tile)
{
    while (tile.occupancy > 1 && !fits(s, &tile))
        tile.occupancy--;
    offer(s, tile);
}

static void offer_fma_for_cpus(lister *s)
{
    for (int m = 48; m <= 192; m *= 2)
        for (int n = 64; n <= 256; n *= 2)
            for (int k = 32; k <= 256; k *= 2)
                offer(s, (ptl_tile){NULL, m, n, k, 6, 16, 1, 1, 0});
}

static void offer_fma_for_gpus(lister *s)
{
    /* Only the larger warp tiles are short enough of registers to gain from a shallow step. */
    static const struct {
        int warp_m, warp_n, k, registers, most_oblong;
    } kinds[] = {{4, 4, 16, 128, 8}, {8, 4, 16, 128, 4}, {8, 8, 8, 128, 4},  {8, 8, 16, 128, 4},
                 {8, 8, 8, 168, 4},  {8, 8, 16, 168, 4}, {8, 16, 8, 256, 2}, {8, 16, 16, 256, 2}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const int warp_m = kinds[i].warp_m;
        const int warp_n = kinds[i].warp_n;
        for (int items = 64; items <= 256; items *= 2) {
            for (int m = 2 * warp_m; m <= items; m *= 2) {
                const int n = items * warp_m * warp_n / m;
                if (n <= items && ptl_max(m, n) <= ptl_min(m, n) * kinds[i].most_oblong)
                    offer_at_most_occupancy(s, (ptl_tile){NULL, m, n, kinds[i].k, warp_m, warp_n, 2,
                                                          most_occupancy(items, kinds[i].registers),
                                                          0});
            }
        }
    }
}

static void offer_fma(lister *s)
{
    if (ptl_cl_uses_cpu_configuration(s->device))
        offer_fma_for_cpus(s);
    else
        offer_fma_for_gpus(s);
}

static void offer_mma(lister *s)
{
    /* Each has 2 to 8 warps, and so enough work-items to load a line of either operand at once. */
    static const struct {
        int m, n, warp_m, warp_n;
    } shapes[] = {{128, 256, 64, 64}, {256, 128, 64, 64}, {128, 128, 64, 64}, {128, 128, 64, 32},
                  {128, 64, 64, 32},  {64, 128, 32, 64},  {64, 64, 32, 32},   {32, 128, 32, 32},
                  {128, 32, 32, 32},  {16, 128, 16, 32},  {128, 16, 32, 16},  {32, 32, 16, 16},
                  {16, 64, 16, 16},   {16, 32, 16, 16},   {32, 16, 16, 16}};
    /* The smallest tiles wait on memory, so they get the deep steps. */
    static const struct {
        int k, stages;
    } depths[2][3] = {{{32, 4}, {64, 3}, {64, 4}}, {{128, 6}, {256, 3}, {256, 4}}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ptl_tile tile = {.m = shapes[i].m,
                         .n = shapes[i].n,
                         .warp_m = shapes[i].warp_m,
                         .warp_n = shapes[i].warp_n};
        const bool is_small = tile.m * tile.n <= 1024;
        tile.occupancy =
            (int)ptl_min(most_occupancy(ptl_cl_tile_items(s->unit, &tile),
                                        count_accumulators(s, &tile) + SPARE_REGISTERS),
                         MOST_MMA_OCCUPANCY);
        for (size_t d = 0; d < COUNT_OF(depths[0]); d++) {
            tile.k = depths[is_small][d].k;
            tile.stages = depths[is_small][d].stages;
            offer_at_most_occupancy(s, tile);
        }
    }
    /* For short sums. */
    offer_at_most_occupancy(s, (ptl_tile){NULL, 128, 128, 32, 64, 64, 3, 2, 0});
    offer_at_most_occupancy(s, (ptl_tile){NULL, 64, 128, 64, 64, 32, 2, 4, 0});
}

/* The deepest pipeline that fits, and two that leave more room for staging results. */
static void offer_stage_counts(lister *s, ptl_tile tile)
{
    tile.stages = MOST_WGMMA_STAGES;
    while (tile.stages > 2 && !fits(s, &tile))
        tile.stages--;
    const int depths[] = {tile.stages, tile.stages - 1, tile.stages * 2 / 3};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        tile.stages = (int)ptl_max(depths[i], 2);
        offer(s, tile);
    }
}

static void offer_wgmma(lister *s)
{
    for (int warp_m = 64; warp_m <= 128; warp_m *= 2) {
        for (int n = 64; warp_m * n / s->unit->lanes <= 128; n *= 2) {
            offer_stage_counts(s, (ptl_tile){NULL, 2 * warp_m, n, 64, warp_m, n, 0, 1, 0});
            for (int occupancy = 1; occupancy <= 2; occupancy++)
                offer_stage_counts(s, (ptl_tile){NULL, warp_m, n, 64, warp_m, n, 0, occupancy, 0});
        }
    }
}

void ptl_cl_list_space(const ptl_cl_device *device, bool has_sparse_operand, ptl_cl_space *space)
{
    /* Any other unit is written for its own tiles alone. */
    static const struct {
        const char *unit;
        void (*offer_more)(lister *s);
    } families[] = {{"fma", offer_fma}, {"mma", offer_mma}, {"wgmma", offer_wgmma}};

    space->count = 0;
    lister s = {.device = device,
                .has_sparse_operand = has_sparse_operand,
                .shared_bytes = ptl_cl_shared_bytes(&device->hardware),
                .found = space};
    for (s.index = 0; s.index < PTL_CL_GEMM_UNITS; s.index++) {
        s.unit = &ptl_cl_gemm_units[s.index];
        if (ptl_cl_local_bytes_for(device, s.index) == 0)
            continue;
        ptl_tile own[PTL_CL_UNIT_TILES];
        const int own_count = ptl_cl_own_tiles(device, s.index, own);
        for (int i = 0; i < own_count; i++)
            if (can_run(&s, &own[i]))
                add(&s, &own[i]);
        for (size_t i = 0; i < COUNT_OF(families); i++)
            if (strcmp(families[i].unit, s.unit->name) == 0)
                families[i].offer_more(&s);
    }
}
