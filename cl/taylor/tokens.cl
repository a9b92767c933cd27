/* Reads the queries or the keys of one matrix, in steps of STEP tokens. With ALIGNED, their rows
 * are made of aligned quads, and a step's lie within 32 bits.
 *
 * A token has two weights. The square of the first multiplies all that it adds, and where that is 0
 * the token doesn't exist. The second is its value in a state's last column. A key's are its mask
 * and 1. In the backward pass a query's are the root of 1 / denominator, and -(d_out . out). The
 * first is negated if the query is doubtful: then it must not pass through a state. */
#pragma once

#include "cl/taylor/features.cl"

/* One work-item has nobody to wait for, and PoCL takes long to compile barriers. */
#if ITEMS == 1
#undef barrier
#define barrier(fence) (void)0
#endif

#include "cl/tile/floats.cl"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

/* NVIDIA's assembler ignores the cap on registers for a kernel that names its size. */
#if ON_NVIDIA
#define CAPPED_KERNEL KERNEL
#define ASSUME_ITEMS __builtin_assume((uint)get_local_id(0) < ITEMS)
#else
#define CAPPED_KERNEL KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#define ASSUME_ITEMS
#endif

/* The work-item's number. A compiler can't foresee it, and so doesn't keep one pass's addresses in
 * registers for the next. */
INLINE int veiled_item(uint pass)
{
    return (uint)(ITEM + (ITEMS > 1 && pass == INT_MAX - 3)) % ITEMS;
}

/* For a radix that is mostly 1. A group can do nothing else while it divides. */
INLINE ordinal take_rare_digit(ordinal *number, ordinal radix)
{
    return radix > 1 ? take_digit(number, radix) : 0;
}

/* The weights of the queries lie at the start of the work space. */
typedef struct tokens {
    const ptl_cl_tokens *layout;
    const __global element *factors, *values;
    const __global uchar *weights;
    long out;
} tokens;

typedef struct token_buffers {
    const __global element *factors, *values;
    const __global uchar *weights;
} token_buffers;

INLINE tokens find_tokens(const ptl_cl_taylor *p, const ptl_cl_tokens *layout, token_buffers in,
                          long matrix, long sharer)
{
    const long4 origins =
        origins_in_batch(&p->batch, (p->first_matrix + matrix) * p->sharers + sharer,
                         &layout->factors, &layout->values, &layout->mask, &p->out);
    const long weights = layout->weighing == PTL_CL_BY_MASK
                             ? origins.z
                             : (matrix * p->sharers + sharer) * layout->count * 8;
    return (tokens){layout, in.factors + origins.x, in.values + origins.y, in.weights + weights,
                    origins.w};
}

INLINE float2 load_weights(const tokens *from, long token, bool exists)
{
    float2 weights = exists ? 1.0f : 0.0f;
    if (exists && from->layout->weighing == PTL_CL_BY_WORKSPACE)
        weights = ((const __global float2 *)from->weights)[token];
    else if (exists && from->layout->weighing == PTL_CL_BY_MASK)
        weights.x = from->weights[token * from->layout->mask.inner_stride] != 0;
    return weights;
}

/* Which tokens count. The first are for a state, which takes the first weight unsquared. */
#define TRUSTED 0
#define DOUBTFUL 1
#define ALL 2

/* The weights of the steps under way. They come a step before their tokens, which need them. */
typedef struct step_weights {
    float first[STEP], second[STEP];
} __attribute__((aligned(16))) step_weights;
#define WEIGHT_STAGES 4

/* A walk through some tokens, of which there are fewer than SHRT_MAX. */
typedef struct walk {
    const tokens *of;
    long first; /* of this step */
    int left;
    uint step;
    int which;
    int item;   /* the work-item's number */
    int stride; /* STEP, or -STEP to go backward */
    float2 early_weights;
    uint met; /* a bit for each of a state's counts */
} walk;

INLINE bool is_unweighed(const walk *w)
{
    return w->of->layout->weighing == PTL_CL_UNWEIGHED;
}

/* Runs the statement that follows for the work-item's share of `count` things. */
#define FOR_OWN(index, item, count)                                               \
    NO_UNROLL                                                                     \
    for (int turn = 0, index = (item); turn * ITEMS < (count) && index < (count); \
         turn++, index += ITEMS)

/* What a work-item takes in its first turn is loaded a step early, and in a long step that of its
 * second too. A CPU would gain nothing. */
#define LOADS_EARLY (ITEMS > 1)
#define EARLY_TURNS(step) ((step) > 32 ? 2 : 1)

/* FOR_OWN where the turns must be constants, as in a long step. */
#define FOR_OWN_UNROLLED(index, item, count)                                           \
    UNROLL                                                                             \
    for (int turn = 0, index = (item); turn * ITEMS < (count); turn++, index += ITEMS) \
        if ((turn + 1) * ITEMS <= (count) || index < (count))

/* `ahead` is 0 for this step, or STEP for the next. The last work-items do it, as the first have
 * the factors. */
INLINE void stage_weights(walk *w, int ahead, __local step_weights *stages)
{
    const bool is_weighed = !is_unweighed(w);
    __local step_weights *to = stages + (w->step + ahead / STEP) % WEIGHT_STAGES;
    const int item = ITEMS - 1 - w->item;
    FOR_OWN (token, item, STEP) {
        const float2 both = LOADS_EARLY && turn == 0 && ahead && is_weighed
                                ? w->early_weights
                                : load_weights(w->of, w->first + ahead / STEP * w->stride + token,
                                               w->left > ahead + token);
        const bool is_doubtful = both.x < 0;
        const float first =
            w->which == ALL || is_doubtful == (w->which == DOUBTFUL) ? fabs(both.x) : 0;
        to->first[token] = w->which == TRUSTED ? first : first * first;
        to->second[token] = first != 0 ? both.y : 0;
        w->met |= (first != 0) | is_doubtful << 1;
    }
}

/* For the step that is `later` steps on. */
INLINE void start_step_weights(walk *w, int later)
{
    const int item = ITEMS - 1 - w->item;
    if (LOADS_EARLY && item < STEP && !is_unweighed(w))
        w->early_weights =
            load_weights(w->of, w->first + later * w->stride + item, w->left > later * STEP + item);
}

/* Before the first step. The weights must be idle. Ends in a barrier. */
INLINE void start_weights(walk *w, __local step_weights *stages)
{
    stage_weights(w, 0, stages);
    start_step_weights(w, 1);
    FOR_OWN (i, w->item, (WEIGHT_STAGES - 1) * STEP / 2)
        ((__local float4 *)(stages + 1))[i] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* For the next two steps. Where all weights are 1, only a step that is cut short needs it. */
INLINE void advance_weights(walk *w, __local step_weights *stages)
{
    if (!is_unweighed(w) || (w->left > STEP && w->left < 2 * STEP)) {
        stage_weights(w, STEP, stages);
        start_step_weights(w, 2);
    }
}

INLINE __local step_weights *weights_of_step(const walk *w, __local step_weights *stages)
{
    return stages + w->step % WEIGHT_STAGES;
}

INLINE void take_step(walk *w)
{
    w->first += w->stride;
    w->left -= STEP;
    w->step++;
}

/* Some columns of the tokens' factors or values. */
typedef struct token_tile {
    const ptl_cl_matrix *layout;
    const __global element *data; /* at the matrix's first token */
    int cols;                     /* that exist, or more than a tile has */
    int lines;                    /* of a patch: a constant */
    uint16 early[EARLY_TURNS(STEP)];
    /* The work-item's first patch: where the next lies, and the tokens before it in a step. */
    const __global element *next;
    int skipped;
    int turn_tokens; /* from there to its second */
} token_tile;

INLINE token_tile tile_of(const tokens *of, bool is_values, long first_col, long end_col)
{
    const ptl_cl_matrix *layout = is_values ? &of->layout->values : &of->layout->factors;
    return (token_tile){layout,
                        (is_values ? of->values : of->factors) + first_col * layout->inner_stride,
                        left_of(first_col, end_col, SHRT_MAX), 4};
}

/* A narrow tile's patches have fewer than four lines, or most warps would wait for one. */
INLINE int lines_for(int cols)
{
    const int patches = STEP * cols / 16;
    if (!ALIGNED || 2 * patches > ITEMS)
        return 4;
    return 4 * patches > ITEMS || DTYPE == PTL_CL_BF16 ? 2 : 1;
}

/* In a step. */
INLINE int count_patches_of(int lines, int cols)
{
    return STEP * cols / 4 / lines;
}

/* As (token, column), in a tile of `cols`. */
INLINE int2 patch_corner(uint patch, uint cols)
{
    return 4 * as_int2((uint2)(patch / (cols / 4), patch % (cols / 4)));
}

/* The same for patches of 4, 2 or 1 lines. */
INLINE int2 corner_of(uint patch, int lines, uint cols)
{
    return patch_corner(patch, cols) >> (int2)(2 / lines, 0);
}

INLINE uint16 load_aligned_patch(const __global element *at, long stride, int count, int most)
{
    uint4 lines[4] = {0};
    UNROLL
    for (int i = 0; i < 4; i++, at += stride) {
        if (i < most && i < count)
            lines[i] = DTYPE == PTL_CL_F32 ? *(const __global uint4 *)at
                                           : as_uint2(*(const __global ulong *)at).xyxy;
    }
    return DTYPE == PTL_CL_F32
               ? (uint16)(lines[0], lines[1], lines[2], lines[3])
               : (uint16)(lines[0].xy, lines[1].xy, lines[2].xy, lines[3].xy, (uint8)0);
}

INLINE uint16 load_token_patch(const token_tile *from, long first, int count, int2 corner)
{
    const ptl_cl_matrix *x = from->layout;
    const __global element *start = from->data + first * x->outer_stride;
    if (!ALIGNED)
        return load_patch_bits((global_patch){
            start + corner.x * x->outer_stride + corner.y * x->inner_stride, x->outer_stride,
            x->inner_stride, (int2)(count, from->cols) - corner, x->vector_width});
    return load_aligned_patch(start + (corner.x * (int)x->outer_stride + corner.y), x->outer_stride,
                              corner.y < from->cols ? count - corner.x : 0, from->lines);
}

/* For a tile of at most `most_cols`, whose patches cover `cols`. */
INLINE void aim_tile(const walk *w, token_tile *tile, int cols, int most_cols)
{
    const int2 corner = corner_of(w->item, tile->lines, cols);
    tile->next = tile->data + (w->first + corner.x) * tile->layout->outer_stride + corner.y;
    tile->skipped = corner.x < STEP && corner.y < min(tile->cols, most_cols) ? corner.x : SHRT_MAX;
    tile->turn_tokens = 4 * tile->lines * ITEMS / most_cols;
}

INLINE void start_tile(const walk *w, token_tile *tile)
{
    const long stride = tile->layout->outer_stride;
    UNROLL
    for (int turn = 0; ALIGNED && LOADS_EARLY && turn < EARLY_TURNS(STEP); turn++) {
        const int later = turn * tile->turn_tokens;
        if (later < STEP)
            tile->early[turn] = load_aligned_patch(tile->next + later * stride, stride,
                                                   w->left - tile->skipped - later, tile->lines);
    }
    tile->next += w->stride * stride;
}

/* Those of a patch's lines. */
INLINE float4 first_weights(const token_tile *tile, const __local step_weights *weights, int token)
{
    const __local float *at = &weights->first[token];
    if (tile->lines == 4)
        return *(const __local float4 *)at;
    return tile->lines == 2 ? (*(const __local float2 *)at).xyxy : (float4)*at;
}

INLINE bool is_loaded_early(int turn)
{
    return ALIGNED && LOADS_EARLY && turn < EARLY_TURNS(STEP);
}

/* A token that doesn't count may hold anything, and becomes zeros, unless `all_count`. */
INLINE uint16 take_patch(const walk *w, const token_tile *tile, int2 corner, int turn,
                         const __local step_weights *weights, bool all_count)
{
    uint16 bits = is_loaded_early(turn) ? tile->early[turn % EARLY_TURNS(STEP)]
                                        : load_token_patch(tile, w->first, w->left, corner);
    if (all_count)
        return bits;
    const uint4 counts = as_uint4(first_weights(tile, weights, corner.x) != 0);
    return bits & (DTYPE == PTL_CL_F32 ? counts.s0000111122223333 : counts.s0011223300112233);
}

/* The factors that the kernel goes through. A wide one's loops stop where the zeros start. */
INLINE int padded_width(const ptl_cl_taylor *p)
{
    return WIDTH <= 64 ? WIDTH : (p->width + 15) & -16;
}

/* Only two parts leave errors so large that those of a running sum don't matter. */
#define SUMMING (PARTS == 2 ? QUICKLY : APART)

/* Before a stage of local memory is filled. With two, the barrier after filling is enough. */
INLINE void await_stage(void)
{
    if (STAGES == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float sum_of_sixteen(float16 x)
{
    const float8 eight = x.lo + x.hi;
    return sum_of_four(eight.lo + eight.hi);
}

/* Adds each of a fragment's rows, times a line of 16, to a lane's sums. Or else times ones. */
INLINE void add_row_dots(float *sums, const float *values, const __local float *line, bool has_line)
{
#if ACC_SIZE == 16 && ON_CPU
    *sums += sum_of_sixteen(vload16(0, values) * (has_line ? vload16(0, line) : 1));
#else
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const float2 two = has_line ? own_two(line, i) : 1;
        sums[acc_row(i)] += values[i] * two.x;
        sums[acc_row(i)] += values[i + 1] * two.y;
    }
#endif
}

/* A CPU can skip the columns that don't exist. A GPU would lose more by the branches. */
INLINE int count_stacks(long cols, int most)
{
    return LANES == 1 ? (left_of(0, cols, most) + 15) / 16 : most / 16;
}

/* Whether a column is among the first `needed` of a tile's `cols`. NVIDIA's compiler would keep the
 * branch even where all are. */
INLINE bool is_among(int col, int needed, int cols)
{
    return needed >= cols || col < needed;
}
