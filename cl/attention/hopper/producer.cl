/* The warp that draws tasks and loads their queries, and the one that loads keys and values. */
#pragma once

#include "cl/attention/hopper/stages.cl"

/* The next task is drawn when so many steps are left to load. Drawing and finding it take about
 * that long, and a later draw balances the work better. */
#define STEPS_TO_DRAW_IN 4

/* The next step from `*index` on, with a count of 0 if there is none. A mask that is the same for
 * all rows, as padding is, is read here: it may leave a step whole, or rule it out. */
INLINE notice find_notice(const ptl_cl_attention *p, const buffers *x, const task *t, int *index)
{
    for (;;) {
        const key_step step = step_at(p, x, t, (*index)++);
        bool keeps = !MASK_DTYPE || p->mask.row_stride != 0 || step.count == 0;
        bool changes = MASK_DTYPE && keeps;
        if (!keeps) {
            const long origin = view_of_row(p, x, t, step, 0).mask_offset;
            UNROLL
            for (int first = 0; first < KEYS; first += 32) {
                const int key = min(first + (int)LANE, step.count - 1);
                const float added = mask_value(x->mask, origin + key * p->mask.col_stride);
                keeps |= added != -INFINITY;
                changes |= added != 0;
            }
            keeps = any_in_warp(keeps);
            changes = any_in_warp(changes);
        }
        if (keeps)
            return (notice){step, changes || cuts_band(t, step) ? HIDES_KEYS : 0};
    }
}

/* The next task that has any rows, or at the end one with none. */
INLINE task draw_task(const ptl_cl_attention *p, const buffers *x, __global ulong *counter,
                      bool is_first)
{
    for (;; is_first = false) {
        const bool draws = !is_first && LANE == 0 && p->launch_tasks > get_num_groups(0);
        const uint drawn = warp_uniform(draws ? draw_from(counter, p->launch_tasks) : 0);
        const uint number = is_first ? get_group_id(0) : get_num_groups(0) + drawn;
        if (number >= p->launch_tasks)
            return (task){.tokens = 0};
        task t = find_task(p, x, p->first_group + number);
        if (t.tokens == 0)
            continue;
        /* The consumers must know whether the mask leaves any step. */
        if (MASK_DTYPE) {
            find_notice(p, x, &t, &t.first_step);
            t.first_step--;
        }
        return t;
    }
}

INLINE void schedule(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                     __global ulong *maps)
{
    acquire_map((ulong)map_of(p, maps, 0));
    cursor at = {0, 0};
    for (uint turn = 0;; turn++, advance_among(&at, QUERY_STAGES)) {
        const task t = draw_task(p, x, maps, turn == 0);
        if (LANE == 0) {
            shared->tasks[turn % TASK_SLOTS] = t;
            arrive(SHARED(&shared->has_task));
        }
        await_empty(&shared->q, at);
        const uint full = SHARED(&shared->q.full[at.stage]);
        if (LANE == 0 && t.first_step == t.end_step)
            arrive(full);
        else if (LANE == 0)
            load_strips(shared->queries[at.stage], TILE_ROWS, WIDTH, (ulong)map_of(p, maps, 0),
                        (const __global element *)x->q + origin_of(&p->q, t.batch, t.first_head),
                        t.first_token, full);
        sync_warp();
        if (t.tokens == 0)
            return;
        await_phase(SHARED(&shared->wants_task), turn % 2);
    }
}

/* Returns the barrier through which the checkers get a step's values. */
INLINE uint post_check(__local pipeline *shared, cursor *check_at, check posted)
{
    const uint slot = check_at->stage;
    if (LANE == 0)
        shared->checks[slot] = posted;
    advance(check_at);
    return SHARED(&shared->unchecked[slot]);
}

INLINE void load_steps(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                       __global ulong *maps, const task *t, cursor *at, cursor *check_at)
{
    const __global element *k_head = head_of_keys(p, t, &p->k, x->k);
    const __global element *v_head = head_of_keys(p, t, &p->v, x->v);
    int index = t->first_step;
    notice next = find_notice(p, x, t, &index);
    NO_UNROLL
    for (bool has_asked = false;; advance(at)) {
        if (!has_asked && t->end_step - index < STEPS_TO_DRAW_IN && LANE == 0)
            arrive(SHARED(&shared->wants_task));
        has_asked = t->end_step - index < STEPS_TO_DRAW_IN;
        if (next.step.count == 0)
            return;
        notice now = next;
        next = find_notice(p, x, t, &index);
        now.flags |= next.step.count > 0 ? 0 : IS_LAST;
        const int stage = at->stage, first_row = t->key_origin + now.step.first;
        await_empty(&shared->k, *at);
        if (LANE == 0) {
            shared->notices[stage] = now;
            load_strips(shared->keys[stage], KEYS, WIDTH, (ulong)map_of(p, maps, 1), k_head,
                        first_row, SHARED(&shared->k.full[stage]));
        }
        await_empty(&shared->v, *at);
        uint full = SHARED(&shared->v.full[stage]);
        if (now.flags & HIDES_KEYS)
            full = post_check(shared, check_at, (check){now.step, stage});
        if (LANE == 0)
            load_strips(shared->values[stage], KEYS, TILE_COLS, (ulong)map_of(p, maps, 2), v_head,
                        first_row, full);
        sync_warp();
    }
}

INLINE void produce(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                    __global ulong *maps)
{
    acquire_map((ulong)map_of(p, maps, 1));
    acquire_map((ulong)map_of(p, maps, 2));
    cursor at = {0, 0}, check_at = {0, 0};
    for (uint turn = 0;; turn++) {
        await_phase(SHARED(&shared->has_task), turn % 2);
        const task t = shared->tasks[turn % TASK_SLOTS];
        sync_warp();
        if (t.tokens == 0)
            break;
        load_steps(p, x, shared, maps, &t, &at, &check_at);
    }
    await_empty(&shared->v, at);
    const uint unchecked = post_check(shared, &check_at, (check){{0, 0}, 0});
    if (LANE == 0)
        arrive(unchecked);
}
