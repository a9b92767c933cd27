/* rms_norm and layer_norm. A team holds a segment of its row in registers, with its items' pieces
 * interleaved. Only LONG_ROWS have several segments, and read them again in each pass.
 * terms.cl describes the passes. */
#include "cl/norm/terms.cl"
#include "cl/rows/gpu_rows.cl"
#include "cl/rows/sums.cl"

/* A row's sums, as they lie among a slice's partials. All but the last have a slot of scratch. */
#define MEAN 0
#define LARGEST 1
#define DISTANCES 2
#define SQUARES 3
#define PIVOT 4

#define ELEMENTS PTL_CL_NORM_ELEMENTS(WIDTH)
#define PIECES (ELEMENTS / WIDTH)
#define PIECES_PER_CHECK (8 / WIDTH)
#define FOR_EACH_PIECE(i, from, to) \
    UNROLL_ON_GPU                   \
    for (int i = (from); i < (to) && (i % PIECES_PER_CHECK != 0 || i < p->pieces); i++)
#define FIXED_TYPE(tensor) PTL_CL_KIND_TYPE(FIXED_KIND, tensor)
#define BIAS_CROWDS \
    (FIXED_TYPE(BIAS) == PTL_CL_F32 || (FIXED_TYPE(BIAS) && FIXED_TYPE(WEIGHT) == PTL_CL_F32))
/* Of the weights and biases. All at once would take too many registers beside the row. */
#define PIECES_IN_FLIGHT (PIECES / (LONG_ROWS || BIAS_CROWDS ? 4 : 2))

/* In a larger team, each 32 items have their own stretch of a row of one segment. Their pieces then
 * lie a constant apart, which spares arithmetic on each address. */
#define STRETCH_SHIFT 5

typedef struct segment {
    long first;           /* this item's first column in it */
    int cols;             /* that the slice has from there on, as far as the segment goes */
    int step;             /* from one of the item's pieces to the next */
    piece values[PIECES]; /* 0 beyond the slice */
} segment;

INLINE bool has_piece(const segment *s, int index)
{
    return index * s->step < s->cols;
}

/* All of an item's loads start before any is converted. */
INLINE void load_pieces(const ptl_cl_norm *p, const team *t, const segment *s, int tensor,
                        const __global char *data, int from, int to, piece *values)
{
    const ptl_cl_rows *rows = &p->rows;
    data += bytes_to(rows, t, tensor, 0, s->first + from * s->step);
    raw_piece bits[PIECES];
    UNROLL_ON_GPU
    for (int i = from; i < to; i++, data += bytes_across(rows, tensor, s->step))
        bits[i] = load_from(rows, tensor, data, has_piece(s, i));
    UNROLL_ON_GPU
    for (int i = from; i < to; i++)
        values[i] = values_of(rows, tensor, bits[i]);
}

INLINE void load_segment(const ptl_cl_norm *p, const team *t, const __global char *x, long first,
                         segment *s)
{
    s->first = first;
    s->cols = clamp(t->end - first, 0L, (long)(LONG_ROWS ? PIECES : p->pieces) * s->step);
    load_pieces(p, t, s, X, x, 0, PIECES, s->values);
}

/* Holds a segment of the slice, if this launch makes that pass and the item has so many. */
INLINE bool reach_segment(const ptl_cl_norm *p, const team *t, const __global char *x, int pass,
                          long number, segment *s)
{
    if (!LONG_ROWS)
        return number == 0;
    const long first = t->first + number * (ELEMENTS << t->shift);
    if (first >= t->end || (p->pass != PTL_CL_ALL_PASSES && p->pass != pass))
        return false;
    if (first != s->first)
        load_segment(p, t, x, first, s);
    return true;
}

#define FOR_EACH_SEGMENT(pass) \
    for (long number = 0; reach_segment(p, t, x, pass, number, s); number++)

/* Gives all of a row's items its sum, or its largest. What an earlier launch's pass found comes
 * from the slices' partials, of which each item reads one. */
INLINE float across_row(const ptl_cl_norm *p, const team *t, int pass, int which, float own,
                        __global float *partials, __local float *scratch)
{
    if (LONG_ROWS && p->pass > pass && t->lane < p->rows.slices)
        own = partials[(t->number - t->slice + t->lane) * PTL_CL_NORM_PARTIALS + which];
    const float all = across_team(which == LARGEST, t->shift, own,
                                  scratch + (which == LARGEST ? 0 : which) * SCRATCH_SLOT);
    if (LONG_ROWS && p->pass == pass && t->lane == 0)
        partials[t->number * PTL_CL_NORM_PARTIALS + which] = all;
    return all;
}

INLINE float find_largest(const ptl_cl_norm *p, const team *t, const __global char *x, segment *s)
{
    piece largest = 0;
    FOR_EACH_SEGMENT (PTL_CL_FIND_LARGEST) {
        FOR_EACH_PIECE (i, 0, PIECES)
            largest = fmax(largest, fabs(s->values[i]));
    }
    const float4 four = (float4)(largest);
    return fmax(fmax(four.x, four.y), fmax(four.z, four.w));
}

/* The sums of the scaled values' distances from a centre, and of their squares. A row of one
 * segment keeps its last distances. */
INLINE float2 sum_distances(const ptl_cl_norm *p, const team *t, const __global char *x, int pass,
                            float scale, float centre, segment *s)
{
    long_sum all_distances = {0, 0}, all_squares = {0, 0};
    FOR_EACH_SEGMENT (pass) {
        piece distances = 0, squares = 0;
        FOR_EACH_PIECE (i, 0, PIECES) {
            const piece distance = s->values[i] * scale - (has_piece(s, i) ? centre : 0);
            distances += distance;
            squares += distance * distance;
            if (!LONG_ROWS && pass == PTL_CL_FIND_SPREAD)
                s->values[i] = distance;
        }
        add_to(&all_distances, distances);
        add_to(&all_squares, squares);
    }
    return (float2)(all_distances.sum, all_squares.sum);
}

/* Every item of the row reads its first value, which the last pass may overwrite. */
INLINE float load_pivot(const ptl_cl_norm *p, const team *t, const __global char *x,
                        __global float *partials)
{
    __global float *kept = partials + t->number * PTL_CL_NORM_PARTIALS + PIVOT;
    if (LONG_ROWS && p->pass > PTL_CL_FIND_LARGEST)
        return *kept;
    const int dtype = TYPE_OF(&p->rows, X);
    const float pivot =
        widened(dtype, load_piece(1, dtype, x + bytes_to(&p->rows, t, X, 0, 0), t->rows, false)).x;
    if (LONG_ROWS && p->pass == PTL_CL_FIND_LARGEST && t->lane == 0)
        *kept = pivot;
    return pivot;
}

/* Makes the results of PIECES_IN_FLIGHT pieces. */
INLINE void finish_pieces(const ptl_cl_norm *p, const team *t, segment *s,
                          const __global char *weight, const __global char *bias,
                          __global char *out, int from)
{
    const int to = from + PIECES_IN_FLIGHT;
    const ptl_cl_rows *rows = &p->rows;
    piece weights[PIECES], biases[PIECES];
    if (TYPE_OF(rows, WEIGHT))
        load_pieces(p, t, s, WEIGHT, weight, from, to, weights);
    if (TYPE_OF(rows, BIAS))
        load_pieces(p, t, s, BIAS, bias, from, to, biases);
    out += bytes_to(rows, t, OUT, 0, s->first + from * s->step);
    FOR_EACH_PIECE (i, from, to) {
        const piece result = s->values[i] * (TYPE_OF(rows, WEIGHT) ? weights[i] : 1) +
                             (TYPE_OF(rows, BIAS) ? biases[i] : -0.0f);
        store_result(rows, out, result, has_piece(s, i));
        out += bytes_across(rows, OUT, s->step);
    }
}

/* A decoder's one row would otherwise wait for memory twice. */
INLINE void prefetch_row(const ptl_cl_rows *rows, const team *t, int tensor,
                         const __global char *data)
{
#if USES_PTX
    const int col = t->lane * ELEMENTS;
    if (TYPE_OF(rows, tensor) && t->number == 0 && col < t->end)
        prefetch_line(data + bytes_to(rows, t, tensor, 0, col));
#endif
}

INLINE void run_row(const ptl_cl_norm *p, const team *t, int step, const __global char *x,
                    const __global char *weight, const __global char *bias, __global char *out,
                    __global float *partials, __local float *scratch)
{
    segment held, *s = &held;
    s->step = step;
    const bool is_centred = KIND(&p->rows) & PTL_CL_KIND_FLAG;
    /* A kernel of any kind takes the same barriers for all of them. */
    const bool may_centre = is_centred || !FIXED_KIND;
    prefetch_row(&p->rows, t, WEIGHT, weight);
    prefetch_row(&p->rows, t, BIAS, bias);
    load_segment(p, t, x, t->first, s);
    const float pivot = is_centred ? load_pivot(p, t, x, partials) : 0;

    const float largest =
        across_row(p, t, PTL_CL_FIND_LARGEST, LARGEST, find_largest(p, t, x, s), partials, scratch);
    const float scale = scale_for(p, largest);
    float centre = 0;
    if (may_centre) {
        const float own =
            is_centred ? sum_distances(p, t, x, PTL_CL_FIND_MEAN, scale, pivot * scale, s).x : 0;
        const float sum = across_row(p, t, PTL_CL_FIND_MEAN, MEAN, own, partials, scratch);
        centre = is_centred ? pivot * scale + sum * p->per_col : 0;
    }
    const float2 own = sum_distances(p, t, x, PTL_CL_FIND_SPREAD, scale, centre, s);
    const float squares = across_row(p, t, PTL_CL_FIND_SPREAD, SQUARES, own.y, partials, scratch);
    float rest = 0; /* of the mean, beyond the centre */
    if (may_centre) {
        rest = p->per_col * across_row(p, t, PTL_CL_FIND_SPREAD, DISTANCES, is_centred ? own.x : 0,
                                       partials, scratch);
        barrier(CLK_GLOBAL_MEM_FENCE);
    }

    const float factor = factor_for(p, scale, squares, rest);
    const float shift = is_centred ? -rest * factor : -0.0f;
    FOR_EACH_SEGMENT (PTL_CL_NORMALISE) {
        FOR_EACH_PIECE (i, 0, PIECES)
            s->values[i] =
                (LONG_ROWS ? s->values[i] * scale - centre : s->values[i]) * factor + shift;
        UNROLL_CALLS(part, PIECES / PIECES_IN_FLIGHT,
                     finish_pieces(p, t, s, weight, bias, out, part * PIECES_IN_FLIGHT));
    }
}

ROW_KERNEL void norm(const ptl_cl_norm p, const __global char *x, const __global char *weight,
                     const __global char *bias, __global char *out, __global float *partials)
{
    __local float4 scratch[PIVOT * SCRATCH_SLOT / 4 + 1];
    team t = find_team(&p.rows);
    if (LONG_ROWS || t.shift < STRETCH_SHIFT) {
        run_row(&p, &t, WIDTH << t.shift, x, weight, bias, out, partials, (__local float *)scratch);
        return;
    }
    const int step = WIDTH << STRETCH_SHIFT;
    t.first += (t.lane >> STRETCH_SHIFT) * (p.pieces - 1) * step;
    run_row(&p, &t, step, x, weight, bias, out, partials, (__local float *)scratch);
}
