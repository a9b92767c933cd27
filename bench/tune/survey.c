#include "survey.h"

#include "cl/gemm/tuning/tuning.h"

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

static void rank_candidates(fixture *loaded, const ptl_cl_gemm_unit *own_unit, survey *found)
{
    const target *where = loaded->portile.where;
    ptl_cl_space *space = &found->candidates;
    ptl_cl_list_space(target_cl_device(where), ptl_cl_has_sparse_operand((int)found->products.mode),
                      space);
    /* As in the model: what a matrix unit takes as it is stays on one. */
    const bool needs_matrix_unit = own_unit != ptl_cl_gemm_units && !own_unit->splits_operands;
    ranked serving[PTL_CL_SPACE_SIZE];
    size_t count = 0;
    for (const ptl_tile *tile = space->tiles; tile < space->tiles + space->count; tile++) {
        ptl_cl_dry_run seen = {0};
        impose_choice(where, &found->products, &(ptl_cl_choice){*tile, 0});
        if (run_dry(loaded, &seen) == OUTCOME_OK && seen.plan.is_tuned &&
            !(needs_matrix_unit && seen.plan.config.unit == ptl_cl_gemm_units) &&
            !ptl_cl_same_tile(tile, &found->own.tile))
            serving[count++] = (ranked){*tile, seen.cycles};
    }
    qsort(serving, count, sizeof *serving, compare_ranked);
    for (space->count = 0; space->count < count; space->count++)
        space->tiles[space->count] = serving[space->count].tile;
}

static bool is_in_class(const target *where, const work *task, const ptl_cl_class *products)
{
    fixture loaded;
    ptl_cl_dry_run seen = {0};
    const bool is_member = fixture_open(&loaded, where, task, false) == OUTCOME_OK &&
                           run_dry(&loaded, &seen) == OUTCOME_OK &&
                           ptl_cl_compare_classes(&seen.products, products) == 0;
    fixture_close(&loaded);
    return is_member;
}

/* False if there are too many to keep. */
static bool add_neighbours(const target *where, const bench_case *subject, selection wanted,
                           survey *found)
{
    wanted.has_precision = true;
    wanted.precision = subject->task.precision;
    bool has_room = true;
    for (wanted.size = SIZE_FULL; wanted.size <= SIZE_SMALL; wanted.size++) {
        const case_list all = select_cases(&wanted, where);
        for (const bench_case *other = all.cases; other < all.cases + all.count; other++) {
            bool is_known = is_same_case(other, subject);
            for (int i = 0; i < found->neighbour_count; i++)
                is_known |= is_same_case(other, &found->neighbours[i]);
            if (is_known || other->task.op != subject->task.op ||
                other->task.dtype != subject->task.dtype ||
                !is_in_class(where, &other->task, &found->products))
                continue;
            has_room = found->neighbour_count < MAX_NEIGHBOURS;
            if (has_room)
                found->neighbours[found->neighbour_count++] = *other;
        }
        free(all.cases);
    }
    return has_room;
}

outcome survey_workload(fixture *loaded, const bench_case *subject, const ptl_cl_tuning *stored,
                        const selection *wanted, survey *found)
{
    const target *where = loaded->portile.where;
    ptl_cl_dry_run seen = {.compiles = true};
    impose_choice(where, &seen.products, &(ptl_cl_choice){0});
    const outcome status = run_dry(loaded, &seen);
    if (status != OUTCOME_OK)
        return status;
    found->products = seen.products;
    found->own = (ptl_cl_choice){seen.plan.config.tile, seen.plan.slices};
    found->can_split = !seen.plan.tables;
    found->flops = loaded->current.call.op->flops(&loaded->current.call);
    const ptl_cl_tuned *entry = ptl_cl_find_tuned(stored, &seen.products);
    if (entry)
        found->stored = *entry;
    rank_candidates(loaded, seen.plan.config.unit, found);

    /* The standard set, this run's own sizes, and whatever an earlier run tuned this class on. */
    const char *earlier = found->stored.workload;
    if (add_neighbours(where, subject, (selection){0}, found) &&
        add_neighbours(where, subject, *wanted, found) &&
        add_neighbours(where, subject, (selection){.patterns = &earlier, .pattern_count = 1},
                       found))
        return OUTCOME_OK;
    return explain(&loaded->portile, OUTCOME_SKIPPED,
                   "more than %d other workloads share its class", MAX_NEIGHBOURS);
}
