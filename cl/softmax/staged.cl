/* Softmax on short rows that follow each other in memory. A work-group copies up to STAGED entries
 * to local memory in aligned chunks, whatever the rows' length, and its teams take the rows there
 * in rounds. */
#include "cl/softmax/softmax.cl"

#define CHUNK_BYTES PTL_CL_STAGED_CHUNK_BYTES
#define CHUNKS_OF(dtype) (STAGED * SIZE_OF(dtype) / CHUNK_BYTES)
#define OUT_FITS_A (SIZE_OF(OUT_TYPE) == SIZE_OF(A_TYPE))

/* The tensor may end within a chunk, so the rest goes two bytes to an item. */
#define FOR_EACH_CHUNK(i, bytes) \
    for (int i = get_local_id(0); i < (bytes) / CHUNK_BYTES; i += GROUP_ITEMS)
#define FOR_THE_REST(i, bytes) \
    for (int i = ((bytes) & -CHUNK_BYTES) / 2 + get_local_id(0); i < (bytes) / 2; i += GROUP_ITEMS)

INLINE void start_loading(int dtype, const __global char *data, long offset, int entries,
                          __local uint4 *to)
{
    const __global uint4 *from = (const __global uint4 *)(data + offset * SIZE_OF(dtype));
    const int bytes = entries * SIZE_OF(dtype);
    FOR_EACH_CHUNK (i, bytes) {
#if USES_PTX
        copy_async(SHARED(to + i), from + i, CHUNK_BYTES, CHUNK_BYTES);
#else
        to[i] = from[i];
#endif
    }
    FOR_THE_REST (i, bytes)
        ((__local ushort *)to)[i] = ((const __global ushort *)from)[i];
}

INLINE void finish_loading(void)
{
#if USES_PTX
    commit_copies();
    AWAIT_COPIES(0);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void store_staged(__global char *out, long offset, int entries, const __local uint4 *from)
{
    __global uint4 *to = (__global uint4 *)(out + offset * SIZE_OF(OUT_TYPE));
    const int bytes = entries * SIZE_OF(OUT_TYPE);
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_CHUNK (i, bytes)
        to[i] = from[i];
    FOR_THE_REST (i, bytes)
        ((__global ushort *)to)[i] = ((const __local ushort *)from)[i];
}

/* Row `index` of the group's `rows`, which start at `first_row` of all. */
INLINE row staged_row(const ptl_cl_softmax *p, ordinal first_row, int rows, int index)
{
    const int cols = p->cols;
    row r = {.shift = p->team_shift, .exists = index < rows};
    r.lane = get_local_id(0) & ((1 << r.shift) - 1);
    r.end = r.exists ? cols : 0;
    r.pieces = pieces_for(p, &r);
    r.a = r.gradient = r.out = r.exists ? index * cols : 0;
    int live = r.end;
    if (p->is_causal) {
        ordinal number = first_row + index;
        live = clamp((long)take_digit(&number, p->rows) + p->query_offset + 1, 0L, r.end);
    }
    r.live_end = live;
    return r;
}

KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1))) void
softmax(const ptl_cl_softmax p, const __global char *a, const __global char *gradient,
        __global char *out, __global void *relative, __global void *extra)
{
    __local float scratch[GROUP_ITEMS];
    __local uint4 staged_a[CHUNKS_OF(A_TYPE)];
    __local uint4 staged_gradient[BACKWARD ? CHUNKS_OF(GRADIENT_TYPE) : 1];
    __local uint4 own_out[OUT_FITS_A ? 1 : CHUNKS_OF(OUT_TYPE)];
    __local uint4 *staged_out = OUT_FITS_A ? staged_a : own_out;

    const long first_row = (p.first_group + get_group_id(0)) * p.staged_rows;
    const int rows = left_of(first_row, p.teams, p.staged_rows);
    const long first = first_row * p.cols;
    const int entries = rows * (int)p.cols;
    start_loading(A_TYPE, a, p.a.offset + first, entries, staged_a);
    if (BACKWARD)
        start_loading(GRADIENT_TYPE, gradient, p.gradient.offset + first, entries, staged_gradient);
    finish_loading();

    int done = 0;
    do {
        const row r = staged_row(&p, first_row, rows, done + (get_local_id(0) >> p.team_shift));
        run_row(&p, &r, staged_a, staged_gradient, staged_out, relative, extra, scratch);
        done += GROUP_ITEMS >> p.team_shift;
    } while (done < rows);
    store_staged(out, p.out.offset + first, entries, staged_out);
}
