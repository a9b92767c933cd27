/* The terms that a tile of rows takes one by one, in the quadratic form: those of its own segment,
 * all if they are few, and those that a state would serve badly.
 *
 * A step has the terms' factors for the scores, and what is added in proportion to the weights:
 * their values, or for factor gradients the factors again. Those also need the values' dot
 * products. */
#pragma once

#include "cl/taylor/rows.cl"

#define TERM_STACKS (STEP / 16)

/* Then both tiles have the same factors, which are loaded once. */
#define ADDS_SCORED (FACTOR_GRADIENTS && TILE_COLS == WIDTH)

/* What a warp keeps of its rows in registers. */
typedef struct held_rows {
    left_stack factors[HOLDS_FACTORS ? WIDTH / 16 : 1];
    left_stack values[FACTOR_GRADIENTS ? STRIP / 16 : 1];
    float last_col[OWN_ROWS]; /* 0 after the first strip, so that it counts once */
    long first_value_col;
} held_rows;

typedef struct term_tiles {
    token_tile scored, added, dotted;
} term_tiles;

INLINE float_tile scored_in(const task *t, __local stage *in)
{
    return (float_tile){in->tiles, STEP, CHUNK, true, INPUT_PARTS, t->trades, t->item - ITEM};
}

INLINE float_tile added_in(const task *t, __local stage *in)
{
    return (float_tile){
        in->tiles + SCORED_BYTES, TILE_COLS, STEP, false, INPUT_PARTS, t->trades, t->item - ITEM};
}

INLINE float_tile dotted_in(const task *t, __local stage *in)
{
    return (float_tile){in->tiles + SCORED_BYTES + ADDED_BYTES,
                        STEP,
                        STRIP,
                        true,
                        INPUT_PARTS,
                        t->trades,
                        t->item - ITEM};
}

INLINE void make_row_factors(const task *t, const __local shared_memory *shared, int k,
                             left_stack lefts)
{
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        float values[ACC_SIZE];
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2)
            vstore2(own_two(&shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))][k], i),
                    i / 2, values);
        make_left(lefts, fragment, values, INPUT_PARTS);
    }
}

INLINE void start_terms(const walk *w, term_tiles *tiles)
{
    start_tile(w, &tiles->scored);
    if (!ADDS_SCORED)
        start_tile(w, &tiles->added);
    if (FACTOR_GRADIENTS)
        start_tile(w, &tiles->dotted);
}

/* A unit multiplies a hidden term by 0, and 0 times NaN is NaN. So such a value becomes 0, and its
 * column is marked as spoilt for the rows that see it. A factor spoils their weights anyway. */
INLINE uint16 clear_non_finite(const ptl_cl_taylor *p, __local shared_memory *shared, int2 at,
                               uint16 bits)
{
    /* The carry out of a full exponent reaches the sign. */
    const uint exponents = DTYPE == PTL_CL_F32   ? 0x7f800000
                           : DTYPE == PTL_CL_F16 ? 0x7c007c00
                                                 : 0x7f807f80;
    const uint ones = exponents & ~(exponents << 1), signs = exponents + ones;
    const uint16 carries = (bits & exponents) + ones;
    const uint8 eight = DTYPE == PTL_CL_F32 ? carries.lo | carries.hi : carries.lo;
    const uint4 four = eight.lo | eight.hi;
    if (((four.x | four.y | four.z | four.w) & signs) == 0)
        return bits;
    const uint16 marks = carries & signs;
    bits &= ~(marks - (marks >> (DTYPE == PTL_CL_F32 ? 31 : 15)));
    const uint16 each = DTYPE == PTL_CL_F32 ? marks : convert_uint16(as_ushort16(marks.lo));
    const uint4 lines[4] = {each.s0123, each.s4567, each.s89ab, each.scdef};
    int4 first = INT_MAX;
    UNROLL
    for (int i = 0; i < 4; i++)
        first = lines[i] != 0 ? min(first, (int4)turn_in_tile(p, at.x + i)) : first;
    NO_UNROLL
    for (int col = 0; !FACTOR_GRADIENTS && col < 4; col++, first = first.yzwx)
        atomic_min(&shared->spoilt_from[ROLE == PTL_CL_WEIGH ? 0 : at.y + col], first.x);
    shared->is_irregular = true;
    return bits;
}

/* Only the first `cols` columns of the tile are needed. */
INLINE void stage_tile(const walk *w, const token_tile *from, bool is_early,
                       const __local step_weights *weights, int cols, float_tile to)
{
    FOR_OWN (patch, w->item, STEP * to.depth / 16) {
        const int2 corner = patch_corner(patch, to.depth);
        if (corner.y < cols)
            store_elements(to, corner, take_patch(w, from, corner, is_early && turn == 0, weights));
    }
}

/* `ahead` is the step's first term less the tile's first row. */
INLINE void stage_terms(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                        walk *w, const term_tiles *tiles, bool hides_some, int ahead,
                        __local stage *to)
{
    const __local step_weights *weights = weights_of_step(w, shared->weights);
    await_stage();
    stage_tile(w, &tiles->scored, true, weights, padded_width(p), scored_in(t, to));
    if (FACTOR_GRADIENTS)
        stage_tile(w, &tiles->dotted, true, weights, 16 * count_stacks(tiles->dotted.cols, STRIP),
                   dotted_in(t, to));
    FOR_OWN (patch, w->item, STEP * TILE_COLS / 16) {
        const int2 corner = patch_corner(patch, TILE_COLS);
        if (corner.y >= 16 * count_stacks(tiles->added.cols, TILE_COLS))
            continue;
        uint16 values =
            take_patch(w, ADDS_SCORED ? &tiles->scored : &tiles->added, corner, turn == 0, weights);
        if (hides_some)
            values = clear_non_finite(p, shared, corner + (int2)(ahead, 0), values);
        store_elements(added_in(t, to), corner, values);
    }
    publish_floats();
    stage_weights(w, STEP, shared->weights);
}

INLINE void multiply_scores(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                            held_rows *held, const walk *w, __local stage *from, bool is_needed,
                            float *scores)
{
    const product_size size = {t->fragments, HOLDS_FACTORS ? WIDTH / 16 : 1, TERM_STACKS,
                               INPUT_PARTS};
    NO_UNROLL
    for (int chunk = 0; chunk < padded_width(p); chunk += CHUNK) {
        if (chunk > 0) {
            const token_tile later = tile_of(w->of, false, chunk, p->width);
            barrier(CLK_LOCAL_MEM_FENCE);
            stage_tile(w, &later, false, weights_of_step(w, shared->weights),
                       padded_width(p) - chunk, scored_in(t, from));
            publish_floats();
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        NO_UNROLL
        for (int k = 0; is_needed && k < min(CHUNK, padded_width(p) - chunk);
             k += 16 * size.depth) {
            if (!HOLDS_FACTORS)
                make_row_factors(t, shared, chunk + k, held->factors[0]);
            multiply_floats(scores, held->factors, size, scored_in(t, from), k, FULLY);
        }
    }
}

/* The rows' values times a tile's STEP lines, and their last columns times each other. */
INLINE void multiply_values(const ptl_cl_taylor *p, const task *t, held_rows *held, float_tile tile,
                            const __local float *last_col, float *dots)
{
    UNROLL_ON_GPU
    for (int stack = 0; stack < TERM_STACKS; stack++) {
        UNROLL_ON_GPU
        for (int fragment = 0; fragment < t->fragments; fragment++) {
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += 2)
                vstore2(PAIRS_ONLY ? 0
                                   : own_two(last_col + 16 * stack, i) *
                                         held->last_col[fragment * ACC_ROWS + acc_row(i)],
                        0, dots + stack * STACK + fragment * ACC_SIZE + i);
        }
    }
    const product_size size = {t->fragments, count_stacks(p->cols - held->first_value_col, STRIP),
                               TERM_STACKS, INPUT_PARTS};
    multiply_floats(dots, held->values, size, tile, 0, PARTS == 3 ? FULLY : QUICKLY);
}

/* Turns a stack of scores into their weights, or with `dots` into the weights' derivatives. */
INLINE void weigh(const ptl_cl_taylor *p, const task *t, const float *dots, float *scores)
{
    const float term_scale = p->terms.power * p->terms.mantissa;
    /* A weight is (1 + (1 + s)^2) / 2. */
    const float constant_term = FACTOR_GRADIENTS ? 1 : M_SQRT1_2_F;
    const float slope = constant_term * p->rows.mantissa * term_scale;
    UNROLL_ON_GPU
    for (int first = 0; first < t->fragments * ACC_SIZE; first += ACC_SIZE) {
        UNROLL
        for (int i = first; i < first + ACC_SIZE; i++) {
            const float root = slope * scores[i] + constant_term;
            scores[i] = FACTOR_GRADIENTS ? root * dots[i] : root * root + 0.5f;
        }
    }
}

/* A mask selects, since a query that is NaN must still give 0 if all its keys are masked. */
INLINE void apply_term_weights(const ptl_cl_taylor *p, const task *t, const __local float *of_terms,
                               float *weights)
{
    /* It comes last, as its product with a weight alone may underflow. */
    const float scale = FACTOR_GRADIENTS ? p->terms.power * p->terms.mantissa : 1;
    UNROLL_ON_GPU
    for (int first = 0; first < t->fragments * ACC_SIZE; first += ACC_SIZE) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2) {
            const float2 factors = own_two(of_terms, i), two = vload2(0, weights + first + i);
            vstore2(ROLE < PTL_CL_VALUE_GRADIENTS ? (factors == 0 ? 0 : two)
                                                  : factors * two * scale,
                    0, weights + first + i);
        }
    }
}

INLINE void hide_unseen(const ptl_cl_taylor *p, const task *t, int ahead, float *weights)
{
    /* A reversed row sees the terms that lead it by 0 or more. */
    const bool is_reversed = p->is_reversed;
    const int first_lead = ahead + acc_coord(0).y - row_in_group(0) + is_reversed;
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i++) {
            const int lead = first_lead + acc_col_distance(i) - fragment * FRAGMENT_ROWS -
                             acc_row(i) * 16 / ACC_ROWS;
            float *weight = weights + fragment * ACC_SIZE + i;
            *weight = (lead > 0) != is_reversed ? 0 : *weight;
        }
    }
}

INLINE void add_weighted(const task *t, __local stage *from, int stacks, const float *weights,
                         float *acc, float *denominators)
{
    float sums[OWN_ROWS] = {0};
    UNROLL_ON_GPU
    for (int first = 0; first < TERM_STACKS; first += DEPTH) {
        left_stack lefts[DEPTH];
        UNROLL_ON_GPU
        for (int deep = 0; deep < DEPTH; deep++) {
            UNROLL_ON_GPU
            for (int fragment = 0; fragment < t->fragments; fragment++) {
                const float *own = weights + (first + deep) * STACK + fragment * ACC_SIZE;
                if (!FACTOR_GRADIENTS)
                    add_row_dots(sums + fragment * ACC_ROWS, own, from->last_col, false);
                make_left(lefts[deep], fragment, own, PARTS);
            }
        }
        multiply_floats(acc, lefts, (product_size){t->fragments, DEPTH, stacks, PARTS},
                        added_in(t, from), 16 * first, SUMMING);
    }
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS; own++)
        denominators[own] += sums[own];
}

/* Ends in a barrier, after which the stages are free. */
INLINE void add_range(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                      held_rows *held, const tokens *terms, long first, int count, int which,
                      float *acc, float *denominators)
{
    term_tiles tiles = {
        tile_of(terms, false, 0, p->width),
        tile_of(terms, !FACTOR_GRADIENTS, t->first_col, FACTOR_GRADIENTS ? p->width : p->cols),
        tile_of(terms, true, held->first_value_col, p->cols)};
    const int stacks = count_stacks(tiles.added.cols, TILE_COLS);
    int ahead = clamp(first - t->first_row, -2L * LONGEST_RUN, 2L * LONGEST_RUN);
    walk next = start_walk(terms, first, count, which, t->item, shared->weights);
    aim_tile(&next, &tiles.scored, patch_corner(t->item, CHUNK), CHUNK);
    aim_tile(&next, &tiles.added, patch_corner(t->item, TILE_COLS), TILE_COLS);
    aim_tile(&next, &tiles.dotted, patch_corner(t->item, STRIP), STRIP);
    start_terms(&next, &tiles);
    NO_UNROLL
    for (; next.left > 0; ahead += STEP) {
        __local stage *current = shared->passing.stages + next.step % STAGES;
        const __local step_weights *of_terms = weights_of_step(&next, shared->weights);
        const bool hides_some = p->is_causal && ahead + STEP > 0 && ahead < GROUP_ROWS;
        stage_terms(p, t, shared, &next, &tiles, hides_some, ahead, current);
        const walk w = next;
        take_step(&next);
        start_terms(&next, &tiles);
        barrier(CLK_LOCAL_MEM_FENCE);

        const int ahead_of_warp = ahead - WARP_NUMBER * WARP_ROWS;
        const bool is_before = ahead_of_warp + STEP <= 0, is_after = ahead_of_warp >= WARP_ROWS;
        const bool is_unseen = hides_some && (p->is_reversed ? is_before : is_after);
        const bool is_cut = hides_some && !(p->is_reversed ? is_after : is_before);
        const bool is_needed = t->has_rows && WARP_NEEDS(!is_unseen);
        float scores[TERM_STACKS * STACK] = {0}, dots[FACTOR_GRADIENTS ? TERM_STACKS * STACK : 1];
        multiply_scores(p, t, shared, held, &w, current, is_needed, scores);
        if (!is_needed)
            continue;
        if (FACTOR_GRADIENTS)
            multiply_values(p, t, held, dotted_in(t, current), of_terms->second, dots);
        UNROLL_CALLS(i, TERM_STACKS,
                     weigh(p, t, dots + (FACTOR_GRADIENTS ? i * STACK : 0), scores + i * STACK));
        if (p->terms.weighing != PTL_CL_UNWEIGHED || w.left < STEP)
            UNROLL_CALLS(i, TERM_STACKS,
                         apply_term_weights(p, t, of_terms->first + 16 * i, scores + i * STACK));
        if (is_cut)
            UNROLL_CALLS(i, TERM_STACKS, hide_unseen(p, t, ahead + 16 * i, scores + i * STACK));
        add_weighted(t, current, stacks, scores, acc, denominators);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* The first doubtful term from `first` on, or `end`, to within a step. */
INLINE long find_doubtful(__local shared_memory *shared, const tokens *terms, long first, long end)
{
    enum { EACH = 16 };
    uint nearest = 0; /* counts down from the end of the stretch */
    NO_UNROLL
    for (; nearest == 0 && first < end; first += EACH * ITEMS) {
        NO_UNROLL
        for (int i = ITEM; i < EACH * ITEMS; i += ITEMS)
            nearest =
                max(nearest,
                    load_weights(terms, first + i, first + i < end).x < 0 ? EACH * ITEMS - i : 0U);
        nearest = largest_in_group(nearest, (__local uint *)shared->passing.slab);
    }
    return nearest ? first - nearest : end;
}

/* The terms that the state doesn't stand for. Only queries can be doubtful terms, and the rows see
 * those up to the last. */
INLINE void add_direct_terms(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                             held_rows *held, bool has_doubtful, bool is_careful, float *acc,
                             float *denominators)
{
    enum { DOUBTFUL_STRETCH = 8 * STEP };
    const long segment = segment_of(p, t) * p->segment_tokens, count = p->terms.count;
    long first = 0, end = is_careful ? count : 0;
    if (p->is_causal) {
        first = p->is_reversed ? t->first_row : is_careful ? 0 : segment;
        end = !p->is_reversed ? t->first_row + t->count
              : is_careful    ? count
                              : min(segment + p->segment_tokens, count);
    }
    const long last_end = has_doubtful ? count : end;
    UNROLL_ON_GPU
    for (int k = 0; HOLDS_FACTORS && k < WIDTH / 16; k++)
        make_row_factors(t, shared, 16 * k, held->factors[k]);
    IN_MEMORY(totals, RESULTS + OWN_ROWS,
              t->item - ITEM); /* rarely needed, and no registers are left */
    bool has_totals = false;
    NO_UNROLL
    for (long sharer = 0, from = first; first < last_end && sharer < p->terms.sharers;) {
        const tokens terms = find_tokens(p, &p->terms, t->term_buffers, t->matrix, sharer);
        const bool is_beyond = has_doubtful && from >= end;
        if (ROLE >= PTL_CL_VALUE_GRADIENTS)
            from = find_doubtful(shared, &terms, from, is_beyond ? count : from);
        const int taken =
            is_beyond ? left_of(from, count, DOUBTFUL_STRETCH) : left_of(from, end, LONGEST_RUN);
        add_range(p, t, shared, held, &terms, from, taken, is_beyond ? DOUBTFUL : ALL, acc,
                  denominators);
        from += taken;
        if (from == last_end) {
            from = first;
            sharer++;
        }
        const bool is_last = sharer == p->terms.sharers;
        if (has_totals || !is_last) {
            exchange_totals(totals, acc, RESULTS, has_totals, is_last);
            exchange_totals(totals + RESULTS, denominators, OWN_ROWS, has_totals, is_last);
            has_totals = true;
        }
    }
}
