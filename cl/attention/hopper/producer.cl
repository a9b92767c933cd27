/* The warp that draws tasks and keeps the pipeline filled, and the warps that check values. */
#pragma once

#include "cl/attention/hopper/stages.cl"

typedef struct cursors {
    cursor q, kv, check;
    uint task;
} cursors;

INLINE void load_strips(__local void *to, int rows, int cols, ulong map,
                        const __global element *head, int first_row, uint barrier_address)
{
    arrive_expecting(barrier_address, STRIPS(cols) * STRIP_BYTES(rows));
    UNROLL
    for (int strip = 0; strip < STRIPS(cols); strip++)
        load_box(SHARED(to) + strip * STRIP_BYTES(rows), map, head, (int2)(64 * strip, first_row),
                 barrier_address);
}

INLINE bool any_in_warp(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "vote.sync.any.pred holds, holds, -1;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds));
    return holds;
}

/* The next step from `*index` on, with a count of 0 if there is none. A mask that is the same for
 * all rows, as padding is, is read here: it may leave a step whole, or rule it out. */
INLINE notice find_notice(const ptl_cl_attention *p, const buffers *x, const task *t, int *index)
{
    for (;;) {
        const key_step step = step_at(p, x, t, (*index)++);
        bool keeps = !MASK_DTYPE || p->mask.row_stride != 0 || step.count == 0;
        bool changes = MASK_DTYPE && keeps;
        if (!keeps) {
            const long origin = view_of_row(p, t, step, 0).mask_offset;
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

/* The values of a step that hides keys go to the checking warps, which pass them on. */
INLINE uint route_values(const ptl_cl_attention *p, __local pipeline *shared, cursors *at,
                         const __global element *values, key_step step)
{
    const uint slot = at->check.stage;
    if (LANE == 0)
        shared->checks[slot] = (check){values, step, at->kv.stage};
    advance(&at->check);
    return SHARED(&shared->unchecked[slot]);
}

INLINE void post_task(__local pipeline *shared, cursors *at, const task *t)
{
    await_empty(&shared->q, at->q);
    if (LANE == 0)
        shared->tasks[at->task] = *t;
    at->task = at->task == QUERY_STAGES ? 0 : at->task + 1;
}

INLINE void load_task(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                      __global ulong *maps, cursors *at, task *t)
{
    const __global element *k_head = head_of_keys(p, t, &p->k, x->k);
    const __global element *v_head = head_of_keys(p, t, &p->v, x->v);
    int index = t->first_step;
    notice next = find_notice(p, x, t, &index);
    t->first_step = next.step.count > 0 ? t->first_step : t->end_step;
    post_task(shared, at, t);
    if (LANE == 0 && next.step.count == 0)
        arrive(SHARED(&shared->q.full[at->q.stage]));
    else if (LANE == 0)
        load_strips(shared->queries[at->q.stage], TILE_ROWS, WIDTH, (ulong)map_of(p, maps, 0),
                    (const __global element *)x->q + origin_of(&p->q, t->batch, t->first_head),
                    t->first_token, SHARED(&shared->q.full[at->q.stage]));
    advance_among(&at->q, QUERY_STAGES);

    NO_UNROLL
    for (; next.step.count > 0; advance(&at->kv)) {
        notice now = next;
        next = find_notice(p, x, t, &index);
        now.flags |= next.step.count > 0 ? 0 : IS_LAST;
        const int stage = at->kv.stage, first_row = t->key_origin + now.step.first;
        await_empty(&shared->k, at->kv);
        if (LANE == 0) {
            shared->notices[stage] = now;
            load_strips(shared->keys[stage], KEYS, WIDTH, (ulong)map_of(p, maps, 1), k_head,
                        first_row, SHARED(&shared->k.full[stage]));
        }
        await_empty(&shared->v, at->kv);
        uint full = SHARED(&shared->v.full[stage]);
        if (now.flags & HIDES_KEYS)
            full = route_values(p, shared, at, v_head + first_row * p->v.row_stride, now.step);
        if (LANE == 0)
            load_strips(shared->values[stage], KEYS, TILE_COLS, (ulong)map_of(p, maps, 2), v_head,
                        first_row, full);
        sync_warp();
    }
}

INLINE void produce(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                    __global ulong *maps)
{
    UNROLL
    for (int tensor = 0; tensor < 3; tensor++)
        acquire_map((ulong)map_of(p, maps, tensor));
    cursors at = {0};
    for (uint number = get_group_id(0); number < p->launch_tasks;) {
        task t = find_task(p, x, p->first_group + number);
        if (t.tokens > 0)
            load_task(p, x, shared, maps, &at, &t);
        const bool draws = LANE == 0 && p->launch_tasks > get_num_groups(0);
        number = get_num_groups(0) + warp_uniform(draws ? draw_from(maps, p->launch_tasks) : 0);
    }
    await_empty(&shared->q, at.q);
    await_empty(&shared->v, at.kv);
    const uint unchecked = route_values(p, shared, &at, 0, (key_step){0, 0});
    if (LANE == 0) {
        shared->tasks[at.task].tokens = 0;
        arrive(SHARED(&shared->q.full[at.q.stage]));
        arrive(unchecked);
    }
}

/* A barrier for the checking warps, that also tells whether the condition holds for any. */
INLINE bool any_checker(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "bar.red.or.pred holds, %1, %2, holds;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds)
                     : "n"(CHECK_BARRIER), "n"(CHECKING_ITEMS)
                     : "memory");
    return holds;
}

INLINE void check_values(const ptl_cl_attention *p, __local pipeline *shared)
{
    const int item = GROUP_ITEM - 32;
    for (cursor at = {0, 0};; advance(&at)) {
        await_phase(SHARED(&shared->unchecked[at.stage]), at.phase);
        check c = shared->checks[at.stage];
        if (c.step.count == 0)
            return;
        if (any_checker(clear_non_finite(shared->values[c.stage], sizeof *shared->values, item,
                                         CHECKING_ITEMS))) {
            const row_source rows = {c.values, 0, p->v.row_stride, 1, c.step.count, p->cols};
            mark_non_finite(&rows, &shared->found[c.stage], item, CHECKING_ITEMS);
            publish_local_writes();
            any_checker(true);
        } else {
            c.step.count = 0;
        }
        if (item == 0) {
            shared->dirty_steps[c.stage] = c.step;
            arrive(SHARED(&shared->v.full[c.stage]));
        }
    }
}
