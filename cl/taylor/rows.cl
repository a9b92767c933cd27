/* A tile of the tokens that get results, and its local memory. A row's result is the sum of a part
 * from a state and a part from the terms that it takes directly. */
#pragma once

/* Three parts make a fragment's product so long that it pays to skip the unseen ones. */
#define SPREADS_FRAGMENTS (ON_WGMMA && PARTS == 3)

/* In the causal form, one group may be in the state's loop while another takes direct terms. */
#define HAS_LONG_LOOPS HAS_RUNS

#include "cl/taylor/input_sizes.cl"
#include "cl/taylor/long_sums.cl"
#include "cl/tile/epilogue.cl"

#define FACTOR_GRADIENTS (ROLE == PTL_CL_FACTOR_GRADIENTS || MAKES_D_Q)
#define WEIGHS (ROLE == PTL_CL_WEIGH)
#define ONLY_WEIGHS (WEIGHS && !MAKES_D_Q)
/* Then the rows' values multiply the state and the terms' values: see row_values.cl. */
#define HAS_VALUES (FACTOR_GRADIENTS || WEIGHS)

/* A lane's sums are its part of the tile. To weigh, it has its rows' numerators next, and then a
 * second tile: see query_gradients.cl. */
#define TILE_SUMS (ONLY_WEIGHS ? 0 : TILE_COLS / 16 * STACK)
#define NUMERATORS TILE_SUMS
#define SECOND_TILE (NUMERATORS + OWN_ROWS)
#define RESULTS (WEIGHS ? SECOND_TILE + TILE_SUMS : TILE_SUMS)

/* Wider factors come to local memory this many at a time. */
#define CHUNK (WIDTH < 64 ? WIDTH : 64)

/* A stage has a step of a state, or else the tiles of a step of terms: see direct.cl. */
#define STATE_BYTES                                          \
    (HAS_VALUES ? FLOAT_TILE_BYTES(STATE_STEP, STRIP, PARTS) \
                : FLOAT_TILE_BYTES(STRIP, STATE_STEP, PARTS))
#define SCORED_BYTES FLOAT_TILE_BYTES(STEP, CHUNK, INPUT_PARTS)
#define ADDED_BYTES (ONLY_WEIGHS ? 0 : FLOAT_TILE_BYTES(TILE_COLS, STEP, INPUT_PARTS))
#define TERM_BYTES \
    (SCORED_BYTES + ADDED_BYTES + (HAS_VALUES ? FLOAT_TILE_BYTES(STEP, STRIP, INPUT_PARTS) : 0))

typedef struct stage {
    uchar tiles[PAIRS_ONLY || STATE_BYTES > TERM_BYTES ? STATE_BYTES : TERM_BYTES];
    float last_col[STATE_STEP];
} __attribute__((aligned(FLOAT_TILE_ALIGNMENT))) stage;

/* What has become of a row. */
#define DUE 0
#define READY 1 /* to be stored now */
#define DONE 2

/* See input_sizes.cl. */
#define MENDS (PAIRS_ONLY ? UNIT != 0 : INPUT_PARTS == 3)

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
    uint listed[2 * STATE_STEP]; /* see state_steps.cl */
    int spoilt_from[TILE_COLS];  /* see clear_non_finite() */
    float multipliers[GROUP_ROWS];
    uchar stands[GROUP_ROWS];
    bool needs_careful_pass;
    bool is_irregular; /* some row isn't simply stored times its multiplier */
    input_sizes inputs;
} shared_memory;

/* A large one may meet a tiny term, which passes unseen. For k_cross_mm, scan.cl has seen those. */
INLINE void note_row_inputs(const ptl_cl_taylor *p, __local shared_memory *shared, range found,
                            bool are_factors)
{
    if (!MENDS)
        return;
    suspect_below(&shared->inputs, found,
                  PAIRS_ONLY && are_factors ? SMALLEST_PAIRED : SMALLEST_SPLIT);
    if (!PAIRS_ONLY &&
        (are_factors ? has_huge_factors(p, found) : found.largest > LARGEST_HARMLESS_GAIN))
        shared->inputs.has_suspect = true;
}

typedef struct task {
    tokens rows;
    token_buffers term_buffers;
    long matrix, first_row;
    long first_col; /* of the result */
    __local float4 *trades;
    __local uint *listed;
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
    t.first_col = take_rare_digit(&matrix, strips) * TILE_COLS;
    const long sharer = take_rare_digit(&matrix, p->rows.sharers);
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

INLINE void set_multiplier(__local shared_memory *shared, int row, float multiplier, int stand)
{
    shared->multipliers[row] = multiplier;
    shared->stands[row] = stand;
    if (stand != READY || multiplier == 0)
        shared->is_irregular = true;
}

INLINE int staged_cols(const ptl_cl_taylor *p)
{
    return max(padded_width(p), 16);
}

INLINE uint16 load_row_patch(const ptl_cl_taylor *p, const task *t, int patch)
{
    const token_tile from = tile_of(&t->rows, false, 0, p->width);
    return load_token_patch(&from, t->first_row, t->count, patch_corner(patch, staged_cols(p)));
}

/* The first of the work-item's patches, which it can start to load before other work. */
INLINE uint16 start_rows(const ptl_cl_taylor *p, const task *t)
{
    return ALIGNED && LOADS_EARLY ? load_row_patch(p, t, t->item) : 0;
}

INLINE void stage_rows(const ptl_cl_taylor *p, const task *t, uint16 early,
                       __local shared_memory *shared)
{
    const int cols = staged_cols(p), rows = LANES == 1 ? t->fragments + 3 & -4 : GROUP_ROWS;
    FOR_OWN (patch, t->item, rows * cols / 16) {
        const int2 at = patch_corner(patch, cols);
        const float16 x =
            p->rows.power *
            patch_values(ALIGNED && LOADS_EARLY && turn == 0 ? early : load_row_patch(p, t, patch));
        note_row_inputs(p, shared, range_of_sixteen(x), true);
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
INLINE void start_pass(const task *t, __local shared_memory *shared)
{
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
