/* How softmax's rows are shared out. A team of 2^shift neighbouring work-items takes one row, whose
 * entries are its stored ones, end to end. Each item holds ELEMENTS of them in registers, in pieces
 * of WIDTH. That makes a segment; only LONG_ROWS have several.
 *
 * The pieces of CELL items interleave, so that they read whole cache sectors:
 *
 *   item  0 1 .. 7  0 1 .. 7  ..  0 1 .. 7 | 8 9 .. 15  8 9 .. 15 ..
 *   piece 0         1             PIECES-1 | 0          1
 *
 * Where the tensors are PACKED, an item's pieces then lie at constant distances for any team.
 *
 * A FRINGED row starts or ends between aligned pieces. Its entries are counted from the first whole
 * piece, and the few outside the pieces go to the team's first items, one each. */
#pragma once

#include "cl/softmax/subnormals.cl"
#include "cl/softmax/teams.cl"

#define PIECES (ELEMENTS / WIDTH)
#define PIECES_PER_CHECK (8 / WIDTH)
#define FOR_EACH_PIECE(i, r) \
    UNROLL_ON_GPU            \
    for (int i = 0; i < PIECES && (i % PIECES_PER_CHECK != 0 || i < (r)->pieces); i++)
#define STEP (CELL * WIDTH)
#define COL_STRIDE(x) (PACKED ? 1 : (x)->inner_stride)
#define BLOCK_STRIDE(x) (PACKED ? 1 << 2 * SHIFT_OF_BLOCK : (x)->block_stride)

INLINE int pieces_for(const ptl_cl_softmax *p, const row *r)
{
    const int granule = max(PIECES_PER_CHECK, SPARSE ? (1 << SHIFT_OF_BLOCK) / STEP : 1);
    const int needed = (((int)r->end + (WIDTH << r->shift) - 1) >> r->shift) / WIDTH;
    return LONG_ROWS ? PIECES : min((needed + granule - 1) & -granule, PIECES);
}

INLINE void cut_fringe(const ptl_cl_softmax *p, row *r)
{
    /* A streamed row has the items for a longer fringe, after which warps read whole lines. */
    const int head = -r->a & ((STREAMED ? 32 : WIDTH) - 1);
    const long body = (p->cols - head) & -WIDTH;
    r->fringe = r->lane - head + (r->lane < head ? 0 : body);
    r->has_fringe = r->exists && r->slice == 0 && r->lane < p->cols - body;
    r->live_end -= head;
    r->has_live_fringe = r->has_fringe && (!p->is_causal || r->fringe < r->live_end);
    r->end = clamp(body, r->begin, r->end);
    r->live_end = p->is_causal ? r->live_end : r->end;
    r->a += head;
    r->gradient += head;
    r->out += head;
}

INLINE row find_row(const ptl_cl_softmax *p, const __global int4 *table)
{
    row r = row_of_item(p, table, get_local_id(0));
    if (FRINGED)
        cut_fringe(p, &r);
    r.pieces = pieces_for(p, &r);
    return r;
}

INLINE int segment_entries(const row *r)
{
    return ELEMENTS << r->shift;
}

INLINE long last_segment(const row *r)
{
    return r->begin + (LONG_ROWS ? max(r->end - r->begin - 1, 0L) & -segment_entries(r) : 0);
}

/* An item's view of a segment. Its pieces start at multiples of STEP from `first`. */
typedef struct segment {
    long first;
    int entries; /* that the row has from `first` on, as far as the segment goes */
    int live;    /* those of them that are not masked */
    bool is_reread;
} segment;

INLINE segment segment_at(const row *r, long first)
{
    segment s = {first + (r->lane & -CELL) * r->pieces * WIDTH + (r->lane & (CELL - 1)) * WIDTH};
    s.entries = clamp(r->end - s.first, 0L, (long)r->pieces * STEP);
    s.live = clamp(r->live_end - s.first, 0L, (long)s.entries);
    return s;
}

INLINE segment segment_again(const row *r, long first)
{
    segment s = segment_at(r, first);
    s.is_reread = true;
    return s;
}

/* A long row's last segment may have nothing for most items. Around a skip, AMD's compiler takes
 * four times the registers. */
INLINE bool is_skipped(const segment *s)
{
    return ON_NVIDIA && LONG_ROWS && s->entries == 0;
}

INLINE long distance_to(const ptl_cl_softmax *p, const ptl_cl_matrix *x, long entry)
{
    if (!SPARSE)
        return entry * COL_STRIDE(x);
    return (entry >> SHIFT_OF_BLOCK) * BLOCK_STRIDE(x) +
           (entry & ((1 << SHIFT_OF_BLOCK) - 1)) * COL_STRIDE(x);
}

/* A piece's distance adds to this, as a cell starts on a block or lies within one. */
INLINE long offset_of(const ptl_cl_softmax *p, const ptl_cl_matrix *x, long row_offset,
                      const segment *s)
{
    return row_offset + distance_to(p, x, s->first);
}

/* For a piece that is live. */
INLINE long column_of(const ptl_cl_softmax *p, const row *r, const segment *s, int index)
{
#if SPARSE
    const int mask = (1 << SHIFT_OF_BLOCK) - 1;
    const __global int *positions = r->positions + (s->first >> SHIFT_OF_BLOCK);
    return ((long)positions[index * STEP >> SHIFT_OF_BLOCK] << SHIFT_OF_BLOCK) + (s->first & mask) +
           (index * STEP & mask);
#else
    return s->first + index * STEP;
#endif
}

/* Replaces what the causal mask hides. */
INLINE piece masked(const segment *s, int index, piece values, float filler)
{
    return LANES < s->live - index * STEP ? values : (piece)filler;
}

/* All of an item's loads start before any is converted. */
INLINE void load_pieces(const ptl_cl_softmax *p, const ptl_cl_matrix *x, int dtype,
                        const ROW_SPACE void *data, long row_offset, const segment *s,
                        raw_piece *bits)
{
    const ROW_SPACE char *from =
        (const ROW_SPACE char *)data + offset_of(p, x, row_offset, s) * SIZE_OF(dtype);
    UNROLL_ON_GPU
    for (int i = 0; i < PIECES; i++)
        bits[i] = load_piece(WIDTH, dtype, from + distance_to(p, x, i * STEP) * SIZE_OF(dtype),
                             i * STEP < s->live, s->is_reread);
}

INLINE void store_pieces(const ptl_cl_softmax *p, ROW_SPACE void *out, const row *r,
                         const segment *s, const piece *values, float factor)
{
    ROW_SPACE char *to =
        (ROW_SPACE char *)out + offset_of(p, &p->out, r->out, s) * SIZE_OF(OUT_TYPE);
    FOR_EACH_PIECE (i, r)
        store_piece(WIDTH, OUT_TYPE, to + distance_to(p, &p->out, i * STEP) * SIZE_OF(OUT_TYPE),
                    (float4)(scaled(OUT_TYPE, values[i], factor, !BACKWARD)),
                    i * STEP < s->entries);
}

INLINE raw_piece load_fringe(int dtype, const ROW_SPACE void *data, long row_offset, const row *r)
{
    if (!FRINGED)
        return 0;
    const ROW_SPACE char *from =
        (const ROW_SPACE char *)data + (row_offset + r->fringe) * SIZE_OF(dtype);
    return load_piece(1, dtype, from, r->has_live_fringe, false);
}

INLINE void store_fringe(ROW_SPACE void *out, const row *r, float value)
{
    if (FRINGED)
        store_piece(1, OUT_TYPE, (ROW_SPACE char *)out + (r->out + r->fringe) * SIZE_OF(OUT_TYPE),
                    (float4)(flushed(OUT_TYPE, value)), r->has_fringe);
}

/* The index in the relative logits of a piece's first entry. */
INLINE long relative_index(const ptl_cl_softmax *p, const row *r, const segment *s, int index)
{
    return p->extent - 1 - (r->number + p->query_offset) + column_of(p, r, s, index);
}
