/* A side of attention's backward pass for OpenCL devices that are CPUs. As in the forward loop, a
 * single work-item widens a step's rows to f32, and takes each panel of held rows through them. */
#define UNPACKED_HEADS
#include "cl/attention/backward/visits.cl"
#include "cl/attention/cpu_lines.cl"

#define PITCH (WIDTH + PTL_CL_CPU_LINE_PADDING)
#define RESULT_COUNT (FOR_KEYS ? 2 : 1)

/* In each array here, index 0 is for q and k, and index 1 for `partner` and v. */
typedef struct panel {
    float16 held[2][WIDTH], sums[RESULT_COUNT][TILE_COLS];
    float16 offsets, means; /* the statistics, if the queries are held */
} panel;

typedef struct step_rows {
    float16 rows[2][KEYS * PITCH / 16];
    float2 statistics[KEYS]; /* if the keys are held */
} step_rows;

INLINE int width_of(const ptl_cl_gradients *g, int which)
{
    return which ? g->value_cols : g->side.width;
}

/* Rows of a visit's head, from `first` on. */
INLINE row_source rows_of(const ptl_cl_gradients *g, const task *visit, int which, bool is_held,
                          const __global element *data, int first, int count)
{
    const ptl_cl_attention *p = &g->side;
    const ptl_cl_heads heads = is_held ? (which ? g->partner : p->q) : which ? p->v : p->k;
    return (row_source){data + origin_of_visit(p, &heads, visit, is_held) +
                            first * heads.row_stride,
                        heads.row_stride, heads.col_stride, count, width_of(g, which)};
}

INLINE void start_panel(const ptl_cl_gradients *g, const buffers *x, const __global void *partner,
                        const task *visit, int first_row, __local float16 *scratch,
                        __local panel *own)
{
    const int token = visit->first_token + first_row, count = visit->tokens - first_row;
    NO_UNROLL
    for (int which = 0; which < 2; which++) {
        const row_source from =
            rows_of(g, visit, which, true, which ? partner : x->q, token, count);
        widen_rows(&from, PANEL, WIDTH, scratch);
        NO_UNROLL
        for (int row = 0; row < PANEL; row++) {
            for (int term = 0; term < from.cols; term++)
                FLOATS(own->held[which] + term)[row] = FLOATS(scratch)[row * WIDTH + term];
        }
    }
    NO_UNROLL
    for (int row = 0; !FOR_KEYS && row < PANEL; row++) {
        const float2 found = load_statistics(g, x, visit, token + row, row < count);
        FLOATS(&own->offsets)[row] = found.x;
        FLOATS(&own->means)[row] = found.y;
    }
}

/* A query that saw no key becomes zeros, as padding may hold anything. */
INLINE void load_step(const ptl_cl_gradients *g, const buffers *x, const task *visit, key_step step,
                      __local step_rows *to)
{
    const int token = visit->key_origin + step.first;
    NO_UNROLL
    for (int which = 0; which < 2; which++) {
        const row_source from =
            rows_of(g, visit, which, false, which ? x->v : x->k, token, step.count);
        widen_rows(&from, step.count, PITCH, to->rows[which]);
    }
    for (int i = 0; FOR_KEYS && i < step.count; i++) {
        to->statistics[i] = load_statistics(g, x, visit, token + i, true);
        for (int line = 0; to->statistics[i].x == -INFINITY && line < WIDTH / 16; line++)
            to->rows[0][i * PITCH / 16 + line] = to->rows[1][i * PITCH / 16 + line] = 0;
    }
}

INLINE void read_mask(const ptl_cl_attention *p, const buffers *x, const task *visit, key_step step,
                      int first_row, __local float16 *bias)
{
    NO_UNROLL
    for (int row = 0; row < min(PANEL, visit->tokens - first_row); row++) {
        const long offset = offset_of_row(&p->mask, visit, (int2)(0, first_row + row)) +
                            (visit->key_origin + step.first) * p->mask.col_stride;
        for (int key = 0; key < step.count; key++)
            FLOATS(bias + key)[row] = bias_at(x->mask, offset + key * p->mask.col_stride);
    }
}

/* Turns the scores in lines[0] into the logits' gradients, and d_out.v in lines[1] into weights. */
INLINE void find_factors(bool is_plain, const ptl_cl_attention *p, const task *visit, key_step step,
                         int first_row, const __local panel *own, const __local step_rows *others,
                         const __local float16 *bias, __local float16 (*lines)[KEYS])
{
    const int16 tokens = first_row + (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (int key = 0; key < step.count; key++) {
        const float16 offsets = FOR_KEYS ? (float16)others->statistics[key].x : own->offsets;
        float16 slopes =
            lines[1][key] - (FOR_KEYS ? (float16)others->statistics[key].y : own->means);
        float16 logits = lines[0][key] * p->scale;
        int16 is_hidden = offsets == -INFINITY;
        if (!is_plain) {
            if (p->softcap != 0) {
                const float16 tangents = hyperbolic_tangent(logits * (1 / p->softcap));
                logits = p->softcap * tangents;
                slopes *= 1 - tangents * tangents;
            }
            const float16 added = MASK_DTYPE ? bias[key] : (float16)0;
            const int16 distance = step.first + key - tokens;
            is_hidden |= distance < visit->lowest | distance > visit->highest | added == -INFINITY |
                         tokens >= visit->tokens;
            logits += added;
        }
        logits += offsets;
        const float16 weights = weight_of(logits > 0 ? 0 : logits);
        lines[0][key] = is_hidden ? 0 : weights * slopes;
        if (FOR_KEYS)
            lines[1][key] = is_hidden ? 0 : weights;
    }
}

INLINE void store_sums(const ptl_cl_gradients *g, const buffers *x, const task *t, outcome o,
                       int which, __global void *data, const __local panel *panels)
{
    const ptl_cl_attention *p = &g->side;
    const ptl_cl_heads to = which ? g->second : p->out;
    const float factor = o.is_bad ? NAN : which ? 1 : p->scale;
    const int cols = p->splits > 1 ? TILE_COLS : min(width_of(g, which) - t->first_col, TILE_COLS);
    for (int row = 0; row < t->tokens; row++) {
        const __local float *from = FLOATS(panels[row / PANEL].sums[which]) + row % PANEL;
        const long offset = offset_of_row(&to, t, (int2)(0, row)) + t->first_col * to.col_stride;
        for (int col = 0; col < cols; col += 4, from += 4 * PANEL) {
            const float4 sums = (float4)(from[0], from[PANEL], from[2 * PANEL], from[3 * PANEL]);
            const float4 four = factor * (row < o.tokens ? sums : (float4)0);
            if (p->splits > 1)
                vstore4(four, 0, partial_sums(p, x, t->in_round, row) + which * TILE_COLS + col);
            else
                store_strided(DTYPE, data, offset + col * to.col_stride, to.col_stride, cols - col,
                              to_bits(DTYPE, four));
        }
    }
}

INLINE bool wants(const ptl_cl_gradients *g, int which)
{
    return which ? g->has_second : g->has_first;
}

INLINE void run_panel(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                      key_step whole, int row, __local panel *own, const __local step_rows *others,
                      __local float16 *bias, __local float16 (*lines)[KEYS])
{
    const ptl_cl_attention *p = &g->side;
    const int bottom = min(row + PANEL, visit->tokens) - 1;
    const key_step step = part_seen(visit, whole, row, bottom);
    if (step.count == 0)
        return;
    NO_UNROLL
    for (int i = 0; i < 2; i++) {
        const product across = {FLOATS(others->rows[i]), PITCH, 1,          own->held[i],
                                width_of(g, i),          false, (float16)0, lines[i]};
        multiply(&across, step.count, false);
    }
    if (MASK_DTYPE)
        read_mask(p, x, visit, step, row, bias);
    if (hides_any(visit, step, row, bottom) || bottom - row + 1 < PANEL || p->softcap != 0)
        find_factors(false, p, visit, step, row, own, others, bias, lines);
    else
        find_factors(true, p, visit, step, row, own, others, bias, lines);
    NO_UNROLL
    for (int i = 0; i < RESULT_COUNT; i++) {
        const __local float *from = FLOATS(others->rows[i]) + visit->first_col;
        const product along = {from,       1,    PITCH,      lines[i],
                               step.count, true, (float16)1, own->sums[i]};
        if (wants(g, i))
            multiply(&along, min(width_of(g, i) - visit->first_col, TILE_COLS), false);
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void differentiate(GRADIENT_PARAMETERS)
{
    __local panel panels[PANELS];
    __local step_rows others;
    __local float16 lines[2][KEYS], bias[KEYS];
    const ptl_cl_attention *p = &g.side;
    const buffers x = GRADIENT_BUFFERS;
    const task t = find_rows(p, &x, p->first_group + get_group_id(0));
    for (int row = 0; row < t.tokens; row += PANEL) {
        for (int col = 0; col < TILE_COLS; col++)
            panels[row / PANEL].sums[0][col] = panels[row / PANEL].sums[RESULT_COUNT - 1][col] = 0;
    }
    outcome o = {0, t.is_bad};
    for (ordinal number = 0; number < count_visits(&g, &t); number++) {
        const task visit = find_visit(&g, &x, &t, number);
        note_visit(&visit, &o);
        for (int row = 0; visit.first_step < visit.end_step && row < visit.tokens; row += PANEL)
            start_panel(&g, &x, partner, &visit, row, others.rows[0], &panels[row / PANEL]);
        for (int index = visit.first_step; index < visit.end_step; index++) {
            const key_step step = step_at(p, &x, &visit, index);
            load_step(&g, &x, &visit, step, &others);
            for (int row = 0; row < visit.tokens; row += PANEL)
                run_panel(&g, &x, &visit, step, row, &panels[row / PANEL], &others, bias, lines);
        }
    }
    NO_UNROLL
    for (int i = 0; i < RESULT_COUNT; i++) {
        if (wants(&g, i))
            store_sums(&g, &x, &t, o, i, i ? second : out, panels);
    }
}
