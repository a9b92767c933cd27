/* One tile of a problem's keys, as the forward and the backward pass both read them. */
#ifndef PTL_CPU_TAYLOR_KEYS_H
#define PTL_CPU_TAYLOR_KEYS_H

#include "cpu/taylor/state.h"
#include "cpu/taylor/sweep.h"

typedef struct ptl_cpu_taylor_keys {
    const ptl_taylor *problem;
    int64_t tile;
    int64_t matrix; /* the batch index of their first sharer */
    int64_t col;
    ptl_cpu_view k, v, mask;
} ptl_cpu_taylor_keys;

static inline ptl_cpu_view ptl_cpu_taylor_view(const ptl_batch *batch, const ptl_matrix *x,
                                               int64_t matrix, int64_t col)
{
    return ptl_cpu_view_of_matrix(x, ptl_offset_in_batch(batch, x, matrix), 0, col);
}

static inline ptl_cpu_range ptl_cpu_taylor_chunk(int64_t chunk, int64_t tokens)
{
    return ptl_cpu_range_within(chunk * PTL_CPU_TAYLOR_CHUNK, tokens, PTL_CPU_TAYLOR_CHUNK);
}

static inline int64_t ptl_cpu_taylor_chunks(int64_t tokens)
{
    return ptl_ceil_div(tokens, PTL_CPU_TAYLOR_CHUNK);
}

/* The task's call must begin with its ptl_taylor. Tiles are numbered by matrix of keys, and then by
 * column. Also sets the work's `cols`. */
ptl_cpu_taylor_keys ptl_cpu_taylor_open_keys(ptl_cpu_taylor_task *task);

int64_t ptl_cpu_taylor_tiles_across(const ptl_taylor *problem, const ptl_cpu_taylor_shape *shape);

static inline bool ptl_cpu_taylor_has_key(const ptl_cpu_taylor_keys *keys, int64_t key)
{
    return !keys->problem->key_mask.memory || keys->mask.data[key * keys->mask.col_stride] != 0;
}

/* Makes a chunk of them the work's block. False if all are masked. */
bool ptl_cpu_taylor_load_keys(const ptl_cpu_taylor_keys *keys, int64_t chunk,
                              ptl_cpu_taylor_work *work);

/* The tile of the caller's state. If there is none, it is empty and its views are NULL. */
ptl_cpu_taylor_state ptl_cpu_taylor_given_state(const ptl_cpu_taylor_keys *keys);

/* What queries see: a state that started from that one, or without `summed` that one itself. */
ptl_cpu_taylor_state ptl_cpu_taylor_seen_state(const ptl_cpu_taylor_keys *keys,
                                               const ptl_cpu_taylor_shape *shape, float *summed);

/* Every tile reads the state's last column, so only the last tile may write it. */
static inline bool ptl_cpu_taylor_is_last_tile(const ptl_cpu_taylor_keys *keys,
                                               const ptl_cpu_taylor_work *work)
{
    return keys->col + work->cols == keys->problem->cols;
}

/* The sweep's `start` and `add` for keys. */
void ptl_cpu_taylor_start_keys(ptl_cpu_taylor_task *task, float *state);
void ptl_cpu_taylor_add_keys(ptl_cpu_taylor_task *task, int64_t chunk, float *state);

/* Whether the keys are so few that summing them into a state would not pay. */
bool ptl_cpu_taylor_has_few_keys(ptl_cpu_device *device, const ptl_taylor *problem);

/* The multiply-adds with which a chunk of `tokens` meets a state, or `others` directly. */
double ptl_cpu_taylor_state_cost(const ptl_cpu_taylor_shape *shape, int64_t tokens);
double ptl_cpu_taylor_direct_cost(const ptl_cpu_taylor_shape *shape, int64_t tokens, double others);

/* Those that answer a chunk of queries, whether or not the keys are summed. */
double ptl_cpu_taylor_answer_cost(const ptl_taylor *problem, const ptl_cpu_taylor_shape *shape,
                                  bool is_summed);

#endif
