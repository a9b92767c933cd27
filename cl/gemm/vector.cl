/* A few vectors, the rows of a, times a matrix b. Each element of b is read once, straight into
 * registers, so memory sets the pace. A team of work-items shares the sums of a quad of c's
 * columns, and adds its parts in a fixed order. */
#include "cl/gemm/epilogue.cl"
#include "cl/gemm/schedule.cl"

/* The terms in 16 bytes. */
#define RUN (DTYPE == PTL_CL_F32 ? 4 : 8)

#if DTYPE == PTL_CL_F32
typedef uint stored;
#else
typedef ushort stored;
#endif

/* What a team multiplies. Beyond the edges, the last vector or column stands in. */
typedef struct strip {
    const __global stored *vectors[VECTORS], *columns[4];
    int terms;
} strip;

INLINE void load_run(const __global stored *from, float *run)
{
    const uint4 bits = *(const __global uint4 *)from;
    if (RUN == 4) {
        vstore4(as_float4(bits), 0, run);
        return;
    }
    const float4 even = to_floats(DTYPE, bits & 0xffff), odd = to_floats(DTYPE, bits >> 16);
    vstore4((float4)(even.x, odd.x, even.y, odd.y), 0, run);
    vstore4((float4)(even.z, odd.z, even.w, odd.w), 1, run);
}

/* A run of terms for each of the four columns. */
INLINE void load_patch(const ptl_cl_gemm *p, const strip *s, int term, float4 *patch)
{
#if B_K_MAJOR
    float runs[4][RUN];
    UNROLL_CALLS(col, 4, load_run(s->columns[col] + term, runs[col]));
    UNROLL_ON_GPU
    for (int i = 0; i < RUN; i++)
        patch[i] = (float4)(runs[0][i], runs[1][i], runs[2][i], runs[3][i]);
#else
    const long stride = p->b.inner_stride;
    const __global stored *corner = s->columns[0] + term * stride;
    UNROLL_CALLS(i, RUN, patch[i] = to_floats(DTYPE, load_quad(DTYPE, corner, i * stride)));
#endif
}

INLINE void add_run(const __global stored *vector, const float4 *patch, float4 *sum)
{
    float run[RUN];
    load_run(vector, run);
    UNROLL_ON_GPU
    for (int i = 0; i < RUN; i++)
        *sum += patch[i] * run[i];
}

INLINE void add_patch(const ptl_cl_gemm *p, const strip *s, int term, float4 *sums)
{
    float4 patch[RUN];
    load_patch(p, s, term, patch);
    UNROLL_CALLS(v, VECTORS, add_run(s->vectors[v] + term, patch, &sums[v]));
}

/* Beyond the end it loads the last term, and adds 0 times 0. */
INLINE void add_term(const ptl_cl_gemm *p, const strip *s, int term, float4 *sums)
{
    const uint mask = term < s->terms ? ~0u : 0;
    const long at = min(term, s->terms - 1);
    const long in_a = at * p->a.inner_stride, in_b = at * p->b.inner_stride;
    const float4 row = to_floats(DTYPE, mask & (uint4)(s->columns[0][in_b], s->columns[1][in_b],
                                                       s->columns[2][in_b], s->columns[3][in_b]));
    UNROLL_CALLS(v, VECTORS,
                 sums[v] += row * to_floats(DTYPE, (uint4)(mask & s->vectors[v][in_a])).x);
}

/* For any alignment and strides, and for the terms after the last run. */
INLINE void add_terms(const ptl_cl_gemm *p, const strip *s, int term, float4 *sums)
{
    enum { AT_ONCE = VECTORS == 1 ? 4 : 2 };
    const int step = 1 << p->team_shift;
    NO_UNROLL
    for (; term < s->terms; term += AT_ONCE * step)
        UNROLL_CALLS(i, AT_ONCE, add_term(p, s, term + i * step, sums));
}

/* Each form takes its steps in the order that keeps the fewest addresses in registers. */
#if B_K_MAJOR
INLINE void advance(strip *s, int terms)
{
    UNROLL_CALLS(v, VECTORS, s->vectors[v] += terms);
    UNROLL_CALLS(i, 4, s->columns[i] += terms);
    s->terms -= terms;
}

INLINE void add_strip(const ptl_cl_gemm *p, strip s, int in_runs, int lane, float4 *sums)
{
    const int step = RUN << p->team_shift;
    int passed = 0;
    if (lane * RUN < in_runs) {
        passed = lane * RUN;
        advance(&s, passed);
        NO_UNROLL
        for (; passed < in_runs; passed += step) {
            add_patch(p, &s, 0, sums);
            advance(&s, step);
        }
    }
    add_terms(p, &s, in_runs + lane - passed, sums);
}
#else
/* With no branch between them, two patches' loads are under way together. */
INLINE void add_strip(const ptl_cl_gemm *p, strip s, int in_runs, int lane, float4 *sums)
{
    add_terms(p, &s, in_runs + lane, sums);
    const int step = RUN << p->team_shift;
    int term = lane * RUN;
    NO_UNROLL
    for (; term + step < in_runs; term += 2 * step)
        UNROLL_CALLS(i, 2, add_patch(p, &s, term + i * step, sums));
    if (term < in_runs)
        add_patch(p, &s, term, sums);
}
#endif

INLINE bool has_runs(const ptl_cl_gemm *p, long col)
{
    return p->a.inner_major && p->a.vector_width == RUN &&
           (B_K_MAJOR ? p->b.vector_width == RUN : p->b.vector_width >= 4 && col + 4 <= p->n);
}

/* Leaves the team's sums with its first lane. Its lanes lie `spacing` work-items apart. */
INLINE void add_lanes(__local float4 (*parts)[ITEMS], int team, int lane, int spacing, float4 *sums)
{
    const int item = get_local_id(0);
    for (int apart = team / 2; apart > 0; apart /= 2) {
        UNROLL_ON_GPU
        for (int v = 0; v < VECTORS; v++)
            if (lane >= apart && lane < 2 * apart)
                parts[v][item] = sums[v];
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL_ON_GPU
        for (int v = 0; v < VECTORS; v++)
            if (lane < apart)
                sums[v] += parts[v][item + apart * spacing];
    }
}

/* If K is sliced, `c` is the work space, laid out for split_k.cl. */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
multiply_vectors(const ptl_cl_gemm p, const __global stored *a, const __global stored *b,
                 __global void *c, const __global void *bias)
{
    __local float4 parts[VECTORS][ITEMS];
    /* Neighbouring work-items read neighbouring memory. */
    const int item = get_local_id(0), team = 1 << p.team_shift, teams = ITEMS >> p.team_shift;
    const int lane = B_K_MAJOR ? item & (team - 1) : item >> (31 - clz(teams));
    /* Neighbouring groups take further vectors, and so find b in the cache. */
    ordinal group = p.first_tile + get_group_id(0);
    const int first_row = VECTORS > 1 ? take_digit(&group, p.tiles_m) * VECTORS : 0;
    ordinal number = group * teams + (B_K_MAJOR ? item >> p.team_shift : item & (teams - 1));
    const long quad_index = take_digit(&number, p.tiles_n), col = 4 * quad_index;
    const long slice = take_digit(&number, p.slices), first_term = slice * p.slice_k;
    const bool exists = number < p.batch_count;
    work w;
    find_batch(&p, exists ? number : 0, &w);
    const int count = exists && lane == 0 ? left_of(col, p.n, 4) : 0;
    const long target = p.slices > 1
                            ? slice * (p.slice_stride / 4) + w.batch * p.m * p.tiles_n + quad_index
                            : w.origin[C] + col * p.c.inner_stride;

    strip s;
    s.terms = exists ? left_of(first_term, p.k, p.slice_k) : 0;
    float4 sums[VECTORS];
    UNROLL_ON_GPU
    for (int v = 0; v < VECTORS; v++) {
        s.vectors[v] = a + (w.origin[A] + min((long)first_row + v, p.m - 1) * p.a.outer_stride +
                            first_term * p.a.inner_stride);
        sums[v] = 0;
    }
    UNROLL_ON_GPU
    for (int i = 0; i < 4; i++)
        s.columns[i] = b + (w.origin[B] + min(col + i, p.n - 1) * p.b.outer_stride +
                            first_term * p.b.inner_stride);
    add_strip(&p, s, has_runs(&p, col) ? s.terms / RUN * RUN : 0, lane, sums);
    /* Asked for here, the bias arrives while the team adds. */
    const long bias_origin = find_bias(&p, number);
    uint4 added[VECTORS];
    UNROLL_CALLS(v, VECTORS,
                 added[v] = load_bias(&p, bias, bias_origin, first_row + v, col,
                                      first_row + v < p.m ? count : 0));
    add_lanes(parts, team, lane, B_K_MAJOR ? 1 : teams, sums);

    UNROLL_ON_GPU
    for (int v = 0; v < VECTORS; v++) {
        const int row = first_row + v;
        if (count == 0 || row >= p.m)
            continue;
        if (p.slices > 1)
            ((__global float4 *)c)[target + row * p.tiles_n] = sums[v];
        else
            apply_epilogue(&p, p.alpha, c, target + row * p.c.outer_stride, count, sums[v],
                           added[v]);
    }
}
