/* Unit: f32 and pair products on Hopper's tensor cores, as accurate as plain multiply-add.
 *
 * Each value x is a TF32 number h plus a small rest r. Then a*b = ha*hb + (ra*b + ha*rb), and the
 * bracket is so small that bf16 carries it. Both types have f32's range, so nothing is scaled. The
 * bracket's two factors share a 32-bit word, which gives it the layout of h and makes it a single
 * instruction: the whole costs two TF32 products, not the usual three. With SPLITS at 0 only ha*hb
 * is taken, which is the precision tf32.
 *
 * Local memory has lines of 32 k: b's h, b's brackets, and a's plain values, which are split on
 * their way to the tensor cores. For pairs, a's lines are the rows of X, and are multiplied
 * there too: all rows if they fit, else each pair's row j and then the few rows i. */

#define HIGH_PANEL(slot) SHARED(slot)
#define BRACKET_PANEL(slot) (SHARED(slot) + TILE_N * 128)
#define A_PANEL(slot) (SHARED(slot) + 2 * TILE_N * 128)
#define I_ROWS 16 /* the most that 128 consecutive pairs have */
#define OWN_I_VALUES (I_ROWS * TILE_K / ITEMS)

/* Memory is several steps away, and registers can hold only one. So each work-item has its elements
 * copied, four to a quad, into a ring of its own in local memory: a's quads, b's, and one of rows
 * i. */
#define HELD_STEPS 3
#define OWN_QUADS(side) (OWN_LINES(side) * CHUNK(side) / 4)
#define FIRST_QUAD(side) ((side) == A ? 0 : OWN_QUADS(A))
#define I_QUAD (OWN_QUADS(A) + OWN_QUADS(B))
#define HELD_QUADS (I_QUAD + 1)

#define COPIES_ASYNCHRONOUSLY
#define MULTIPLIES_ASYNCHRONOUSLY
#define NEEDS_REPAIR

/* Below this, a rest would underflow. */
#define SMALLEST_SPLIT 0x1p-102f

typedef struct unit_state {
    uint held, turn; /* its own ring, and the step in it that is read and refilled next */
    uint least;      /* of each value's magnitude_key() */
    uint line;       /* the one that this lane gives to ldmatrix */
    /* Pairs. */
    const __global element *i_source; /* at k = 0 */
    uint i_line;
} unit_state;

/* Grows with the magnitude, but is largest for zero. */
INLINE uint magnitude_key(float value)
{
    return 2 * as_uint(value) - 1;
}

INLINE bool saw_tiny_value(const unit_state *u)
{
    return u->least < magnitude_key(SMALLEST_SPLIT);
}

/* Where a source runs along the outer axis, neighbours store outer indices that are four apart, and
 * the usual swizzle would put those in the same banks. So a's has a second term. b's is wgmma's to
 * fix, and instead its lines change places within each 32, which place_of_sum() undoes. */
#define SPREADS(side) (!K_MAJOR(side) && !GATHERS(side))

INLINE uint chunk_place(int side, uint outer, uint chunk)
{
    if (!SPREADS(side))
        return swizzled(8, outer, chunk);
    if (side == A)
        return swizzled(8, outer, chunk ^ outer / 4 % 8);
    return swizzled(8, outer / 32 * 32 + outer % 4 * 8 + outer / 4 % 8, chunk);
}

INLINE int first_own_i_value(void)
{
    return (uint)get_local_id(0) / I_ROWS * OWN_I_VALUES;
}

#define BEGINS_TILE
INLINE void begin_tile(unit_state *u, const ptl_cl_product *p, const work *w,
                       const __global element *a, __local float4 *held)
{
    u->held = SHARED(held + get_local_id(0));
    u->turn = 0;
    u->least = UINT_MAX;
    u->line = WARP * 16 + LANE % 16;
    if (!IS_PAIRS(A))
        return;
    const int2 pair = find_pair(w->first_row + min((int)u->line, w->rows - 1), p->pair_width);
    if (GATHERS(A)) {
        const int first_i = find_pair(w->first_row, p->pair_width).x;
        const int own_i = min(first_i + (int)(LANE % I_ROWS), p->pair_width - 1);
        u->i_source = a + w->origin[A] + own_i * p->a.outer_stride;
        u->i_line = TILE_M + pair.x - first_i;
    } else {
        u->i_line = pair.x;
        u->line = pair.y;
    }
}

INLINE uint quad_address(const unit_state *u, int quad)
{
    return u->held + (u->turn * HELD_QUADS + quad) * ITEMS * 16;
}

/* Copies `count` elements, and fills the quad up with zeros. */
INLINE void copy_quad(uint to, const __global element *from, long stride, int count, bool is_vector)
{
    count = clamp(count, 0, 4);
#if DTYPE == PTL_CL_F32
    if (is_vector) {
        ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"((ulong)from),
            "r"(4 * count) : "memory");
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++, from += stride)
        ASM("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to + 4 * i), "l"((ulong)from),
            "r"(i < count ? 4 : 0) : "memory");
#else
    if (is_vector) {
        ASM("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"((ulong)from),
            "r"(2 * count) : "memory");
        return;
    }
    const uint4 halves = load_strided(DTYPE, from, 0, stride, count);
    store_chunk(to, (uint4)(halves.even | halves.odd << 16, 0, 0));
#endif
}

INLINE uint4 read_quad(const unit_state *u, int quad)
{
    uint x, y, z, w;
#if DTYPE == PTL_CL_F32
    ASM("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z),
        "=r"(w) : "r"(quad_address(u, quad)) : "memory");
    return (uint4)(x, y, z, w);
#else
    ASM("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(x),
        "=r"(y) : "r"(quad_address(u, quad)) : "memory");
    return (uint4)(x & 0xffff, x >> 16, y & 0xffff, y >> 16);
#endif
}

INLINE void start_loading(unit_state *u, const ptl_cl_product *p, int side, const share *s,
                          chunks *c, __local uchar *slot)
{
    const bool is_vector = MATRIX(p, side)->vector_width >= 4;
    if (GATHERS(side)) {
        UNROLL
        for (int quad = 0; quad < OWN_QUADS(side); quad++)
            copy_quad(quad_address(u, quad), c->octets[quad / 2] + quad % 2 * 4 * c->line_stride,
                      c->line_stride, c->lines - 4 * quad, false);
        copy_quad(quad_address(u, I_QUAD),
                  u->i_source + (c->k + first_own_i_value()) * c->line_stride, c->line_stride,
                  min(c->length - first_own_i_value(), OWN_I_VALUES), false);
    } else if (is_vector && is_whole(side, c)) {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++)
            copy_quad(quad_address(u, FIRST_QUAD(side) + line), step_to(c, line), 1, 4, true);
    } else {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++)
            copy_quad(quad_address(u, FIRST_QUAD(side) + line), step_to(c, line), c->element_stride,
                      line < c->lines ? c->elements : 0, is_vector);
    }
}

INLINE void close_step(unit_state *u)
{
    ASM("cp.async.commit_group;" :: : "memory");
    u->turn = u->turn + 1 < HELD_STEPS ? u->turn + 1 : 0;
}

INLINE void split(unit_state *u, int side, uint4 bits, uint4 *highs, uint4 *brackets)
{
    const float values[4] = {as_float(bits.x), as_float(bits.y), as_float(bits.z),
                             as_float(bits.w)};
    uint high[4], bracket[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        __asm__("cvt.rn.tf32.f32 %0, %1;" : "=r"(high[i]) : "f"(values[i]));
        const float rest = values[i] - as_float(high[i]);
        bracket[i] = side == A ? pack_pair(PTL_CL_BF16, rest, as_float(high[i]))
                               : pack_pair(PTL_CL_BF16, values[i], rest);
        u->least = min(u->least, magnitude_key(values[i]));
    }
    *highs = (uint4)(high[0], high[1], high[2], high[3]);
    *brackets = (uint4)(bracket[0], bracket[1], bracket[2], bracket[3]);
}

INLINE uint element_of(uint4 chunk, int index)
{
    return index == 0 ? chunk.x : index == 1 ? chunk.y : index == 2 ? chunk.z : chunk.w;
}

/* A thin tile leaves a work-item only two k of each of its outer indices. */
#define RUN_LENGTH(side) (K_MAJOR(side) || OWN_LINES(side) >= 4 ? 4 : 2)

INLINE void store_run(int side, uint address, uint4 words)
{
    if (RUN_LENGTH(side) == 4)
        store_chunk(address, words);
    else
        ASM("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(words.x), "r"(words.y));
}

/* Every way of loading leaves a work-item with runs of consecutive k. */
INLINE void finish_loading(unit_state *u, int side, __local uchar *slot)
{
    if (side == A)
        ASM("cp.async.wait_group %0;" ::"n"(HELD_STEPS - 1) : "memory");
    uint4 own[MAX_OWN_LINES];
    UNROLL
    for (int quad = 0; quad < OWN_QUADS(side); quad++)
        own[quad] = read_quad(u, FIRST_QUAD(side) + quad);
    const uint outer = K_MAJOR(side) ? first_own_line(side) : own_chunk(side) * CHUNK(side);
    const uint k = K_MAJOR(side) ? own_chunk(side) * CHUNK(side) : first_own_line(side);
    UNROLL
    for (int run = 0; run < OWN_LINES(side) * CHUNK(side) / RUN_LENGTH(side); run++) {
        const int across = K_MAJOR(side) ? run : run % CHUNK(side);
        const int along = K_MAJOR(side) ? 0 : run / CHUNK(side) * 4;
        const int later = RUN_LENGTH(side) - 2;
        const uint4 bits =
            !SPREADS(side)
                ? own[run]
                : (uint4)(element_of(own[0], across), element_of(own[1], across),
                          element_of(own[later], across), element_of(own[later + 1], across));
        const uint4 values = as_uint4(to_floats(DTYPE, bits));
        const uint place =
            (chunk_place(side, outer, k / 4) + k % 4 * 4) ^ chunk_place(side, across, along / 4);
        if (side == A) {
            store_run(A, A_PANEL(slot) + place, values);
            continue;
        }
        uint4 highs, brackets;
        split(u, B, values, &highs, &brackets);
        store_run(B, HIGH_PANEL(slot) + place, highs);
        if (SPLITS)
            store_run(B, BRACKET_PANEL(slot) + place, brackets);
    }
    if (GATHERS(side)) {
        const uint4 i_values = read_quad(u, I_QUAD);
        UNROLL
        for (int i = 0; i < OWN_I_VALUES; i++) {
            const uint k = first_own_i_value() + i;
            ASM("st.shared.f32 [%0], %1;" ::"r"(
                    A_PANEL(slot) + chunk_place(A, TILE_M + LANE % I_ROWS, k / 4) + k % 4 * 4),
                "f"(to_float(element_of(i_values, i))));
        }
    }
    if (side == B)
        publish_local_writes();
}

/* Eight k of the warp's 16 rows. Taken as pairs of 16-bit halves, ldmatrix's order is wgmma's. */
INLINE uint4 load_a(const __local uchar *slot, uint line, int k)
{
    return load_matrices(A_PANEL(slot) +
                         (chunk_place(A, line, LANE / 16) ^ chunk_place(A, 0, k / 4)));
}

INLINE void multiply_step(unit_state *u, const __local uchar *slot, float *sums)
{
    uint4 values[TILE_K / 8];
    UNROLL
    for (int k = 0; k < TILE_K; k += 8) {
        values[k / 8] = load_a(slot, u->line, k);
        if (IS_PAIRS(A))
            values[k / 8] =
                as_uint4(as_float4(values[k / 8]) * as_float4(load_a(slot, u->i_line, k)));
    }
    pin_sums(sums);
    UNROLL
    for (int k = 0; k < TILE_K; k += 8) {
        uint4 h, r;
        split(u, A, values[k / 8], &h, &r);
        uint words[8] = {h.x, h.y, h.z, h.w, r.x, r.y, r.z, r.w};
        UNROLL
        for (int i = 0; i < (SPLITS ? 8 : 4); i++)
            ASM("" : "+r"(words[i]));
        open_multiplies();
        ASM(WGMMA(MMA_N, "k8.f32.tf32.tf32") "{%[x], %[y], %[z], %[w]}, %[b], 1, 1, 1;" : BIND_SUMS(
                MMA_N, sums) : [x] "r"(words[0]),
            [y] "r"(words[1]), [z] "r"(words[2]), [w] "r"(words[3]),
            [b] "l"(describe_panel(HIGH_PANEL(slot) + 4 * k, 128)));
#if SPLITS
        ASM(WGMMA(MMA_N, "k16.f32.bf16.bf16") "{%[x], %[y], %[z], %[w]}, %[b], 1, 1, 1, "
                                              "0;" : BIND_SUMS(MMA_N, sums) : [x] "r"(words[4]),
            [y] "r"(words[5]), [z] "r"(words[6]), [w] "r"(words[7]),
            [b] "l"(describe_panel(BRACKET_PANEL(slot) + 4 * k, 128)));
#endif
    }
    close_multiplies();
}

#define RUN 1
INLINE int2 place_of_sum(int index)
{
    const int2 place = place_in_part(index);
    const int line = place.y;
    return (int2)(WARP / 4 * PART_M + place.x,
                  SPREADS(B) ? line / 32 * 32 + line % 8 * 4 + line / 8 % 4 : line);
}
