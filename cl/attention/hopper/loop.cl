/* Fused attention on Hopper. Work-groups stay for many tasks, and TMA feeds them.
 *
 * A warp group starts a step's scores together with the products of the step before. The groups
 * take turns at that, so that one's softmax falls beside another's multiplying. */
#define UNPACKED_HEADS
#include "cl/attention/hopper/checkers.cl"
#include "cl/attention/hopper/producer.cl"
#include "cl/attention/hopper/products.cl"
#include "cl/attention/hopper/weights.cl"

#include "cl/attention/epilogue.cl"

/* From a step's finished scores to its logits. Returns its flags. */
INLINE int take_scores(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                       const __local task *own, cursor at, float *scores)
{
    pin_registers(scores, SCORES);
    const notice now = shared->notices[at.stage];
    release(&shared->k, at);
    make_logits(p, 0, scores);
    if (now.flags & HIDES_KEYS) {
        const task t = *own;
        apply_masks(p, x, &t, now.step, scores);
    }
    return now.flags;
}

INLINE void finish_products(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                            const __local task *own, cursor at, int flags, float *results)
{
    await_all_multiplies();
    pin_registers(results, RESULTS);
    if (flags & HIDES_KEYS && shared->dirty_steps[at.stage].count > 0) {
        const task t = *own;
        add_non_finite(p, x, &t, shared->dirty_steps[at.stage], &shared->found[at.stage], results);
    }
    release(&shared->v, at);
}

INLINE void sum_steps(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                      const __local task *own, uint group, cursor q_at, cursor *at, softmax *s,
                      float *results)
{
    query_tile queries;
    take_queries(shared->queries[q_at.stage], group, &queries);
    float scores[SCORES], offsets[OWN_ROWS];
    frag_a weights[KEYS / 16];
    await_full(&shared->k, *at);
    start_scores(&queries, SHARED(shared->keys[at->stage]), scores);
    await_all_multiplies();
    if (HOLDS_QUERIES)
        release(&shared->q, q_at);
    int flags = take_scores(p, x, shared, own, *at, scores);
    weigh_fully(p, s, offsets, scores, weights);
    NO_UNROLL
    while (!(flags & IS_LAST)) {
        const cursor before = *at;
        advance(at);
        await_full(&shared->k, *at);
        await_turn(group);
        start_scores(&queries, SHARED(shared->keys[at->stage]), scores);
        await_full(&shared->v, before);
        start_products(weights, SHARED(shared->values[before.stage]), results);
        pass_turn(group);
        await_all_but_last_multiplies();
        const int next_flags = take_scores(p, x, shared, own, *at, scores);
        finish_products(p, x, shared, own, before, flags, results);
        flags = next_flags;
        weigh(p, s, offsets, scores, weights, results);
    }
    if (!HOLDS_QUERIES)
        release(&shared->q, q_at);
    await_full(&shared->v, *at);
    start_products(weights, SHARED(shared->values[at->stage]), results);
    finish_products(p, x, shared, own, *at, flags, results);
    advance(at);
}

/* A group with no rows keeps pace, and leaves the tensor cores to the others. */
INLINE void pass_steps(__local pipeline *shared, uint group, cursor q_at, cursor *at)
{
    release(&shared->q, q_at);
    for (int index = 0, flags = 0; !(flags & IS_LAST); index++, advance(at)) {
        await_full(&shared->k, *at);
        flags = shared->notices[at->stage].flags;
        release(&shared->k, *at);
        if (index > 0) {
            await_turn(group);
            pass_turn(group);
        }
        await_full(&shared->v, *at);
        release(&shared->v, *at);
    }
}

/* Each warp turns its own 16 rows through local memory, a strip at a time, so that it stores whole
 * lines. */
INLINE void store_lines(const ptl_cl_attention *p, const buffers *x, const task *t, uint staging,
                        const float *results, const float *factors)
{
    /* Or the addresses below would each hold a register through every step. */
    uint lane = LANE;
    __asm__ volatile("" : "+r"(lane));
    const int first_row = WARP * 16 + lane / 8, own_col = lane % 8 * 8;
    __global ushort *line =
        (__global ushort *)x->out + offset_of_row(&p->out, t, (int2)(0, first_row)) + own_col;
    UNROLL
    for (int strip = 0; strip < TILE_COLS; strip += 64) {
        UNROLL
        for (int col = 0; col < min(TILE_COLS - strip, 64); col += 16) {
            const float *own = results + (strip + col) / 2;
            uint words[4];
            UNROLL
            for (int i = 0; i < 4; i++)
                words[i] = pack_pair(OUT_DTYPE, own[2 * i] * factors[i % 2],
                                     own[2 * i + 1] * factors[i % 2]);
            store_matrices(staging + swizzled(8, lane % 16, col / 8 + lane / 16), words);
        }
        sync_warp();
        UNROLL
        for (int row = 0; row < 16; row += 4)
            store_if(first_row + row < t->tokens && strip + own_col < p->cols, IN_GLOBAL, 16,
                     (ulong)(line + row * p->out.row_stride + strip),
                     load_chunk(staging + swizzled(8, row + lane / 8, lane % 8)));
        sync_warp();
    }
}

INLINE void consume(const ptl_cl_attention *p, const buffers *x, __local pipeline *shared,
                    uint group)
{
    if (group == CONSUMERS - 1)
        pass_turn(group);
    cursor q_at = {0, 0}, at = {0, 0}, task_at = {0, 0};
    for (;; advance_among(&q_at, QUERY_STAGES), advance_among(&task_at, TASK_SLOTS)) {
        await_full(&shared->q, q_at);
        const __local task *own = &shared->tasks[task_at.stage];
        const int tokens = warp_uniform(own->tokens);
        if (tokens == 0)
            break;
        const bool has_steps = warp_uniform(own->first_step < own->end_step);
        if (CONSUMERS > 1 && has_steps && 64 * group >= tokens) {
            pass_steps(shared, group, q_at, &at);
            continue;
        }
        softmax s;
        float results[RESULTS], factors[OWN_ROWS];
        start_softmax(&s, results);
        if (has_steps)
            sum_steps(p, x, shared, own, group, q_at, &at, &s, results);
        else
            release(&shared->q, q_at);
        const task t = *own;
        if (!finish_softmax(p, x, &t, &s, results, factors, 0))
            continue;
        if (OUT_DTYPE == PTL_CL_F32)
            store_tile(p, x, &t, results, factors);
        else
            store_lines(p, x, &t, SHARED(shared->staging[WARP]), results, factors);
    }
    /* The last turn is still to be taken. */
    if (group == 0)
        await_turn(group);
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(ATTENTION_PARAMETERS,
                                                                        __global ulong *maps)
{
    __local pipeline shared __attribute__((aligned(1024)));
    if (is_idle(&p, work))
        return;
    const buffers x = ATTENTION_BUFFERS;
    const uint group = warp_uniform(WARP / 4), item = get_local_id(0);
    if (item < STAGES) {
        init_handover(&shared.q, item);
        init_handover(&shared.k, item);
        init_handover(&shared.v, item);
        init_barrier(SHARED(&shared.unchecked[item]), 1);
    }
    if (item < 2)
        init_barrier(SHARED(item ? &shared.wants_task : &shared.has_task), 1);
    if (item < 32)
        publish_local_writes();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (group == CONSUMERS) {
        KEEP_REGISTERS(PRODUCER_REGISTERS);
        const uint warp = warp_uniform(WARP % 4);
        if (warp == 0)
            schedule(&p, &x, &shared, maps);
        else if (warp == 1)
            produce(&p, &x, &shared, maps);
        else
            check_values(&shared);
    } else {
        TAKE_REGISTERS(CONSUMER_REGISTERS);
        consume(&p, &x, &shared, group);
    }
}
