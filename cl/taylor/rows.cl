/* A tile of the tokens that get results, its local memory, and its stores. A row's result is the
 * sum of a part from a state and a part from the terms that it takes directly. */
#pragma once

#include "cl/taylor/long_sums.cl"
#include "cl/taylor/tokens.cl"
#include "cl/tile/epilogue.cl"
#include "cl/tile/range.cl"

#define FACTOR_GRADIENTS (ROLE == PTL_CL_FACTOR_GRADIENTS)
#define RESULTS (TILE_COLS / 16 * STACK)

/* Wider factors come to local memory this many at a time. */
#define CHUNK (WIDTH < 64 ? WIDTH : 64)

/* A stage has a step of a state, or else the tiles of a step of terms: see direct.cl. */
#define STATE_BYTES \
    (FACTOR_GRADIENTS ? FLOAT_TILE_BYTES(STEP, STRIP, PARTS) : FLOAT_TILE_BYTES(STRIP, STEP, PARTS))
#define SCORED_BYTES FLOAT_TILE_BYTES(STEP, CHUNK, INPUT_PARTS)
#define ADDED_BYTES FLOAT_TILE_BYTES(TILE_COLS, STEP, INPUT_PARTS)
#define TERM_BYTES                \
    (SCORED_BYTES + ADDED_BYTES + \
     (FACTOR_GRADIENTS ? FLOAT_TILE_BYTES(STEP, STRIP, INPUT_PARTS) : 0))

typedef struct stage {
    uchar tiles[STATE_BYTES > TERM_BYTES ? STATE_BYTES : TERM_BYTES];
    float last_col[STEP];
} __attribute__((aligned(FLOAT_TILE_ALIGNMENT))) stage;

/* What has become of a row. */
#define DUE 0
#define READY 1 /* to be stored now */
#define DONE 2

typedef struct shared_memory {
    union {
        stage stages[STAGES];
        float4 slab[SLAB_BYTES(GROUP_ROWS, SLAB_COLS) / 16];
    } passing;
    /* Times the power of the scale, which leaves a 16-bit value exact. The mantissa comes later,
     * so the constant is divided by it. The padding puts neighbouring rows in different banks. */
    float factors[GROUP_ROWS][WIDTH + 4];
    float slopes[16], intercepts[16]; /* see weigh_cells() */
    step_weights weights[WEIGHT_STAGES];
    float4 trades[TRADED_QUADS];
    int spoilt_from[TILE_COLS]; /* see clear_non_finite() */
    float multipliers[GROUP_ROWS];
    uchar stands[GROUP_ROWS];
    bool needs_careful_pass;
    bool is_irregular; /* some row isn't simply stored times its multiplier */
} shared_memory;

/* The work-item's number. A compiler can't foresee it, and so doesn't keep one pass's addresses in
 * registers for the next. */
INLINE int veiled_item(uint pass)
{
    return (uint)(ITEM + (ITEMS > 1 && pass == INT_MAX - 3)) % ITEMS;
}

typedef struct task {
    tokens rows;
    token_buffers term_buffers;
    long matrix, first_row;
    long first_col; /* of the result */
    __local float4 *trades;
    int item; /* see veiled_item() */
    int count, fragments;
    bool has_rows; /* for this warp */
    const __global float *total;
} task;

#define ROWS_PARAMETERS                                                                     \
    const ptl_cl_taylor p, __global float *workspace, const __global element *term_factors, \
        const __global element *term_values, const __global uchar *term_weights,            \
        const __global element *row_factors, const __global element *row_values,            \
        const __global uchar *row_weights, __global void *out

#define FIND_TASK(strips)                                                           \
    find_task(&p, workspace, (token_buffers){row_factors, row_values, row_weights}, \
              (token_buffers){term_factors, term_values, term_weights}, strips)

/* Neighbouring groups read the same state. */
INLINE task find_task(const ptl_cl_taylor *p, __global float *workspace, token_buffers rows,
                      token_buffers terms, int strips)
{
    ordinal matrix = p->first_group + get_group_id(0);
    task t;
    ASSUME_ITEMS;
    t.first_col = take_digit(&matrix, strips) * TILE_COLS;
    const long sharer = take_digit(&matrix, p->rows.sharers);
    t.first_row = p->first_row + take_digit(&matrix, p->row_tiles) * GROUP_ROWS;
    t.matrix = matrix;
    t.item = ITEM;
    t.rows = find_tokens(p, &p->rows, rows, matrix, sharer);
    t.term_buffers = terms;
    t.count = left_of(t.first_row, p->rows.count, GROUP_ROWS);
    t.fragments = LANES == 1 ? min((t.count + 7) & -8, ROW_FRAGMENTS) : ROW_FRAGMENTS;
    t.has_rows = WARP_NEEDS(WARP_NUMBER * WARP_ROWS < t.count);
    t.total = total_of(p, workspace, matrix);
    return t;
}

INLINE long segment_of(const ptl_cl_taylor *p, const task *t)
{
    return (ulong)t->first_row >> (31 - clz(p->segment_tokens));
}

/* NULL if there is none. A careful pass takes all the call's terms directly. */
INLINE const __global float *find_state(const ptl_cl_taylor *p, const task *t, bool is_careful)
{
    const bool is_first = p->is_causal && turn_of_segment(p, segment_of(p, t)) == 0;
    if ((is_careful || is_first) && !p->incoming)
        return 0;
    const long slot = turn_of_segment(p, segment_of(p, t)) * p->terms.sharers - p->first_slot;
    return t->total + (is_careful ? p->state_floats : p->is_causal ? slot_offset(p, slot) : 0);
}

/* Whether it has any term, and whether a doubtful one was left out. */
INLINE float2 counts_of(const ptl_cl_taylor *p, const __global float *state)
{
    float2 counts = (float2)(PAIRS_ONLY && p->width > 1, 0);
    if (!PAIRS_ONLY && state)
        counts = *(const __global float2 *)(state + counts_offset(p));
    return counts;
}

INLINE void set_multiplier(__local shared_memory *shared, int row, float multiplier, int stand)
{
    shared->multipliers[row] = multiplier;
    shared->stands[row] = stand;
    if (stand != READY || multiplier == 0)
        shared->is_irregular = true;
}

/* A lane's values i and i + 1 in a fragment of the strip of the rows' values from `first_col` on.
 * Rows beyond the last repeat it, and columns beyond the last are 0. */
INLINE float2 load_two_values(const ptl_cl_taylor *p, const task *t, int fragment, long first_col,
                              int stack, int i)
{
    const ptl_cl_matrix *x = &p->rows.values;
    const int row =
        min(row_in_group(fragment * ACC_ROWS + acc_row(i)) + t->item - ITEM, t->count - 1);
    const int col = acc_coord(0).y, distance = 16 * stack + acc_col_distance(i);
    const int count = left_of(first_col, p->cols, STRIP) - col - distance;
    const __global element *first =
        t->rows.values + t->first_row * x->outer_stride + first_col * x->inner_stride;
    const __global element *at = first + (row * (int)x->outer_stride + col) + distance;
    uint4 bits = 0;
    if (!ALIGNED)
        bits =
            load_strided(DTYPE, first, row * x->outer_stride + (col + distance) * x->inner_stride,
                         x->inner_stride, min(count, 2));
    else if (count > 0 && DTYPE == PTL_CL_F32)
        bits.xy = *(const __global uint2 *)at;
    else if (count > 0)
        bits.x = *(const __global uint *)at;
    if (ALIGNED && DTYPE != PTL_CL_F32)
        bits.xy = (uint2)(bits.x & 0xffff, bits.x >> 16);
    return to_floats(DTYPE, bits).xy;
}

INLINE void stage_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared)
{
    const token_tile from = tile_of(&t->rows, false, 0, p->width);
    const int cols = max(padded_width(p), 16),
              rows = LANES == 1 ? t->fragments + 3 & -4 : GROUP_ROWS;
    FOR_OWN (patch, t->item, rows * cols / 16) {
        const int2 at = patch_corner(patch, cols);
        const float16 x =
            p->rows.power * patch_values(load_token_patch(&from, t->first_row, t->count, at));
        if (at.y != place_of_one(p)) {
            *(__local float4 *)&shared->factors[at.x][at.y] = x.s0123;
            *(__local float4 *)&shared->factors[at.x + 1][at.y] = x.s4567;
            *(__local float4 *)&shared->factors[at.x + 2][at.y] = x.s89ab;
            *(__local float4 *)&shared->factors[at.x + 3][at.y] = x.scdef;
        }
    }
    FOR_OWN (row, t->item, rows) {
        *(__local float4 *)&shared->factors[row][place_of_one(p)] =
            (float4)(1 / p->rows.mantissa, 0, 0, 0);
    }
}

/* Ends in a barrier, after which the stages are free. */
INLINE void start_sums(const task *t, __local shared_memory *shared, float *acc)
{
    UNROLL_ON_GPU
    for (int i = 0; i < RESULTS; i++)
        acc[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWN (col, t->item, TILE_COLS)
        shared->spoilt_from[col] = INT_MAX;
    if (ITEM == 0)
        shared->needs_careful_pass = shared->is_irregular = false;
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Counts a tile's rows, and the terms beside them, in the order in which they are seen. */
INLINE int turn_in_tile(const ptl_cl_taylor *p, int row)
{
    return p->is_reversed ? -row : row;
}

INLINE slab slab_in(__local shared_memory *shared)
{
    return (slab){(__local float *)shared->passing.slab, SLAB_COLS};
}

/* Makes SLAB_COLS columns of the sums readable by all. */
INLINE void share_sums(const task *t, __local shared_memory *shared, const float *acc,
                       int first_col)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int stack = 0; stack < SLAB_COLS / 16; stack++) {
        UNROLL_ON_GPU
        for (int fragment = 0; fragment < t->fragments; fragment++) {
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += ACC_RUN)
                put_run(slab_in(shared),
                        (int2)(row_in_group(fragment * ACC_ROWS + acc_row(i)),
                               16 * stack + acc_coord(i).y),
                        acc + (first_col / 16 + stack) * STACK + fragment * ACC_SIZE + i, ACC_RUN);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void store_slab(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       int first_col, int cols, __global void *out)
{
    enum { ACROSS = SLAB_COLS / 4 };
    /* It comes last, as its product with a multiplier alone may underflow. */
    const float scale = FACTOR_GRADIENTS ? p->rows.power * p->rows.mantissa : 1;
    const long origin = t->rows.out + t->first_row * p->out.outer_stride +
                        (t->first_col + first_col) * p->out.inner_stride;
#if ITEMS > 1
    /* The usual tile has a loop without branches. */
    if (!shared->is_irregular && t->count == GROUP_ROWS && cols == TILE_COLS &&
        p->out_dtype == DTYPE && p->out.vector_width >= 4) {
        const int2 first = (int2)((uint)t->item / ACROSS, (uint)t->item % ACROSS * 4);
        __global element *to =
            (__global element *)out + origin + first.x * p->out.outer_stride + first.y;
        UNROLL_ON_GPU
        for (int row = 0; row < GROUP_ROWS;
             row += ITEMS / ACROSS, to += ITEMS / ACROSS * p->out.outer_stride) {
            const float4 x = shared->multipliers[first.x + row] *
                             take_quad(slab_in(shared), first + (int2)(row, 0)) * scale;
#if UNIT && DTYPE != PTL_CL_F32
            *(__global uint2 *)to = (uint2)(pack_pair(DTYPE, x.x, x.y), pack_pair(DTYPE, x.z, x.w));
#else
            store_quad(DTYPE, to, 0, to_bits(DTYPE, x));
#endif
        }
        return;
    }
#endif
    NO_UNROLL
    for (uint which = t->item; which < t->count * ACROSS; which += ITEMS) {
        const int2 at = (int2)(which / ACROSS, which % ACROSS * 4);
        const float multiplier = shared->multipliers[at.x];
        const int4 spoilt_from = *(const __local int4 *)&shared->spoilt_from[first_col + at.y];
        const float4 sums =
            turn_in_tile(p, at.x) >= spoilt_from ? NAN : take_quad(slab_in(shared), at);
        if (shared->stands[at.x] == READY && first_col + at.y < cols)
            store_results(&p->out, p->out_dtype, out,
                          origin + at.x * p->out.outer_stride + at.y * p->out.inner_stride,
                          cols - first_col - at.y, multiplier == 0 ? 0 : multiplier * sums * scale,
                          0);
    }
}

/* The READY rows, each times its multiplier. */
INLINE void store_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       const float *acc, long end_col, __global void *out)
{
    const int cols = left_of(t->first_col, end_col, TILE_COLS);
    UNROLL_CALLS(i, TILE_COLS / SLAB_COLS, {
        share_sums(t, shared, acc, i * SLAB_COLS);
        store_slab(p, t, shared, i * SLAB_COLS, cols, out);
    });
}
