#include "search.h"

#include "bench/operands.h"
#include "bench/timing.h"
#include "src/handles.h"
#include "src/hooks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

outcome search_open(tile_search *search, const target *where, const work *task)
{
    *search = (tile_search){.portile = {.code = &implementation_portile, .where = where},
                            .blocks = pattern_create(task),
                            .current = {.task = *task, .blocks = &search->blocks}};
    if (target_is_host(where))
        return explain(&search->portile, OUTCOME_REFUSED, "cpu is not an OpenCL device");
    if (task->op == OP_ADD)
        return explain(&search->portile, OUTCOME_REFUSED, "add has no tiles");
    search->candidates =
        list_candidates(where->device->state, task->op == OP_DSD || task->op == OP_DDS);
    double room = target_usable_bytes(where);
    return operands_load(&search->portile, &search->current, &room);
}

void search_close(tile_search *search)
{
    ptl_force(search->portile.where->device, &(ptl_forced){0});
    operands_unload(&search->portile, &search->current);
    pattern_free(&search->blocks);
    free(search->candidates.tiles);
}

/* Where a forced tile can't serve, the library silently chooses another. */
static bool names_tile(const char *kernel, const ptl_tile *tile)
{
    char expected[64];
    SET_TEXT(expected, "%s %dx%dx%d", tile->unit, tile->m, tile->n, tile->k);
    const size_t length = strlen(expected);
    return strncmp(kernel, expected, length) == 0 && (!kernel[length] || kernel[length] == ' ');
}

result search_compile(tile_search *search, const ptl_forced *forced)
{
    runner *self = &search->portile;
    result row = {
        .flops = work_flops(&search->current.task, &search->blocks), .ms = NAN, .rel_error = NAN};
    SET_TEXT(row.implementation, "%s", self->code->name);
    ptl_force(self->where->device, forced);
    row.status = self->code->call(self, &search->current, 0);
    if (row.status == OUTCOME_OK) {
        SET_TEXT(row.kernel, "%s", self->code->kernel(&search->current));
        row.status = self->code->wait(self);
    }
    if (row.status == OUTCOME_OK && forced->tile.unit && !names_tile(row.kernel, &forced->tile))
        row.status = explain(self, OUTCOME_REFUSED, "%s ran in its place", row.kernel);
    if (row.status != OUTCOME_OK)
        SET_TEXT(row.note, "%s", self->note);
    return row;
}

result search_measure(tile_search *search, const ptl_forced *forced)
{
    entrant one = {.self = &search->portile,
                   .current = search->current,
                   .row = search_compile(search, forced)};
    time_entrants(&one, 1);
    return one.row;
}
