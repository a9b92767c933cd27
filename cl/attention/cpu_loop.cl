/* Fused attention for OpenCL devices that are CPUs. A single work-item takes a whole task. It
 * widens a step's k and v to f32, and takes each panel of 16 rows through them.
 *
 * A panel's rows are the lanes of a float16, so the softmax never works across a vector: queries
 * are (term, row), scores (key, row) and results (column, row). The few rows of decoding would
 * leave most lanes idle, so there queries and results are "flat": a row after a row. */
#include "cl/attention/cpu_lines.cl"
#include "cl/attention/finish.cl"

#define MOST_FLAT_ROWS 6
#define K_PITCH (WIDTH + PTL_CL_CPU_LINE_PADDING)
#define V_PITCH (TILE_COLS + PTL_CL_CPU_LINE_PADDING)

typedef struct panel {
    float16 queries[WIDTH], results[TILE_COLS];
    float16 reference, sum;
    int16 tokens;
} panel;

INLINE bool are_finite(const __local float16 *values, int count, int cols)
{
    int16 found = 0;
    for (int key = 0; key < count; key++, values += V_PITCH / 16) {
        for (int line = 0; line * 16 < cols; line++)
            found |= as_int16(values[line] - values[line]);
    }
    return all(found == 0);
}

/* `scratch` has room for a panel's rows. */
INLINE void start_panel(const ptl_cl_attention *p, row_source q_rows, const __local int2 *places,
                        int first_row, bool is_flat, __local float16 *scratch, __local panel *to)
{
    q_rows.offsets += first_row;
    widen_rows(&q_rows, is_flat ? MOST_FLAT_ROWS : PANEL, WIDTH, is_flat ? to->queries : scratch);
    NO_UNROLL
    for (int row = 0; row < PANEL; row++) {
        ((__local int *)&to->tokens)[row] = places[first_row + row].y;
        for (int term = 0; !is_flat && term < p->width; term++)
            FLOATS(to->queries + term)[row] = FLOATS(scratch)[row * WIDTH + term];
    }
    for (int col = 0; col < TILE_COLS; col++)
        to->results[col] = 0;
    /* A finite reference needs no special case when every logit is -Inf. */
    to->reference = -FLT_MAX;
    to->sum = 0;
}

/* ---- The products ---- */

INLINE float4 add_quarters(float16 x)
{
    const float8 halves = x.lo + x.hi;
    return halves.lo + halves.hi;
}

INLINE void score_flat(const __local panel *own, int rows, const __local float16 *keys, int count,
                       int width, __local float16 *scores)
{
    for (int key = 0; key < count; key++)
        scores[key] = 0;
    for (int key = 0; key < count; key += 4, keys += 4 * K_PITCH / 16) {
        for (int row = 0; row < rows; row++) {
            float16 sums[4] = {0, 0, 0, 0};
            for (int line = 0; line * 16 < width; line++) {
                UNROLL
                for (int i = 0; i < 4; i++)
                    sums[i] +=
                        own->queries[row * WIDTH / 16 + line] * keys[i * K_PITCH / 16 + line];
            }
            UNROLL
            for (int i = 0; i < 4; i++) {
                const float4 four = add_quarters(sums[i]);
                FLOATS(scores + key + i)[row] = (four.x + four.z) + (four.y + four.w);
            }
        }
    }
}

INLINE void add_values_flat(__local panel *own, int rows, const __local float16 *values, int count,
                            int cols, const __local float16 *weights, float16 shrink)
{
    for (int row = 0; row < rows; row++) {
        for (int line = 0; line * 16 < cols; line += 4) {
            float16 sums[4] = {0, 0, 0, 0};
            for (int key = 0; key < count; key++) {
                const float weight = FLOATS(weights + key)[row];
                if (as_int(weight) == INT_MIN)
                    continue;
                UNROLL
                for (int i = 0; i < 4; i++)
                    sums[i] += weight * values[key * V_PITCH / 16 + line + i];
            }
            __local float16 *to = own->results + row * TILE_COLS / 16 + line;
            UNROLL
            for (int i = 0; i < 4; i++)
                to[i] = to[i] * ((const float *)&shrink)[row] + sums[i];
        }
    }
}

/* ---- The softmax ---- */

INLINE void read_mask(const ptl_cl_attention *p, const buffers *x, const task *t, key_step step,
                      const __local int2 *places, __local float16 *bias)
{
    NO_UNROLL
    for (int row = 0; row < PANEL && places[row].x >= 0; row++) {
        const long offset = offset_of_row(&p->mask, t, places[row]) +
                            (t->key_origin + step.first) * p->mask.col_stride;
        for (int key = 0; key < step.count; key++)
            FLOATS(bias + key)[row] = bias_at(x->mask, offset + key * p->mask.col_stride);
    }
}

/* A hidden key's score may be anything, so it is replaced and not added to. Its bias is left -Inf.
 */
INLINE void hide_keys(const task *t, key_step step, int16 tokens, __local float16 *bias,
                      __local float16 *logits)
{
    for (int key = 0; key < step.count; key++) {
        const int16 distance = step.first + key - tokens;
        const float16 added = MASK_DTYPE ? bias[key] : (float16)0;
        const int16 is_hidden = distance < t->lowest | distance > t->highest | added == -INFINITY;
        logits[key] = is_hidden ? (float16)-INFINITY : logits[key] + added;
        bias[key] = is_hidden ? (float16)-INFINITY : added;
    }
}

/* Turns logits, which are `scale` times the scores, into weights. Returns what the results shrink
 * by. */
INLINE float16 take_weights(__local panel *own, int count, float scale, __local float16 *scores)
{
    float16 largest = own->reference, sum = 0;
    for (int key = 0; key < count; key++) {
        const float16 logits = scores[key] * scale;
        scores[key] = logits;
        largest = logits > largest ? logits : largest;
    }
    for (int key = 0; key < count; key++) {
        const float16 weights = weight_of(scores[key] - largest);
        scores[key] = weights;
        sum += weights;
    }
    const float16 shrink = weight_of(own->reference - largest);
    own->reference = largest;
    own->sum = own->sum * shrink + sum;
    return shrink;
}

/* ---- The loop ---- */

INLINE void store_row(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                      int2 place, const __local panel *own, bool is_flat)
{
    const int lane = row % PANEL, stride = is_flat ? 1 : PANEL;
    const __local float *from = FLOATS(own->results) + (is_flat ? lane * TILE_COLS : lane);
    const float reference = FLOATS(&own->reference)[lane];
    const float sum = t->is_bad ? NAN : FLOATS(&own->sum)[lane];
    if (t->splits > 1) {
        __global float *partial = partial_row(p, x, t->in_round, row);
        for (int col = 0; col < TILE_COLS; col++)
            partial[col] = from[col * stride];
        partial[TILE_COLS] = sum == 0 ? -INFINITY : reference;
        partial[TILE_COLS + 1] = sum;
        return;
    }
    const float factor = finish_row(p, x, t, place, sum == 0 ? -INFINITY : reference, sum, true);
    const long offset = offset_of_row(&p->out, t, place) + t->first_col * p->out.col_stride;
    const int cols = min(p->cols - t->first_col, TILE_COLS);
    for (int col = 0; col < cols; col += 4, from += 4 * stride) {
        const float4 four = (float4)(from[0], from[stride], from[2 * stride], from[3 * stride]);
        store_strided(p->out_dtype, x->out, offset + col * p->out.col_stride, p->out.col_stride,
                      cols - col, to_bits(p->out_dtype, four * factor));
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void attend(ATTENTION_PARAMETERS)
{
    __local panel panels[PANELS];
    __local float16 keys[KEYS * K_PITCH / 16], values[KEYS * V_PITCH / 16];
    __local float16 scores[KEYS], bias[KEYS];
    __local query_rows queries;
    __local paged_rows pages;
    buffers x = ATTENTION_BUFFERS;
    const task t = find_task(&p, &x, p.first_group + get_group_id(0));
    const int rows = t.tokens * t.heads, cols = min(p.cols - t.first_col, TILE_COLS);
    if (rows == 0)
        return;
    const bool is_flat = rows <= MOST_FLAT_ROWS;
    const __global element *k_head = head_of_keys(&p, &t, &p.k, k);
    const __global element *v_head = head_of_keys(&p, &t, &p.v, v) + t.first_col * p.v.col_stride;
    const row_source q_rows = look_up_queries(&p, &x, &t, &queries);
    for (int row = 0; row < rows; row += PANEL)
        start_panel(&p, q_rows, queries.places, row, is_flat, keys, &panels[row / PANEL]);

    for (int index = t.first_step; index < t.end_step; index++) {
        const key_step whole = step_at(&p, &x, &t, index);
        look_up_pages(&p, &x, &t, whole, &pages);
        const row_source k_rows = rows_of_step(&t, whole, &p.k, k_head, p.width, pages.k);
        const row_source v_rows = rows_of_step(&t, whole, &p.v, v_head, cols, pages.v);
        widen_rows(&k_rows, whole.count, K_PITCH, keys);
        widen_rows(&v_rows, whole.count, V_PITCH, values);
        const bool is_finite =
            !hides_any(&t, whole, 0, t.tokens - 1) || are_finite(values, whole.count, cols);

        for (int row = 0; row < rows; row += PANEL) {
            __local panel *own = &panels[row / PANEL];
            const int top = queries.places[row].y,
                      bottom = queries.places[min(row + PANEL, rows) - 1].y;
            const key_step step = part_seen(&t, whole, top, bottom);
            if (step.count == 0)
                continue;
            const product by_keys = {FLOATS(keys), K_PITCH, 1,          own->queries,
                                     p.width,      false,   (float16)0, scores};
            if (is_flat)
                score_flat(own, rows, keys, step.count, p.width, scores);
            else
                multiply(&by_keys, step.count, false);

            const bool hides = hides_any(&t, step, top, bottom);
            const bool is_plain = !hides && !PAGED && p.softcap == 0;
            for (int key = 0; !is_plain && key < step.count; key++) {
                float16 logits = scores[key] * (has_row(&k_rows, key) ? p.scale : NAN);
                if (p.softcap != 0)
                    logits = p.softcap * hyperbolic_tangent(logits * (1 / p.softcap));
                scores[key] = logits;
            }
            if (MASK_DTYPE)
                read_mask(&p, &x, &t, step, queries.places + row, bias);
            if (hides)
                hide_keys(&t, step, own->tokens, bias, scores);
            const float16 shrink = take_weights(own, step.count, is_plain ? p.scale : 1, scores);

            const bool skips = hides && !is_finite;
            for (int key = 0; skips && key < step.count; key++)
                scores[key] = bias[key] == -INFINITY ? (float16)-0.0f : scores[key];
            const product by_values = {FLOATS(values), 1,    V_PITCH, scores,
                                       step.count,     true, shrink,  own->results};
            if (is_flat)
                add_values_flat(own, rows, values, step.count, cols, scores, shrink);
            else if (skips)
                multiply(&by_values, cols, true);
            else
                multiply(&by_values, cols, false);
        }
    }
    for (int row = 0; row < rows; row++)
        store_row(&p, &x, &t, row, queries.places[row], &panels[row / PANEL], is_flat);
}
