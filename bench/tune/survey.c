#include "survey.h"

#include "cl/gemm/tuning/tuning.h"
#include "src/handles.h"

#include <stdlib.h>

typedef struct ranked {
    ptl_tile tile;
    double cycles;
} ranked;

static int compare_ranked(const void *left, const void *right)
{
    const ranked *a = left;
    const ranked *b = right;
    return (a->cycles > b->cycles) - (a->cycles < b->cycles);
}

static void rank_candidates(stage *set, const ptl_cl_unit *own_unit, survey *found)
{
    const target *where = set->portile.where;
    ptl_cl_space *space = &found->candidates;
    ptl_cl_list_space(where->device->state, ptl_cl_has_sparse_operand((int)found->products.mode),
                      space);
    /* As in the model: what a matrix unit takes as it is stays on one. */
    const bool needs_matrix_unit = own_unit != ptl_cl_units && !own_unit->splits_operands;
    ranked serving[PTL_CL_SPACE_SIZE];
    size_t count = 0;
    for (const ptl_tile *tile = space->tiles; tile < space->tiles + space->count; tile++) {
        rehearsal seen = {0};
        impose_choice(where, &found->products, &(ptl_cl_choice){*tile, 0});
        if (rehearse(set, &seen) == OUTCOME_OK && seen.planned.is_tuned &&
            !(needs_matrix_unit && seen.planned.config.unit == ptl_cl_units) &&
            !ptl_cl_same_tile(tile, &found->own.tile))
            serving[count++] = (ranked){*tile, seen.cycles};
    }
    qsort(serving, count, sizeof *serving, compare_ranked);
    for (space->count = 0; space->count < count; space->count++)
        space->tiles[space->count] = serving[space->count].tile;
}

static bool is_same_contest(const contest *x, const contest *y)
{
    return strcmp(x->workload, y->workload) == 0 && x->is_small == y->is_small;
}

static bool is_in_class(const target *where, const work *task, const ptl_cl_class *products)
{
    stage set;
    rehearsal seen = {0};
    const bool is_member = stage_open(&set, where, task, false) == OUTCOME_OK &&
                           rehearse(&set, &seen) == OUTCOME_OK &&
                           ptl_cl_compare_classes(&seen.products, products) == 0;
    stage_close(&set);
    return is_member;
}

/* False if there are too many to keep. */
static bool add_neighbours(const target *where, const contest *entered, selection wanted,
                           survey *found)
{
    wanted.has_precision = true;
    wanted.precision = entered->task.precision;
    bool has_room = true;
    for (wanted.size = SIZE_FULL; wanted.size <= SIZE_SMALL; wanted.size++) {
        const plan all = plan_selection(&wanted, where);
        for (const contest *other = all.contests; other < all.contests + all.count; other++) {
            bool is_known = is_same_contest(other, entered);
            for (int i = 0; i < found->neighbour_count; i++)
                is_known |= is_same_contest(other, &found->neighbours[i]);
            if (is_known || other->task.op != entered->task.op ||
                other->task.dtype != entered->task.dtype ||
                !is_in_class(where, &other->task, &found->products))
                continue;
            has_room = found->neighbour_count < MAX_NEIGHBOURS;
            if (has_room)
                found->neighbours[found->neighbour_count++] = *other;
        }
        free(all.contests);
    }
    return has_room;
}

outcome survey_workload(stage *set, const contest *entered, const ptl_cl_tuning *stored,
                        const selection *wanted, survey *found)
{
    const target *where = set->portile.where;
    rehearsal seen = {.compiles = true};
    impose_choice(where, &seen.products, &(ptl_cl_choice){0});
    const outcome status = rehearse(set, &seen);
    if (status != OUTCOME_OK)
        return status;
    found->products = seen.products;
    found->own = (ptl_cl_choice){seen.planned.config.tile, seen.planned.slices};
    found->can_split = !seen.planned.tables;
    found->flops = work_flops(&entered->task, &set->blocks);
    const ptl_cl_tuned *entry = ptl_cl_find_tuned(stored, &seen.products);
    if (entry)
        found->stored = *entry;
    rank_candidates(set, seen.planned.config.unit, found);

    /* The standard set, this run's own sizes, and whatever an earlier run tuned this class on. */
    const char *earlier = found->stored.workload;
    if (add_neighbours(where, entered, (selection){0}, found) &&
        add_neighbours(where, entered, *wanted, found) &&
        add_neighbours(where, entered, (selection){.patterns = &earlier, .pattern_count = 1},
                       found))
        return OUTCOME_OK;
    return explain(&set->portile, OUTCOME_SKIPPED, "more than %d other workloads share its class",
                   MAX_NEIGHBOURS);
}
