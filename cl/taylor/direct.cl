/* The terms that a tile of rows takes one by one, in the quadratic form: those of its own segment,
 * all if they are few, and those that a state would serve badly.
 *
 * A step has the terms' factors for the scores, and what is added in proportion to the weights:
 * their values, or for factor gradients the factors again. Those also need the values' dot
 * products, and weigh.cl adds nothing else. */
#pragma once

#include "cl/taylor/row_values.cl"

#define TERM_STACKS (STEP / 16)

/* Then both tiles have the same factors, which are loaded once. */
#define ADDS_SCORED (FACTOR_GRADIENTS && TILE_COLS == WIDTH)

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
    if (!ADDS_SCORED && !ONLY_WEIGHS)
        start_tile(w, &tiles->added);
    if (HAS_VALUES)
        start_tile(w, &tiles->dotted);
}

INLINE float4 zero_or_nan(float16 x)
{
    return ZERO_OR_NAN(x.s0123) +
           (ZERO_OR_NAN(x.s4567) + (ZERO_OR_NAN(x.s89ab) + ZERO_OR_NAN(x.scdef)));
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
    const uint4 four = carries.s0123 | carries.s4567;
    if (DTYPE == PTL_CL_F32 ? !isnan(sum_of_four(zero_or_nan(as_float16(bits))))
                            : ((four.x | four.y | four.z | four.w) & signs) == 0)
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
        atomic_min(&shared->spoilt_from[at.y + col], first.x);
    shared->is_irregular = true;
    return bits;
}

/* For the patches that were loaded early, of a tile of `cols`. */
INLINE void clear_absent(const walk *w, token_tile *tile, int cols,
                         const __local step_weights *weights)
{
    const int patches = count_patches_of(tile->lines, cols);
    UNROLL
    for (int turn = 0; is_loaded_early(turn); turn++) {
        const int patch = turn * ITEMS + w->item;
        if ((turn + 1) * ITEMS <= patches || patch < patches)
            tile->early[turn] =
                take_patch(w, tile, corner_of(patch, tile->lines, cols), turn, weights, false);
    }
}

/* After clear_absent(). */
INLINE uint16 take_terms(const walk *w, const token_tile *tile, int2 corner, int turn,
                         const __local step_weights *weights)
{
    return take_patch(w, tile, corner, turn, weights, is_loaded_early(turn) || is_unweighed(w));
}

/* Only the first `cols` columns of the tile are needed. */
INLINE void stage_tile(const walk *w, const token_tile *from, bool is_early,
                       const __local step_weights *weights, int cols, float_tile to)
{
    FOR_OWN (patch, w->item, count_patches_of(from->lines, to.depth)) {
        const int2 corner = corner_of(patch, from->lines, to.depth);
        if (is_among(corner.y, cols, to.depth))
            store_elements(
                to, corner,
                take_terms(w, from, corner, is_early ? turn : EARLY_TURNS(STEP), weights),
                from->lines);
    }
}

/* `ahead` is a step's first term less the tile's first row. */
INLINE bool hides_some(const ptl_cl_taylor *p, int ahead)
{
    return p->is_causal && ahead + STEP > 0 && ahead < GROUP_ROWS;
}

/* Makes a step readable, and moves on to the next. */
INLINE void stage_terms(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                        walk *w, term_tiles *tiles, int ahead)
{
    __local stage *to = shared->passing.stages + w->step % STAGES;
    await_stage();
    const __local step_weights *weights = weights_of_step(w, shared->weights);
    /* One branch for all tiles, since each holds up the step. */
    if (!is_unweighed(w)) {
        clear_absent(w, &tiles->scored, CHUNK, weights);
        if (!ADDS_SCORED && !ONLY_WEIGHS)
            clear_absent(w, &tiles->added, TILE_COLS, weights);
        if (HAS_VALUES)
            clear_absent(w, &tiles->dotted, STRIP, weights);
    }
    stage_tile(w, &tiles->scored, true, weights, padded_width(p), scored_in(t, to));
    if (HAS_VALUES)
        stage_tile(w, &tiles->dotted, true, weights, 16 * count_stacks(tiles->dotted.cols, STRIP),
                   dotted_in(t, to));
    FOR_OWN (patch, w->item, ONLY_WEIGHS ? 0 : count_patches_of(tiles->added.lines, TILE_COLS)) {
        const int2 corner = corner_of(patch, tiles->added.lines, TILE_COLS);
        if (!is_among(corner.y, 16 * count_stacks(tiles->added.cols, TILE_COLS), TILE_COLS))
            continue;
        uint16 values =
            take_terms(w, ADDS_SCORED ? &tiles->scored : &tiles->added, corner, turn, weights);
        if (MENDS && FACTOR_GRADIENTS)
            suspect_below(&shared->inputs, range_of_sixteen(as_float16(values)), SMALLEST_SPLIT);
        if (hides_some(p, ahead))
            values = clear_non_finite(p, shared, corner + (int2)(ahead, 0), values);
        store_elements(added_in(t, to), corner, values, tiles->added.lines);
    }
    publish_floats();
    advance_weights(w, shared->weights);
    take_step(w);
    start_terms(w, tiles);
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* A step of terms, as a warp finds it in local memory. */
typedef struct term_step {
    __local stage *tiles;
    const __local step_weights *weights;
    int ahead;  /* its first term less the tile's first row */
    int stacks; /* of the added tile */
    bool is_weighed;
    bool is_unseen; /* by all the warp's rows */
} term_step;

/* A warp that has to keep step with its group can still leave out the arithmetic. Only the causal
 * form, which has the runs, gains by the branch. PoCL's optimiser gets it wrong between barriers,
 * so it is left to the compiler on which it was measured. */
INLINE float_tile if_seen(const term_step *s, float_tile tile)
{
#if !UNIT && HAS_RUNS && ON_NVIDIA
    tile.is_unneeded = s->is_unseen;
#endif
    return tile;
}

INLINE void multiply_scores(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                            held_rows *held, const walk *w, const term_step *s, bool is_needed,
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
                       padded_width(p) - chunk, scored_in(t, s->tiles));
            publish_floats();
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        NO_UNROLL
        for (int k = 0; is_needed && k < min(CHUNK, padded_width(p) - chunk);
             k += 16 * size.depth) {
            if (!HOLDS_FACTORS)
                make_row_factors(t, shared, chunk + k, held->factors[0]);
            multiply_floats(scores, held->factors, size, if_seen(s, scored_in(t, s->tiles)), k,
                            FULLY);
        }
    }
}

/* Turns a stack of scores into their weights, or with `dots` into the weights' derivatives. */
INLINE void weigh_scores(const ptl_cl_taylor *p, int2 some, const float *dots, float *scores)
{
    const float term_scale = p->terms.power * p->terms.mantissa;
    /* A weight is (1 + (1 + s)^2) / 2. */
    const float constant_term = FACTOR_GRADIENTS ? 1 : M_SQRT1_2_F;
    const float slope = constant_term * p->rows.mantissa * term_scale;
    UNROLL_ON_GPU
    for (int first = some.x * ACC_SIZE; first < some.y * ACC_SIZE; first += ACC_SIZE) {
        UNROLL
        for (int i = first; i < first + ACC_SIZE; i++) {
            const float root = slope * scores[i] + constant_term;
            scores[i] = FACTOR_GRADIENTS ? root * dots[i] : root * root + 0.5f;
        }
    }
}

/* A mask selects, since a query that is NaN must still give 0 if all its keys are masked. */
INLINE void apply_term_weights(const ptl_cl_taylor *p, int2 some, const __local float *of_terms,
                               float *weights)
{
    /* It comes last, as its product with a weight alone may underflow. */
    const float scale = FACTOR_GRADIENTS ? p->terms.power * p->terms.mantissa : 1;
    UNROLL_ON_GPU
    for (int first = some.x * ACC_SIZE; first < some.y * ACC_SIZE; first += ACC_SIZE) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2) {
            const float2 factors = own_two(of_terms, i), two = vload2(0, weights + first + i);
            vstore2(ROLE < PTL_CL_VALUE_GRADIENTS ? (factors == 0 ? 0 : two)
                                                  : factors * two * scale,
                    0, weights + first + i);
        }
    }
}

INLINE void hide_unseen(const ptl_cl_taylor *p, int2 some, int ahead, float *weights)
{
    /* A reversed row sees the terms that lead it by 0 or more. */
    const bool is_reversed = p->is_reversed;
    const int first_lead = ahead + acc_coord(0).y - row_in_group(0) + is_reversed;
    UNROLL_ON_GPU
    for (int fragment = some.x; fragment < some.y; fragment++) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i++) {
            const int lead =
                first_lead + acc_col_distance(i) - row_distance(fragment * ACC_ROWS + acc_row(i));
            float *weight = weights + fragment * ACC_SIZE + i;
            *weight = (lead > 0) != is_reversed ? 0 : *weight;
        }
    }
}

/* The weights times the added tile. */
INLINE void add_products(const task *t, const term_step *s, int2 some, const float *weights,
                         float *acc)
{
    const product_size size = {some.y, DEPTH, s->stacks, PARTS, some.x};
    UNROLL_CALLS(i, TERM_STACKS / DEPTH,
                 multiply_unsplit(acc, weights + i * DEPTH * STACK, size,
                                  if_seen(s, added_in(t, s->tiles)), 16 * DEPTH * i, SUMMING));
}

INLINE void add_weighted(const task *t, const term_step *s, int2 some, float *weights,
                         const float *dots, float *acc, float *denominators)
{
    float sums[OWN_ROWS] = {0}, numerators[OWN_ROWS] = {0};
    UNROLL_ON_GPU
    for (int stack = 0; !FACTOR_GRADIENTS && stack < TERM_STACKS; stack++) {
        UNROLL_ON_GPU
        for (int fragment = some.x; fragment < some.y; fragment++) {
            const int own = stack * STACK + fragment * ACC_SIZE;
            add_row_dots(sums + fragment * ACC_ROWS, weights + own, s->tiles->last_col, false);
            if (WEIGHS)
                add_row_products(numerators + fragment * ACC_ROWS, weights + own, dots + own);
        }
    }
    if (!WEIGHS)
        add_products(t, s, some, weights, acc);
    UNROLL_ON_GPU
    for (int own = some.x * ACC_ROWS; own < some.y * ACC_ROWS; own++) {
        denominators[own] += sums[own];
        if (WEIGHS)
            acc[own] += numerators[own];
    }
}

/* Whether the rows from `first` up to `end` see none of the step's terms, or else all. */
INLINE bool are_all(const ptl_cl_taylor *p, int ahead, bool seen, int first, int end)
{
    if (!hides_some(p, ahead))
        return seen;
    return seen != (p->is_reversed != 0) ? ahead + STEP <= first : ahead >= end;
}

/* For the fragments from some.x up to some.y. */
INLINE bool sees_all(const ptl_cl_taylor *p, const term_step *s, int2 some)
{
    const int first = WARP_NUMBER * WARP_PITCH + some.x * FRAGMENT_PITCH;
    return are_all(p, s->ahead, true, first,
                   first + (SPREADS_FRAGMENTS ? FRAGMENT_ROWS : WARP_ROWS));
}

/* From x up to y. A CPU can skip the rows that see none of a step. */
INLINE int2 seeing_fragments(const ptl_cl_taylor *p, const task *t, int ahead)
{
    if (LANES > 1 || !hides_some(p, ahead))
        return (int2)(0, t->fragments);
    return p->is_reversed ? (int2)(0, min(ahead + STEP + 7 & -8, t->fragments))
                          : (int2)(max(ahead & -8, 0), t->fragments);
}

INLINE void add_to_d_q(const ptl_cl_taylor *p, const task *t, const term_step *s, int2 some,
                       float *scores, float *dots, float *acc, float *denominators);

INLINE void add_scored(const ptl_cl_taylor *p, const task *t, held_rows *held, const term_step *s,
                       int2 some, float *scores, float *acc, float *denominators)
{
    if (SPREADS_FRAGMENTS &&
        are_all(p, s->ahead, false, some.x * FRAGMENT_PITCH, some.y * FRAGMENT_PITCH))
        return;
    float dots[TERM_STACKS * STACK];
    if (HAS_VALUES)
        multiply_values(p, held, some, if_seen(s, dotted_in(t, s->tiles)), s->weights->second,
                        dots);
#if MAKES_D_Q
    add_to_d_q(p, t, s, some, scores, dots, acc, denominators);
#else
    UNROLL_CALLS(i, TERM_STACKS, weigh_scores(p, some, dots + i * STACK, scores + i * STACK));
    if (s->is_weighed)
        UNROLL_CALLS(i, TERM_STACKS,
                     apply_term_weights(p, some, s->weights->first + 16 * i, scores + i * STACK));
    if (!sees_all(p, s, some)) {
        UNROLL_CALLS(i, TERM_STACKS, hide_unseen(p, some, s->ahead + 16 * i, scores + i * STACK));
        if (WEIGHS)
            UNROLL_CALLS(i, TERM_STACKS, hide_unseen(p, some, s->ahead + 16 * i, dots + i * STACK));
    }
    add_weighted(t, s, some, scores, dots, acc, denominators);
#endif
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
    int ahead = clamp(first - t->first_row, -2L * LONGEST_SUM, 2L * LONGEST_SUM);
    walk next = {terms, first, count, 0, which, t->item, STEP};
#ifdef STORES_SINGLE_LINES
    tiles.scored.lines = lines_for(CHUNK);
    tiles.added.lines = lines_for(TILE_COLS);
#endif
    aim_tile(&next, &tiles.scored, CHUNK, CHUNK);
    aim_tile(&next, &tiles.added, TILE_COLS, TILE_COLS);
    aim_tile(&next, &tiles.dotted, STRIP, STRIP);
    start_terms(&next, &tiles);
    start_weights(&next, shared->weights);
    NO_UNROLL
    for (; next.left > 0; ahead += STEP) {
        const walk w = next;
        const int first_row = WARP_NUMBER * WARP_ROWS;
        const term_step s = {shared->passing.stages + w.step % STAGES,
                             weights_of_step(&w, shared->weights),
                             ahead,
                             count_stacks(tiles.added.cols, TILE_COLS),
                             p->terms.weighing != PTL_CL_UNWEIGHED || w.left < STEP,
                             are_all(p, ahead, false, first_row, first_row + WARP_ROWS)};
        stage_terms(p, t, shared, &next, &tiles, ahead);
        const bool is_needed = t->has_rows && WARP_NEEDS(!s.is_unseen);
        float scores[TERM_STACKS * STACK] = {0};
        multiply_scores(p, t, shared, held, &w, &s, is_needed, scores);
        if (is_needed)
            UNROLL_CALLS(
                i, SPREADS_FRAGMENTS ? ROW_FRAGMENTS : 1,
                add_scored(p, t, held, &s,
                           SPREADS_FRAGMENTS ? (int2)(i, i + 1) : seeing_fragments(p, t, ahead),
                           scores, acc, denominators));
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

/* The first and the end of the terms that the state doesn't stand for. */
INLINE long2 direct_span(const ptl_cl_taylor *p, const task *t, bool is_careful)
{
    const long segment = segment_of(p, t) * p->segment_tokens, count = p->terms.count;
    long first = 0, end = is_careful ? count : 0;
    if (p->is_causal) {
        first = p->is_reversed ? t->first_row : is_careful ? 0 : segment;
        end = !p->is_reversed ? t->first_row + t->count
              : is_careful    ? count
                              : min(segment + p->segment_tokens, count);
    }
    return (long2)(first, end);
}

/* Only queries can be doubtful terms, and the rows see those up to the last. */
INLINE void add_direct_terms(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                             held_rows *held, bool has_doubtful, bool is_careful, float *acc,
                             float *denominators)
{
    enum { DOUBTFUL_STRETCH = 8 * STEP };
    const long2 span = direct_span(p, t, is_careful);
    const long first = span.x, end = span.y, count = p->terms.count;
    const long last_end = has_doubtful ? count : end;
    if (MENDS && is_careful)
        shared->inputs.was_careful = true;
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
            is_beyond ? left_of(from, count, DOUBTFUL_STRETCH) : left_of(from, end, LONGEST_SUM);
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
