/* A side of attention's backward pass on Hopper. A work-group takes one task, whose rows stay in
 * local memory, and a producer warp has TMA bring each step's. The producer and the consumers each
 * follow the iterator for themselves. */
#define UNPACKED_HEADS
#include "cl/attention/hopper/products.cl"

#include "cl/attention/backward/gradients.cl"

/* With fewer columns the groups wait for their exponentials, and turns only hold them up. */
#define TAKES_TURNS (WIDTH > 64)
#define HELD_BYTES (STRIPS(WIDTH) * STRIP_BYTES(TILE_ROWS))
#define STEP_BYTES (STRIPS(WIDTH) * STRIP_BYTES(KEYS))

enum { HELD_MAP, PARTNER_MAP, K_MAP, V_MAP };

typedef struct pipeline {
    uint4 held[2][HELD_BYTES / 16];
    uint4 stages[STAGES][2][STEP_BYTES / 16];
    float4 statistics[STAGES][KEYS / 2];
    handover steps;
    ulong has_held, has_short_step;
} pipeline;

/* One work-item writes the tensor maps of a new shape. */
__kernel void prepare(const ptl_cl_gradients g, __global ulong *maps)
{
    const ptl_cl_attention *p = &g.side;
    write_map(map_of(p, maps, HELD_MAP), p->width, p->queries, p->q.row_stride, 64, TILE_ROWS);
    write_map(map_of(p, maps, PARTNER_MAP), g.value_cols, p->queries, g.partner.row_stride, 64,
              TILE_ROWS);
    write_map(map_of(p, maps, K_MAP), p->width, p->keys, p->k.row_stride, 64, KEYS);
    write_map(map_of(p, maps, V_MAP), g.value_cols, p->keys, p->v.row_stride, 64, KEYS);
}

/* TMA brings whole steps. What follows a short one may be another sequence's, or uninitialised. */
INLINE void clear_rows_after(__local uint4 *tiles, int count)
{
    NO_UNROLL
    for (int strip = 0; strip < 2 * STRIPS(WIDTH); strip++) {
        NO_UNROLL
        for (int chunk = count * 8 + LANE; chunk < KEYS * 8; chunk += 32)
            tiles[strip * KEYS * 8 + chunk] = 0;
    }
    publish_local_writes();
}

INLINE void load_visit(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                       __local pipeline *shared, __global ulong *maps, cursor *at,
                       uint *short_steps)
{
    const ptl_cl_attention *p = &g->side;
    const __global element *k =
        (const __global element *)x->k + origin_of_visit(p, &p->k, visit, false);
    const __global element *v =
        (const __global element *)x->v + origin_of_visit(p, &p->v, visit, false);
    NO_UNROLL
    for (int index = visit->first_step; index < visit->end_step; index++, advance(at)) {
        const key_step step = step_at(p, x, visit, index);
        float2 own[(KEYS + 31) / 32];
        UNROLL
        for (int i = 0; i < KEYS; i += 32)
            own[i / 32] = load_step_statistics(g, x, visit, step, i + LANE);
        await_empty(&shared->steps, *at);
        UNROLL
        for (int i = 0; i < KEYS; i += 32) {
            if (FOR_KEYS && i + LANE < KEYS)
                ((__local float2 *)shared->statistics[at->stage])[i + LANE] = own[i / 32];
        }
        sync_warp();
        const uint full = SHARED(&shared->steps.full[at->stage]);
        const uint arrival = step.count < KEYS ? SHARED(&shared->has_short_step) : full;
        if (LANE == 0) {
            const int row = visit->key_origin + step.first;
            load_strips(shared->stages[at->stage][0], KEYS, WIDTH, (ulong)map_of(p, maps, K_MAP), k,
                        row, arrival);
            load_strips(shared->stages[at->stage][1], KEYS, WIDTH, (ulong)map_of(p, maps, V_MAP), v,
                        row, arrival);
        }
        if (step.count < KEYS) {
            await_phase(arrival, (*short_steps)++ % 2);
            clear_rows_after(shared->stages[at->stage][0], step.count);
            sync_warp();
            if (LANE < 2)
                arrive(full);
        }
    }
}

INLINE void produce(const ptl_cl_gradients *g, const buffers *x, const __global void *partner,
                    const task *t, __local pipeline *shared, __global ulong *maps)
{
    const ptl_cl_attention *p = &g->side;
    UNROLL
    for (int map = HELD_MAP; map <= V_MAP; map++)
        acquire_map((ulong)map_of(p, maps, map));
    if (LANE == 0 && count_visits(g, t) > 0) {
        load_strips(shared->held[0], TILE_ROWS, WIDTH, (ulong)map_of(p, maps, HELD_MAP),
                    (const __global element *)x->q + origin_of(&p->q, t->sequence, t->first_head),
                    t->first_token, SHARED(&shared->has_held));
        load_strips(shared->held[1], TILE_ROWS, WIDTH, (ulong)map_of(p, maps, PARTNER_MAP),
                    (const __global element *)partner +
                        origin_of(&g->partner, t->sequence, t->first_head),
                    t->first_token, SHARED(&shared->has_held));
    }
    cursor at = {0, 0};
    uint short_steps = 0;
    NO_UNROLL
    for (ordinal number = 0; number < count_visits(g, t); number++) {
        const task visit = find_visit(g, x, t, number);
        load_visit(g, x, &visit, shared, maps, &at, &short_steps);
    }
}

INLINE void round_all(const float *exact, frag_a *rounded)
{
    UNROLL
    for (int i = 0; i < KEY_FRAGMENTS; i++)
        rounded[i] = acc_to_a(exact + i * ACC_SIZE);
}

INLINE void add_step(const ptl_cl_gradients *g, const buffers *x, const task *visit, key_step step,
                     const query_tile *held, __local pipeline *shared, cursor at, statistics *s,
                     float *first_sums, float *second_sums, uint group)
{
    const uint k = SHARED(shared->stages[at.stage][0]), v = SHARED(shared->stages[at.stage][1]);
    float scores[SCORES], products[SCORES];
    frag_a weights[KEY_FRAGMENTS], gradients[KEY_FRAGMENTS];
    s->of_step = (const __local float2 *)shared->statistics[at.stage];
    await_full(&shared->steps, at);
    if (TAKES_TURNS)
        await_turn(group);
    start_scores(&held[0], k, scores);
    start_scores(&held[1], v, products);
    if (TAKES_TURNS)
        pass_turn(group);
    await_all_multiplies();
    pin_registers(scores, SCORES);
    pin_registers(products, SCORES);
    find_gradients(g, x, visit, step, s, scores, products);
    round_all(products, gradients);
    if (FOR_KEYS)
        round_all(scores, weights);
    start_products(gradients, k, first_sums);
    if (FOR_KEYS)
        start_products(weights, v, second_sums);
    await_all_multiplies();
    pin_registers(first_sums, RESULTS);
    if (FOR_KEYS)
        pin_registers(second_sums, RESULTS);
    release(&shared->steps, at);
}

INLINE void consume(const ptl_cl_gradients *g, const buffers *x, __global void *second,
                    const task *t, __local pipeline *shared, uint group)
{
    float first_sums[RESULTS], second_sums[RESULTS];
    clear(first_sums, RESULTS);
    clear(second_sums, RESULTS);
    query_tile held[2];
    if (count_visits(g, t) > 0)
        await_phase(SHARED(&shared->has_held), 0);
    take_queries(shared->held[0], group, &held[0]);
    take_queries(shared->held[1], group, &held[1]);
    if (TAKES_TURNS && group == CONSUMERS - 1)
        pass_turn(group);
    outcome o = {0, t->is_bad};
    cursor at = {0, 0};
    NO_UNROLL
    for (ordinal number = 0; number < count_visits(g, t); number++) {
        const task visit = find_visit(g, x, t, number);
        note_visit(&visit, &o);
        statistics s;
        load_row_statistics(g, x, &visit, &s);
        NO_UNROLL
        for (int index = visit.first_step; index < visit.end_step; index++, advance(&at))
            add_step(g, x, &visit, step_at(&g->side, x, &visit, index), held, shared, at, &s,
                     first_sums, second_sums, group);
    }
    if (TAKES_TURNS && group == 0)
        await_turn(group);
    store_gradients(g, x, t, o, second, first_sums, second_sums);
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void differentiate(GRADIENT_PARAMETERS,
                                                                               __global ulong *maps)
{
    __local pipeline shared __attribute__((aligned(1024)));
    if (is_idle(&g.side, work))
        return;
    const buffers x = GRADIENT_BUFFERS;
    const uint group = warp_uniform(WARP / 4), item = get_local_id(0);
    /* Each barrier of TMA's gets two tiles. */
    if (item < STAGES) {
        init_barrier(SHARED(&shared.steps.full[item]), 2);
        init_barrier(SHARED(&shared.steps.empty[item]), 4 * CONSUMERS);
    }
    if (item < 2)
        init_barrier(SHARED(item ? &shared.has_held : &shared.has_short_step), 2);
    if (item < 32)
        publish_local_writes();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (group == CONSUMERS) {
        KEEP_REGISTERS(PRODUCER_REGISTERS);
        const task t = find_rows(&g.side, &x, g.side.first_group + get_group_id(0));
        if (warp_uniform(WARP % 4) == 0)
            produce(&g, &x, partner, &t, &shared, maps);
    } else {
        TAKE_REGISTERS(CONSUMER_REGISTERS);
        const task t = find_rows(&g.side, &x, g.side.first_group + get_group_id(0));
        consume(&g, &x, second, &t, &shared, group);
    }
}
